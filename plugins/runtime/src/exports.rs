//! The WIT's exports, each passed to the prelude's handler of the same name.

use crate::bindings::exports::tellin::plugin::{
    commands, events, guard, lifecycle, overlap, provider_headers, summarizer, tools, transform,
};
use crate::bindings::tellin::plugin::host;
use crate::bindings::tellin::plugin::types::{
    Card, Choice, Event, Level, Message, ToolCall, ToolOutput,
};
use crate::convert::Js;
use crate::engine;

pub struct Script;

macro_rules! prelude {
    ($handler:ident($($arg:expr),*)) => {
        engine::call(stringify!($handler), |_ctx| Ok(vec![$(Js::into_js($arg, _ctx)?),*]))
    };
}

pub(crate) use prelude;

impl lifecycle::Guest for Script {
    fn init() -> Result<(), String> {
        engine::start()?;
        let outcome = prelude!(init());
        engine::end_loading();
        outcome
    }

    fn start() -> Result<(), String> {
        prelude!(start())
    }
}

impl commands::Guest for Script {
    fn run(name: String, args: String) -> Result<Option<Card>, String> {
        prelude!(run(name, args))
    }

    fn complete(name: String, args: String) -> Vec<Choice> {
        let choices: Result<Option<_>, _> = prelude!(complete(name, args));
        choices
            .inspect_err(|error| host::log(Level::Error, error))
            .ok()
            .flatten()
            .unwrap_or_default()
    }
}

impl tools::Guest for Script {
    fn call(call: ToolCall) -> Result<ToolOutput, String> {
        prelude!(call(call))
    }
}

impl events::Guest for Script {
    fn on_events(batch: Vec<Event>, missed: u64) -> Result<(), String> {
        prelude!(onEvents(batch, missed))
    }

    fn on_timer(id: u32) -> Result<(), String> {
        prelude!(onTimer(id))
    }
}

impl guard::Guest for Script {
    fn check(call: ToolCall, read_only: bool) -> Result<guard::Verdict, String> {
        prelude!(check(call, read_only))
    }
}

impl transform::Guest for Script {
    fn input(text: String) -> Result<Option<String>, String> {
        prelude!(input(text))
    }

    fn tool_result(call: ToolCall, output: ToolOutput) -> Result<Option<ToolOutput>, String> {
        prelude!(toolResult(call, output))
    }

    fn prompt_section() -> Result<Option<String>, String> {
        prelude!(promptSection())
    }
}

impl summarizer::Guest for Script {
    fn summarize(messages: Vec<Message>, keep: Option<String>) -> Result<Option<String>, String> {
        prelude!(summarize(messages, keep))
    }
}

impl provider_headers::Guest for Script {
    fn headers(provider: String, rejected: bool) -> Result<Vec<(String, String)>, String> {
        prelude!(headers(provider, rejected)).map(|headers: Option<_>| headers.unwrap_or_default())
    }
}

impl overlap::Guest for Script {
    fn on_ready(task: u32) -> Result<(), String> {
        prelude!(onReady(task))
    }

    fn on_cancel(call: u64) -> Result<(), String> {
        prelude!(onCancel(call))
    }
}
