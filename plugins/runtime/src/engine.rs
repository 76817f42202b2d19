//! The instance's one QuickJS context, and calls into the prelude.

use std::cell::OnceCell;

use rquickjs::convert::Coerced;
use rquickjs::function::Rest;
use rquickjs::{Context, Ctx, FromJs, Function, Object, Persistent, Result, Runtime, Value};

use crate::bindings::tellin::plugin::host;
use crate::convert::Js;
use crate::modules;

/// Below the 1 MiB that the linker reserves, so that deep recursion is an ordinary error.
const STACK_BYTES: usize = 768 << 10;

/// Loading makes few cycles, and QuickJS would search the growing heap for them again and again.
const GC_WHILE_LOADING: usize = 16 << 20;
/// QuickJS's own first threshold. From then on it follows the heap's size.
const GC_ONCE_LOADED: usize = 256 << 10;

struct Engine {
    context: Context,
    /// The prelude's answers to the WIT's exports, by name.
    handlers: Persistent<Object<'static>>,
}

thread_local! {
    static ENGINE: OnceCell<Engine> = const { OnceCell::new() };
}

/// Creates the context and evaluates the prelude.
pub fn start() -> std::result::Result<(), String> {
    std::panic::set_hook(Box::new(|info| host::panicking(&info.to_string())));
    let runtime = Runtime::new().map_err(|error| error.to_string())?;
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_gc_threshold(GC_WHILE_LOADING);
    runtime.set_loader(modules::Modules, modules::Modules);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(track_rejection)));
    let context = Context::full(&runtime).map_err(|error| error.to_string())?;
    let handlers = context.with(|ctx| {
        let handlers = evaluate_prelude(&ctx).map_err(|error| message(&ctx, error));
        handlers.map(|handlers| Persistent::save(&ctx, handlers))
    })?;
    let started = ENGINE.with(|engine| engine.set(Engine { context, handlers }));
    started.map_err(|_| "The plugin was initialised twice.".to_owned())
}

pub fn end_loading() {
    ENGINE.with(|engine| {
        if let Some(engine) = engine.get() {
            engine.context.runtime().set_gc_threshold(GC_ONCE_LOADED);
        }
    });
}

/// Calls one of the prelude's handlers. What it throws becomes the error's text.
pub fn call<T: Js>(
    name: &str,
    args: impl for<'js> FnOnce(&Ctx<'js>) -> Result<Vec<Value<'js>>>,
) -> std::result::Result<T, String> {
    ENGINE.with(|engine| {
        let engine = engine.get().ok_or("The plugin is not initialised.")?;
        engine.context.with(|ctx| {
            let result =
                args(&ctx).and_then(|args| engine.handler(&ctx, name)?.call((Rest(args),)));
            result.and_then(|value| T::from_js(&ctx, value)).map_err(|error| message(&ctx, error))
        })
    })
}

impl Engine {
    fn handler<'js>(&self, ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
        self.handlers.clone().restore(ctx)?.get(name)
    }
}

fn evaluate_prelude<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let install: Function = modules::require(ctx, "tellin:prelude")?.get("default")?;
    install.call(())
}

fn track_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, handled: bool) {
    let handler = ENGINE.with(|engine| engine.get()?.handler(&ctx, "rejection").ok());
    if handler.is_some_and(|handler| handler.call::<_, ()>((promise, reason, handled)).is_err()) {
        // Out of stack or memory. The rejection itself still reaches whoever awaits it.
        ctx.catch();
    }
}

fn message(ctx: &Ctx, error: rquickjs::Error) -> String {
    if !error.is_exception() {
        return error.to_string();
    }
    let thrown = ctx.catch();
    // QuickJS throws null when it has no room left for an error object.
    if thrown.is_null() {
        return "It ran out of memory.".to_owned();
    }
    let text = Coerced::<rquickjs::String>::from_js(ctx, thrown);
    let text = text.and_then(|text| <String as Js>::from_js(ctx, text.0.into_value()));
    text.unwrap_or_else(|_| "It threw a value that cannot be shown.".to_owned())
}
