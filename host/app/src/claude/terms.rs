//! What tellin uses of one settings file.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// In each list. Every rule is compiled at launch, and tried on every call.
const MOST_RULES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Terms {
    pub deny: BTreeSet<String>,
    pub ask: BTreeSet<String>,
    /// Each event's list of matchers, as it is written.
    pub hooks: Map<String, Value>,
    pub disable_all_hooks: Option<bool>,
}

impl Terms {
    /// Also gives what is not used. Of a text that has a fault, the rules that can be made out.
    pub(super) fn parse(text: &str, unused: &mut Vec<String>) -> (Self, Option<String>) {
        let mut terms = Self::default();
        let mut fault = match serde_json::from_str(text) {
            _ if text.trim().is_empty() => None,
            Ok(settings) => terms.fill(settings, unused),
            Err(error) => Some(format!("it is not a JSON object ({error})")),
        };
        if fault.is_some() {
            terms.deny.extend(salvage(text, "\"deny\""));
            terms.ask.extend(salvage(text, "\"ask\""));
        }
        for rules in [&mut terms.deny, &mut terms.ask] {
            if rules.len() > MOST_RULES {
                *rules = rules.iter().take(MOST_RULES).cloned().collect();
                fault = Some(format!("it has a list of over {MOST_RULES} rules"));
            }
        }
        (terms, fault)
    }

    fn fill(&mut self, settings: Map<String, Value>, unused: &mut Vec<String>) -> Option<String> {
        let mut fault = None;
        for (key, value) in settings {
            match (&*key.to_lowercase(), value) {
                ("$schema", _) | (_, Value::Null) => {}
                ("hooks", Value::Object(hooks)) => self.hooks = hooks,
                ("disableallhooks", Value::Bool(is_off)) => self.disable_all_hooks = Some(is_off),
                ("permissions", Value::Object(permissions)) => {
                    fault = self.fill_rules(permissions, unused).or(fault);
                }
                ("hooks", Value::Array(none)) if none.is_empty() => {}
                ("hooks" | "permissions", _) => fault = Some(format!("`{key}` is not an object")),
                _ => unused.push(format!("`{key}` is not used")),
            }
        }
        fault
    }

    fn fill_rules(
        &mut self,
        lists: Map<String, Value>,
        unused: &mut Vec<String>,
    ) -> Option<String> {
        let mut fault = None;
        for (key, value) in lists {
            let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            let rules = match &*key.to_lowercase() {
                _ if is_empty => continue,
                "deny" => &mut self.deny,
                "ask" => &mut self.ask,
                "allow" => {
                    unused.push("`allow` rules are not used: what stays in the sandbox does not ask, and /permissions has the rest".into());
                    continue;
                }
                _ => {
                    unused.push(format!("`permissions.{key}` is not used"));
                    continue;
                }
            };
            match serde_json::from_value::<Vec<String>>(value) {
                Ok(listed) => rules.extend(listed),
                Err(_) => fault = Some(format!("`permissions.{key}` is not a list of strings")),
            }
        }
        fault
    }

    pub(super) fn add_rules_of(&mut self, other: &Self) {
        self.deny.extend(other.deny.iter().cloned());
        self.ask.extend(other.ask.iter().cloned());
    }
}

/// The strings that follow `key`, up to the end of their list.
fn salvage(text: &str, key: &str) -> Vec<String> {
    let mut rules = Vec::new();
    for (at, _) in text.to_ascii_lowercase().match_indices(key) {
        let Some(mut rest) = text[at + key.len()..].trim_start().strip_prefix(':') else {
            continue;
        };
        while let Some(next) = rest.find(['"', ']', '}', '/']) {
            rest = &rest[next..];
            if rest.starts_with('/') {
                rest = rest.split_once('\n').map_or("", |(_comment, more)| more);
                continue;
            }
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let Some(Ok(rule)) = strings.next() else { break };
            rest = &rest[strings.byte_offset()..];
            // Without its `]`, the list ends at the next key.
            if rest.trim_start().starts_with(':') {
                break;
            }
            rules.push(rule);
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_rules_are_a_fault() {
        let rules = Vec::from_iter((0..=MOST_RULES).map(|number| format!("Read({number})")));
        let text = serde_json::json!({"permissions": {"ask": rules}}).to_string();
        let (terms, fault) = Terms::parse(&text, &mut Vec::new());
        assert_eq!(terms.ask.len(), MOST_RULES);
        assert_eq!(fault.unwrap(), "it has a list of over 1000 rules");
    }

    #[test]
    fn a_text_with_a_fault_still_gives_its_rules() {
        for text in [
            r#"{"permissions": {"deny": ["Bash(a)", "Read([b])",], "allow": ["c"]}}"#,
            "{\"permissions\": {\"Deny\": [\n// \"not\" this]\n\"Bash(a)\"\n\"Read([b])\"]}}",
            r#"{"permissions": {"deny": ["Bash(a)", "Read([b])", "allow": ["c"]}}"#,
            r#"{"permissions": {"deny": ["Bash(a)", 1, "Read([b])"]}}"#,
            r#"{"permissions": {"deny": ["Bash(a)", "Read([b])", "Ba"#,
        ] {
            let (terms, fault) = Terms::parse(text, &mut Vec::new());
            assert!(fault.is_some(), "{text}");
            assert_eq!(Vec::from_iter(terms.deny), ["Bash(a)", "Read([b])"], "{text}");
        }
    }
}
