//! The one transaction behind manual, automatic and overflow compaction: claim, `compact/start`,
//! summarise, validate, `compact/summary`, `compact/end`. A failure changes nothing.

mod plan;
mod summary;

use tellin_base::{Result, error};
use tellin_events::{CompactEnd, CompactStart, CompactSummary, LlmUsage};
use tokio_util::sync::CancellationToken;

use crate::queue::ActivityKind;
use crate::work::contained;
use crate::{Busy, Session};
pub(crate) use plan::{Plan, Trigger, VERBATIM_PERCENT};

/// Automatic compaction begins at this share of the window.
pub(crate) const NEARLY_FULL_PERCENT: u64 = 80;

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

pub(crate) fn is_overfull(session: &Session) -> bool {
    window(session).is_some_and(|window| session.journal().state.history.tokens() >= window)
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
    if let Some(record) = plan.clipped() {
        session.emit(record);
        return Ok(());
    }
    let mut usage = None;
    let write = async {
        let keep =
            if keep.is_empty() { String::new() } else { session.transform_text(keep).await? };
        let text = summary::write(session, &plan, &keep, &mut usage).await?;
        let text = match keep.as_str() {
            "" => text,
            keep => format!("{text}\n\nThe user asked to keep in mind: {keep}"),
        };
        plan.summarised(text).ok_or(error!("the summary was no shorter than what it would replace"))
    };
    let record: Result<_> = match cancel.run_until_cancelled(write).await {
        Some(written) => written.or_else(|error| plan.pruned().ok_or(error)),
        None => Err("cancelled".into()),
    };
    if let (Err(_), Some(usage)) = (&record, usage) {
        session.emit(LlmUsage { usage });
    }
    session.emit(CompactSummary { usage, ..record? });
    Ok(())
}
