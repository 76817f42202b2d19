//! `search_tools`: the waiting tools that fit some words, the best of them defined in full.

use async_trait::async_trait;
use serde_json::Value;
use tellin_base::text::shorten;
use tellin_events::{ToolResult, ToolSpec};

use crate::{CallContext, Tool};

const MOST_DEFINED: usize = 5;
const MOST_WORDS: usize = 32;
/// For the names of the other matches.
const OTHERS_BYTES: usize = 1500;
/// How much more a word counts in a name than in a description.
const IN_NAME: usize = 3;

pub(super) struct Search(pub ToolSpec);

#[async_trait]
impl Tool for Search {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn read_only(&self) -> bool {
        true
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let waiting = context.session.tool_offer().waiting;
        let tools: Vec<_> = waiting.iter().map(|callable| callable.tool.spec()).collect();
        let text = answer(&tools, input["query"].as_str().unwrap_or_default(), context.room);
        ToolResult::text(text)
    }
}

fn answer(tools: &[&ToolSpec], query: &str, room: usize) -> String {
    let names = |tools: &[&ToolSpec]| {
        tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(" ")
    };
    if query.trim().is_empty() {
        return names(tools);
    }
    let mut found = named(tools, query);
    let mut most = found.len();
    if found.is_empty() {
        found = ranked(tools, query);
        most = MOST_DEFINED;
    }
    if found.is_empty() {
        return "No tool matches. Try other words, or an empty query for all names.".into();
    }
    let mut parts = Vec::new();
    let mut left = room.saturating_sub(OTHERS_BYTES);
    for ToolSpec { name, description, parameters, .. } in found.iter().take(most) {
        let definition = format!("{name}\n{description}\nParameters: {parameters}");
        if definition.len() > left && !parts.is_empty() {
            break;
        }
        left = left.saturating_sub(definition.len());
        parts.push(definition);
    }
    if let others @ [_, ..] = &found[parts.len()..] {
        let (count, names) = (others.len(), names(others));
        let names = shorten(&names, OTHERS_BYTES);
        parts.push(format!("{count} more match. Search for one by name: {names}"));
    }
    parts.join("\n\n")
}

/// Those whose whole name is in the query, with or without Claude Code's prefix.
fn named<'a>(tools: &[&'a ToolSpec], query: &str) -> Vec<&'a ToolSpec> {
    let words = query.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
    let words: Vec<_> = words.flat_map(|word| [word, word.trim_start_matches("mcp__")]).collect();
    let is_named =
        |tool: &&ToolSpec| words.iter().any(|word| word.eq_ignore_ascii_case(&tool.name));
    tools.iter().copied().filter(is_named).collect()
}

/// A word counts for more the fewer tools have it. Of equals, the shorter name is the closer.
fn ranked<'a>(tools: &[&'a ToolSpec], query: &str) -> Vec<&'a ToolSpec> {
    let texts: Vec<_> = tools
        .iter()
        .map(|tool| (tool.name.to_lowercase(), tool.description.to_lowercase()))
        .collect();
    let mut scored: Vec<_> = tools.iter().map(|tool| (0.0, *tool)).collect();
    let query = query.to_lowercase();
    let words = query.split(|letter: char| !letter.is_alphanumeric());
    for word in words.filter(|word| !word.is_empty()).take(MOST_WORDS) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight = |(name, description): &(String, String)| {
            usize::from(name.contains(stem)) * IN_NAME + usize::from(description.contains(stem))
        };
        let weights: Vec<_> = texts.iter().map(weight).collect();
        let holders = weights.iter().filter(|weight| **weight > 0).count().max(1);
        let rarity = (tools.len() as f64 / holders as f64).ln_1p();
        for ((score, _), weight) in scored.iter_mut().zip(weights) {
            *score += weight as f64 * rarity;
        }
    }
    scored.retain(|(score, _)| *score > 0.0);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.name.len().cmp(&b.1.name.len())));
    scored.into_iter().map(|(_, tool)| tool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(query: &str, room: usize) -> String {
        let tools = [
            ("git__create_issue_comment", "Add a comment to an issue"),
            ("git__create_issue", "Open an issue"),
            ("git__list_pulls", "List the pull requests"),
            ("mail__send", "Send a message to the team"),
        ];
        let tools = tools.map(|(name, description)| ToolSpec {
            name: name.into(),
            description: description.into(),
            ..ToolSpec::default()
        });
        answer(&tools.each_ref(), query, room)
    }

    #[test]
    fn the_closest_tool_comes_first_and_a_name_finds_only_itself() {
        assert!(search("Create issues", 9000).starts_with("git__create_issue\n"));
        assert!(search("message the team", 9000).starts_with("mail__send\n"));
        let two = search("mcp__git__create_issue, mail__send", 9000);
        assert_eq!(two.matches("Parameters").count(), 2, "{two}");
        assert!(search("weather", 9000).starts_with("No tool matches"));
        assert_eq!(search(" ", 9000).split(' ').count(), 4);
    }

    #[test]
    fn what_has_no_room_is_named() {
        let found = search("issue", 0);
        assert!(found.ends_with("1 more match. Search for one by name: git__create_issue_comment"));
    }
}
