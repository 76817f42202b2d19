//! The durable prompt queue, and the claim that lets one turn or compaction run at a time.

use tellin_events::{
    Delivery, Source, TurnCancel, UiDraft, UserMessage, UserQueued, UserWithdrawn,
};
use tokio_util::sync::CancellationToken;

use crate::{Agent, Busy, input::Input, turn};

/// The running turn or compaction.
pub(crate) struct Activity {
    cancel: CancellationToken,
    is_turn: bool,
}

impl Agent {
    /// Accepts a message for the model. Its text is never parsed as a command.
    pub fn send(&self, message: UserMessage, delivery: Delivery) {
        {
            let mut journal = self.journal();
            let id = journal.next_id();
            journal.emit(UserQueued { id, delivery, message }.into());
        }
        self.start_turn_if_due(&mut self.0.activity.lock());
    }

    /// Runs a turn on the history as it stands, as after a failed request.
    pub fn retry(&self) -> Result<(), Busy> {
        let mut activity = self.0.activity.lock();
        if activity.is_some() {
            return Err(Busy);
        }
        self.start_turn(&mut activity);
        Ok(())
    }

    /// Whether a turn or a compaction is running.
    pub fn is_busy(&self) -> bool {
        self.0.activity.lock().is_some()
    }

    /// Cancels the turn or compaction and hands its waiting prompts back; with neither running,
    /// cancels the running commands.
    pub fn cancel(&self) {
        if !self.cancel_activity() {
            // A line entered just before may not have started its work yet.
            self.input(Input::Cancel);
        }
    }

    /// Takes the user's waiting prompts back. They return to the editor as a `ui/draft`.
    pub fn withdraw(&self) {
        self.input(Input::Withdraw);
    }

    pub(crate) fn cancel_activity(&self) -> bool {
        let activity = self.0.activity.lock();
        let Some(Activity { cancel, is_turn }) = &*activity else { return false };
        if !cancel.is_cancelled() {
            if *is_turn {
                self.emit(TurnCancel {});
            }
            cancel.cancel();
            self.hand_back(|queued| queued.delivery != Delivery::Context);
        }
        true
    }

    /// Withdraws the prompts that are `chosen`, and drafts those that the user wrote.
    pub(crate) fn hand_back(&self, chosen: impl Fn(&UserQueued) -> bool) {
        let mut journal = self.journal();
        let taken: Vec<_> = journal.state.queue.iter().filter(|q| chosen(q)).cloned().collect();
        if taken.is_empty() {
            return;
        }
        journal.emit(UserWithdrawn { ids: taken.iter().map(|queued| queued.id).collect() }.into());
        let typed = taken.iter().filter(|queued| queued.message.source == Source::User);
        let text = typed.map(|queued| queued.message.shown()).collect::<Vec<_>>().join("\n\n");
        if !text.is_empty() {
            journal.emit(UiDraft { plugin: None, text }.into());
        }
    }

    /// Runs `work` as the one activity. When it ends, waiting prompts get their turn.
    pub(crate) fn claim<F: Future<Output = ()> + Send + 'static>(
        &self,
        activity: &mut Option<Activity>,
        is_turn: bool,
        work: impl FnOnce(Claim) -> F,
    ) {
        let cancel = CancellationToken::new();
        *activity = Some(Activity { cancel: cancel.clone(), is_turn });
        let (work, unfinished) = (work(Claim { agent: self.clone(), cancel }), self.begin_work());
        self.0.runtime.spawn(async move {
            work.await;
            drop(unfinished);
        });
    }

    fn start_turn_if_due(&self, activity: &mut Option<Activity>) {
        let is_due = || self.journal().state.queue.iter().any(|q| q.delivery != Delivery::Context);
        if activity.is_none() && is_due() {
            self.start_turn(activity);
        }
    }

    fn start_turn(&self, activity: &mut Option<Activity>) {
        let number = turn::open(self);
        self.claim(activity, true, |claim| turn::run(claim, number));
    }
}

/// The right to run, held by the one activity.
pub(crate) struct Claim {
    pub agent: Agent,
    pub cancel: CancellationToken,
}

impl Claim {
    /// Emits the closing event and frees the agent in one step, so that whoever sees the event
    /// finds the agent idle.
    pub fn release(self, closing: impl Into<tellin_events::Body>) {
        let mut activity = self.agent.0.activity.lock();
        self.agent.emit(closing);
        self.agent.sync_in_background();
        *activity = None;
        self.agent.start_turn_if_due(&mut activity);
    }
}
