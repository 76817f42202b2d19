//! Runs JavaScript that nobody has approved, in an instance of its own that can only call tools.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::contract::{Call, Fault, Reply, wit};
use crate::imports::{Scope, Signal, Task};
use crate::live::Services;
use crate::live::plugin::Plugin;
use crate::runtime::{Cache, Instance, Program};
use crate::store::code::Code;

/// `plugin` is the one that asked, and `outer` the call in which it did.
pub(super) fn run(
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    outer: Scope,
    code: String,
) -> BoxFuture<'static, Result<wit::ToolOutput, String>> {
    let runtime = (services.options.runtime)();
    let running = AbortOnDropHandle::new(runtime.spawn(async move {
        // It has the plugin's name and limits, but a log and allowances of its own.
        let mut settings = plugin.settings.clone();
        settings.settings.clear();
        let (apart, _) = Plugin::new(plugin.found.clone(), settings, &plugin.workspace);
        let cache = Cache::new(&services.options.folders.cache);
        let program = Program::prepare(Code::isolate(), cache).await?;
        let (mut instance, _) = Instance::new(&program, &apart).await?;

        let tools = outer.session.tools().into_iter().filter(|tool| tool.active);
        let tools: Vec<_> = tools.map(|tool| tool.spec.name).collect();
        let input = json!({ "code": code, "tools": tools }).to_string();
        let calls = &mut instance.guest().calls;
        let mut scope = calls.begin(outer.session);
        scope.is_attended = true;
        scope.tool = outer.tool;
        calls.open(&scope, "script", None);

        let first = Call::Tool(wit::ToolCall { id: String::new(), name: "run".into(), input });
        let answer = drive(&mut instance, &services, &scope, first).await;
        plugin.status.lock().cpu += apart.status.lock().cpu;
        match answer.map_err(|fault| {
            format!("The script was stopped: {}.", fault.explained(plugin.name()))
        })?? {
            Reply::Output(output) => Ok(output),
            _ => Err("The script gave no output.".into()),
        }
    }));
    Box::pin(async { running.await.map_err(|error| error.to_string())? })
}

/// All of its entries are for the one call, which has the CPU time of one.
async fn drive(
    instance: &mut Instance,
    services: &Arc<Services>,
    scope: &Scope,
    mut call: Call,
) -> Result<Result<Reply, String>, Fault> {
    let plugin = instance.guest().plugin.clone();
    let nothing_granted = Arc::default();
    let mut left = plugin.budget().cpu();
    // For all of its waits that are not for a tool.
    let mut patience_left = plugin.settings.timeout();
    loop {
        instance.guest().admit(services, &nothing_granted, None, scope.clone());
        let answer = instance.call(call, left, scope).await?;
        left = left.saturating_sub(instance.spent);
        let guest = instance.guest();
        guest.calls.returned(scope.id, answer);
        if let Some((_, answer)) = guest.calls.take_answered().pop() {
            return Ok(answer);
        }
        if left == Duration::ZERO {
            return Err(Fault::Cpu(plugin.budget().cpu_ms));
        }
        call = loop {
            let is_idle = guest.tasks.outstanding() == Task::Idle;
            let patience = if is_idle { patience_left } else { Duration::MAX };
            if guest.tasks.is_empty() {
                return Ok(Err("The script awaits a promise that nothing can settle.".into()));
            }
            let since = Instant::now();
            let signal = tokio::time::timeout(patience, guest.tasks.next_signal()).await;
            if is_idle {
                patience_left = patience_left.saturating_sub(since.elapsed());
            }
            match signal {
                Ok(Signal::Ready(task)) if guest.tasks.announce(task).is_some() => {
                    break Call::Ready(task);
                }
                Ok(_) => {}
                Err(_) => return Err(Fault::Timeout(plugin.settings.timeout_ms.get())),
            }
        };
    }
}
