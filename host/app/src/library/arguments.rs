//! Fills a text's placeholders in one pass, so that what is put in is never expanded again.

use tellin_base::Result;

use super::shell_line::ShellLine;
use crate::markdown::Layout;
use crate::markdown::front_matter::Document;

/// How far before a `$1` its `awk` is looked for.
const AWK_BYTES: usize = 2 << 10;

/// What `$1` means in a file.
#[derive(Clone, Copy, PartialEq)]
enum Numbering {
    FromZero,
    FromOne,
    /// Nothing: it is a skill that says nothing of arguments.
    Absent,
}

enum Placeholder<'a> {
    All,
    /// `$@`.
    AllAsInShell,
    /// `$1`, by the digit.
    Digit(usize),
    /// `$ARGUMENTS[1]`.
    Indexed(usize),
    Named(usize),
    Variable(&'a str),
}

pub(super) type Variables = Vec<(&'static str, String)>;

pub(super) struct Filler<'a> {
    args: &'a str,
    words: Vec<Word<'a>>,
    is_used: Vec<bool>,
    names: Vec<String>,
    numbering: Numbering,
    variables: &'a Variables,
}

impl<'a> Filler<'a> {
    /// Fills in the variables alone.
    pub(super) fn of(variables: &'a Variables) -> Self {
        let (words, is_used, names) = Default::default();
        Self { args: "", words, is_used, names, numbering: Numbering::Absent, variables }
    }

    pub(super) fn new(
        document: &Document,
        layout: &Layout,
        is_skill: bool,
        args: &'a str,
        variables: &'a Variables,
    ) -> Self {
        let words = words(args);
        let mut names = document.list("arguments", &[',', ' ']).unwrap_or_default();
        // Other agents describe each argument in a table of its own.
        if names.iter().any(|name| name.ends_with(':')) {
            names.clear();
        }
        let mut filler =
            Self { args, is_used: vec![false; words.len()], words, names, ..Self::of(variables) };
        let takes_arguments = !is_skill || document.has("argument-hint");
        filler.numbering = filler.numbering_of(document.body, layout, takes_arguments);
        filler
    }

    /// A file counts from 0 if it uses a form that came with that way of counting. In an example
    /// `$0` is as likely a script's name, and among amounts a price, so there it decides less.
    fn numbering_of(&self, body: &str, layout: &Layout, takes_arguments: bool) -> Numbering {
        let has_amounts = body.split('$').skip(1).any(is_amount);
        let (mut has_zero, mut has_others) = (false, false);
        for (at, _) in body.match_indices('$') {
            match self.placeholder(body, at) {
                Some((Placeholder::Indexed(_), _)) => return Numbering::FromZero,
                Some((Placeholder::Digit(0), _)) if has_amounts || layout.is_in_example(at) => {
                    has_zero = true
                }
                Some((Placeholder::Digit(0), _)) => return Numbering::FromZero,
                Some((Placeholder::Digit(_), _)) => has_others = true,
                _ => {}
            }
        }
        match takes_arguments {
            _ if !self.names.is_empty() => Numbering::FromZero,
            true if has_zero && !has_others => Numbering::FromZero,
            true => Numbering::FromOne,
            false => Numbering::Absent,
        }
    }

    /// What the `$` at `at` stands for, and the length of that, unless it belongs to the text.
    fn placeholder(&self, text: &str, at: usize) -> Option<(Placeholder<'a>, usize)> {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let begins = |name: &str| {
            let rest = after.strip_prefix(name);
            rest.is_some_and(|rest| {
                !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            })
        };
        let in_braces = after.strip_prefix('{');
        for (name, value) in self.variables {
            if in_braces
                .and_then(|rest| rest.strip_prefix(name))
                .is_some_and(|rest| rest.starts_with('}'))
            {
                return Some((Placeholder::Variable(value), name.len() + "${}".len()));
            } else if begins(name) {
                return Some((Placeholder::Variable(value), name.len() + 1));
            }
        }
        if before.ends_with('\\') {
            return None;
        }
        if let Some(rest) = after.strip_prefix("ARGUMENTS") {
            let digits = rest.strip_prefix('[').and_then(|rest| {
                let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
                after.starts_with(']').then_some(digits)
            });
            return Some(
                match digits.and_then(|digits| Some((digits.parse().ok()?, digits.len()))) {
                    Some((index, length)) => {
                        (Placeholder::Indexed(index), "$ARGUMENTS[]".len() + length)
                    }
                    None => (Placeholder::All, "$ARGUMENTS".len()),
                },
            );
        }
        let named = self.names.iter().enumerate().filter(|(_, name)| begins(name));
        if let Some((index, name)) = named.max_by_key(|(_, name)| name.len()) {
            return Some((Placeholder::Named(index), name.len() + 1));
        }
        let placeholder = match after.as_bytes() {
            [b'@', ..] => Placeholder::AllAsInShell,
            _ if is_amount(after) => return None,
            [digit @ b'0'..=b'9', ..] if !is_in_awk_program(before) => {
                Placeholder::Digit((digit - b'0').into())
            }
            _ => return None,
        };
        Some((placeholder, "$1".len()))
    }

    /// The value and its words. `None` if no argument stands for it.
    fn value(&mut self, placeholder: &Placeholder<'a>) -> Option<(&'a str, Vec<&'a str>)> {
        let index = match (placeholder, self.numbering) {
            (Placeholder::Variable(value), _) => return Some((value, vec![value])),
            (Placeholder::Digit(_) | Placeholder::AllAsInShell, Numbering::Absent) => return None,
            (Placeholder::All | Placeholder::AllAsInShell, _) => {
                self.is_used.fill(true);
                let words: Vec<_> = self.words.iter().map(|word| word.text).collect();
                return (!words.is_empty()).then_some((self.args, words));
            }
            (Placeholder::Digit(digit), Numbering::FromOne) => digit.checked_sub(1)?,
            (
                Placeholder::Digit(index) | Placeholder::Indexed(index) | Placeholder::Named(index),
                _,
            ) => *index,
        };
        *self.is_used.get_mut(index)? = true;
        Some((self.words[index].text, vec![self.words[index].text]))
    }

    /// Replaces each placeholder for which `put` has something, given the text before it.
    fn fill(
        &mut self,
        template: &str,
        mut put: impl FnMut(&str, &Placeholder, Option<(&str, Vec<&str>)>) -> Option<String>,
    ) -> String {
        let mut filled = String::new();
        let mut copied = 0;
        for (at, _) in template.match_indices('$') {
            if at >= copied
                && let Some((placeholder, length)) = self.placeholder(template, at)
                && let Some(text) = put(&template[..at], &placeholder, self.value(&placeholder))
            {
                filled.extend([&template[copied..at], &text]);
                copied = at + length;
            }
        }
        filled + &template[copied..]
    }

    /// A placeholder with no argument stays as typed, but for a named one.
    pub(super) fn text(&mut self, template: &str) -> String {
        self.fill(template, |_, placeholder, value| match value {
            Some((text, _)) => Some(text.into()),
            None => matches!(placeholder, Placeholder::Named(_)).then(String::new),
        })
    }

    /// A mention's path, and whether all of it is an argument.
    pub(super) fn path(&mut self, template: &str) -> (String, bool) {
        let first = template.starts_with('$').then(|| self.placeholder(template, 0)).flatten();
        let is_argument = first.is_some_and(|(placeholder, length)| {
            length == template.len()
                && !matches!(placeholder, Placeholder::Variable(_))
                && self.value(&placeholder).is_some()
        });
        (self.text(template), is_argument)
    }

    /// A placeholder with no argument is nothing, but for those that a shell function has too.
    pub(super) fn shell_line(&mut self, template: &str) -> Result<String> {
        let mut line = ShellLine::default();
        let filled = self.fill(template, |before, placeholder, value| match (value, placeholder) {
            (Some((text, words)), _) => Some(line.insert(before, text, &words)),
            (None, Placeholder::Digit(1..) | Placeholder::AllAsInShell) => None,
            (None, _) => Some(String::new()),
        });
        line.finish(&filled)
    }

    /// Arguments that no placeholder took follow the text.
    pub(super) fn finish(self, text: &str) -> String {
        let unused = self.words.iter().zip(self.is_used).filter(|(_, is_used)| !is_used);
        let unused: String = unused.map(|(word, _)| word.typed).collect();
        format!("{text}\n\n{unused}").trim_end().to_owned()
    }
}

/// Whether what follows a `$` is such as `10`, `5.00` or `1,000`.
fn is_amount(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'0'..=b'9', b'0'..=b'9', ..] | [b'0'..=b'9', b'.' | b',', b'0'..=b'9', ..]
    )
}

/// Whether the text ends inside the quoted program of an `awk` command, where `$1` is a field.
fn is_in_awk_program(text: &str) -> bool {
    let text = &text[text.floor_char_boundary(text.len().saturating_sub(AWK_BYTES))..];
    let Some((_, command)) = text.rsplit_once("awk ") else { return false };
    // Around its quoted parts a command has only options, where prose has words.
    let is_option = |word: &str| word.contains(['-', '=']) || !word.contains(char::is_alphabetic);
    let has_only_options =
        |text: &str| !text.contains(['`', '\n']) && text.split_whitespace().all(is_option);
    command.matches('\'').count() % 2 == 1 && command.split('\'').step_by(2).all(has_only_options)
}

struct Word<'a> {
    text: &'a str,
    /// With its quotes, and the space after it.
    typed: &'a str,
}

/// Splits at spaces. Quotes group only where they enclose whole words: arguments are prose, in
/// which apostrophes, backslashes and `#` are ordinary text.
fn words(args: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut rest = args.trim();
    while !rest.is_empty() {
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let quoted =
            quoted.filter(|(_, after)| after.chars().next().is_none_or(char::is_whitespace));
        let (text, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        let after = after.trim_start();
        words.push(Word { text, typed: &rest[..rest.len() - after.len()] });
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markdown::front_matter::parse;

    fn fill_as(is_skill: bool, file: &str, args: &str) -> String {
        let document = parse(file).unwrap();
        let variables = vec![("CLAUDE_SKILL_DIR", "/a/$1".to_owned())];
        let mut filler =
            Filler::new(&document, &Layout::of(document.body), is_skill, args, &variables);
        let text = filler.text(document.body);
        filler.finish(&text)
    }

    fn fill(file: &str, args: &str) -> String {
        fill_as(false, file, args)
    }

    #[test]
    fn a_file_counts_from_zero_only_if_it_shows_that_it_does() {
        assert_eq!(fill("`$0` to $1", "a b"), "`a` to b");
        assert_eq!(fill("$ARGUMENTS[0] to $1 $ARGUMENTS[7]", "a b"), "a to b $ARGUMENTS[7]");
        assert_eq!(fill("```\ngh view $0\n```", "a"), "```\ngh view a\n```");
        assert_eq!(fill("Fix $1\n```\nusage $0\n```", "a"), "Fix a\n```\nusage $0\n```");
        assert_eq!(fill("$1 at $0/month or $0-$50", "a"), "a at $0/month or $0-$50");
    }

    #[test]
    fn named_arguments_go_by_their_order() {
        let file = "---\narguments: [issue, issue-kind, more]\n---\n$issue-kind $issue $issues [$more] \\$issue";
        assert_eq!(fill(file, "7 bug"), "bug 7 $issues [] \\$issue");
        assert_eq!(fill("---\narguments:\n  - name: a\n---\n$1 $a", "x"), "x $a");
    }

    #[test]
    fn a_skills_dollars_are_text_unless_it_takes_arguments() {
        assert_eq!(fill_as(true, "$1 $@\n```\n$0\n```", "a"), "$1 $@\n```\n$0\n```\n\na");
        assert_eq!(fill_as(true, "Do $ARGUMENTS for $1", "a"), "Do a for $1");
        assert_eq!(fill_as(true, "---\nargument-hint: X\n---\n$1", "a"), "a");
    }

    #[test]
    fn only_known_variables_are_filled_in() {
        let text = "${CLAUDE_SKILL_DIR}/x $CLAUDE_SKILL_DIR ${CLAUDE_SKILL_DIRS} ${HOME}";
        assert_eq!(fill(text, ""), "/a/$1/x /a/$1 ${CLAUDE_SKILL_DIRS} ${HOME}");
    }

    #[test]
    fn bash_takes_any_argument_as_text_however_its_placeholder_is_quoted() {
        let pieces =
            ["a", "'", "\"", "$(pwd)", "`", ";", "\\", "*", "~", "#", "$1", "{a,b}", ">", "é", "|"];
        let template = "# it's $1\ncat <<-END; cat << 'E' >&2 # \"\n\tit's $1 \"$1\" $(printf %s $1)\n\tEND\n'\nE\n: $((1<<2)) <<<a\nprintf '%s\\0' $1 \"<$1>\" '<$1>' \"$(printf %s $1)\" \\'$1";
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut script, mut expected) = (String::new(), String::new());
        let (document, variables) = (parse(template).unwrap(), Vec::new());
        for _ in 0..300 {
            let word: String = (0..rng.usize(..5)).filter_map(|_| rng.choice(pieces)).collect();
            let word = format!("w{word}");
            let mut filler =
                Filler::new(&document, &Layout::of(template), false, &word, &variables);
            script += &(filler.shell_line(template).unwrap() + "\n");
            expected += &format!("it's {word} \"{word}\" {word}\n");
            expected += &format!("{word}\0<{word}>\0<{word}>\0{word}\0'{word}\0");
        }
        let mut filler =
            Filler::new(&document, &Layout::of(template), false, "a 'b c'", &variables);
        script +=
            &filler.shell_line("printf '%s\\0' $ARGUMENTS \"$ARGUMENTS\" $ARGUMENTS[2]").unwrap();
        expected += "a\0b c\0a 'b c'\0";
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("script"), script).unwrap();
        let ran =
            std::process::Command::new("bash").arg("script").current_dir(&folder).output().unwrap();
        assert_eq!(String::from_utf8(ran.stdout).unwrap(), expected);
    }

    #[test]
    fn a_quoted_here_document_takes_only_a_plain_word_that_cannot_end_it() {
        let template = "cat <<'END'\n$1\nEND";
        let (document, variables) = (parse(template).unwrap(), Vec::new());
        let line = |args| {
            Filler::new(&document, &Layout::of(template), false, args, &variables)
                .shell_line(template)
        };
        assert_eq!(line("a.rs").unwrap(), "cat <<'END'\na.rs\nEND");
        for args in ["'a b'", "END"] {
            assert!(line(args).unwrap_err().to_string().contains("here-document"), "{args}");
        }
    }

    #[test]
    fn a_path_is_the_users_only_if_all_of_it_is_an_argument() {
        let (document, variables) = (parse("$1").unwrap(), vec![("DIR", "e".to_owned())]);
        let mut filler = Filler::new(&document, &Layout::of("$1"), false, "e", &variables);
        assert_eq!(filler.path("$1"), ("e".into(), true));
        for template in ["e", "$2", "$1/x", "~/$1", "${DIR}"] {
            assert!(!filler.path(template).1, "{template}");
        }
    }

    #[test]
    fn an_awk_program_is_looked_for_only_nearby() {
        let program = |spaces| format!("awk '{}", " ".repeat(spaces));
        assert!(
            is_in_awk_program(&program(AWK_BYTES / 2)) && !is_in_awk_program(&program(AWK_BYTES))
        );
    }

    #[test]
    fn arguments_are_inserted_as_text() {
        assert_eq!(fill("$2 then $1: $ARGUMENTS", "a \"b c\""), "b c then a: a \"b c\"");
        assert_eq!(fill("[$1] [$2]", "$2 $ARGUMENTS"), "[$2] [$ARGUMENTS]");
        assert_eq!(fill("$1|$2|$3|$4", "don't #12 C:\\x"), "don't|#12|C:\\x|$4");
    }

    #[test]
    fn other_dollars_stay_and_unused_arguments_follow() {
        assert_eq!(fill("Costs $100 in $HOME, $", "x"), "Costs $100 in $HOME, $\n\nx");
        assert_eq!(fill("Review", ""), "Review");
        assert_eq!(fill("Fix $2.", "now #12 'and  so'\non"), "Fix #12.\n\nnow 'and  so'\non");
    }

    #[test]
    fn a_placeholder_with_no_argument_stays_as_typed() {
        let text = "Run f() { echo \"$@\" $1 $ARGUMENTS; } and awk '{print $1}' for $5.00";
        assert_eq!(fill(text, ""), text);
        assert_eq!(fill("[$1] [$2] [$3]", "a \"\""), "[a] [] [$3]");
    }

    #[test]
    fn amounts_awk_fields_and_escaped_dollars_are_never_placeholders() {
        let kept = [
            "awk '{print $1}' costs $5.00, $1,000 or $10",
            "gawk -F ':' -v n=2 '\n$3 > n { print $1, $2 }\n'",
            r#"awk "{print \$1}" $0.50 $01"#,
        ];
        for text in kept {
            assert_eq!(fill(text, "a b c d e"), format!("{text}\n\na b c d e"));
        }
        assert_eq!(fill("awk '{print $1}' $1 | grep '$2'", "a b"), "awk '{print $1}' a | grep 'b'");
        assert_eq!(
            fill("Use awk if it's in $1. Then $2, $1.", "a b"),
            "Use awk if it's in a. Then b, a."
        );
    }
}
