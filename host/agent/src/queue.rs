//! The durable prompt queue, and the claim that lets one turn or compaction run at a time.

use tellin_base::Error;
use tellin_events::{
    Body, Delivery, Level, Source, TurnCancel, UiDraft, UserMessage, UserQueued, UserWithdrawn,
};
use tokio_util::sync::CancellationToken;

use crate::journal::Pen;
use crate::{Session, turn};

/// A turn or a compaction is running.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("The agent is busy. Wait for it, or press Esc to cancel.")]
pub struct Busy;

impl From<Busy> for Error {
    fn from(busy: Busy) -> Self {
        Error::new(busy)
    }
}

/// What holds the claim.
pub(crate) struct Activity {
    cancel: CancellationToken,
    kind: ActivityKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ActivityKind {
    Turn,
    /// Other work of the session's own, such as a compaction.
    Upkeep,
    /// A command keeps the session idle.
    Held,
}

/// The right to run. While it lives no turn or compaction starts, and prompts wait.
#[must_use]
pub struct Claim {
    pub(crate) session: Session,
    pub(crate) cancel: CancellationToken,
    /// Emitted as the claim ends, so that whoever sees it finds the session idle.
    closing: Option<Body>,
}

impl Claim {
    pub(crate) fn release(mut self, closing: impl Into<Body>) {
        self.closing = Some(closing.into());
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut activity = self.session.0.activity.lock();
        if let Some(closing) = self.closing.take() {
            self.session.emit(closing);
            self.session.sync_in_background();
        }
        *activity = None;
        self.session.start_turn_if_due(&mut activity);
    }
}

impl Session {
    /// Accepts a message for the model. Its text is never parsed as a command.
    pub fn send(&self, mut message: UserMessage, delivery: Delivery) {
        self.mask_message(&mut message);
        {
            let mut journal = self.journal();
            let id = journal.next_id();
            journal.emit(UserQueued { id, delivery, message }.into());
        }
        self.start_turn_if_due(&mut self.0.activity.lock());
    }

    /// Sends the user's own text as a prompt, whatever it starts with.
    pub fn prompt(&self, text: String, delivery: Delivery) {
        match self.attachments(&text) {
            Ok(images) => {
                let mut message = UserMessage::text(text);
                message.content.extend(images);
                self.send(message, delivery);
            }
            Err(error) => {
                self.notice(Level::Error, error);
                self.emit(UiDraft { plugin: None, text });
            }
        }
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

    /// Keeps the idle session idle, for a command that must not overlap a turn.
    pub fn claim(&self) -> Result<Claim, Busy> {
        let mut activity = self.0.activity.lock();
        if activity.is_some() {
            return Err(Busy);
        }
        let cancel = self.closing();
        *activity = Some(Activity { cancel: cancel.clone(), kind: ActivityKind::Held });
        Ok(Claim { session: self.clone(), cancel, closing: None })
    }

    /// Whether anything holds the claim.
    pub fn is_busy(&self) -> bool {
        self.0.activity.lock().is_some()
    }

    /// Cancels the turn or compaction, with the work of the session's children, and hands its
    /// waiting prompts back. With neither running, it cancels the running commands.
    pub fn cancel(&self) {
        if !self.cancel_activity() {
            self.cancel_commands();
        }
    }

    pub(crate) fn cancel_activity(&self) -> bool {
        for child in self.children() {
            child.cancel();
        }
        let activity = self.0.activity.lock();
        let Some(Activity { cancel, kind }) = &*activity else { return false };
        if !cancel.is_cancelled() {
            if *kind == ActivityKind::Turn {
                self.emit(TurnCancel {});
            }
            cancel.cancel();
            self.hand_back(|queued| queued.delivery != Delivery::Context);
        }
        *kind != ActivityKind::Held
    }

    /// Takes back the waiting prompts that are `chosen`.
    pub(crate) fn hand_back(&self, chosen: impl Fn(&UserQueued) -> bool) {
        let mut journal = self.journal();
        let taken: Vec<_> = journal.state.queue.iter().filter(|q| chosen(q)).cloned().collect();
        journal.take_back(taken.iter().map(|queued| (queued.id, &queued.message)).collect());
    }

    /// Runs `work` as the one activity. When it ends, waiting prompts get their turn.
    pub(crate) fn run_claimed<F: Future<Output = ()> + Send + 'static>(
        &self,
        activity: &mut Option<Activity>,
        kind: ActivityKind,
        work: impl FnOnce(Claim) -> F + Send + 'static,
    ) {
        let cancel = self.closing();
        *activity = Some(Activity { cancel: cancel.clone(), kind });
        let session = self.clone();
        let unfinished = self.0.work.begin();
        // The claim is made in the task: dropped with one that never ran, it would find the lock held.
        self.0.host.runtime.spawn(async move {
            work(Claim { session, cancel, closing: None }).await;
            drop(unfinished);
        });
    }

    /// Prompts that a dead process had accepted join the history, and no turn starts for them.
    pub(crate) fn take_in_waiting_prompts(&self) {
        if !self.has_prompts() {
            return;
        }
        let waiting = self.journal().state.queue.clone();
        self.run_claimed(&mut self.0.activity.lock(), ActivityKind::Upkeep, |claim| async move {
            let session = &claim.session;
            let deliver = async {
                session.loaded().await;
                session.deliver(waiting, false).await
            };
            if let Some(Err(error)) = claim.cancel.run_until_cancelled(deliver).await {
                session.hand_back(|queued| queued.delivery != Delivery::Context);
                session.notice(Level::Warning, error);
            }
        });
    }

    pub(crate) fn has_prompts(&self) -> bool {
        self.journal().state.queue.iter().any(|queued| queued.delivery != Delivery::Context)
    }

    fn start_turn_if_due(&self, activity: &mut Option<Activity>) {
        if activity.is_none() && !self.is_closing() && self.has_prompts() {
            self.start_turn(activity);
        }
    }

    fn start_turn(&self, activity: &mut Option<Activity>) {
        let number = turn::open(self);
        self.run_claimed(activity, ActivityKind::Turn, move |claim| turn::run(claim, number));
    }
}

impl Pen<'_> {
    /// Withdraws messages, each given with its id, and drafts those that the user wrote.
    pub(crate) fn take_back(&mut self, messages: Vec<(u64, &UserMessage)>) {
        if messages.is_empty() {
            return;
        }
        self.emit(UserWithdrawn { ids: messages.iter().map(|(id, _)| *id).collect() }.into());
        let typed = messages.iter().filter(|(_, message)| message.source == Source::User);
        let text = typed.map(|(_, message)| message.shown()).collect::<Vec<_>>().join("\n\n");
        if !text.is_empty() {
            self.emit(UiDraft { plugin: None, text }.into());
        }
    }
}
