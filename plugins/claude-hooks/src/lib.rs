//! Runs Claude Code's hooks, in the sandbox. The host finds them, and gives them as settings.

mod calls;
mod hook;
mod moments;
mod names;
mod outcome;
mod run;
mod transcript;

use hook::{Action, has};
use tellin_sdk::hooks::put_off;
use tellin_sdk::{Plugin, permissions};

tellin_sdk::plugin!(init);

fn init(plugin: &mut Plugin) {
    permissions::session();
    permissions::agent();
    // The transcript of a long session is converted at once.
    permissions::cpu_ms(30_000);
    permissions::memory_mb(512);
    permissions::exec("sh");
    // To tell hooks where a path really leads.
    permissions::read("/");
    for hook in &hook::settings().hooks {
        match &hook.action {
            Action::Command { program, .. } => permissions::exec(program),
            Action::Prompt(_) => permissions::model(),
            Action::Http { .. } => permissions::allowed_hosts(),
            Action::Unusable(_) => {}
        }
    }
    hook::settings().data.iter().for_each(|folder| permissions::write(folder));

    if has(&["PreToolUse", "SubagentStart"]) {
        plugin.transform_call(|call| put_off(calls::rewrite(call)));
    }
    if has(&["PreToolUse"]) {
        plugin.guard(|call, _| put_off(calls::guard(call.clone())));
    }
    if has(&["PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStop"]) {
        plugin.transform_result(|call, output| put_off(calls::finish(call.clone(), output)));
    }
    if has(&["SubagentStop"]) {
        plugin.on("child/start", calls::child_started);
        plugin.on("child/end", calls::child_ended);
    }
    moments::register(plugin);
}
