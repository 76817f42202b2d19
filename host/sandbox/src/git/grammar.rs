//! Reads a git config file as git does. Wherever the two disagreed, a program could hide.

use std::ops::Range;

/// One `key = value`.
pub(super) struct Entry {
    /// `section.name` or `section.subsection.name`.
    pub key: Vec<u8>,
    /// `None` for a key that stands alone.
    pub value: Option<Vec<u8>>,
    /// Where it is written, without its line feed.
    pub span: Range<usize>,
}

impl Entry {
    pub(super) fn section(&self) -> String {
        lower_case(self.key.split(|byte| *byte == b'.').next())
    }

    pub(super) fn name(&self) -> String {
        lower_case(self.key.rsplit(|byte| *byte == b'.').next())
    }
}

fn lower_case(part: Option<&[u8]>) -> String {
    String::from_utf8_lossy(part.unwrap_or_default()).to_ascii_lowercase()
}

/// Gives `None` for whatever git would reject.
pub(super) fn entries(config: &[u8]) -> Option<Vec<Entry>> {
    let at = if config.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let mut reader = Reader { config, at };
    let mut entries = Vec::new();
    let mut prefix = Vec::new();
    while reader.at < config.len() {
        let start = reader.at;
        match reader.next() {
            byte if is_space(byte) => {}
            b'#' | b';' => reader.skip_line(),
            b'[' => prefix = reader.header()?,
            byte if byte.is_ascii_alphabetic() => {
                reader.at = start;
                entries.push(reader.entry(&prefix)?);
            }
            _ => return None,
        }
    }
    Some(entries)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

/// Git passes keys and values on as C strings.
fn until_nul(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
    bytes
}

struct Reader<'a> {
    config: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    /// CRLF reads as one line feed, and so does the end of the file.
    fn next(&mut self) -> u8 {
        if self.config.get(self.at..self.at + 2) == Some(b"\r\n") {
            self.at += 1;
        }
        self.at += 1;
        self.config.get(self.at - 1).copied().unwrap_or(b'\n')
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    /// Reads on from `[`, and gives what the section's keys begin with.
    fn header(&mut self) -> Option<Vec<u8>> {
        let mut prefix = Vec::new();
        loop {
            match self.next() {
                b']' if !prefix.is_empty() => break,
                b' ' | b'\t' | b'\r' => {
                    prefix.push(b'.');
                    prefix.extend(self.subsection()?);
                    break;
                }
                byte if is_name(byte) || byte == b'.' => prefix.push(byte.to_ascii_lowercase()),
                _ => return None,
            }
        }
        prefix.push(b'.');
        Some(prefix)
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.next() {
                b' ' | b'\t' | b'\r' => {}
                b'"' => break,
                _ => return None,
            }
        }
        let mut name = Vec::new();
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(name),
                b'\\' => self.next(),
                byte => byte,
            };
            if byte == b'\n' {
                return None;
            }
            name.push(byte);
        }
    }

    fn entry(&mut self, prefix: &[u8]) -> Option<Entry> {
        let start = self.at;
        let mut key = prefix.to_vec();
        let mut byte = self.next();
        while is_name(byte) {
            key.push(byte.to_ascii_lowercase());
            byte = self.next();
        }
        while byte == b' ' || byte == b'\t' {
            byte = self.next();
        }
        let value = match byte {
            b'\n' => None,
            b'=' => Some(until_nul(self.value()?)),
            _ => return None,
        };
        let end = (self.at - 1).min(self.config.len());
        Some(Entry { key: until_nul(key), value, span: start..end })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        let mut trimmed = 0;
        let mut is_quoted = false;
        loop {
            match self.next() {
                b'\n' if is_quoted => return None,
                b'\n' => break,
                b'#' | b';' if !is_quoted => {
                    self.skip_line();
                    break;
                }
                byte if is_space(byte) && !is_quoted => {
                    if !value.is_empty() {
                        value.push(byte);
                    }
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'b' => value.push(8),
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            trimmed = value.len();
        }
        value.truncate(trimmed);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use fastrand::Rng;

    use super::*;

    const HEADERS: &[&str] = &[
        "[core]",
        "[CORE] ",
        "[a.B]",
        "[a \"B\"]",
        "[a \t\"]\\\"\\x\"]",
        "[a \"b\0\"]",
        "[ \"\"]",
    ];
    const NAMES: &[&str] = &["pager", "\thooksPath ", "a-1\t", " x"];
    const VALUES: &[&str] = &[
        "v",
        " ",
        "\t",
        "\r",
        "\"a #; \"",
        "\"\"",
        "\\\n",
        "\\\r\n",
        "\\n",
        "\\b",
        "\\t",
        "\\\\",
        "\\\"",
        "# \\",
        ";\"",
        "!",
        "é",
        "=",
        "[b]",
        "\0",
        "\x0b",
        "\x0c",
    ];
    const NOISE: &[u8] = b"\n\r\t \"\\[]#;=._1a\0\x0b\x0c\xef\xff";

    /// Mostly well-formed lines, with a few bytes changed.
    fn generate(rng: &mut Rng) -> Vec<u8> {
        let mut text = String::from(if rng.u8(..8) == 0 { "\u{feff}" } else { "" });
        for _ in 0..rng.usize(1..6) {
            if rng.bool() {
                text += rng.choice(HEADERS).unwrap();
            }
            text += rng.choice(NAMES).unwrap();
            if rng.u8(..8) > 0 {
                text += "=";
                for _ in 0..rng.usize(..6) {
                    text += rng.choice(VALUES).unwrap();
                }
            }
            text += rng.choice(["\n", "\n", "\r\n", "\n# \\\n", ""]).unwrap();
        }
        let mut bytes = text.into_bytes();
        for _ in 0..rng.usize(..4).saturating_sub(1) {
            bytes.insert(rng.usize(..=bytes.len()), *rng.choice(NOISE).unwrap());
        }
        bytes
    }

    /// In the form of `git config --list -z`.
    fn list(entries: Vec<Entry>) -> Vec<u8> {
        let mut listed = Vec::new();
        for entry in entries {
            listed.extend(entry.key);
            if let Some(value) = entry.value {
                listed.push(b'\n');
                listed.extend(value);
            }
            listed.push(0);
        }
        listed
    }

    #[test]
    fn it_accepts_and_reads_what_git_does() {
        if !tellin_testkit::has_program("git") {
            return tellin_testkit::skip("there is no git");
        }
        let folder = tempfile::tempdir().unwrap();
        let by_git = |config: &[u8]| {
            std::fs::write(folder.path().join("file"), config).unwrap();
            let mut git = Command::new("git");
            git.args(["config", "--file", "file", "--list", "-z"]).current_dir(&folder);
            let output = git.output().unwrap();
            output.status.success().then_some(output.stdout)
        };
        // Before 2.45, git turned other white space inside a value into spaces.
        let keeps_tabs = by_git(b"[a]b=c\td").unwrap().contains(&b'\t');
        let shown = |listed: Vec<u8>| {
            let text = String::from_utf8_lossy(&listed);
            if keeps_tabs { text.into_owned() } else { text.replace(['\t', '\r'], " ") }
        };

        let mut rng = Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..1500 {
            let config = generate(&mut rng);
            let expected = by_git(&config).map(shown);
            let read = entries(&config).map(list).map(shown);
            assert_eq!(read, expected, "{}", config.escape_ascii());
            accepted += usize::from(expected.is_some());
        }
        assert!((500..1400).contains(&accepted), "{accepted}");
    }
}
