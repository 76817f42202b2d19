//! The hooks that a session waits for, and the rewrites. A handler that waits gives its work to
//! [`put_off`], so that the plugin's other calls go on.

use serde_json::Value;

use crate::bindings::exports::tellin::plugin::{hooks, rewriter};
use crate::bindings::tellin::plugin::calls::Reply;
use crate::bindings::tellin::plugin::register;
use crate::exports::{Exports, handle};
use crate::{Plugin, Result, ToolCall, ToolOutput, Verdict, later};

pub use hooks::{Prompt, Reception, Switch, SwitchKind};

#[derive(Default)]
#[expect(clippy::type_complexity, reason = "each type is named once, beside its field")]
pub(crate) struct Handlers {
    prompt: Option<Box<dyn FnMut(Prompt) -> Result<Reception>>>,
    stop: Option<Box<dyn FnMut(String, u32) -> Result<Option<String>>>>,
    switch: Option<Box<dyn FnMut(Switch) -> Result<Option<String>>>>,
    close: Option<Box<dyn FnMut(bool) -> Result>>,
    call: Option<Box<dyn FnMut(ToolCall) -> Result<Option<String>>>>,
    step: Option<Box<dyn FnMut() -> Result>>,
}

impl Plugin {
    /// Sees each prompt before it joins the history, and may add context or handle it.
    pub fn before_prompt(&mut self, receive: impl FnMut(Prompt) -> Result<Reception> + 'static) {
        register::before_prompt();
        self.hooks.prompt = Some(Box::new(receive));
    }

    /// Is given the model's answer, and how often hooks have sent it on in this turn. Text sends it on.
    pub fn before_stop(
        &mut self,
        judge: impl FnMut(String, u32) -> Result<Option<String>> + 'static,
    ) {
        register::before_stop();
        self.hooks.stop = Some(Box::new(judge));
    }

    /// Runs before the user goes to another session. Text keeps them here, and says why.
    pub fn before_switch(&mut self, judge: impl FnMut(Switch) -> Result<Option<String>> + 'static) {
        register::before_switch();
        self.hooks.switch = Some(Box::new(judge));
    }

    /// Runs as a session closes, and is told whether tellin exits too.
    pub fn before_close(&mut self, finish: impl FnMut(bool) -> Result + 'static) {
        register::before_close();
        self.hooks.close = Some(Box::new(finish));
    }

    /// Replaces each tool call's input; `None` keeps it. After an error the call does not run.
    pub fn transform_call(
        &mut self,
        mut edit: impl FnMut(ToolCall) -> Result<Option<Value>> + 'static,
    ) {
        register::call_transform();
        let as_json = move |call| Ok(edit(call)?.map(|input| input.to_string()));
        self.hooks.call = Some(Box::new(as_json));
    }

    /// Runs before each request, which is the time for [`results::replace`](crate::results::replace).
    pub fn before_step(&mut self, prepare: impl FnMut() -> Result + 'static) {
        register::before_step();
        self.hooks.step = Some(Box::new(prepare));
    }
}

/// What one of these hooks gives.
pub trait Answer {
    #[doc(hidden)]
    const NONE: Self;
    #[doc(hidden)]
    fn into_reply(self) -> Reply;
}

/// Answers the running hook with what `work` gives. Return the result from the handler.
pub fn put_off<A: Answer>(work: impl Future<Output = Result<A>> + 'static) -> Result<A> {
    later::answer(async { Ok(work.await?.into_reply()) }).map(|()| A::NONE)
}

impl Answer for () {
    const NONE: Self = ();

    fn into_reply(self) -> Reply {
        Reply::Nothing
    }
}

/// Text, or a call's input as JSON.
impl<T: ToString> Answer for Option<T> {
    const NONE: Self = None;

    fn into_reply(self) -> Reply {
        self.map_or(Reply::Nothing, |value| Reply::Text(value.to_string()))
    }
}

/// For [`Plugin::transform_result`].
impl Answer for Option<ToolOutput> {
    const NONE: Self = None;

    fn into_reply(self) -> Reply {
        self.map_or(Reply::Nothing, Reply::Output)
    }
}

/// For [`Plugin::guard`].
impl Answer for Verdict {
    const NONE: Self = Verdict::Pass;

    fn into_reply(self) -> Reply {
        match self {
            Verdict::Pass => Reply::Nothing,
            Verdict::Ask(reason) => Reply::Ask(reason),
            Verdict::Deny(reason) => Reply::Deny(reason),
        }
    }
}

impl Answer for Reception {
    const NONE: Self = Reception::Pass;

    fn into_reply(self) -> Reply {
        match self {
            Reception::Pass => Reply::Nothing,
            Reception::Context(text) => Reply::Text(text),
            Reception::Handled => Reply::Handled,
        }
    }
}

impl<P> hooks::Guest for Exports<P> {
    fn before_prompt(prompt: Prompt) -> Result<Reception, String> {
        handle(|plugin| Some(plugin.hooks.prompt.as_mut()?(prompt)))
    }

    fn before_stop(answer: String, rounds: u32) -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.hooks.stop.as_mut()?(answer, rounds)))
    }

    fn before_switch(switch: Switch) -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.hooks.switch.as_mut()?(switch)))
    }

    fn before_close(exit: bool) -> Result<(), String> {
        handle(|plugin| Some(plugin.hooks.close.as_mut()?(exit)))
    }
}

impl<P> rewriter::Guest for Exports<P> {
    fn arguments(call: ToolCall) -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.hooks.call.as_mut()?(call)))
    }

    fn before_step() -> Result<(), String> {
        handle(|plugin| Some(plugin.hooks.step.as_mut()?()))
    }
}
