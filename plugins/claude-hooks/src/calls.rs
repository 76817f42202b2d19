//! The hooks around a tool call, a subagent's among them.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::{Content, Event, Result, ToolCall, ToolOutput, Verdict, session, task};

use crate::hook::Occasion;
use crate::names;
use crate::outcome::{Outcome, joined};
use crate::run::{run, tell_model};

/// A call that the user declines is not heard of again, so the oldest make room.
const REMEMBERED: usize = 256;

/// What the hooks said of a call, and the input that they left it with.
struct Judged {
    key: String,
    input: Value,
    outcome: Outcome,
}

thread_local! {
    static JUDGED: RefCell<VecDeque<Judged>> = RefCell::default();
    /// The kind of each subagent that is at work in the background, and the call that started it.
    static IN_BACKGROUND: RefCell<BTreeMap<String, (String, Value)>> = RefCell::default();
}

fn key(call: &ToolCall) -> Result<String> {
    Ok(format!("{} {}", session::info()?.id, call.id))
}

fn recall(key: &str) -> Option<Judged> {
    JUDGED.with_borrow_mut(|all| all.remove(all.iter().position(|judged| judged.key == key)?))
}

fn remember(judged: Judged) {
    recall(&judged.key);
    JUDGED.with_borrow_mut(|all| {
        all.push_front(judged);
        all.truncate(REMEMBERED);
    });
}

fn occasion(event: &'static str, call: &ToolCall) -> Result<Occasion> {
    let input = call.input()?;
    let names = names::of_tool(&call.name, &input);
    let input = names::their_input(&call.name, input);
    let fields = json!({"tool_name": names[0], "tool_input": input, "tool_use_id": call.id});
    Ok(Occasion { event, names, tool: call.name.clone(), fields })
}

/// A hook may know a file by the name of a link to it, so that is judged too.
async fn judge(call: &ToolCall) -> Result<Outcome> {
    let mut outcome = run(occasion("PreToolUse", call)?).await?;
    let is_for_file = matches!(&*call.name, "read" | "edit" | "write") && outcome.blocks.is_empty();
    let input: Value = call.input()?;
    if let Some(link) = input["path"].as_str().filter(|_| is_for_file).and_then(names::of_link) {
        let mut as_link = occasion("PreToolUse", call)?;
        as_link.fields["tool_input"]["file_path"] = link.into();
        let Outcome { blocks, asks, halts, .. } = run(as_link).await?;
        outcome.blocks = blocks;
        outcome.asks.extend(asks);
        outcome.halts |= halts;
    }
    Ok(outcome)
}

/// One run of the hooks gives both the new input and the verdict, which waits for the guard.
pub async fn rewrite(call: ToolCall) -> Result<Option<Value>> {
    let before: Value = call.input()?;
    let mut outcome = judge(&call).await?;
    let changed = outcome.input.take().map(|input| names::our_input(&call.name, input, &before));
    let mut input = changed.unwrap_or_else(|| before.clone());
    if call.name == "task" && outcome.blocks.is_empty() {
        let kind = names::of_agent(input["agent"].as_str().unwrap_or_default());
        let fields = json!({"agent_id": call.id, "agent_type": kind});
        let started = run(Occasion::new("SubagentStart", Some(&kind), fields)).await?;
        if let Some((prompt, context)) = input["prompt"].as_str().zip(joined(&started.context)) {
            input["prompt"] = format!("{prompt}\n\n{context}").into();
        }
    }
    let changed = (input != before).then(|| input.clone());
    remember(Judged { key: key(&call)?, input, outcome });
    Ok(changed)
}

/// The hooks judge again if another plugin has changed the call since. An `allow` grants nothing.
pub async fn guard(call: ToolCall) -> Result<Verdict> {
    let (key, input) = (key(&call)?, call.input::<Value>()?);
    let outcome = match recall(&key) {
        Some(judged) if judged.input == input || judged.outcome.block().is_some() => judged.outcome,
        _ => judge(&call).await?,
    };
    if outcome.halts {
        agent::cancel()?;
        return Ok(Verdict::Deny("A hook ended the turn.".into()));
    }
    if let Some(reason) = outcome.block() {
        return Ok(Verdict::Deny(reason));
    }
    let verdict = joined(&outcome.asks).map_or(Verdict::Pass, Verdict::Ask);
    remember(Judged { key, input: Value::Null, outcome });
    Ok(verdict)
}

pub async fn finish(call: ToolCall, mut output: ToolOutput) -> Result<Option<ToolOutput>> {
    let mut notes = recall(&key(&call)?).map(|judged| judged.outcome.context).unwrap_or_default();
    let is_users_own = call.id.starts_with(tellin_sdk::events::SHELL);
    if is_users_own || output.status.as_deref() == Some("denied") {
        return Ok(None);
    }
    let texts = output.content.iter().filter_map(|part| match part {
        Content::Text(text) => Some(text.as_str()),
        _ => None,
    });
    let text = texts.collect::<Vec<_>>().join("\n");
    let mut after =
        occasion(if output.is_error { "PostToolUseFailure" } else { "PostToolUse" }, &call)?;
    let input = after.fields["tool_input"].clone();
    if call.name == "task" && output.status.as_deref() != Some("in the background") {
        let kind = input["subagent_type"].as_str().unwrap_or_default();
        notes.extend(subagent_stopped(kind, &call.id.clone().into(), &text).await?);
    }
    if output.is_error {
        after.fields["error"] = text.into();
    } else {
        after.fields["tool_response"] = names::their_response(&call.name, &input, &text);
    }
    let outcome = run(after).await?;
    if outcome.halts {
        agent::cancel()?;
    }
    notes.extend(outcome.feedback());
    if let Some(replacement) = &outcome.output {
        (output.content, output.card) = (vec![Content::Text(names::text_of(replacement))], None);
    }
    output.content.extend(joined(&notes).map(Content::Text));
    Ok((outcome.output.is_some() || !notes.is_empty()).then_some(output))
}

/// No hook is awaited within a subagent, so an objection goes to the agent that started it.
async fn subagent_stopped(kind: &str, id: &Value, answer: &str) -> Result<Option<String>> {
    let fields = json!({"agent_id": id, "agent_type": kind, "stop_hook_active": false,
        "last_assistant_message": answer});
    Ok(run(Occasion::new("SubagentStop", Some(kind), fields)).await?.feedback())
}

pub fn child_started(event: &Event) -> Result {
    let child: Value = event.data()?;
    if child["background"] == true {
        let kind = names::of_agent(child["name"].as_str().unwrap_or_default());
        let known = (kind, child["within"].clone());
        IN_BACKGROUND.with_borrow_mut(|all| all.insert(child["id"].to_string(), known));
    }
    Ok(())
}

pub fn child_ended(event: &Event) -> Result {
    let id = event.data::<Value>()?["id"].to_string();
    if let Some((kind, call)) = IN_BACKGROUND.with_borrow_mut(|all| all.remove(&id)) {
        task::spawn(async move {
            tell_model(subagent_stopped(&kind, &call, "").await?, Delivery::Context)
        });
    }
    Ok(())
}
