//! The exports `hooks` and `rewriter`. Their handlers answer in one form, at once or later.

use crate::bindings::exports::tellin::plugin::hooks::{self, Prompt, Reception, Switch};
use crate::bindings::exports::tellin::plugin::rewriter;
use crate::bindings::tellin::plugin::calls::Reply;
use crate::bindings::tellin::plugin::types::ToolCall;
use crate::convert::Js;
use crate::engine;
use crate::exports::{Script, prelude};

impl hooks::Guest for Script {
    fn before_prompt(prompt: Prompt) -> Result<Reception, String> {
        Ok(match prelude!(beforePrompt(prompt))? {
            Reply::Text(text) => Reception::Context(text),
            Reply::Handled => Reception::Handled,
            _ => Reception::Pass,
        })
    }

    fn before_stop(answer: String, rounds: u32) -> Result<Option<String>, String> {
        prelude!(beforeStop(answer, rounds))
    }

    fn before_switch(switch: Switch) -> Result<Option<String>, String> {
        prelude!(beforeSwitch(switch))
    }

    fn before_close(exit: bool) -> Result<(), String> {
        prelude!(beforeClose(exit))
    }
}

impl rewriter::Guest for Script {
    fn arguments(call: ToolCall) -> Result<Option<String>, String> {
        prelude!(transformCall(call))
    }

    fn before_step() -> Result<(), String> {
        prelude!(beforeStep())
    }
}
