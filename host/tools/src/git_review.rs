//! Shows the user the changes to `.git` that were put back, and lets them keep those.

use tellin_agent::{CancellationToken, Session};
use tellin_events::{Approval, Level, UiCard};
use tellin_sandbox::Reverted;

use crate::Toolbox;
use crate::files::diff_card;

impl Toolbox {
    /// Returns what the model should be told, if anything. The changes are already undone, so
    /// nothing is planted while the question waits.
    pub(crate) async fn review_reverted(
        &self,
        session: &Session,
        reverted: Vec<Reverted>,
        cancel: &CancellationToken,
    ) -> Option<String> {
        let reverted = self.sandbox.keep_checked_out(reverted).await;
        if reverted.is_empty() {
            return None;
        }
        // A change may be the user's own, so it is set aside before anything else can go wrong.
        let blobs = session.blobs();
        let mut cards = Vec::new();
        let mut for_model = Vec::new();
        let mut for_user = Vec::new();
        for change in &reverted {
            let path = self.sandbox.policy().show(&change.path);
            let outcome = match &change.failure {
                None => format!("A change to {path} was put back."),
                Some(error) => {
                    format!("{path} could not be put back: {error}. Check it before running git.")
                }
            };
            for_user.push(match change.restore_line(|bytes| Ok(blobs.path(&blobs.put(bytes)?))) {
                Ok(line) => format!("{outcome} If it was yours, restore it with:\n  {line}"),
                Err(error) => format!("{outcome} No copy of it could be kept: {error}."),
            });
            for_model.push(outcome);
            let [kept, wanted] = change.versions();
            cards.push(diff_card(path, &kept, &wanted));
        }

        let approval = session.approve(Approval {
            title: "Keep this change to git's hooks or configuration?".into(),
            reason: "It was made while a sandboxed command ran, and git would run it unconfined."
                .into(),
            detail: cards.clone(),
            scope: None,
            ..Approval::default()
        });
        let refusal = match cancel.run_until_cancelled(approval).await {
            Some(Ok(())) => {
                let error = self.sandbox.reapply_git_changes(reverted).await.err()?;
                format!("It could not be made again: {error}.")
            }
            Some(Err(refusal)) => refusal.to_string(),
            None => "It was not approved.".into(),
        };

        for card in cards {
            session.emit(UiCard { plugin: None, title: "Put back".into(), card });
        }
        session.notice(Level::Warning, for_user.join("\n"));
        self.put_back.lock().extend(for_user);
        Some(format!("{} {refusal}", for_model.join("\n")))
    }

    /// Does work that is not confined. If a confined job runs beside it, nobody can tell whose a
    /// change to `.git` is, so any is reviewed, both before the work can run it and afterwards.
    pub(crate) async fn beside_jobs<T>(
        &self,
        session: &Session,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        self.review_reverted(session, self.sandbox.revert_git_changes().await, cancel).await;
        let result = self.vigil.in_foreground.track_future(work).await;
        self.review_reverted(session, self.sandbox.revert_git_changes().await, cancel).await;
        result
    }

    /// Asks about what has changed in git's files under a running command or job, while the user
    /// is still there to answer.
    pub async fn before_leaving(&self, session: &Session) {
        // As the session's own work, so that a caller who gives up loses nobody's change.
        let tools = self.clone();
        let own = session.clone();
        let settled = CancellationToken::new();
        let settling = settled.clone().drop_guard();
        session.spawn(async move {
            let reverted = tools.sandbox.revert_git_changes().await;
            tools.review_reverted(&own, reverted, &own.closing()).await;
            drop(settling);
        });
        settled.cancelled().await;
    }

    /// Ends every process. Stop the sessions first: their jobs need processes to settle git's
    /// files. Returns what was put back in this run, and how to restore it.
    pub async fn shutdown(&self) -> Vec<String> {
        self.sandbox.shutdown().await;
        std::mem::take(&mut self.put_back.lock())
    }
}
