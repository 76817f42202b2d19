//! Calls that a plugin makes. They take the one path of `calls.rs`, and stay out of the history.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::Value;
use tellin_base::text::shorten;
use tellin_base::{Error, error};
use tellin_events::{Content, InnerCall, InnerResult, Mode, Stop, ToolCall, ToolResult};
use tokio::sync::{RwLock, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{CallContext, Session, calls};

/// How far calls may nest, as when a script runs a script.
const MAX_DEPTH: usize = 4;
/// The room for a result, which no context window has to hold.
const RESULT_BYTES: usize = 2 << 20;
/// How much of a result's text the log keeps.
const LOGGED_BYTES: usize = 2000;

/// What one call has handed on. All of it ends before the call's result is logged.
pub(crate) struct Handed {
    depth: usize,
    /// Its tool promised to change nothing, even through others.
    is_read_only: bool,
    /// Reads share it, and a change has it alone.
    lane: RwLock<()>,
    pub cancel: CancellationToken,
    pub tasks: TaskTracker,
}

impl Handed {
    pub(crate) fn new(depth: usize, is_read_only: bool, cancel: &CancellationToken) -> Arc<Self> {
        let cancel = cancel.child_token();
        let lane = RwLock::with_max_readers((), calls::MAX_PARALLEL_CALLS as u32);
        Arc::new(Self { depth, is_read_only, lane, cancel, tasks: TaskTracker::new() })
    }

    pub(crate) async fn end(&self) {
        self.cancel.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl CallContext {
    /// Code gets the result, and would take a first page for the whole. So only `room` may cut it.
    pub fn is_for_code(&self) -> bool {
        self.handed.depth > 0
    }

    /// Why all that this call hands on must change nothing, if so.
    pub(crate) fn hands_on_only_reading(&self) -> Option<Error> {
        let promised =
            || error!("Not run: it was called by a tool that is registered as read-only.");
        self.only_reading.clone().or_else(|| self.handed.is_read_only.then(promised))
    }
}

impl Session {
    /// Calls a tool for `plugin`, from `within` a call of its own tool if one is running. Dropping
    /// the future cancels the call, which still gets its result in the log.
    pub async fn call_for(
        &self,
        plugin: &str,
        name: &str,
        input: Value,
        within: Option<&CallContext>,
    ) -> ToolResult {
        self.call_up_to(Mode::Full, plugin, name, input, within).await
    }

    /// The same, in no wider a mode than `widest_mode`.
    pub async fn call_up_to(
        &self,
        widest_mode: Mode,
        plugin: &str,
        name: &str,
        input: Value,
        within: Option<&CallContext>,
    ) -> ToolResult {
        let handed = within.map_or_else(|| self.handed_by_nobody(), |outer| outer.handed.clone());
        if handed.cancel.is_cancelled() {
            return ToolResult::error("Not run: the call that made it is over.");
        }
        let cancel = handed.cancel.child_token();
        let _dropped = cancel.clone().drop_guard();
        let inner = Inner {
            session: self.clone(),
            plugin: plugin.into(),
            within: within.map(|outer| outer.id.clone()),
            only_reading: within.and_then(CallContext::hands_on_only_reading),
            widest_mode: within.map_or(widest_mode, |outer| outer.widest_mode.min(widest_mode)),
            handed: handed.clone(),
            cancel,
        };
        let name = name.to_owned();
        let (done, result) = oneshot::channel();
        let run = async move { drop(done.send(inner.run(&name, &input.to_string()).await)) };
        self.spawn(handed.tasks.track_future(run));
        result.await.unwrap_or_else(|_| ToolResult::error("Not run: tellin is exiting."))
    }

    /// Calls from commands and subscribers have no lane in common: one may be a guard's own.
    fn handed_by_nobody(&self) -> Arc<Handed> {
        Handed::new(0, false, &self.closing())
    }
}

struct Inner {
    session: Session,
    plugin: String,
    within: Option<String>,
    only_reading: Option<Error>,
    widest_mode: Mode,
    handed: Arc<Handed>,
    cancel: CancellationToken,
}

impl Inner {
    async fn run(self, name: &str, arguments: &str) -> ToolResult {
        let Self { session, plugin, within, only_reading, widest_mode, handed, cancel } = self;
        let callable =
            calls::find(&session, name, Stop::Done).and_then(|callable| match &only_reading {
                _ if handed.depth >= MAX_DEPTH => {
                    Err(error!("Not run: calls may nest only {MAX_DEPTH} deep."))
                }
                Some(reason) if !callable.tool.can_only_read() => Err(reason.clone()),
                _ => Ok(callable),
            });
        let lane = async {
            match callable.as_ref().map_or(true, |callable| calls::overlaps(&*callable.tool)) {
                true => (Some(handed.lane.read().await), None),
                false => (None, Some(handed.lane.write().await)),
            }
        };
        let Some(_lane) = cancel.run_until_cancelled(lane).await else {
            return ToolResult::error("Not run: it was cancelled.");
        };
        // The first number is new to the log, and the second to this process.
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = format!("inner_{}_{}", session.journal().next_id(), MADE.fetch_add(1, Relaxed));
        let (call, valid) =
            calls::accept(&session, (&id, name, arguments), callable, &cancel).await;
        session.emit(InnerCall { plugin, within, call: call.clone() });
        let limits = calls::Limits {
            room: RESULT_BYTES,
            depth: handed.depth + 1,
            only_reading,
            widest_mode,
        };
        let result = calls::carry_out(&session, &call, valid, limits, &cancel).await;
        session.emit(InnerResult { result: logged(call, &result) });
        result
    }
}

fn logged(call: ToolCall, result: &ToolResult) -> ToolResult {
    let text = shorten(&Content::text_of(&result.content), LOGGED_BYTES).into();
    ToolResult { id: call.id, content: vec![Content::Text(text)], ..result.clone() }
}
