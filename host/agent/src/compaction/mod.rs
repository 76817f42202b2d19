//! The one transaction behind manual, automatic and overflow compaction: claim, `compact/start`,
//! summarise, validate, `compact/summary`, `compact/end`. A failure changes nothing.

mod plan;
mod summary;

use tellin_base::Result;
use tellin_events::{CompactEnd, CompactStart, CompactSummary};
use tokio_util::sync::CancellationToken;

use crate::queue::ActivityKind;
use crate::work::contained;
use crate::{Busy, Session};
pub(crate) use plan::{Plan, Trigger};

/// Automatic compaction begins at this share of the window.
const NEARLY_FULL_PERCENT: u64 = 80;

/// Why manual compaction did not start. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum CompactRefusal {
    #[error("{}", Busy)]
    Busy,
    #[error("There is nothing to compact yet.")]
    NothingToCompact,
}

impl Session {
    /// Claims the idle session and starts compacting; the outcome arrives as `compact/end`. `keep`
    /// says what the summary must preserve.
    pub fn compact(&self, keep: &str) -> Result<(), CompactRefusal> {
        let mut activity = self.0.activity.lock();
        if activity.is_some() {
            return Err(CompactRefusal::Busy);
        }
        let plan = plan(self, Trigger::Manual).ok_or(CompactRefusal::NothingToCompact)?;
        let keep = keep.trim().to_owned();
        self.emit(CompactStart { turn: None });
        self.run_claimed(&mut activity, ActivityKind::Upkeep, |claim| async move {
            let outcome = contained(commit(&claim.session, plan, &keep, &claim.cancel)).await;
            let error = outcome.flatten().err().map(String::from);
            claim.release(CompactEnd { turn: None, error });
        });
        Ok(())
    }
}

/// Compacts between a turn's steps, and says whether the context shrank.
pub(crate) async fn within_turn(
    session: &Session,
    turn: u32,
    plan: Plan,
    cancel: &CancellationToken,
) -> bool {
    session.emit(CompactStart { turn: Some(turn) });
    let error = commit(session, plan, "", cancel).await.err().map(String::from);
    let shrank = error.is_none();
    session.emit(CompactEnd { turn: Some(turn), error });
    session.sync_in_background();
    shrank
}

pub(crate) fn plan(session: &Session, trigger: Trigger) -> Option<Plan> {
    let window = window(session);
    Plan::new(&session.journal().state, window, trigger)
}

pub(crate) fn is_nearly_full(session: &Session) -> bool {
    let limit = |window: u64| window.saturating_mul(NEARLY_FULL_PERCENT) / 100;
    window(session).is_some_and(|window| session.journal().state.history.tokens() >= limit(window))
}

fn window(session: &Session) -> Option<u64> {
    session.model()?.window
}

async fn commit(
    session: &Session,
    plan: Plan,
    keep: &str,
    cancel: &CancellationToken,
) -> Result<()> {
    let written = cancel.run_until_cancelled(summary::write(session, &plan, keep)).await;
    let record = written.ok_or("cancelled")?.and_then(|summary| {
        let text = match keep {
            "" => summary.text,
            keep => format!("{}\n\nThe user asked to keep in mind: {keep}", summary.text),
        };
        let record =
            plan.summarised(text).ok_or("the summary was no shorter than what it would replace")?;
        Ok(CompactSummary { usage: summary.usage, ..record })
    });
    session.emit(record.or_else(|error| plan.pruned().ok_or(error))?);
    Ok(())
}
