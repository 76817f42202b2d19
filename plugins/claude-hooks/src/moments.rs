//! The hooks of a session's own moments: its start and end, prompts, stops, compaction and waits.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::lock::Mutex;
use serde_json::{Value, json};
use tellin_sdk::agent::Delivery;
use tellin_sdk::hooks::{Prompt, Reception, SwitchKind, put_off};
use tellin_sdk::{Event, Level, Plugin, Result, host, later, session, sessions, task, ui};

use crate::hook::{Occasion, has};
use crate::outcome::{Outcome, joined, warn_once};
use crate::run::{announce, run, tell_model};
use crate::{names, transcript};

/// How long the user has to be away before they are called.
const UNANSWERED_MS: u32 = 6_000;
const IDLE_MS: u32 = 60_000;

#[derive(Default)]
struct Memory {
    /// What the start's hooks have for the first prompt. It is locked while they run.
    opening: Mutex<Vec<String>>,
    /// The latest prompt was a hook's.
    is_sent_on: Cell<bool>,
    /// The lines that waiting prompts were expanded from, by their text.
    commands: RefCell<BTreeMap<String, String>>,
    is_compacting_by_hand: Cell<bool>,
    /// The `seq` of the latest event that began or ended a wait for the user.
    latest: Cell<u64>,
}

thread_local! {
    static BY_SESSION: RefCell<BTreeMap<String, Rc<Memory>>> = RefCell::default();
    static SWITCH: Cell<Option<SwitchKind>> = const { Cell::new(None) };
}

fn memory() -> Result<Rc<Memory>> {
    let id = session::info()?.id;
    Ok(BY_SESSION.with_borrow_mut(|all| all.entry(id).or_default().clone()))
}

pub fn register(plugin: &mut Plugin) {
    plugin.before_close(|exit| put_off(end(exit)));
    if has(&["SessionStart"]) {
        plugin.on_start(start);
    }
    if has(&["SessionStart", "SessionEnd"]) {
        plugin.before_switch(|switch| {
            SWITCH.set(Some(switch.kind));
            Ok(None)
        });
    }
    if has(&["SessionStart", "UserPromptSubmit", "UserPromptExpansion", "Stop"]) {
        plugin.before_prompt(|prompt| put_off(receive(prompt)));
    }
    if has(&["UserPromptExpansion"]) {
        plugin.on("user/queued", note_command);
    }
    if has(&["Stop"]) {
        plugin.before_stop(|answer, rounds| put_off(stop(answer, rounds)));
    }
    if has(&["PreCompact"]) {
        plugin.summarizer(|_, keep| put_off(before_summary(keep.unwrap_or_default().into())));
    }
    if has(&["PreCompact", "PostCompact", "SessionStart"]) {
        plugin.on("compact/start", |event| {
            memory()?.is_compacting_by_hand.set(event.data::<Value>()?["turn"].is_null());
            Ok(())
        });
        plugin.on("compact/summary", compacted);
    }
    if has(&["StopFailure"]) {
        plugin.on("turn/end", turn_ended);
    }
    if has(&["Notification"]) {
        for kind in ["ask/open", "ask/close", "turn/start", "turn/end"] {
            plugin.on(kind, call_user_if_away);
        }
    }
}

/// The user can type meanwhile, and the first prompt waits.
fn start() -> Result {
    let mut latest = String::new();
    session::replay(&["session/start", "session/resume", "user/message"], 0, |event| {
        latest.clone_from(&event.kind);
        Ok(())
    })?;
    let source = match (&*latest, SWITCH.get()) {
        // It is the plugin that has started again.
        ("user/message", _) => return Ok(()),
        ("session/resume", Some(SwitchKind::Fork | SwitchKind::Rewind)) => "fork",
        ("session/resume", _) => "resume",
        (_, Some(SwitchKind::New)) => "clear",
        _ => "startup",
    };
    let memory = memory()?;
    task::spawn(async move {
        let mut opening = memory.opening.lock().await;
        *opening = started(source).await?;
        Ok(())
    });
    Ok(())
}

async fn started(source: &str) -> Result<Vec<String>> {
    let fields = json!({"source": source, "model": session::info()?.model});
    Ok(for_user(run(Occasion::new("SessionStart", Some(source), fields)).await?).context)
}

/// Where nothing can be blocked, a hook's objection is for the user alone.
fn for_user(outcome: Outcome) -> Outcome {
    outcome.block().into_iter().for_each(warn_once);
    outcome
}

async fn end(exit: bool) -> Result {
    let info = session::info()?;
    let reason = match SWITCH.get() {
        _ if exit && info.interactive => "prompt_input_exit",
        Some(SwitchKind::New) if !exit => "clear",
        Some(_) if !exit => "resume",
        _ => "other",
    };
    for_user(run(Occasion::new("SessionEnd", Some(reason), json!({ "reason": reason }))).await?);
    BY_SESSION.with_borrow_mut(|all| all.remove(&info.id));
    transcript::forget(&info.id);
    Ok(())
}

fn note_command(event: &Event) -> Result {
    let message = &event.data::<Value>()?["message"];
    if let Some(line) = message["display"].as_str().filter(|line| line.starts_with('/')) {
        let text = names::text_of(&message["content"][0]);
        memory()?.commands.borrow_mut().insert(text, line.into());
    }
    Ok(())
}

async fn receive(Prompt { text, plugin, .. }: Prompt) -> Result<Reception> {
    let memory = memory()?;
    let is_own = plugin == Some(host::name());
    memory.is_sent_on.set(is_own);
    if is_own {
        return Ok(Reception::Pass);
    }
    let mut opening = memory.opening.lock().await;
    let mut occasions = Vec::new();
    let command = memory.commands.borrow_mut().extract_if(.., |it, _| text.starts_with(it)).next();
    if let Some((_, line)) = command {
        let (name, args) = line[1..].split_once(' ').unwrap_or((&line[1..], ""));
        let fields = json!({"expansion_type": "slash_command", "command_name": name,
            "command_args": args, "prompt": line});
        occasions.push(Occasion::new("UserPromptExpansion", Some(name), fields));
    }
    occasions.push(Occasion::new("UserPromptSubmit", None, json!({ "prompt": text })));
    let mut context = opening.clone();
    for occasion in occasions {
        let outcome = run(occasion).await?;
        if let Some(reason) = outcome.block() {
            ui::notice(Level::Warning, &reason).ok();
        }
        if outcome.halts || !outcome.blocks.is_empty() {
            return Ok(Reception::Handled);
        }
        context.extend(outcome.context);
    }
    opening.clear();
    Ok(joined(&context).map_or(Reception::Pass, Reception::Context))
}

async fn stop(answer: String, rounds: u32) -> Result<Option<String>> {
    let is_active = rounds > 0 || memory()?.is_sent_on.get();
    let fields = json!({"stop_hook_active": is_active, "last_assistant_message": answer});
    let outcome = run(Occasion::new("Stop", None, fields)).await?;
    Ok(outcome.feedback().filter(|_| !outcome.halts))
}

fn trigger() -> Result<&'static str> {
    Ok(if memory()?.is_compacting_by_hand.get() { "manual" } else { "auto" })
}

/// The summary is left to the host, unless a hook objects to one.
async fn before_summary(keep: String) -> Result<Option<String>> {
    if sessions::details()?.parent.is_some() {
        return Ok(None);
    }
    let trigger = trigger()?;
    let fields = json!({"trigger": trigger, "custom_instructions": keep});
    let Some(reason) = run(Occasion::new("PreCompact", Some(trigger), fields)).await?.block()
    else {
        return Ok(None);
    };
    warn_once(reason.clone());
    Err(reason.into())
}

fn compacted(event: &Event) -> Result {
    let (trigger, summary) = (trigger()?, event.data::<Value>()?["summary"].take());
    if summary.is_string() {
        let fields = json!({"trigger": trigger, "compact_summary": summary});
        announce(Occasion::new("PostCompact", Some(trigger), fields));
        task::spawn(async { tell_model(joined(&started("compact").await?), Delivery::Context) });
    }
    Ok(())
}

fn turn_ended(event: &Event) -> Result {
    let end: Value = event.data()?;
    if end["outcome"] == "failed" {
        let cause = &end["error"];
        let fields =
            json!({"error": "unknown", "error_details": cause, "last_assistant_message": cause});
        announce(Occasion::new("StopFailure", Some("unknown"), fields));
    }
    Ok(())
}

fn call_user_if_away(event: &Event) -> Result {
    let (memory, seq) = (memory()?, event.seq);
    memory.latest.set(seq);
    let is_approval = event.data::<Value>()?["question"].get("approval").is_some();
    let (kind, message, wait) = match &*event.kind {
        "ask/open" if is_approval => ("permission_prompt", "needs your permission", UNANSWERED_MS),
        "ask/open" => ("elicitation_dialog", "needs your answer", UNANSWERED_MS),
        "turn/end" => ("idle_prompt", "is waiting for your input", IDLE_MS),
        _ => return Ok(()),
    };
    let id = session::info()?.id;
    if session::info()?.interactive {
        task::spawn(async move {
            later::sleep(wait).await?;
            if memory.latest.get() == seq && BY_SESSION.with_borrow(|all| all.contains_key(&id)) {
                let fields =
                    json!({"message": format!("tellin {message}"), "notification_type": kind});
                announce(Occasion::new("Notification", Some(kind), fields));
            }
            Ok(())
        });
    }
    Ok(())
}
