//! The limit on what one prompt may cost.

use tellin_base::{Result, error};
use tellin_events::{Body, Event, Source};

use crate::{Fold, Session};

/// What has been spent since the user last entered something.
#[derive(Default)]
pub(crate) struct Spending {
    dollars: f64,
    /// Some request's cost is unknown.
    is_incomplete: bool,
    is_in_turn: bool,
}

impl Fold for Spending {
    fn apply(&mut self, event: &Event) {
        let usage = match &event.body {
            Body::UserQueued(queued) if queued.message.source == Source::User => {
                return *self = Self { is_in_turn: self.is_in_turn, ..Self::default() };
            }
            // A look at /status must not give a running turn a new allowance.
            Body::CommandRun(_) if !self.is_in_turn => return *self = Self::default(),
            Body::TurnStart(_) => return self.is_in_turn = true,
            Body::TurnEnd(_) => return self.is_in_turn = false,
            Body::AssistantMessage(reply) if reply.calls().next().is_some() => {
                Some(reply.usage.unwrap_or_default())
            }
            Body::AssistantMessage(reply) => reply.usage,
            Body::CompactSummary(summary) => summary.usage,
            Body::LlmUsage(spent) => Some(spent.usage),
            Body::PluginUsage(spent) => Some(spent.usage),
            _ => None,
        };
        match usage.map(|usage| usage.cost) {
            Some(Some(dollars)) => self.dollars += dollars,
            Some(None) => self.is_incomplete = true,
            None => {}
        }
    }
}

impl Session {
    /// Fails if no further request may be made.
    pub(crate) fn check_spending(&self) -> Result<()> {
        for session in self.lineage() {
            let budget = session.brief().and_then(|brief| brief.max_cost);
            let spent = || session.snapshot().usage.cost.unwrap_or_default();
            if let Some(budget) = budget.filter(|budget| spent() >= *budget) {
                return Err(error!("Stopped at ${:.4}, past its budget of ${budget}.", spent()));
            }
            session.check_max_cost()?;
        }
        Ok(())
    }

    fn check_max_cost(&self) -> Result<()> {
        let Some(limit) = self.config().max_cost else { return Ok(()) };
        let is_free = self.model().is_some_and(|model| model.scripted);
        match self.fold(|spent: &Spending| (spent.dollars, spent.is_incomplete)) {
            (dollars, _) if dollars >= limit => Err(error!(
                "Stopped at ${dollars:.4}, past the limit of --max-cost, ${limit}."; "Send a prompt to go on."
            )),
            (_, true) if !is_free => Err(error!(
                "Stopped: --max-cost cannot be kept, since what this model costs is unknown.";
                "Set its `price` in the settings, or run without the limit."
            )),
            _ => Ok(()),
        }
    }
}
