//! A live instance, and one call into it under the plugin's limits.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::{Store, UpdateDeadline, component, format_err};

use super::program::{Linked, lacks};
use super::{Program, Runtime};
use crate::contract::hooks::Reception;
use crate::contract::limits::{CANCEL_GRACE, MESSAGE_BYTES, TRANSFER_BYTES, clip};
use crate::contract::manifest::Manifest;
use crate::contract::{Call, Fault, Reply};
use crate::imports::{Guest, Modules, Scope};
use crate::live::plugin::Plugin;

pub(crate) struct Instance {
    store: Store<Guest>,
    instance: component::Instance,
    linked: Arc<Linked>,
    /// The CPU time of the latest call.
    pub spent: Duration,
}

impl Instance {
    /// Instantiates the program and runs its `init`, in which it can reach nothing.
    pub(crate) async fn new(
        program: &Program,
        plugin: &Arc<Plugin>,
    ) -> Result<(Self, Manifest), String> {
        let modules = program.script.as_ref();
        let modules = modules.map(|(script, key)| Modules::new(script, &program.cache, key));
        let mut store = Store::new(&Runtime::get()?.engine, Guest::new(plugin.clone(), modules));
        store.data_mut().files.granted.clone_from(&program.granted);
        store.limiter(|guest| &mut guest.wasi);
        store.set_hostcall_fuel(TRANSFER_BYTES);
        store.set_epoch_deadline(1);
        // A plain yield would be polled again before the runtime looks at its timers.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });

        let (linked, mut spent) = (program.linked.clone(), Duration::ZERO);
        let bounds = Bounds { plugin: plugin.clone(), cpu: plugin.budget().cpu(), scope: None };
        let init = async {
            let instance = linked.pre.instantiate_async(&mut store).await?;
            let lifecycle = linked.lifecycle.load(&mut store, &instance)?;
            Ok(lifecycle.call_init(&mut store).await?.map(|()| instance))
        };
        let outcome = bounds.enforce(init, &mut spent).await;
        plugin.account(spent, store.data().wasi.bytes());
        let instance = outcome
            .map_err(|error| Fault::of(error, store.data_mut().panic.take()))
            .map_err(|fault| fault.explained(plugin.name()))?
            .map_err(|message| clip(message, MESSAGE_BYTES))?;

        let manifest = store.data_mut().finish_init()?;
        program.check_exports(&manifest)?;
        if let Some(modules) = &mut store.data_mut().modules {
            modules.save().await;
        }
        Ok((Self { store, instance, linked, spent }, manifest))
    }

    pub(crate) fn view(&self) -> &Guest {
        self.store.data()
    }

    pub(crate) fn guest(&mut self) -> &mut Guest {
        self.store.data_mut()
    }

    /// The inner error is the plugin's own answer. After a fault, the instance must be dropped.
    pub(crate) async fn call(
        &mut self,
        call: Call,
        cpu: Duration,
        scope: &Scope,
    ) -> Result<Result<Reply, String>, Fault> {
        let bounds = Bounds { plugin: self.guest().plugin.clone(), cpu, scope: Some(scope) };
        let mut spent = Duration::ZERO;
        self.store.set_epoch_deadline(1);
        let outcome = bounds.enforce(self.dispatch(call), &mut spent).await;
        self.spent = spent;
        let guest = self.store.data_mut();
        guest.plugin.account(spent, guest.wasi.bytes());
        let panic = guest.panic.take();
        let answer = outcome.map_err(|error| Fault::of(error, panic))?;
        Ok(answer.map_err(|message| clip(message, MESSAGE_BYTES)))
    }

    async fn dispatch(&mut self, call: Call) -> wasmtime::Result<Result<Reply, String>> {
        let Self { store, instance, linked, .. } = self;
        macro_rules! export {
            ($name:ident) => {
                (linked.$name.as_ref().ok_or_else(|| format_err!(lacks(stringify!($name))))?)
                    .load(&mut *store, instance)?
            };
        }
        let nothing = |()| Reply::Nothing;
        let text = |text: Option<String>| text.map_or(Reply::Nothing, Reply::Text);
        Ok(match call {
            Call::Start => {
                linked.lifecycle.load(&mut *store, instance)?.call_start(store).await?.map(nothing)
            }
            Call::Command { name, args } => {
                let card = export!(commands).call_run(store, &name, &args).await?;
                card.map(|card| card.map_or(Reply::Nothing, Reply::Card))
            }
            Call::Complete { name, args } => {
                Ok(Reply::Choices(export!(commands).call_complete(store, &name, &args).await?))
            }
            Call::Tool(call) => export!(tools).call_call(store, &call).await?.map(Reply::Output),
            Call::Events { batch, missed } => {
                export!(events).call_on_events(store, &batch, missed).await?.map(nothing)
            }
            Call::Timer(id) => export!(events).call_on_timer(store, id).await?.map(nothing),
            Call::Guard { call, read_only } => {
                export!(guard).call_check(store, &call, read_only).await?.map(Reply::Verdict)
            }
            Call::TransformInput(input) => {
                export!(transform).call_input(store, &input).await?.map(text)
            }
            Call::TransformResult(call, output) => {
                let output = export!(transform).call_tool_result(store, &call, &output).await?;
                output.map(|output| output.map_or(Reply::Nothing, Reply::Output))
            }
            Call::Headers { provider, rejected } => export!(provider_headers)
                .call_headers(store, &provider, rejected)
                .await?
                .map(Reply::Headers),
            Call::PromptSection => export!(transform).call_prompt_section(store).await?.map(text),
            Call::Summarize { messages, keep } => export!(summarizer)
                .call_summarize(store, &messages, keep.as_deref())
                .await?
                .map(text),
            Call::BeforePrompt(prompt) => {
                export!(hooks).call_before_prompt(store, &prompt).await?.map(|it| match it {
                    Reception::Pass => Reply::Nothing,
                    Reception::Context(text) => Reply::Text(text),
                    Reception::Handled => Reply::Handled,
                })
            }
            Call::BeforeStop { answer, rounds } => {
                export!(hooks).call_before_stop(store, &answer, rounds).await?.map(text)
            }
            Call::BeforeSwitch(switch) => {
                export!(hooks).call_before_switch(store, switch).await?.map(text)
            }
            Call::BeforeClose { exit } => {
                export!(hooks).call_before_close(store, exit).await?.map(nothing)
            }
            Call::TransformArguments(call) => {
                export!(rewriter).call_arguments(store, &call).await?.map(text)
            }
            Call::BeforeStep => export!(rewriter).call_before_step(store).await?.map(nothing),
            // It finishes its tasks by waiting for them.
            Call::Ready(_) | Call::Cancel(_) if linked.overlap.is_none() => Ok(Reply::Nothing),
            Call::Ready(task) => export!(overlap).call_on_ready(store, task).await?.map(nothing),
            Call::Cancel(call) => export!(overlap).call_on_cancel(store, call).await?.map(nothing),
        })
    }
}

/// What ends a call early.
struct Bounds<'a> {
    plugin: Arc<Plugin>,
    cpu: Duration,
    /// `init` has none.
    scope: Option<&'a Scope>,
}

impl Bounds<'_> {
    async fn enforce<T>(
        self,
        call: impl Future<Output = wasmtime::Result<T>>,
        spent: &mut Duration,
    ) -> wasmtime::Result<T> {
        let settings = &self.plugin.settings;
        let meter = &Runtime::get().map_err(wasmtime::Error::msg)?.meter;
        let overdue = async {
            match self.scope {
                Some(scope) => scope.overdue(settings.timeout()).await,
                None => tokio::time::sleep(settings.timeout()).await,
            }
            Fault::Timeout(settings.timeout_ms.get())
        };
        let ignored_cancel = async {
            self.scope?.cancelled().await;
            tokio::time::sleep(CANCEL_GRACE).await;
            Some(Fault::IgnoredCancel)
        };
        tokio::select! {
            biased;
            outcome = meter.run(call, self.cpu, spent) => {
                outcome.unwrap_or_else(|| Err(Fault::Cpu(self.plugin.budget().cpu_ms).into()))
            }
            fault = overdue => Err(fault.into()),
            Some(fault) = ignored_cancel => Err(fault.into()),
        }
    }
}
