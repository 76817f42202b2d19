//! Finds the keys of a git config file that can make git run a program.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Sections in which any key runs a program or pulls in more configuration.
const SECTIONS: &[&str] = &[
    "alias",
    "browser",
    "credential",
    "difftool",
    "filter",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "sendemail",
];

/// Parts of key names, as in `core.sshCommand`, `core.hooksPath` and `diff.NAME.textconv`.
const NAME_PARTS: &[&str] = &[
    "askpass",
    "browser",
    "clean",
    "cmd",
    "command",
    "driver",
    "editor",
    "external",
    "difffilter",
    "fsmonitor",
    "gitproxy",
    "helper",
    "hook",
    "pager",
    "path",
    "program",
    "receivepack",
    "smudge",
    "strategy",
    "templatedir",
    "textconv",
    "tool",
    "uploadpack",
    "vcs",
    "viewer",
];

/// One `key = value`.
struct Entry<'a> {
    /// The text between the brackets of its section.
    section: &'a [u8],
    /// The key and value as written, with no line ending.
    text: &'a [u8],
    span: Range<usize>,
}

impl Entry<'_> {
    fn identity(&self) -> (&[u8], &[u8]) {
        (self.section, self.text.trim_ascii())
    }

    fn runs_a_program(&self) -> bool {
        let (section, name) = (word(self.section), word(self.text));
        let mut value =
            self.text[name.len()..].iter().filter(|byte| !b" \t=\"\\\r\n".contains(byte));
        SECTIONS.contains(&section.as_str())
            || NAME_PARTS.iter().any(|part| name.contains(part))
            || value.next() == Some(&b'!')
    }
}

/// The name that `text` starts with, in lower case.
fn word(text: &[u8]) -> String {
    let letters = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-');
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// Each key as `section.name`, with no subsection, and its value as a path.
pub(super) fn values(config: &[u8]) -> Vec<(String, PathBuf)> {
    let pairs =
        entries(config).into_iter().flatten().filter_map(|Entry { section, text, .. }| {
            let value = unquote(text[memchr::memchr(b'=', text)? + 1..].trim_ascii());
            Some((format!("{}.{}", word(section), word(text)), OsString::from_vec(value).into()))
        });
    pairs.collect()
}

fn unquote(text: &[u8]) -> Vec<u8> {
    let (mut value, mut end, mut quoted, mut bytes) = (Vec::new(), 0, false, text.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'#' | b';' if !quoted => break,
            b'"' => quoted = !quoted,
            b'\\' => match bytes.find(|byte| **byte != b'\r') {
                None | Some(b'\n') => {}
                Some(b'n') => value.push(b'\n'),
                Some(b't') => value.push(b'\t'),
                Some(&escaped) => value.push(escaped),
            },
            _ => value.push(byte),
        }
        if quoted || !byte.is_ascii_whitespace() {
            end = value.len();
        }
    }
    value.truncate(end);
    value
}

/// `after` with the program-running keys of `before`. Other changes are kept where they can be
/// told apart; otherwise the answer is `before`.
pub(super) fn with_programs_of(before: &[u8], after: &[u8]) -> Vec<u8> {
    let (Some(old), Some(new)) = (programs(before), programs(after)) else {
        return before.to_vec();
    };
    let mut expected = old.iter().peekable();
    let (mut kept, mut copied) = (Vec::new(), 0);
    for entry in &new {
        if expected.next_if(|old| old.identity() == entry.identity()).is_none() {
            kept.extend(&after[copied..entry.span.start]);
            copied = entry.span.end;
        }
    }
    kept.extend(&after[copied..]);
    if expected.next().is_none() { kept } else { before.to_vec() }
}

fn programs(config: &[u8]) -> Option<Vec<Entry<'_>>> {
    Some(entries(config)?.into_iter().filter(Entry::runs_a_program).collect())
}

/// Follows git's own grammar, and gives `None` for whatever git would reject.
fn entries(config: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    let mut section = &config[..0];
    let mut at = if config.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    while let Some(&byte) = config.get(at) {
        let rest = &config[at..];
        at += match byte {
            b' ' | b'\t' | b'\r' | b'\n' => 1,
            b'#' | b';' => line_length(rest),
            b'[' => {
                let length = header_length(rest)?;
                section = &rest[1..length - 1];
                length
            }
            _ if byte.is_ascii_alphabetic() => {
                let length = entry_length(rest)?;
                entries.push(Entry { section, text: &rest[..length], span: at..at + length });
                length
            }
            _ => return None,
        };
    }
    Some(entries)
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}

fn header_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut quoted) = (1, false);
    loop {
        match text.get(at)? {
            b'\n' => return None,
            b'\\' if quoted => at += 1,
            b'"' => quoted = !quoted,
            b']' if !quoted => return Some(at + 1),
            _ => {}
        }
        at += 1;
    }
}

/// A backslash continues a value on the next line, but not from inside a comment.
fn entry_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut quoted) = (0, false);
    loop {
        match text.get(at) {
            None | Some(b'\n') => return (!quoted).then_some(at.min(text.len())),
            Some(b'#' | b';') if !quoted => return Some(at + line_length(&text[at..])),
            Some(b'\\') => at += if text[at + 1..].starts_with(b"\r\n") { 2 } else { 1 },
            Some(b'"') => quoted = !quoted,
            Some(_) => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "[core]\n\tbare = false\n\teditor = vi\n";

    fn settle(after: &str) -> String {
        String::from_utf8(with_programs_of(BASE.as_bytes(), after.as_bytes())).unwrap()
    }

    #[test]
    fn harmless_changes_stay() {
        let after = format!("{BASE}[user]\n\tname = A\n[remote \"a]b\"]\n\turl = ../x # note\n");
        assert_eq!(settle(&after), after);
    }

    #[test]
    fn an_added_program_goes_however_it_is_spelled() {
        for added in [
            "[core]\n\tfsmonitor = evil\n",
            "[CORE] SshCommand=evil\n",
            "[user]\n\tname = x # \\\n\tpager = evil\n",
            "[filter.x]\nprocess = \"a\\\n evil\"\n",
            "[includeIf \"gitdir:/\"]\n\tpath = evil\n",
            "[submodule \"s\"]\n\tupdate = \"\"!evil\n",
        ] {
            let settled = settle(&format!("{BASE}{added}[user]\n\temail = kept\n"));
            assert!(!settled.contains("evil") && settled.contains("kept"), "{settled}");
        }
    }

    #[test]
    fn a_changed_program_or_a_broken_file_is_put_back_whole() {
        assert_eq!(settle(&BASE.replace("vi", "evil")), BASE);
        assert_eq!(settle(&format!("{BASE}[core\n")), BASE);
    }
}
