//! The one transaction behind manual, automatic and overflow compaction: claim, `compact/start`,
//! summarise, validate, `compact/summary`, `compact/end`. A failure changes nothing.

mod plan;
mod summary;

use tellin_events::{CompactEnd, CompactStart, CompactSummary};
use tokio_util::sync::CancellationToken;

use crate::{Agent, Busy};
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

impl Agent {
    /// Claims the idle agent and starts compacting; the outcome arrives as `compact/end`. `keep`
    /// says what the summary must preserve.
    pub fn compact(&self, keep: &str) -> Result<(), CompactRefusal> {
        let mut activity = self.0.activity.lock();
        if activity.is_some() {
            return Err(CompactRefusal::Busy);
        }
        let plan = plan(self, Trigger::Manual).ok_or(CompactRefusal::NothingToCompact)?;
        let keep = keep.trim().to_owned();
        self.emit(CompactStart { turn: None });
        self.claim(&mut activity, false, |claim| async move {
            let error = commit(&claim.agent, plan, &keep, &claim.cancel).await.err();
            claim.release(CompactEnd { turn: None, error });
        });
        Ok(())
    }
}

/// Compacts between a turn's steps, and says whether the context shrank.
pub(crate) async fn within_turn(
    agent: &Agent,
    turn: u32,
    plan: Plan,
    cancel: &CancellationToken,
) -> bool {
    agent.emit(CompactStart { turn: Some(turn) });
    let error = commit(agent, plan, "", cancel).await.err();
    let shrank = error.is_none();
    agent.emit(CompactEnd { turn: Some(turn), error });
    agent.sync_in_background();
    shrank
}

pub(crate) fn plan(agent: &Agent, trigger: Trigger) -> Option<Plan> {
    let window = window(agent);
    Plan::new(&agent.journal().state, window, trigger)
}

pub(crate) fn is_nearly_full(agent: &Agent) -> bool {
    let limit = |window: u64| window.saturating_mul(NEARLY_FULL_PERCENT) / 100;
    window(agent).is_some_and(|window| agent.journal().state.history.tokens() >= limit(window))
}

fn window(agent: &Agent) -> Option<u64> {
    agent.model()?.window
}

async fn commit(
    agent: &Agent,
    plan: Plan,
    keep: &str,
    cancel: &CancellationToken,
) -> Result<(), String> {
    let written = cancel.run_until_cancelled(summary::write(agent, &plan, keep)).await;
    let record = written.ok_or("cancelled")?.and_then(|summary| {
        let text = match keep {
            "" => summary.text,
            keep => format!("{}\n\nThe user asked to keep in mind: {keep}", summary.text),
        };
        let record =
            plan.summarised(text).ok_or("the summary was no shorter than what it would replace")?;
        Ok(CompactSummary { usage: summary.usage, ..record })
    });
    agent.emit(record.or_else(|error| plan.pruned().ok_or(error))?);
    Ok(())
}
