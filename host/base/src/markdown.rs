//! Where a Markdown text has code and comments, in which nothing is a mention or a shell line.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// How many mentions are looked up at once.
pub const MAX_MENTIONS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Span,
    Indented,
    Fenced,
    /// Fenced, and marked with `!`.
    Script,
    /// On lines of its own.
    Comment,
}

pub struct Layout<'a> {
    text: &'a str,
    /// In order, and apart.
    stretches: Vec<(Range<usize>, Kind)>,
}

impl<'a> Layout<'a> {
    pub fn of(text: &'a str) -> Self {
        // Prompts are full of tags such as `<example>`, in which Markdown would see no code.
        let without_tags = text.replace('<', "x").replace("x!--", "<!--");
        let events = Parser::new(&without_tags).into_offset_iter();
        let stretches =
            events.filter_map(|(event, mut range)| {
                let kind =
                    match event {
                        Event::Code(_) | Event::InlineHtml(_) => Kind::Span,
                        Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => Kind::Indented,
                        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                            if &*info == "!" { Kind::Script } else { Kind::Fenced }
                        }
                        Event::Start(Tag::HtmlBlock) => {
                            range.end =
                                range.start + text[range.clone()].find("-->")? + "-->".len();
                            Kind::Comment
                        }
                        _ => return None,
                    };
                Some((range, kind))
            });
        Self { text, stretches: stretches.collect() }
    }

    fn kind_at(&self, at: usize) -> Option<Kind> {
        let index = self.stretches.partition_point(|(range, _)| range.end <= at);
        self.stretches.get(index).filter(|(range, _)| range.contains(&at)).map(|(_, kind)| *kind)
    }

    pub fn is_in_example(&self, at: usize) -> bool {
        self.kind_at(at) == Some(Kind::Fenced)
    }

    /// The path of each `@path`.
    pub fn mentions(&self) -> impl Iterator<Item = String> {
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "/\\`.-+$@".contains(c);
        let starts = self.text.match_indices('@').map(|(at, _)| at);
        starts
            .filter(move |at| !self.text[..*at].ends_with(is_in_word))
            .filter(|at| self.kind_at(*at).is_none())
            .map(|at| path_at(&self.text[at + 1..]))
            .filter(|path| !path.is_empty())
    }

    /// Each `` !`command` `` and each block that opens with ` ```! `, and where it stands.
    pub fn shell_lines(&self) -> Vec<(Range<usize>, &'a str)> {
        let mut lines: Vec<(Range<usize>, &str)> = Vec::new();
        for (at, _) in self.text.match_indices("!`") {
            let is_apart = self.text[..at].chars().next_back().is_none_or(char::is_whitespace);
            if is_apart
                && matches!(self.kind_at(at), None | Some(Kind::Indented))
                && lines.last().is_none_or(|(last, _)| last.end <= at)
                && let Some((line, _)) = self.text[at + 2..].split_once('`')
                && !line.trim().is_empty()
                && !line.contains('\n')
            {
                lines.push((at..at + line.len() + "!``".len(), line));
            }
        }
        for (range, _) in self.stretches.iter().filter(|(_, kind)| *kind == Kind::Script) {
            // In a quotation each line would begin with a `>`, and an open block has no end.
            let is_quoted = self.text[..range.start].trim_end_matches(' ').ends_with('>');
            let block = self.text[range.clone()].trim_end();
            if let Some((opening, rest)) = block.split_once('\n')
                && opening.contains("```!")
                && block.ends_with("```")
                && !is_quoted
            {
                lines.push((range.clone(), rest.trim_end_matches('`').trim()));
            }
        }
        lines.sort_by_key(|(range, _)| range.start);
        lines
    }

    pub fn without_comments(&self) -> String {
        let mut kept = String::new();
        let mut copied = 0;
        for (range, _) in self.stretches.iter().filter(|(_, kind)| *kind == Kind::Comment) {
            kept += &self.text[copied..range.start];
            copied = range.end;
        }
        kept + &self.text[copied..]
    }
}

/// The path with which `text` begins, without the sentence's punctuation. `\ ` is a space in it.
fn path_at(text: &str) -> String {
    const LONGEST: usize = 1024;
    let mut path = String::new();
    for c in text.chars().take(LONGEST) {
        match c {
            ' ' if path.ends_with('\\') => path.replace_range(path.len() - 1.., " "),
            _ if c.is_whitespace() || "`#<>\"|，。；：、）".contains(c) => break,
            ']' if !path.contains('[') => break,
            _ => path.push(c),
        }
    }
    path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*', '_', '\'']).into()
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn a_mention_is_a_path_in_prose() {
        let text = "@a.md, (@b/c.md) **@~/d.md#top**. See [@e.md](e.md) or @my\\ f.md. 见@g.md。\n\n\
            ann@h.md `@i.md` ``x ` @j.md`` <!-- @k.md --> @\n\n```\n@l.md\n```\n\n    @m.md\n\n\
            <details>\n~~~\n@n.md\n~~~\n</details>\n\n<!--\n@o.md\n-->\n- @p.md";
        let found: Vec<_> = Layout::of(text).mentions().collect();
        assert_eq!(found, ["a.md", "b/c.md", "~/d.md", "e.md", "my f.md", "g.md", "p.md"]);
    }

    #[test]
    fn a_shell_line_stands_apart_and_is_no_example() {
        let text =
            "!`a` and !`b <c`\nKEY=!`d` `e !` `f`\n\n```!\ng\nh\n```\n\n```md\n!`i`\n```\n!`open";
        let lines = Layout::of(text).shell_lines();
        assert_eq!(lines.iter().map(|(_, line)| *line).collect::<Vec<_>>(), ["a", "b <c", "g\nh"]);
        assert_eq!(&text[lines[1].0.clone()], "!`b <c`");
        for text in ["> ```!\n> a\n> ```", "```!\na\n\nProse", "~~~!\na\n~~~"] {
            assert_eq!(Layout::of(text).shell_lines(), [], "{text}");
        }
    }

    #[test]
    fn only_comments_on_lines_of_their_own_go() {
        let text = "<!-- a\n\nb --> c\n\n```\n<!-- d -->\n```\n<!-- open";
        assert_eq!(Layout::of(text).without_comments(), " c\n\n```\n<!-- d -->\n```\n<!-- open");
    }
}
