//! Recognises a call that a model wrote into its answer, where a server failed to parse it.

use serde_json::Value;

/// How the common chat templates begin a call.
const OPENINGS: [&str; 10] = [
    "<function=",
    "<function_call",
    "<tool_call>",
    "<tool_use>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
    "to=functions.",
];
/// The tool's name comes within this many bytes of the opening.
const NAME_WITHIN: usize = 120;

/// The tool that `answer` tries to call. Markup in a code span or block is only being shown.
pub(crate) fn tool<'a>(answer: &str, tools: &[&'a str]) -> Option<&'a str> {
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let mut openings = OPENINGS.iter().flat_map(|opening| answer.rfind(opening));
    let marked = openings.find_map(|at| {
        let is_shown = is_quoted(&answer[..at]);
        let start = &answer[at..answer.floor_char_boundary(at + NAME_WITHIN)];
        let mut words = start.split(|c| !is_in_name(c)).filter(|_| !is_shown);
        words.find_map(|word| tools.iter().find(|tool| tool.eq_ignore_ascii_case(word)))
    });
    marked.copied().or_else(|| {
        let name = closing_json(answer)?;
        tools.iter().copied().find(|tool| name.eq_ignore_ascii_case(tool))
    })
}

/// Whether what follows `before` is in a code span, or in a block that some words introduce.
fn is_quoted(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    match before.matches("```").count() {
        1 if before.trim_start().starts_with("```") => false,
        fences => fences % 2 == 1 || line.matches('`').count() % 2 == 1,
    }
}

/// The name in a JSON call that ends the answer, with or without a fence.
fn closing_json(answer: &str) -> Option<String> {
    let answer = answer.trim();
    let json = match answer.strip_suffix("```").and_then(|rest| rest.rsplit_once("```")) {
        Some((_, fenced)) => fenced.trim_start_matches("json"),
        None => &answer[answer.rfind("\n{").unwrap_or(0)..],
    };
    let call: Value = serde_json::from_str(json).ok()?;
    let call = call.get(0).unwrap_or(&call);
    let call = call.get("function").filter(|inner| inner.is_object()).unwrap_or(call);
    ["arguments", "parameters", "input"].iter().find_map(|key| call.get(key))?;
    call["name"].as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_is_told_from_talk_about_one() {
        let tool = |answer| super::tool(answer, &["bash", "read"]);
        for call in [
            "Let me look.\n<function=read>\n<parameter=path>a</parameter>\n</function>",
            "<tool_call>\n{\"name\": \"read\", \"arguments\": {}}",
            "[TOOL_CALLS]read[ARGS]{}",
            "A stray ` here.\n<function=read>",
            "```xml\n<tool_call>\n{\"name\": \"read\"}\n</tool_call>\n```",
            "First:\n```json\n{\"name\": \"read\", \"arguments\": {}}\n```",
            "I will read it.\n{\"name\": \"read\", \"parameters\": {\"path\": \"a\"}}",
            "```json\n{\"name\": \"read\", \"arguments\": {}}\n```",
        ] {
            assert_eq!(tool(call), Some("read"), "{call}");
        }
        for answer in [
            "Qwen writes `<function=read>` there.",
            "It looks so:\n```\n<tool_call>read\n```",
            "{\"name\": \"read\", \"version\": 1}",
            "<function=other>",
        ] {
            assert_eq!(tool(answer), None, "{answer}");
        }
    }
}
