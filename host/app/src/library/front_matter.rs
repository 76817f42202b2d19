//! The YAML front matter of a Markdown file, as people type it.

use std::collections::BTreeMap;

use anyhow::bail;
use yaml_rust2::{Yaml, YamlLoader};

/// Real front matter is a few lines.
const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Default, PartialEq)]
pub struct Document {
    /// By lower-case key, each on one line.
    pub fields: BTreeMap<String, String>,
    pub body: String,
}

/// Each top-level entry is read by itself, and one that is not a YAML string is taken as it was
/// typed. So `description: Fix: everything` and `argument-hint: [file] [line]` work.
pub(super) fn parse(text: &str) -> anyhow::Result<Document> {
    let mut lines = text.trim_start().lines();
    if lines.next().map(str::trim_end) != Some("---") {
        return Ok(Document { body: text.trim().to_owned(), ..Document::default() });
    }
    let mut entries: Vec<String> = Vec::new();
    let mut size = 0;
    loop {
        let Some(line) = lines.next() else {
            bail!("its front matter is never closed. Add a line of --- after it.");
        };
        size += line.len() + 1;
        if size > MAX_BYTES {
            bail!(
                "its front matter is over {} KB. Close it with a line of ---, or shorten it.",
                MAX_BYTES / 1024
            );
        }
        match entries.last_mut() {
            _ if matches!(line.trim_end(), "---" | "...") => break,
            _ if line.starts_with('#') => {}
            Some(entry) if line.is_empty() || line.starts_with([' ', '\t', '-']) => {
                entry.push('\n');
                entry.push_str(line);
            }
            _ => entries.push(line.to_owned()),
        }
    }
    let fields = entries.iter().filter_map(|entry| {
        let (key, typed) = entry.split_once(':')?;
        let value = yaml_string(typed).unwrap_or_else(|| typed.to_owned());
        let key = key.trim().trim_matches(['"', '\'']).to_lowercase().replace('_', "-");
        Some((key, value.split_whitespace().collect::<Vec<_>>().join(" ")))
    });
    let body = lines.collect::<Vec<_>>().join("\n").trim().to_owned();
    Ok(Document { fields: fields.filter(|(_, value)| !value.is_empty()).collect(), body })
}

/// Only quoted and block strings go to the YAML parser, so aliases and nesting never do.
fn yaml_string(typed: &str) -> Option<String> {
    let typed = typed.trim_start_matches(' ');
    if !typed.trim_start().starts_with(['"', '\'', '>', '|']) {
        return None;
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
        let document = parse(&format!("---\n{front}\n---\nBody")).unwrap();
        assert_eq!(document.body, "Body");
        document.fields["description"].clone()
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
