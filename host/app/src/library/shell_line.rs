//! Puts text into a shell line. Anything but a plain word goes by way of a variable, whose value a
//! shell does not parse. So a misjudged quote can garble the text, but not make it syntax.

use tellin_base::{Result, error};

#[derive(Default)]
pub(super) struct ShellLine {
    values: Vec<String>,
    is_impossible: bool,
}

/// What a shell is in the middle of.
#[derive(PartialEq)]
enum Open {
    Single,
    Double,
    Bracket,
    Arithmetic,
    Comment,
    Document,
    /// A here-document in which nothing is expanded, with the word that ends it.
    Literal(String),
}

impl ShellLine {
    /// What stands for a text after `before`: in quotes all of it, and elsewhere each of its words.
    pub(super) fn insert(&mut self, before: &str, text: &str, words: &[&str]) -> String {
        match innermost(before) {
            Some(Open::Double) => self.refer(text, "", ""),
            Some(Open::Single) => self.refer(text, "'\"", "\"'"),
            // Even a plain word could end it.
            Some(Open::Document) => self.variable(text),
            Some(Open::Literal(end)) => {
                self.is_impossible |= !is_plain(text) || end.contains(text);
                text.into()
            }
            _ => {
                words.iter().map(|word| self.refer(word, "\"", "\"")).collect::<Vec<_>>().join(" ")
            }
        }
    }

    /// A plain word is written out, for the user and the guards to see.
    fn refer(&mut self, text: &str, open: &str, close: &str) -> String {
        if is_plain(text) { text.into() } else { format!("{open}{}{close}", self.variable(text)) }
    }

    fn variable(&mut self, text: &str) -> String {
        self.values.push(text.into());
        format!("${{text_{}}}", self.values.len())
    }

    pub(super) fn finish(self, line: &str) -> Result<String> {
        if self.is_impossible {
            return Err(error!(
                "Nothing was sent: this argument cannot go into a quoted here-document.";
                "In the shell line, write <<EOF for <<'EOF'."
            ));
        }
        let assign = |(value, number): (&String, usize)| {
            format!("text_{number}='{}'; ", value.replace('\'', r"'\''"))
        };
        Ok(self.values.iter().zip(1..).map(assign).collect::<String>() + line)
    }
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@+".contains(c))
}

/// The innermost thing that is open at the end of `text`.
fn innermost(text: &str) -> Option<Open> {
    use Open::{Arithmetic, Bracket, Comment, Document, Double, Single};
    let mut open = Vec::new();
    // What follows each `<<` of this line.
    let mut documents = Vec::new();
    let mut letters = text.chars();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match (open.last(), letter) {
            (None | Some(Bracket | Comment), '\n') => {
                open.pop_if(|last| *last == Comment);
                let (rest, unended) = skip_documents(documents.drain(..), rest);
                open.extend(unended);
                letters = rest.chars();
            }
            (Some(Single), '\'') | (Some(Double), '"') | (Some(Bracket | Arithmetic), ')') => {
                open.pop();
            }
            (Some(Single | Comment), _) => {}
            (_, '\\') => drop(letters.next()),
            (Some(Double | Document), '(') if previous == '$' => open.push(Bracket),
            (Some(Double | Document), _) => {}
            (_, '\'') => open.push(Single),
            (_, '"') => open.push(Double),
            (_, '(') => open.push(if previous == '(' { Arithmetic } else { Bracket }),
            (_, '#') if previous.is_whitespace() => open.push(Comment),
            (_, '<')
                if previous != '<' && !rest.starts_with("<<") && !open.contains(&Arithmetic) =>
            {
                documents.extend(rest.strip_prefix('<'));
            }
            _ => {}
        }
        previous = letter;
    }
    open.pop()
}

/// Gives what follows these here-documents, or else the one that `text` ends in, with what there
/// is to parse of it.
fn skip_documents<'a>(
    openings: impl Iterator<Item = &'a str>,
    mut text: &'a str,
) -> (&'a str, Option<Open>) {
    const QUOTES: [char; 3] = ['\'', '"', '\\'];
    for opening in openings {
        let indent: &[char] = if opening.starts_with('-') { &['\t'] } else { &[] };
        let opening = opening.strip_prefix('-').unwrap_or(opening).trim_start();
        let mut words = opening.split(|c: char| c.is_whitespace() || ";|&<>)".contains(c));
        let word = words.next().unwrap_or_default();
        let end = word.replace(QUOTES, "");
        let body = text;
        loop {
            match text.split_once('\n') {
                Some((line, rest)) => {
                    text = rest;
                    if line.trim_start_matches(indent) == end {
                        break;
                    }
                }
                None if word.contains(QUOTES) => return ("", Some(Open::Literal(end))),
                None => return (body, Some(Open::Document)),
            }
        }
    }
    (text, None)
}
