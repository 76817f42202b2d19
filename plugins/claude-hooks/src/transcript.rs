//! A session's log is closed to programs, so hooks get the conversation in Claude Code's form, in
//! the commands' temporary folder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::lock::Mutex;
use serde_json::{Value, json};
use tellin_sdk::{Event, Result, exec, host, later, session};

use crate::names;

const KINDS: [&str; 3] = ["user/message", "assistant/message", "tool/result"];
const APPEND: &str = r#"cat >> "$TMPDIR/$1" && printf %s "$TMPDIR/$1""#;
const PART_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Transcript {
    name: String,
    /// Empty until the file is there.
    path: String,
    /// The `seq` from which events are still to be written.
    next: u64,
}

thread_local! {
    static BY_SESSION: RefCell<BTreeMap<String, Rc<Mutex<Transcript>>>> = RefCell::default();
}

/// Where no program can run it is empty, and each hook says why.
pub async fn path(session: &str, must_be_current: bool) -> Result<String> {
    let shared = BY_SESSION.with_borrow_mut(|all| all.entry(session.into()).or_default().clone());
    let mut transcript = shared.lock().await;
    if !must_be_current && !transcript.path.is_empty() {
        return Ok(transcript.path.clone());
    }
    // After a write that may have been cut short, it starts again in another file.
    let Transcript { mut name, mut path, next } = std::mem::take(&mut *transcript);
    if name.is_empty() {
        name = format!("transcript-{:x}.jsonl", host::random());
    }
    let mut lines = String::new();
    let next = session::replay(&KINDS, next, |event| {
        lines += &format!("{}\n", entry(event, session)?);
        Ok(())
    })?;
    for part in
        path.is_empty().then_some(&[][..]).into_iter().chain(lines.as_bytes().chunks(PART_BYTES))
    {
        let args = ["-c", APPEND, "sh", &name].map(String::from).into();
        let stdin = Some(part.into());
        let append =
            exec::Command { program: "sh".into(), args, cwd: None, stdin, timeout_ms: None };
        match later::run(&append, &[]).await {
            Ok(done) if done.exit_code == Some(0) => path = String::from_utf8(done.stdout)?,
            _ => return Ok(String::new()),
        }
    }
    *transcript = Transcript { name, path: path.clone(), next };
    Ok(path)
}

pub fn forget(session: &str) {
    BY_SESSION.with_borrow_mut(|all| all.remove(session));
}

fn entry(event: &Event, session: &str) -> Result<Value> {
    let data: Value = event.data()?;
    let text = names::text_of(&data["content"]);
    let message = match &*event.kind {
        "user/message" => json!({"role": "user", "content": text}),
        "tool/result" => json!({"role": "user", "content": [{"type": "tool_result",
            "tool_use_id": data["id"], "content": text, "is_error": data["is_error"] == true}]}),
        _ => {
            let blocks = data["blocks"].as_array().into_iter().flatten().filter_map(block);
            let usage = &data["usage"];
            json!({"role": "assistant", "model": data["model"], "content": Value::from_iter(blocks),
                "usage": {"input_tokens": usage["input"], "output_tokens": usage["output"]}})
        }
    };
    Ok(json!({"type": message["role"], "message": message, "sessionId": session}))
}

fn block(block: &Value) -> Option<Value> {
    if let Some(text) = block["text"]["text"].as_str() {
        return Some(json!({"type": "text", "text": text}));
    }
    let call = &block["tool_call"];
    let (tool, arguments) = (call["name"].as_str()?, call["arguments"].as_str()?);
    let input = serde_json::from_str(arguments).unwrap_or_default();
    let name = names::of_tool(tool, &input).remove(0);
    Some(
        json!({"type": "tool_use", "id": call["id"], "name": name, "input": names::their_input(tool, input)}),
    )
}
