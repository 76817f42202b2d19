//! Calls and results, as Claude Code has them and back.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};
use tellin_sdk::events::claude::their_tools;
use tellin_sdk::files;

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

/// A tool of ours, its parameter, and their name for that.
const PARAMETERS: [(&str, &str, &str); 11] = [
    ("read", "path", "file_path"),
    ("edit", "path", "file_path"),
    ("write", "path", "file_path"),
    ("bash", "background", "run_in_background"),
    ("bash", "reason", "description"),
    ("bash", "unsandboxed", "dangerouslyDisableSandbox"),
    ("job", "input", "command"),
    ("grep", "context", "-C"),
    ("skill", "name", "skill"),
    ("task", "agent", "subagent_type"),
    ("task", "background", "run_in_background"),
];

/// The names that a matcher may have for this call, the one that the hook is told first.
pub fn of_tool(tool: &str, input: &Value) -> Vec<String> {
    let is_notebook = input["path"].as_str().is_some_and(|path| path.ends_with(".ipynb"));
    // What is typed into a job may be for a shell.
    let mut names =
        their_tools(if tool == "job" && input["input"].is_string() { "bash" } else { tool });
    names.retain(|name| name != "MultiEdit" && (is_notebook || !name.starts_with("Notebook")));
    names
}

pub fn of_agent(ours: &str) -> String {
    match &*ours.trim().to_lowercase() {
        "" | "worker" | "general" => "general-purpose".into(),
        "explorer" | "explore" => "Explore".into(),
        other => other.into(),
    }
}

pub fn their_input(tool: &str, input: Value) -> Value {
    let Value::Object(mut fields) = input else { return json!({}) };
    for (_, ours, theirs) in PARAMETERS.iter().filter(|(name, ..)| *name == tool) {
        if let Some(value) = fields.remove(*ours) {
            fields.insert((*theirs).into(), value);
        }
    }
    let mut input = Value::Object(fields);
    match tool {
        "read" | "edit" | "write" => {
            input["file_path"] = real(input["file_path"].as_str().unwrap_or_default()).into();
        }
        "grep" | "find" => {
            if let Some(path) = input["path"].as_str() {
                input["path"] = real(path).into();
            }
        }
        "bash" => scale_timeout(&mut input, 1000.0),
        "task" => {
            input["subagent_type"] = of_agent(input["subagent_type"].as_str().unwrap_or("")).into();
        }
        "todo" => {
            let todos = input["items"].as_array().into_iter().flatten().map(|item| {
                let status = match item["status"].as_str() {
                    Some("doing") => "in_progress",
                    Some("done") => "completed",
                    _ => "pending",
                };
                json!({"content": item["text"], "activeForm": item["text"], "status": status})
            });
            input["todos"] = todos.collect();
        }
        "ask" => {
            let choices = input["choices"].as_array().into_iter().flatten();
            let options: Value = choices.map(|label| json!({ "label": label })).collect();
            input["questions"] = json!([{"question": input["question"], "options": options}]);
        }
        _ => {}
    }
    input
}

/// A hook's new input in our terms. It cannot know of `workdir`, so that stays.
pub fn our_input(tool: &str, mut input: Value, before: &Value) -> Value {
    let Some(fields) = input.as_object_mut() else { return input };
    for (_, ours, theirs) in PARAMETERS.iter().filter(|(name, ..)| *name == tool) {
        if let Some(value) = fields.remove(*theirs) {
            fields.insert((*ours).into(), value);
        }
    }
    match tool {
        "todo" => drop(fields.remove("todos")),
        "ask" => drop(fields.remove("questions")),
        "bash" | "job" => {
            for kept in ["workdir", "id"] {
                if let Some(value) = before.get(kept) {
                    fields.entry(kept).or_insert(value.clone());
                }
            }
            scale_timeout(&mut input, 0.001);
        }
        _ => {}
    }
    input
}

pub fn their_response(tool: &str, input: &Value, text: &str) -> Value {
    let (path, blocks) = (&input["file_path"], json!([{"type": "text", "text": text}]));
    match tool {
        "bash" | "job" => json!({"stdout": text, "stderr": "", "interrupted": false}),
        "edit" | "write" => json!({"filePath": path, "success": true}),
        "read" => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        "task" => json!({"status": "completed", "content": blocks}),
        _ if tool.contains("__") => blocks,
        _ => json!({ "content": text }),
    }
}

/// The words in a response of any of those shapes, or in the content of an event.
pub fn text_of(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::String(text) => return text.clone(),
        Value::Array(parts) => parts.iter().collect(),
        _ => {
            let names = ["text", "stdout", "stderr", "file", "content"];
            names.iter().filter_map(|name| value.get(name)).collect()
        }
    };
    let texts: Vec<_> = parts.into_iter().map(text_of).filter(|text| !text.is_empty()).collect();
    texts.join("\n")
}

fn scale_timeout(input: &mut Value, factor: f64) {
    if let Some(timeout) = input["timeout"].as_f64() {
        input["timeout"] = ((timeout * factor).ceil() as u64).into();
    }
}

/// The absolute path of a link itself, if `path` is one.
pub fn of_link(path: &str) -> Option<String> {
    files::read_link(path).ok()?;
    let (folder, name) = (Path::new(path).parent()?, Path::new(path).file_name()?);
    Some(Path::new(&real(folder.to_str()?)).join(name).to_str()?.into())
}

/// Hooks compare paths as text, so no other spelling may get past them. The host resolves as much
/// of a path as exists and is no secret.
fn real(path: &str) -> String {
    let mut path = PathBuf::from(path);
    for _ in 0..MAX_LINKS {
        let resolved = path.ancestors().find_map(|start| {
            let text = start.to_str().filter(|text| !text.is_empty()).unwrap_or(".");
            Some((PathBuf::from(files::real_path(text).ok()?), path.strip_prefix(start).ok()?))
        });
        let Some((mut real, rest)) = resolved else { break };
        let mut names = rest.components();
        let next = names.next().map(|name| real.join(name));
        if let Some(target) = next.and_then(|next| files::read_link(next.to_str()?).ok()) {
            path = real.join(target).components().chain(names).collect();
            continue;
        }
        for name in rest.components() {
            match name {
                Component::ParentDir => _ = real.pop(),
                name => real.push(name),
            }
        }
        return real.to_string_lossy().into();
    }
    path.to_string_lossy().into()
}
