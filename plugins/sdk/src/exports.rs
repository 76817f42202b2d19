//! The WIT's exports, each passed to the handler that the plugin registered.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::exports::tellin::plugin::{
    commands, events, guard, lifecycle, overlap, provider_headers, summarizer, tools, transform,
};
use crate::{
    Card, Choice, Event, Message, Plugin, Result, ToolCall, ToolOutput, Verdict, host, later, task,
};

pub trait Init {
    const INIT: fn(&mut Plugin);
}

pub struct Exports<P>(PhantomData<P>);

thread_local! {
    static PLUGIN: RefCell<Plugin> = RefCell::default();
}

fn with_plugin<T>(call: impl FnOnce(&mut Plugin) -> T) -> T {
    PLUGIN.with_borrow_mut(|plugin| {
        crate::offers::take_in(plugin);
        call(plugin)
    })
}

/// `None` from `call` means that nothing was registered for it.
pub(crate) fn handle<T>(call: impl FnOnce(&mut Plugin) -> Option<Result<T>>) -> Result<T, String> {
    let result = with_plugin(call).ok_or("The plugin has no such handler.")?;
    task::run();
    result.map_err(|error| error.message)
}

fn matches(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |family| kind.starts_with(family))
}

impl<P: Init> lifecycle::Guest for Exports<P> {
    fn init() -> Result<(), String> {
        // Without this, a panic would show only as `unreachable`.
        std::panic::set_hook(Box::new(|info| host::panicking(&info.to_string())));
        PLUGIN.with_borrow_mut(P::INIT);
        Ok(())
    }

    fn start() -> Result<(), String> {
        handle(|plugin| Some(plugin.start.as_mut().map_or(Ok(()), |start| start())))
    }
}

impl<P> commands::Guest for Exports<P> {
    fn run(name: String, args: String) -> Result<Option<Card>, String> {
        handle(|plugin| Some((plugin.commands.iter_mut().find(|it| it.name == name)?.run)(&args)))
    }

    fn complete(name: String, args: String) -> Vec<Choice> {
        with_plugin(|plugin| {
            let command = plugin.commands.iter_mut().find(|command| command.name == name);
            command.and_then(|it| Some(it.complete.as_mut()?(&args))).unwrap_or_default()
        })
    }
}

impl<P> tools::Guest for Exports<P> {
    fn call(call: ToolCall) -> Result<ToolOutput, String> {
        handle(|plugin| {
            Some(plugin.tools.iter_mut().find(|(name, _)| *name == call.name)?.1(&call))
        })
    }
}

impl<P> events::Guest for Exports<P> {
    fn on_events(batch: Vec<Event>, missed: u64) -> Result<(), String> {
        handle(|plugin| {
            let told = plugin.missed.as_mut().filter(|_| missed > 0);
            let mut outcome = told.map_or(Ok(()), |handle| handle(missed));
            for event in &batch {
                for (pattern, handle) in &mut plugin.subscribers {
                    if matches(pattern, &event.kind) {
                        // One failure must not cost the plugin the rest of the batch.
                        outcome = outcome.and(handle(event));
                    }
                }
            }
            Some(outcome)
        })
    }

    fn on_timer(id: u32) -> Result<(), String> {
        handle(|plugin| Some(plugin.timer.as_mut()?(id)))
    }
}

impl<P> guard::Guest for Exports<P> {
    fn check(call: ToolCall, read_only: bool) -> Result<Verdict, String> {
        handle(|plugin| Some(plugin.guard.as_mut()?(&call, read_only)))
    }
}

impl<P> transform::Guest for Exports<P> {
    fn input(text: String) -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.input.as_mut()?(&text)))
    }

    fn tool_result(call: ToolCall, output: ToolOutput) -> Result<Option<ToolOutput>, String> {
        handle(|plugin| Some(plugin.result.as_mut()?(&call, output)))
    }

    fn prompt_section() -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.section.as_mut()?()))
    }
}

impl<P> summarizer::Guest for Exports<P> {
    fn summarize(messages: Vec<Message>, keep: Option<String>) -> Result<Option<String>, String> {
        handle(|plugin| Some(plugin.summarizer.as_mut()?(&messages, keep.as_deref())))
    }
}

impl<P> provider_headers::Guest for Exports<P> {
    /// The answer always comes later.
    fn headers(provider: String, rejected: bool) -> Result<Vec<(String, String)>, String> {
        handle(|plugin| {
            let (_, answer) = plugin.providers.iter_mut().find(|(name, _)| *name == provider)?;
            Some(answer(rejected).map(|()| Vec::new()))
        })
    }
}

impl<P> overlap::Guest for Exports<P> {
    fn on_ready(ready: u32) -> Result<(), String> {
        task::mark_ready(ready);
        task::run();
        task::take_failure().map_err(|error| error.message)
    }

    fn on_cancel(call: u64) -> Result<(), String> {
        later::cancel(call);
        task::run();
        Ok(())
    }
}
