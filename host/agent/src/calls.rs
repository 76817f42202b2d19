//! The one path for every tool call: validate, rewrite, guards, approval, run, result hooks, log.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tellin_base::{Error, Result, error};
use tellin_events::{Approval, AssistantMessage, Mode, Stop, ToolCall, ToolOutput, ToolResult};
use tellin_session::call_input;
use tokio_util::sync::CancellationToken;

use crate::arguments::{Callable, respelled};
use crate::inner::Handed;
use crate::on_demand::unwrap;
use crate::repetition::Trace;
use crate::rewriting::note_of_change;
use crate::room::Room;
use crate::work::contained;
use crate::{CallContext, Delegation, Session, Tool, Verdict};

pub(crate) const MAX_PARALLEL_CALLS: usize = 16;

/// How long hooks that follow a call may still take once the turn is cancelled.
const HOOK_GRACE: Duration = Duration::from_millis(500);

/// Gives each of the reply's calls exactly one result. Neighbouring reads run in parallel, as do
/// neighbouring calls that hand work on side by side, and everything else in call order.
pub(crate) async fn run_all(
    session: &Session,
    reply: &AssistantMessage,
    cancel: &CancellationToken,
) -> Vec<Trace> {
    let room = Room::for_results(session, reply.calls().count());
    let (mut running, mut traces) = (FuturesUnordered::new(), Vec::new());
    let mut running_kind = None;
    for (id, name, arguments) in reply.calls() {
        let (callable, arguments) = unwrap(session, find(session, name, reply.stop), arguments);
        let tool = callable.as_ref().ok().map(|callable| &*callable.tool);
        let kind = tool.filter(|tool| overlaps(*tool)).map(Tool::delegation);
        let joins = kind.is_some() && kind == running_kind;
        while running.len() > if joins { MAX_PARALLEL_CALLS - 1 } else { 0 } {
            traces.extend(running.next().await);
        }
        running_kind = kind;
        let room = &room;
        running.push(
            async move { run(session, (id, name, &arguments), callable, room, cancel).await },
        );
    }
    traces.extend(running.collect::<Vec<_>>().await);
    traces
}

pub(crate) fn overlaps(tool: &dyn Tool) -> bool {
    tool.read_only() && tool.delegation() != Some(Delegation::InOrder)
}

impl Session {
    /// Makes a call that no model asked for, to test a tool or a guard. Its result is an event.
    pub async fn call_tool(&self, name: &str, input: Value) {
        let id = format!("call_{}", self.journal().next_id());
        let (callable, room) = (find(self, name, Stop::Done), Room::for_results(self, 1));
        run(self, (&id, name, &input.to_string()), callable, &room, &self.closing()).await;
    }
}

pub(crate) fn find(session: &Session, name: &str, stop: Stop) -> Result<Arc<Callable>> {
    match stop {
        Stop::Done => {}
        Stop::Length => {
            return Err(error!(
                "Not run: the output limit cut the reply off."; "Make the call again, in smaller pieces."
            ));
        }
        _ => return Err(error!("Not run: the reply did not finish.")),
    }
    let offer = session.tool_offer();
    let tools = || offer.in_request.iter().chain(&offer.waiting);
    let names = || tools().map(|callable| &*callable.tool.spec().name);
    // Some models keep the namespace in which their provider shows them the tools.
    let meant = respelled(name.trim().trim_start_matches("functions."), names());
    tools().find(|callable| Some(&*callable.tool.spec().name) == meant).cloned().ok_or_else(|| {
        let offered: Vec<_> = names().take(offer.in_request.len()).collect();
        error!("There is no tool \"{name}\"."; "The tools are: {}.", offered.join(", "))
    })
}

async fn run(
    session: &Session,
    written: (&str, &str, &str),
    callable: Result<Arc<Callable>>,
    room: &Room,
    cancel: &CancellationToken,
) -> Trace {
    let (call, valid) = accept(session, written, callable, cancel).await;
    session.emit(call.clone());
    let was_run = valid.is_ok();
    let limits =
        Limits { room: room.page(), depth: 0, only_reading: None, widest_mode: Mode::Full };
    let result = carry_out(session, &call, valid, limits, cancel).await;
    let trace = Trace::of(&call, &result, was_run);
    let mut content = room.fit(session, result.content);
    content.extend(note_of_change(&call));
    session.emit(ToolResult { id: call.id, content, ..result });
    trace
}

/// The call as it is logged, and its tool if the arguments fit that.
pub(crate) async fn accept(
    session: &Session,
    (id, name, arguments): (&str, &str, &str),
    callable: Result<Arc<Callable>>,
    cancel: &CancellationToken,
) -> (ToolCall, Result<Arc<Callable>>) {
    let (id, name, input) = (id.into(), name.into(), call_input(arguments));
    let mut call = ToolCall { id, name, input, ..ToolCall::default() };
    let valid = callable.and_then(|callable| {
        let spec = callable.tool.spec();
        (call.name, call.kind, call.subject) = (spec.name.clone(), spec.kind, spec.subject.clone());
        let accepted = callable.accept(arguments, &mut call.input);
        accepted
            .map_err(|faults| session.with_unseen_schema(faults, spec))
            .map(|()| callable.clone())
    });
    let valid = match valid {
        Ok(callable) => {
            session.transform_call(&callable, &mut call, cancel).await.map(|()| callable)
        }
        invalid => invalid,
    };
    (call, valid)
}

/// What a call takes from where it is made.
pub(crate) struct Limits {
    pub room: usize,
    /// How many calls it is within.
    pub depth: usize,
    pub only_reading: Option<Error>,
    pub widest_mode: Mode,
}

pub(crate) async fn carry_out(
    session: &Session,
    call: &ToolCall,
    valid: Result<Arc<Callable>>,
    Limits { room, depth, only_reading, widest_mode }: Limits,
    cancel: &CancellationToken,
) -> ToolResult {
    let callable = match valid {
        Ok(callable) => callable,
        Err(reason) => return refused("not run", reason),
    };
    let tool = &*callable.tool;
    let context = CallContext {
        session: session.clone(),
        id: call.id.clone(),
        cancel: cancel.clone(),
        read_only: tool.read_only(),
        approved: false,
        answer: None,
        only_reading,
        widest_mode,
        room,
        prepared: None,
        handed: Handed::new(depth, tool.read_only() && tool.delegation().is_none(), cancel),
    };
    contained(clear_and_run(tool, call, context)).await.unwrap_or_else(ToolResult::error)
}

fn refused(status: &str, reason: Error) -> ToolResult {
    ToolResult { status: Some(status.into()), ..ToolResult::error(reason) }
}

async fn clear_and_run(tool: &dyn Tool, call: &ToolCall, mut context: CallContext) -> ToolResult {
    let cancel = context.cancel.clone();
    let result = match cancel.run_until_cancelled(clear(tool, call, &mut context)).await {
        Some(Ok(())) if !cancel.is_cancelled() => {
            let result = tool.run(call.input.clone(), &context).await;
            context.handed.end().await;
            for hooks in context.session.hooks().iter().filter(|_| !context.read_only) {
                with_grace(&cancel, hooks.after_change(&context.session)).await;
            }
            result
        }
        // The tool's own reason can quote what it has read.
        Some(Err(Denial::ByTool(reason))) => refused("denied", reason),
        Some(Err(Denial::ByOther(reason))) => return refused("denied", reason),
        _ => return refused("cancelled", error!("Not run: the user cancelled the turn.")),
    };
    context.session.finish_result(call, result, &cancel).await
}

enum Denial {
    ByTool(Error),
    /// By a guard or the user.
    ByOther(Error),
}

/// Hears every guard and the tool itself before asking the user anything, so that nobody is asked
/// about a call that is denied anyway.
async fn clear(tool: &dyn Tool, call: &ToolCall, context: &mut CallContext) -> Result<(), Denial> {
    context.session.loaded().await;
    let meant = tool.as_meant(&call.input).map(|input| ToolCall { input, ..call.clone() });
    let mut approvals = Vec::new();
    for call in [call].into_iter().chain(&meant) {
        hear_guards(tool, call, context, &mut approvals).await.map_err(Denial::ByOther)?;
    }
    let (own, prepared) = match tool.check(&call.input, context).await {
        Verdict::Pass => (None, None),
        Verdict::Ask(approval) => (Some(approval), None),
        Verdict::Propose(approval, prepared) => (Some(approval), Some(prepared)),
        Verdict::Deny(reason) | Verdict::OnlyReading(reason) => return Err(Denial::ByTool(reason)),
    };
    let tool_asked = own.is_some();
    for approval in approvals.into_iter().chain(own) {
        let approval = Approval { call: Some(call.id.clone()), ..approval };
        let answer = context.session.decide(approval).await.map_err(Denial::ByOther)?;
        context.answer = tool_asked.then_some(answer);
    }
    for hooks in context.session.hooks().iter().filter(|_| !context.read_only) {
        hooks.before_change(&context.session).await;
    }
    context.approved = tool_asked;
    context.prepared = prepared;
    Ok(())
}

async fn hear_guards(
    tool: &dyn Tool,
    call: &ToolCall,
    context: &mut CallContext,
    approvals: &mut Vec<Approval>,
) -> Result<()> {
    if let Verdict::Deny(reason) = context.session.judge_by_definitions(call, context) {
        return Err(reason);
    }
    for hooks in context.session.hooks() {
        match hooks.guard(call, context).await {
            Verdict::Pass => {}
            Verdict::Ask(approval) | Verdict::Propose(approval, _) => approvals.push(approval),
            Verdict::OnlyReading(reason) if tool.can_only_read() => {
                context.only_reading = Some(reason)
            }
            Verdict::Deny(reason) | Verdict::OnlyReading(reason) => return Err(reason),
        }
    }
    Ok(())
}

/// The two ways by which the output of a tool, or of the user's shell line, reaches anybody.
impl Session {
    /// Publishes output of a call that still runs.
    pub fn stream_output(&self, id: &str, text: String) {
        let screen_only = self.hooks().iter().any(|hooks| hooks.may_redact());
        let text = self.mask_output(id, text);
        if !text.is_empty() {
            self.emit(ToolOutput { id: id.into(), text, screen_only });
        }
    }

    /// Passes a result through the hooks. One may exist to redact, so output that it has not seen
    /// is withheld.
    pub async fn finish_result(
        &self,
        call: &ToolCall,
        mut result: ToolResult,
        cancel: &CancellationToken,
    ) -> ToolResult {
        let unconfined = result.unconfined;
        let transforms = async {
            result = self.mask_result(call, result);
            self.loaded().await;
            for hooks in self.hooks() {
                if let Some(replaced) = hooks.transform_result(call, &result, self).await {
                    result = self.mask_result(call, replaced);
                }
            }
            result
        };
        let result = with_grace(cancel, transforms).await.unwrap_or_else(|| {
            ToolResult::error("The call ran, but the user cancelled before its output was ready.")
        });
        ToolResult { unconfined, ..result }
    }
}

/// Awaits a hook that matters after a cancel too, but then not for long.
pub(crate) async fn with_grace<T>(
    cancel: &CancellationToken,
    hook: impl Future<Output = T>,
) -> Option<T> {
    let out_of_time = async {
        cancel.cancelled().await;
        tokio::time::sleep(HOOK_GRACE).await;
    };
    tokio::select! {
        biased;
        done = hook => Some(done),
        () = out_of_time => None,
    }
}
