//! Shows the user the changes to `.git` that were put back, and lets them keep those.

use tellin_agent::{Agent, CancellationToken};
use tellin_events::{Approval, Level, UiCard};
use tellin_sandbox::Reverted;

use crate::Toolbox;
use crate::files::diff_card;

impl Toolbox {
    /// Returns what the model should be told, if anything. The changes are already undone, so
    /// nothing is planted while the question waits.
    pub(crate) async fn review_reverted(
        &self,
        agent: &Agent,
        reverted: &[Reverted],
        cancel: &CancellationToken,
    ) -> Option<String> {
        if reverted.is_empty() {
            return None;
        }
        let card = |change: &Reverted| {
            let [kept, wanted] = change.versions();
            diff_card(self.sandbox.policy().show(&change.path), &kept, &wanted)
        };
        let cards: Vec<_> = reverted.iter().map(card).collect();
        let approval = agent.approve(Approval {
            title: "Keep this change to git's hooks or configuration?".into(),
            reason: "It was made while a sandboxed command ran, and git would run it unconfined."
                .into(),
            detail: cards.clone(),
            scope: None,
            call: None,
        });
        let refusal = match cancel.run_until_cancelled(approval).await {
            Some(Ok(())) => {
                format!(
                    "It could not be made again: {}.",
                    self.sandbox.git().reapply(reverted).err()?
                )
            }
            Some(Err(refusal)) => refusal,
            None => "It was not approved.".into(),
        };

        // The change may have been the user's own, so the transcript keeps it.
        for card in cards {
            agent.emit(UiCard { plugin: None, title: "Put back".into(), card });
        }
        let lines = reverted.iter().map(|change| {
            let path = self.sandbox.policy().show(&change.path);
            match &change.failure {
                None => format!("A change to {path} was put back."),
                Some(error) => {
                    format!("{path} could not be put back: {error}. Check it before running git.")
                }
            }
        });
        let report = lines.collect::<Vec<_>>().join("\n");
        agent.notice(Level::Warning, &report);
        Some(format!("{report} {refusal}"))
    }

    /// Does work that is not confined. If a confined job runs beside it, nobody can tell whose a
    /// change to `.git` is, so any is reviewed, both before the work can run it and afterwards.
    pub(crate) async fn beside_jobs<T>(
        &self,
        agent: &Agent,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        self.review_reverted(agent, &self.sandbox.git().revert(), cancel).await;
        let result = work.await;
        self.review_reverted(agent, &self.sandbox.git().revert(), cancel).await;
        result
    }
}
