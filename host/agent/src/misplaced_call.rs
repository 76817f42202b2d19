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
        let is_shown = answer[..at].matches('`').count() % 2 == 1;
        let start = &answer[at..answer.floor_char_boundary(at + NAME_WITHIN)];
        let mut words = start.split(|c| !is_in_name(c)).filter(|_| !is_shown);
        words.find_map(|word| tools.iter().find(|tool| tool.eq_ignore_ascii_case(word)))
    });
    marked.copied().or_else(|| {
        let name = closing_json(answer)?;
        tools.iter().copied().find(|tool| name.eq_ignore_ascii_case(tool))
    })
}

/// The name in a JSON call that ends the answer, or that is all of it but for a fence.
fn closing_json(answer: &str) -> Option<String> {
    let answer = answer.trim();
    let json = match answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) {
        Some(fenced) => fenced.trim_start_matches("json"),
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
