//! The YAML front matter of a Markdown file, as people type it.

use std::ops::Range;

use anyhow::{bail, ensure};
use yaml_rust2::{Yaml, YamlLoader};

/// Real front matter is a few lines.
const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Document<'a> {
    /// Each key, and its value as it was typed.
    entries: Vec<(&'a str, &'a str)>,
    pub body: &'a str,
}

/// Each top-level entry is read by itself, and one that is not a YAML string is taken as it was
/// typed. So `description: Fix: everything` and `argument-hint: [file] [line]` work.
pub(crate) fn parse(text: &str) -> anyhow::Result<Document<'_>> {
    let text = text.trim();
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
        return Ok(Document { body: text, ..Document::default() });
    };
    let mut entries: Vec<Range<usize>> = Vec::new();
    let mut end = opening.len();
    for line in lines {
        let start = end;
        end += line.len();
        ensure!(
            end <= MAX_BYTES,
            "its front matter is over {} KB. Close it with a line of ---, or shorten it.",
            MAX_BYTES / 1024
        );
        match entries.last_mut() {
            _ if matches!(line.trim_end(), "---" | "...") => {
                let entries = entries.into_iter().filter_map(|entry| text[entry].split_once(':'));
                return Ok(Document { entries: entries.collect(), body: text[end..].trim_start() });
            }
            Some(entry) if line.starts_with([' ', '\t', '-', '#', '\n']) => entry.end = end,
            _ => entries.push(start..end),
        }
    }
    bail!("its front matter is never closed. Add a line of --- after it.")
}

impl Document<'_> {
    /// `allowed-tools`, `allowed_tools` and `allowedTools` are one key.
    fn typed(&self, key: &str) -> Option<&str> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            let bytes = key.bytes().filter(|byte| !b"-_\"' \t".contains(byte));
            bytes.map(|byte| byte.to_ascii_lowercase())
        }
        let (_, typed) = self.entries.iter().rfind(|(own, _)| letters(own).eq(letters(key)))?;
        Some(typed.trim()).filter(|typed| !matches!(*typed, "" | "\"\"" | "''" | "null" | "~"))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.typed(key).is_some()
    }

    /// The value, on one line.
    pub(crate) fn text(&self, key: &str) -> Option<String> {
        let typed = self.typed(key)?;
        let value = match typed.split_once('\n') {
            Some((first, rest)) if is_block_mark(first) => rest.into(),
            _ => unquoted(typed).unwrap_or_else(|| typed.into()),
        };
        if !value.contains('\n') {
            return Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        }
        let lines = value.lines().filter(|line| !line.starts_with('#'));
        Some(lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
    }

    /// The first word of the value, without a comment.
    pub(crate) fn word(&self, key: &str) -> Option<&str> {
        Some(self.typed(key)?.split_whitespace().next()?.trim_matches(['"', '\'']))
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        match &*self.word(key)?.to_lowercase() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// A YAML list in either form, or a string of items between any of `gaps`. Nothing in brackets
    /// is split, so `Bash(git add:*)` and `*.{ts,tsx}` stay whole.
    pub(crate) fn list(&self, key: &str, gaps: &[char]) -> Option<Vec<String>> {
        let typed = self.typed(key)?;
        let is_flow = typed.starts_with('[');
        let mut items = Vec::new();
        for line in typed[usize::from(is_flow)..].lines().filter(|line| !is_block_mark(line)) {
            let line = line.trim();
            let line = line.strip_prefix("- ").unwrap_or(line);
            let mut item = String::new();
            let mut depth = 0_usize;
            for c in line.chars() {
                let is_end = c == ']' && is_flow
                    || c == '#' && matches!(item.chars().last(), None | Some(' '));
                match c {
                    _ if depth == 0 && is_end => break,
                    _ if depth == 0 && gaps.contains(&c) => {
                        items.push(std::mem::take(&mut item));
                        continue;
                    }
                    '(' | '{' | '[' => depth += 1,
                    ')' | '}' | ']' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                item.push(c);
            }
            items.push(item);
        }
        let items = items.iter().map(|item| item.trim().trim_matches(['"', '\'']).trim());
        Some(items.filter(|item| !item.is_empty()).map(|item| item.replace("\\\"", "\"")).collect())
    }
}

/// Such as `|` or `>-`.
fn is_block_mark(line: &str) -> bool {
    let rest = line.trim().strip_prefix(['|', '>']);
    rest.is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || "+-".contains(c)))
}

/// Only a quoted string goes to the YAML parser, so aliases and nesting never do.
fn unquoted(typed: &str) -> Option<String> {
    let quote = typed.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    if let Some(inside) = typed[1..].strip_suffix(quote)
        && !inside.contains(quote)
        && !inside.contains('\\')
    {
        return Some(inside.into());
    }
    match YamlLoader::load_from_str(typed).ok()?.pop()? {
        Yaml::String(value) => Some(value),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn description(front: &str) -> String {
        let text = format!("---\n{front}\n---\nBody");
        let document = parse(&text).unwrap();
        assert_eq!(document.body, "Body");
        document.text("description").unwrap()
    }

    fn list(typed: &str, gaps: &[char]) -> Option<Vec<String>> {
        parse(&format!("---\nallowed_Tools: {typed}\n---")).unwrap().list("allowed-tools", gaps)
    }

    #[test]
    fn lists_are_read_however_they_are_typed() {
        for typed in [
            "Read, Bash(git log --format=%h,%s #1)  # only these",
            "Read Bash(git log --format=%h,%s #1)",
            "\"Read, Bash(git log --format=%h,%s #1)\"",
            "[\"Read\", 'Bash(git log --format=%h,%s #1)'] # only these",
            "[\n  Read,\n  Bash(git log --format=%h,%s #1),\n]",
            "\n- Read\n# next\n\n  - \"Bash(git log --format=%h,%s #1)\"",
            ">-\n  Read,\n  Bash(git log --format=%h,%s #1)",
        ] {
            let expected = ["Read", "Bash(git log --format=%h,%s #1)"];
            assert_eq!(list(typed, &[',', ' ']).unwrap(), expected, "{typed}");
        }
        let paths = list("['my docs/*.{md,txt}', app/[id]/**]", &[',']).unwrap();
        assert_eq!(paths, ["my docs/*.{md,txt}", "app/[id]/**"]);
        assert_eq!(list("[]", &[',']), Some(Vec::new()));
        assert_eq!(list("", &[',']), None);
    }

    #[test]
    fn strings_are_read_however_they_are_typed() {
        assert_eq!(description("description: Fix: everything #1"), "Fix: everything #1");
        assert_eq!(description("Description:  \"A \\\"b\\\"\" # note"), "A \"b\"");
        assert_eq!(description("description: >-\n  one\n  two\nname: x"), "one two");
        assert_eq!(description("description: |\n  one\n\n  two"), "one two");
        assert_eq!(description("description:\n  one\n  two"), "one two");
        assert_eq!(description("# comment\ndescription: [file] [line]"), "[file] [line]");
        assert_eq!(description("description: \"Quoted\" then not"), "\"Quoted\" then not");
        assert_eq!(description("metadata:\n  description: inner\ndescription: outer"), "outer");
    }

    #[test]
    fn front_matter_is_optional_but_must_be_closed() {
        assert_eq!(parse("Just text\n---\n").unwrap().body, "Just text\n---");
        assert!(
            parse("---\ndescription: x\nBody").unwrap_err().to_string().contains("never closed")
        );
    }
}
