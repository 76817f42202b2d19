//! `calls`: the calls that wait for their answers, and which one the imports act for.

use std::collections::BTreeMap;
use std::time::Duration;

use tellin_agent::Session;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Guest, Scope, Signal};
use crate::contract::api::calls;
use crate::contract::limits::{MESSAGE_BYTES, OPEN_CALLS, clip};
use crate::contract::wit::Error;
use crate::contract::{Reply, Verdict};
use crate::live::plugin::Failure;

/// A call's id is its session's number, then a count in this many bits. So an id that a plugin
/// keeps costs the host nothing, and still fits a JavaScript number.
const COUNT_BITS: u32 = 36;

#[derive(Default)]
pub(crate) struct Calls {
    /// The call of the export that runs now.
    pub running: u64,
    count: u64,
    /// The user's sessions, by number.
    sessions: BTreeMap<u64, Session>,
    last_session: u64,
    open: BTreeMap<u64, Open>,
    answered: Vec<(Open, Result<Reply, String>)>,
}

/// A call that somebody waits for.
pub(crate) struct Open {
    pub scope: Scope,
    /// See [`Call::place`](crate::contract::Call::place).
    pub place: &'static str,
    /// Its CPU time so far.
    pub spent: Duration,
    pub reply: Option<oneshot::Sender<Result<Reply, Failure>>>,
    /// Once its answer is put off: what tells of a cancel, or of the deadline.
    watcher: Option<AbortOnDropHandle<()>>,
}

impl Open {
    pub(crate) fn is_wanted(&self) -> bool {
        self.scope.cancel.as_ref().is_none_or(|cancel| !cancel.is_cancelled())
    }
}

impl Calls {
    /// The scope of a new call, with no more than its session.
    pub(crate) fn begin(&mut self, session: Session) -> Scope {
        let root = session.root();
        let known = self.sessions.iter().find(|(_, known)| *known == root);
        let number = known.map(|(number, _)| *number).unwrap_or_else(|| {
            self.sessions.retain(|_, old| !old.is_closing());
            self.last_session += 1;
            self.sessions.insert(self.last_session, root.clone());
            self.last_session
        });
        self.count = (self.count + 1) % (1 << COUNT_BITS);
        Scope::background(number << COUNT_BITS | self.count, session)
    }

    pub(crate) fn open(
        &mut self,
        scope: &Scope,
        place: &'static str,
        reply: Option<oneshot::Sender<Result<Reply, Failure>>>,
    ) {
        let open =
            Open { scope: scope.clone(), place, spent: Duration::ZERO, reply, watcher: None };
        self.open.insert(scope.id, open);
    }

    pub(crate) fn get(&mut self, id: u64) -> Option<&mut Open> {
        self.open.get_mut(&id)
    }

    pub(crate) fn remove(&mut self, id: u64) -> Option<Open> {
        self.open.remove(&id)
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.open.values().any(Open::is_wanted)
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Open> + use<> {
        std::mem::take(&mut self.open).into_values()
    }

    /// A call's own scope while it is open. Later it is its session or, once that has closed, the latest.
    pub(crate) fn scope_of(&self, id: u64) -> Option<Scope> {
        if let Some(open) = self.open.get(&id) {
            return Some(open.scope.clone());
        }
        let own = self.sessions.get(&(id >> COUNT_BITS)).into_iter();
        let mut sessions = own.chain(self.sessions.values().rev());
        let session = sessions.find(|session| !session.is_closing());
        Some(Scope::background(id, session.or(self.sessions.values().next_back())?.clone()))
    }

    /// Takes in what an export returned, unless its answer was put off.
    pub(crate) fn returned(&mut self, id: u64, answer: Result<Reply, String>) {
        if self.open.get(&id).is_some_and(|open| open.watcher.is_none()) {
            self.answer(id, answer);
        }
    }

    fn answer(&mut self, id: u64, answer: Result<Reply, String>) {
        self.answered.extend(self.open.remove(&id).map(|open| (open, answer)));
    }

    pub(crate) fn take_answered(&mut self) -> Vec<(Open, Result<Reply, String>)> {
        std::mem::take(&mut self.answered)
    }
}

impl From<calls::Reply> for Reply {
    fn from(reply: calls::Reply) -> Self {
        match reply {
            calls::Reply::Nothing | calls::Reply::Other(_) => Reply::Nothing,
            calls::Reply::Card(card) => Reply::Card(card),
            calls::Reply::Choices(choices) => Reply::Choices(choices),
            calls::Reply::Output(output) => Reply::Output(output),
            calls::Reply::Headers(headers) => Reply::Headers(headers),
            calls::Reply::Text(text) => Reply::Text(text),
            calls::Reply::Handled => Reply::Handled,
            calls::Reply::Ask(reason) => Reply::Verdict(Verdict::Ask(reason)),
            calls::Reply::Deny(reason) => Reply::Verdict(Verdict::Deny(reason)),
        }
    }
}

impl calls::Host for Guest {
    fn current(&mut self) -> u64 {
        self.link.as_ref().map_or(0, |link| link.scope.id)
    }

    fn enter(&mut self, call: u64) {
        // An isolated script has one call, and leaving it would shed that call's limits.
        let link = self.link.as_mut().filter(|link| link.isolate.is_some());
        if let Some((link, scope)) = link.zip(self.calls.scope_of(call)) {
            link.scope = scope;
        }
    }

    fn later(&mut self) -> Result<u64, Error> {
        let id = self.calls.running;
        if self.calls.open.len() > OPEN_CALLS {
            let abandoned = self.calls.open.values().find(|open| !open.is_wanted());
            let Some(abandoned) = abandoned.map(|open| open.scope.id) else {
                return Err(self
                    .bare_link()?
                    .over_limit(&format!("open calls, which is {OPEN_CALLS}")));
            };
            self.calls.remove(abandoned);
        }
        let nobody = || Error::Invalid("Nobody waits for this call's answer.".into());
        let open = self.calls.open.get_mut(&id).ok_or_else(nobody)?;
        let scope = open.scope.clone();
        let signals = self.tasks.signals();
        let timeout = self.plugin.settings.timeout();
        open.watcher = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                () = scope.overdue(timeout) => {}
                () = scope.cancelled() => {
                    signals.send(Signal::Cancelled(id)).ok();
                    // Until then, what the plugin still tries for it gives `cancelled`.
                    tokio::time::sleep(timeout).await;
                }
            }
            signals.send(Signal::Overdue(id)).ok();
        })));
        Ok(id)
    }

    fn answer(&mut self, call: u64, outcome: Result<calls::Reply, String>) {
        self.calls
            .answer(call, outcome.map(Into::into).map_err(|error| clip(error, MESSAGE_BYTES)));
    }
}
