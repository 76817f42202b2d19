//! Puts text into a shell line. Anything but a plain word goes by way of a variable, whose value a
//! shell does not parse. So a misjudged quote can garble the text, but not make it syntax.

#[derive(Default)]
pub(super) struct ShellLine {
    values: Vec<String>,
}

impl ShellLine {
    /// What stands for a text after `before`: in quotes all of it, and elsewhere each of its words.
    pub(super) fn insert(&mut self, before: &str, text: &str, words: &[&str]) -> String {
        match open_quote(before) {
            Some('"') => self.refer(text, "", ""),
            Some('\'') => self.refer(text, "'\"", "\"'"),
            _ => {
                words.iter().map(|word| self.refer(word, "\"", "\"")).collect::<Vec<_>>().join(" ")
            }
        }
    }

    /// A plain word is written out, for the user and the guards to see.
    fn refer(&mut self, text: &str, open: &str, close: &str) -> String {
        if !text.is_empty()
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@+".contains(c))
        {
            return text.into();
        }
        self.values.push(text.into());
        format!("{open}${{text_{}}}{close}", self.values.len())
    }

    pub(super) fn finish(self, line: &str) -> String {
        let assign = |(value, number): (&String, usize)| {
            format!("text_{number}='{}'; ", value.replace('\'', r"'\''"))
        };
        self.values.iter().zip(1..).map(assign).collect::<String>() + line
    }
}

/// The innermost quote, bracket or comment that is open at the end of `text`.
fn open_quote(text: &str) -> Option<char> {
    let mut open = Vec::new();
    let mut letters = text.chars();
    let mut previous = ' ';
    while let Some(letter) = letters.next() {
        match (open.last(), letter) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('('), ')') | (Some('#'), '\n') => {
                open.truncate(open.len() - 1)
            }
            (Some('\'' | '#'), _) => {}
            (_, '\\') => drop(letters.next()),
            (Some('"'), '(') if previous == '$' => open.push(letter),
            (Some('"'), _) => {}
            (_, '\'' | '"' | '(') => open.push(letter),
            (_, '#') if previous.is_whitespace() => open.push(letter),
            _ => {}
        }
        previous = letter;
    }
    open.pop()
}
