//! What hooks have said, by their exit status and their output.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::Value;
use tellin_sdk::{Level, dialogs, sessions, ui};

use crate::hook::Hook;

/// The events whose hooks stand between something and its going ahead.
const GATES: [&str; 4] = ["PreToolUse", "UserPromptSubmit", "UserPromptExpansion", "PreCompact"];
/// The events whose hooks' plain output is for the model.
const SPEAKING: [&str; 3] = ["SessionStart", "UserPromptSubmit", "UserPromptExpansion"];
/// Interpreters exit with 1 for a missing script or a refused file, as a hook does that has run.
const SIGNS_OF_NO_RUN: [&str; 9] = [
    ": not found",
    "cannot find module",
    "command not found",
    "eacces",
    "failed to fetch",
    "no module named",
    "no such file or directory",
    "operation not permitted",
    "permission denied",
];
const TEXT_BYTES: usize = 32_000;
const CAUSE_BYTES: usize = 600;

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Default)]
pub struct Outcome {
    /// Why the action is not to go ahead, or after it what is wrong.
    pub blocks: Vec<String>,
    pub asks: Vec<String>,
    /// For the model.
    pub context: Vec<String>,
    pub input: Option<Value>,
    pub output: Option<Value>,
    /// The turn is to end.
    pub halts: bool,
}

impl Outcome {
    /// An error says why the hook did not run to its end.
    pub fn take_in(&mut self, hook: &Hook, ran: Result<Ran, String>) {
        let Ran { status, stdout, stderr } = match ran {
            Ok(ran) => ran,
            Err(cause) => return self.could_not_run(hook, &cause),
        };
        let stdout = stdout.trim_start_matches('\u{feff}').trim();
        let said = serde_json::from_str::<Value>(stdout).ok().filter(Value::is_object);
        let blocks = self.blocks.len();
        if let Some(said) = &said {
            self.take_in_json(hook, said);
        }
        let complaint = stderr.trim();
        let last_words = &complaint
            [complaint.floor_char_boundary(complaint.len().saturating_sub(CAUSE_BYTES))..];
        let has_sign =
            || SIGNS_OF_NO_RUN.iter().any(|sign| complaint.to_lowercase().contains(sign));
        match status {
            2 if self.blocks.len() > blocks => {}
            2 if complaint.is_empty() && hook.wakes => self.blocks.push(hook.says(stdout)),
            2 if complaint.contains("can't open file") => self.could_not_run(hook, last_words),
            2 => self.blocks.push(hook.says(complaint)),
            _ if said.is_some() => {}
            0 if SPEAKING.contains(&&*hook.event) && !stdout.is_empty() => {
                self.context.push(hook.says(stdout));
            }
            // A script goes on after a step has failed, and then finds nothing to object to.
            0 if !(hook.is_gate() && has_sign()) => {}
            _ if status >= 126 || has_sign() => {
                self.could_not_run(hook, &format!("it ended with status {status}: {last_words}"));
            }
            _ => warn_once(format!("{} failed with status {status}: {last_words}", hook.title())),
        }
    }

    fn take_in_json(&mut self, hook: &Hook, said: &Value) {
        let own = &said["hookSpecificOutput"];
        let text =
            |value: &Value| value.as_str().filter(|it| !it.trim().is_empty()).map(str::to_owned);
        let reason = text(&own["permissionDecisionReason"]).or(text(&said["reason"]));
        let reason = hook.says(&reason.or(text(&said["systemMessage"])).unwrap_or_default());
        let decisions =
            [&own["permissionDecision"], &said["permissionDecision"], &said["decision"]];
        let decides = |word: &str| {
            decisions.iter().any(|it| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(word)))
        };
        // Work that can never be done is no reason to keep the model at it.
        let is_hopeless = said["impossible"] == true && hook.event.ends_with("Stop");
        if decides("deny") || decides("block") || said["ok"] == false && !is_hopeless {
            self.blocks.push(reason);
        } else if decides("ask") || decides("defer") {
            self.asks.push(reason);
        }
        if said["continue"] == false {
            self.halts = true;
            let why = text(&said["stopReason"]).unwrap_or_default();
            ui::notice(Level::Warning, &format!("{} ends the turn. {why}", hook.title())).ok();
        }
        let context = text(&own["additionalContext"]).or(text(&said["additionalContext"]));
        self.context.extend(context.map(|context| hook.says(&context)));
        if own["updatedInput"].is_object() {
            self.input = Some(own["updatedInput"].clone());
        }
        let outputs = [&own["updatedToolOutput"], &own["updatedMCPToolOutput"]];
        if let Some(output) = outputs.into_iter().find(|output| !output.is_null()) {
            self.output = Some(output.clone());
        }
        if let Some(message) = text(&said["systemMessage"]) {
            ui::notice(Level::Info, &message).ok();
        }
        if let Some(title) = text(&own["sessionTitle"]) {
            sessions::set_name(&title).ok();
        }
        // No byte of a hook's is a control sequence, so it gets tellin's own notice instead.
        if let Some(sequence) = text(&said["terminalSequence"]) {
            let words = sequence.rsplit_once(';').map_or("", |(_, words)| words);
            let words = words.split(char::is_control).next().filter(|words| !words.is_empty());
            dialogs::notify(words.unwrap_or("A hook calls for you.")).ok();
        }
    }

    fn could_not_run(&mut self, hook: &Hook, cause: &str) {
        let cause = cause.trim_end_matches(['.', ' ', ':']);
        let text = format!(
            "{} could not run: {cause}. Hooks run in the sandbox. The user can mend or remove the \
             hook, allow it a folder or a host (--add-dir, --allow-host), or turn all hooks off \
             (/plugins disable {}).",
            hook.title(),
            tellin_sdk::host::name()
        );
        if hook.event == "PreToolUse" || !hook.is_gate() {
            warn_once(text.clone());
        }
        self.blocks.extend(hook.is_gate().then_some(text));
    }

    pub fn block(&self) -> Option<String> {
        joined(&self.blocks)
    }

    /// All that is for the model, where a block cannot prevent anything.
    pub fn feedback(&self) -> Option<String> {
        joined(&[&self.blocks[..], &self.context].concat())
    }
}

impl Hook {
    fn is_gate(&self) -> bool {
        GATES.contains(&&*self.event) && !self.background
    }

    fn title(&self) -> String {
        format!("The {} hook `{}` of {}", self.event, cut(&self.label, 120), self.origin)
    }

    fn says(&self, text: &str) -> String {
        let text =
            if text.is_empty() { "(it gave no reason)".into() } else { cut(text, TEXT_BYTES) };
        format!("{} hook of {}: {text}", self.event, self.origin)
    }
}

pub fn joined(texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

fn cut(text: &str, most: usize) -> String {
    let kept = &text[..text.floor_char_boundary(most)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}

/// A hook that is broken fails in the same way at every call.
pub fn warn_once(text: String) {
    thread_local!(static SAID: RefCell<BTreeSet<String>> = RefCell::default());
    if SAID.with_borrow_mut(|said| said.insert(text.clone())) {
        ui::notice(Level::Warning, &text).ok();
    }
}
