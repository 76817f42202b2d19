//! The one path for every tool call: validate, guards, approval, run, result hooks, log.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tellin_events::{Approval, AssistantMessage, Stop, ToolCall, ToolResult};
use tellin_session::call_input;
use tokio_util::sync::CancellationToken;

use crate::{Agent, CallContext, Tool, Verdict, room};

const MAX_PARALLEL_CALLS: usize = 16;

/// How long result hooks may still take once the turn is cancelled.
const HOOK_GRACE: Duration = Duration::from_millis(500);

/// A tool with its schema, compiled on first use.
pub(crate) struct Callable {
    pub tool: Arc<dyn Tool>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Callable {
    pub fn new(tool: Arc<dyn Tool>) -> Self {
        Self { tool, validator: OnceLock::new() }
    }

    /// Checks the input, first dropping nulls that stand for a parameter left out, as many
    /// models write them.
    fn validate(&self, input: &mut Value) -> Result<(), String> {
        let compile =
            || jsonschema::validator_for(&self.tool.spec().parameters).map_err(|e| e.to_string());
        let validator = self.validator.get_or_init(compile).as_ref();
        let validator =
            validator.map_err(|error| format!("This tool's own schema is invalid: {error}."))?;
        if validator.is_valid(input) {
            return Ok(());
        }
        if let Value::Object(fields) = input {
            fields.retain(|_, value| !value.is_null());
        }
        let faults = validator.iter_errors(input).take(5).map(|error| {
            match error.instance_path().to_string() {
                path if path.is_empty() => error.masked_with("the input").to_string(),
                path => error.masked_with(path.trim_start_matches('/').to_owned()).to_string(),
            }
        });
        match faults.collect::<Vec<_>>().join("; ") {
            faults if faults.is_empty() => Ok(()),
            faults => Err(format!("Invalid arguments: {faults}. Correct them and call again.")),
        }
    }
}

/// Gives each of the reply's calls exactly one result. Neighbouring reads run in parallel, and
/// everything else in call order.
pub(crate) async fn run_all(agent: &Agent, reply: &AssistantMessage, cancel: &CancellationToken) {
    let bytes = room::per_call(agent.model().and_then(|model| model.window), reply.calls().count());
    let mut reads = FuturesUnordered::new();
    for (id, name, arguments) in reply.calls() {
        let call = ToolCall { id: id.into(), name: name.into(), input: call_input(arguments) };
        let callable = find(agent, name, reply.stop);
        let is_read = callable.as_ref().is_ok_and(|callable| callable.tool.read_only());
        let others = if is_read { MAX_PARALLEL_CALLS - 1 } else { 0 };
        while reads.len() > others {
            reads.next().await;
        }
        let running = run(agent, call, callable, bytes, cancel);
        if is_read { reads.push(running) } else { running.await }
    }
    while reads.next().await.is_some() {}
}

impl Agent {
    /// Makes a call that no model asked for, to test a tool or a guard. Its result is an event.
    pub async fn call_tool(&self, name: &str, input: Value) {
        let id = format!("call_{}", self.journal().next_id());
        let call = ToolCall { id, name: name.into(), input };
        run(
            self,
            call,
            find(self, name, Stop::Done),
            room::per_call(None, 1),
            &CancellationToken::new(),
        )
        .await;
    }
}

fn find(agent: &Agent, name: &str, stop: Stop) -> Result<Arc<Callable>, String> {
    match stop {
        Stop::Done => {}
        Stop::Length => return Err(
            "Not run: the output limit cut the reply off. Make the call again, in smaller pieces."
                .into(),
        ),
        _ => return Err("Not run: the reply did not finish.".into()),
    }
    let registry = agent.0.registry.lock();
    registry.tools().find(|callable| callable.tool.spec().name == name).cloned().ok_or_else(|| {
        let names: Vec<_> =
            registry.tools().map(|callable| callable.tool.spec().name.as_str()).collect();
        format!("There is no tool \"{name}\". The tools are: {}.", names.join(", "))
    })
}

async fn run(
    agent: &Agent,
    mut call: ToolCall,
    callable: Result<Arc<Callable>, String>,
    room: usize,
    cancel: &CancellationToken,
) {
    agent.emit(call.clone());
    let refused = |status: &str, reason| ToolResult {
        status: Some(status.into()),
        ..ToolResult::error(reason)
    };
    let valid = callable.and_then(|callable| {
        if !call.input.is_object() {
            return Err(
                "Not run: the arguments are not a JSON object. Correct them and call again.".into(),
            );
        }
        callable.validate(&mut call.input).map(|()| callable)
    });
    let result = match valid {
        Err(reason) => refused("not run", reason),
        Ok(callable) => {
            let mut context = CallContext {
                agent: agent.clone(),
                id: call.id.clone(),
                cancel: cancel.clone(),
                read_only: callable.tool.read_only(),
                approved: false,
                room,
            };
            match cancel.run_until_cancelled(clear(&*callable.tool, &call, &mut context)).await {
                Some(Err(reason)) => refused("denied", reason),
                Some(Ok(())) if !cancel.is_cancelled() => {
                    let result = callable.tool.run(call.input.clone(), &context).await;
                    transformed(agent, &call, result, cancel).await
                }
                _ => refused("cancelled", "Not run: the user cancelled the turn.".into()),
            }
        }
    };
    agent.emit(ToolResult { id: call.id, ..result });
}

/// Hears every guard and the tool itself before asking the user anything, so that nobody is asked
/// about a call that is denied anyway.
async fn clear(tool: &dyn Tool, call: &ToolCall, context: &mut CallContext) -> Result<(), String> {
    context.agent.loaded().await;
    let mut approvals = Vec::new();
    let mut heed = |verdict| {
        match verdict {
            Verdict::Pass => {}
            Verdict::Ask(approval) => {
                approvals.push(Approval { call: Some(call.id.clone()), ..approval })
            }
            Verdict::Deny(reason) => return Err(reason),
        }
        Ok(())
    };
    for hooks in context.agent.hooks() {
        heed(hooks.guard(call, context).await)?;
    }
    let own = tool.check(&call.input, context).await;
    let tool_asked = matches!(own, Verdict::Ask(_));
    heed(own)?;
    for approval in approvals {
        context.agent.approve(approval).await?;
    }
    context.approved = tool_asked;
    Ok(())
}

/// A hook may exist to redact, so output that it has not seen is withheld.
async fn transformed(
    agent: &Agent,
    call: &ToolCall,
    mut result: ToolResult,
    cancel: &CancellationToken,
) -> ToolResult {
    let transforms = async {
        for hooks in agent.hooks() {
            result = hooks.transform_result(call, &result).await.unwrap_or(result);
        }
        result
    };
    let out_of_time = async {
        cancel.cancelled().await;
        tokio::time::sleep(HOOK_GRACE).await;
    };
    tokio::select! {
        biased;
        result = transforms => result,
        () = out_of_time => ToolResult::error("The call ran, but the user cancelled before its output was ready."),
    }
}
