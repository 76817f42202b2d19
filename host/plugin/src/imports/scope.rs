//! What holds for one call into a plugin, and for the tasks that it starts.

use std::time::Duration;

use tellin_agent::{CallContext, CommandContext, Session};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Scope {
    pub id: u64,
    /// The session that the call is for, and that the imports act on.
    pub session: Session,
    pub cancel: Option<CancellationToken>,
    /// The call of the plugin's tool that is being run, and its id.
    pub tool: Option<CallContext>,
    pub tool_call: Option<String>,
    /// That tool promised to change nothing, and guards rely on it.
    pub read_only: bool,
    /// The user's command that is being run.
    pub command: Option<CommandContext>,
    /// The user sees it running and can cancel it, so it has no deadline.
    pub is_attended: bool,
    /// It is `start`, for which all of the agent's work waits.
    pub is_start: bool,
    /// How many of its waits are for the user or a model.
    excuses: watch::Sender<usize>,
}

/// Stops the call's deadline while it lives.
pub(super) struct Excuse(watch::Sender<usize>);

impl Scope {
    /// For work that nobody waits for.
    pub(crate) fn background(id: u64, session: Session) -> Self {
        Self {
            id,
            session,
            cancel: None,
            tool: None,
            tool_call: None,
            read_only: false,
            command: None,
            is_attended: false,
            is_start: false,
            excuses: watch::Sender::default(),
        }
    }

    /// The user is watching a tool or a command of the plugin's.
    pub(super) fn is_watched(&self) -> bool {
        self.tool.is_some() || self.command.is_some()
    }

    pub(super) fn excuse(&self) -> Excuse {
        self.excuses.send_modify(|count| *count += 1);
        Excuse(self.excuses.clone())
    }

    /// Returns once the call has gone `timeout` with no excuse.
    pub(crate) async fn overdue(&self, timeout: Duration) {
        if self.is_attended {
            return std::future::pending().await;
        }
        self.unexcused_for(timeout).await
    }

    /// As [`Scope::overdue`], for an attended call too.
    pub(super) async fn unexcused_for(&self, time: Duration) {
        let mut excuses = self.excuses.subscribe();
        while excuses.wait_for(|count| *count == 0).await.is_ok() {
            if tokio::time::timeout(time, excuses.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(crate) async fn cancelled(&self) {
        match &self.cancel {
            Some(cancel) => cancel.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
