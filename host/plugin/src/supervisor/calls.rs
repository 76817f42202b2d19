//! Each entry into a plugin, and what comes of it. A call may be answered in a later entry than its own.

use tellin_agent::Session;

use super::isolate;
use super::task::{Supervisor, next_signal};
use crate::contract::{Call, Fault, Reply};
use crate::imports::{Calls, Scope, Signal};
use crate::live::plugin::{Cause, Failure, Job};

impl Supervisor {
    fn calls(&mut self) -> Option<&mut Calls> {
        Some(&mut self.instance.as_mut()?.guest().calls)
    }

    pub(super) async fn serve(&mut self, Job { call, session, cause, cancel, reply }: Job) {
        if cancel.is_cancelled() {
            return;
        }
        let (Some(version), Some(instance)) = (&self.version, &mut self.instance) else {
            return drop(reply.send(Err(Failure::Broke(self.plugin.unavailable()))));
        };
        // The call may have been queued for an earlier version.
        if call.hook().is_some_and(|hook| !version.manifest.hooks.contains(&hook)) {
            return drop(reply.send(Ok(Reply::Nothing)));
        }
        // The user or the agent wants something of it, so its dialogs are expected.
        self.plugin.rates.lock().dismissals.refill();
        let calls = &mut instance.guest().calls;
        let Cause { command, tool } = cause;
        let mut scope = calls.begin(session);
        scope.cancel = Some(cancel);
        scope.is_attended = call.is_attended();
        scope.read_only = tool.as_ref().is_some_and(|tool| tool.read_only);
        scope.tool_call = tool.as_ref().map(|tool| tool.id.clone());
        scope.tool = tool;
        scope.command = command;
        calls.open(&scope, call.place(), Some(reply));
        self.enter(call, scope).await;
    }

    /// A call that nobody waits for.
    pub(super) async fn in_background(&mut self, call: Call, session: Session) {
        if let Some(scope) = self.calls().map(|calls| calls.begin(session)) {
            self.enter(call, scope).await;
        }
    }

    /// No other call enters until `start` is answered, since a guard may need what it sets up.
    pub(super) async fn call_start(&mut self, session: Session) {
        let Some(calls) = self.calls() else { return };
        let mut scope = calls.begin(session);
        scope.is_start = true;
        let id = scope.id;
        calls.open(&scope, Call::Start.place(), None);
        self.enter(Call::Start, scope).await;
        while self.calls().is_some_and(|calls| calls.get(id).is_some())
            && let Some(signal) = next_signal(&mut self.instance).await
        {
            self.heed(signal).await;
        }
    }

    pub(super) async fn heed(&mut self, signal: Signal) {
        let Some(guest) = self.instance.as_mut().map(|instance| instance.guest()) else { return };
        let (call, id) = match signal {
            Signal::Ready(task) => (Call::Ready(task), guest.tasks.announce(task)),
            Signal::Cancelled(id) => (Call::Cancel(id), guest.calls.get(id).map(|_| id)),
            Signal::Overdue(id) => return self.give_up_on(id),
        };
        if let Some(scope) = id.and_then(|id| guest.calls.scope_of(id)) {
            self.enter(call, scope).await;
        }
    }

    /// Whether open calls wait though nothing is on its way to the plugin, and no user can cancel them.
    pub(super) fn is_stranded(&self) -> bool {
        let (Some(version), Some(instance)) = (&self.version, &self.instance) else { return false };
        let guest = instance.view();
        guest.calls.is_awaited()
            && !self.services.options.interactive
            && guest.tasks.is_empty()
            && guest.timers.next().is_none()
            && version.manifest.subscriptions.is_empty()
            && version.manifest.hooks.is_empty()
    }

    pub(super) fn fail_stranded(&mut self) {
        let Some(calls) = self.calls() else { return };
        for open in calls.take_all() {
            if let Some(reply) = open.reply {
                reply
                    .send(Err(Failure::Said("It awaits a promise that nothing can settle.".into())))
                    .ok();
            }
        }
    }

    /// The instance is not stuck, so its other calls go on. It still counts as a fault.
    fn give_up_on(&mut self, id: u64) {
        let Some(open) = self.calls().and_then(|calls| calls.remove(id)) else { return };
        if open.is_wanted() {
            open.scope.cancel.inspect(|cancel| cancel.cancel());
            let failure = self.overdue(open.place, open.reply.is_none());
            if let Some(reply) = open.reply {
                reply.send(Err(failure)).ok();
            }
        }
    }

    async fn enter(&mut self, call: Call, scope: Scope) {
        let (Some(version), Some(mut instance)) = (&self.version, self.instance.take()) else {
            return;
        };
        let is_sequel = matches!(call, Call::Ready(_) | Call::Cancel(_));
        let guest = instance.guest();
        let open = guest.calls.get(scope.id).map(|open| (open.place, open.spent));
        let place = open.map_or(call.place(), |(place, _)| place);
        let is_background = scope.cancel.is_none();
        let cpu = match open {
            Some((_, spent)) if !is_background => self.plugin.budget().cpu().saturating_sub(spent),
            _ => self.record.background_cpu(),
        };
        guest.admit(&self.services, &version.manifest, Some(isolate::run), scope.clone());
        let outcome = instance.call(call, cpu, &scope).await;

        let spent = instance.spent;
        let calls = &mut instance.guest().calls;
        // A loop of short entries is never running when the meter looks.
        let answer = match outcome.and_then(|answer| match is_sequel && spent > cpu {
            true => Err(Fault::Cpu(self.plugin.budget().cpu_ms)),
            false => Ok(answer),
        }) {
            Ok(answer) => answer,
            Err(fault) => {
                return self.fail_all(calls, scope.id, place, &fault, is_background).await;
            }
        };
        if is_background {
            self.record.spend_in_background(spent);
        }
        if let Some(open) = calls.get(scope.id) {
            open.spent += spent;
        }
        if open.is_some() && !is_sequel {
            calls.returned(scope.id, answer);
        } else if let Err(error) = self.settle(place, answer, open.is_none()) {
            self.report_error(place, error);
        }
        let answered = calls.take_answered();
        self.instance = Some(instance);
        for (open, answer) in answered {
            match (self.settle(open.place, answer, true), open.reply) {
                (answer, Some(reply)) => drop(reply.send(answer.map_err(Failure::Said))),
                (Err(error), None) => self.report_error(open.place, error),
                (Ok(_), None) => {}
            }
        }
        self.save_state().await;
    }

    /// Notes an answer. Only one that `ends` a call makes up for an earlier fault in its place.
    fn settle(
        &mut self,
        place: &str,
        answer: Result<Reply, String>,
        ends: bool,
    ) -> Result<Reply, String> {
        if ends {
            self.record.survived(place);
        }
        answer.inspect_err(|error| {
            self.plugin.log.lock().push(format!("error in its {place}: {error}"))
        })
    }

    /// The instance is gone, and with it each call that it had yet to answer.
    async fn fail_all(
        &mut self,
        calls: &mut Calls,
        culprit: u64,
        place: &'static str,
        fault: &Fault,
        announce: bool,
    ) {
        let failure = self.fault(place, fault, announce);
        let name = self.plugin.name();
        let others = format!("Plugin {name} was stopped by a fault in its {place}: {fault}.");
        for (open, answer) in calls.take_answered() {
            if let Some(reply) = open.reply {
                reply.send(answer.map_err(Failure::Said)).ok();
            }
        }
        if let Some(reply) = calls.remove(culprit).and_then(|open| open.reply) {
            reply.send(Err(failure)).ok();
        }
        for reply in calls.take_all().filter_map(|open| open.reply) {
            reply.send(Err(Failure::Broke(others.clone()))).ok();
        }
        self.save_state().await;
    }
}
