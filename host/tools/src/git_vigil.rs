//! Reviews changes to git's files as they come while a job, a server or a live program runs, since
//! the user may run git long before that ends.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tellin_agent::{Registrar, Session};
use tellin_base::Watch;
use tellin_events::{Delivery, Level, Source, UserMessage};
use tellin_sandbox::Reverted;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;

use crate::Toolbox;

/// Time for a checkout to finish, whose changes are the user's own.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Vigil {
    pub registrar: OnceLock<Registrar>,
    /// Work that somebody waits for. It may be halfway through a change, and is reviewed at its end.
    pub in_foreground: TaskTracker,
    has_begun: AtomicBool,
    /// A process has started, so the places to watch may be others.
    has_newcomer: Notify,
}

impl Toolbox {
    /// Call it after starting a confined process that can write, and that nobody waits for.
    pub(crate) fn keep_vigil(&self) {
        self.vigil.has_newcomer.notify_one();
        let Some(registrar) = self.vigil.registrar.get().cloned() else { return };
        if self.vigil.has_begun.swap(true, Ordering::Relaxed) {
            return;
        }
        let tools = self.clone();
        let watching = async move {
            let Err(error) = tools.watch_git(&registrar).await;
            let text = format!(
                "Git's hooks cannot be watched: {error}. They are checked whenever a command or a job ends."
            );
            registrar.notice(Level::Warning, text);
        };
        let supervisor = self.sandbox.supervisor();
        supervisor.tasks.spawn(supervisor.closing.clone().run_until_cancelled_owned(watching));
    }

    async fn watch_git(&self, registrar: &Registrar) -> io::Result<std::convert::Infallible> {
        let mut watch = Watch::new()?;
        let asking = Arc::new(Semaphore::new(1));
        let mut latest = Vec::new();
        loop {
            let is_newcomer = tokio::select! {
                () = self.vigil.has_newcomer.notified() => true,
                () = watch.first_change() => false,
            };
            if is_newcomer {
                watch = self.sandbox.watch_git_files(watch).await?;
                // It may have been quicker than the watch.
                if self.sandbox.have_git_files_changed().await {
                    watch.assume_changed();
                }
                continue;
            }
            tokio::time::sleep(SETTLING).await;
            watch = self.sandbox.watch_git_files(watch).await?;
            let Some(session) = registrar.sessions().pop() else { continue };
            if !self.vigil.in_foreground.is_empty() {
                watch.assume_changed();
                continue;
            }
            let reverted = self.sandbox.revert_git_changes().await;
            let versions =
                Vec::from_iter(reverted.iter().map(|it| (it.path.clone(), it.versions())));
            let turn = asking.clone().try_acquire_owned().ok();
            if reverted.is_empty() || turn.is_none() && versions == latest {
                continue;
            }
            latest = versions;
            let (tools, own) = (self.clone(), session.clone());
            session.spawn(async move {
                tools.review_and_tell(&own, reverted, turn.is_some()).await;
                drop(turn);
            });
        }
    }

    /// While one question is open, a later change is only set aside and reported.
    async fn review_and_tell(&self, session: &Session, reverted: Vec<Reverted>, asks: bool) {
        let cancel = session.closing();
        if !asks {
            cancel.cancel();
        }
        if let Some(outcome) =
            self.review_reverted(session, reverted, &cancel).await.filter(|_| asks)
        {
            let message = UserMessage { source: Source::Host, ..UserMessage::text(outcome) };
            session.send(message, Delivery::Context);
        }
    }
}
