//! What follows from a plugin's errors and faults: it is named, rebuilt, and in the end disabled.

use std::time::Duration;

use tellin_events::Level;

use super::task::Supervisor;
use crate::contract::Fault;
use crate::contract::limits::{Allowance, FAULTS_IN_A_ROW};
use crate::live::plugin::{Failure, State};
use crate::store::settings::Budget;

/// The share of one core that subscribers and timers may keep using.
const BACKGROUND_SHARE: f64 = 0.5;

/// How one version of a plugin has behaved.
pub(super) struct Record {
    /// Where each recent fault was. Only a success in the same place clears one, so that a working
    /// subscriber cannot cover for a guard that always crashes.
    strikes: Vec<&'static str>,
    background_seconds: Allowance,
    error_notices: Allowance,
    last_error: String,
}

impl Record {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            strikes: Vec::new(),
            background_seconds: Allowance::new(budget.cpu().as_secs_f64(), BACKGROUND_SHARE),
            error_notices: Allowance::new(3.0, 1.0 / 60.0),
            last_error: String::new(),
        }
    }

    pub(super) fn background_cpu(&mut self) -> Duration {
        Duration::from_secs_f64(self.background_seconds.left())
    }

    pub(super) fn survived(&mut self, place: &str) {
        self.strikes.retain(|strike| *strike != place);
    }

    pub(super) fn spend_in_background(&mut self, cpu: Duration) {
        let spent = cpu.as_secs_f64().min(self.background_seconds.left());
        self.background_seconds.take(spent);
    }
}

impl Supervisor {
    /// An error that has no caller to go to. The log has them all; the transcript gets a few.
    pub(super) fn report_error(&mut self, place: &str, error: String) {
        if error != self.record.last_error && self.record.error_notices.take(1.0) {
            let text = format!("Plugin {} failed in its {place}: {error}", self.plugin.name());
            self.registrar.notice(Level::Warning, text);
        }
        self.record.last_error = error;
    }

    /// The instance is gone, and the next step rebuilds it.
    pub(super) fn fault(&mut self, place: &'static str, fault: &Fault, announce: bool) -> Failure {
        self.record.background_seconds.refill();
        // Honest work can be too busy to notice a cancel, so this is no strike.
        if *fault == Fault::IgnoredCancel {
            let name = self.plugin.name();
            self.notice(Level::Warning, format!("Plugin {name} was restarted: {fault}."));
            return Failure::Cancelled;
        }
        self.strike(place, fault.explained(self.plugin.name()), announce)
    }

    pub(super) fn overdue(&mut self, place: &'static str, announce: bool) -> Failure {
        let fault = Fault::Timeout(self.plugin.settings.timeout_ms.get());
        self.strike(place, fault.explained(self.plugin.name()), announce)
    }

    pub(super) fn strike(&mut self, place: &'static str, cause: String, announce: bool) -> Failure {
        let message = format!("Plugin {} failed in its {place}: {cause}.", self.plugin.name());
        self.record.strikes.push(place);
        if self.record.strikes.len() >= FAULTS_IN_A_ROW {
            self.turn_off(State::Faulty(cause));
            return Failure::Broke(message);
        }
        let message =
            if self.instance.is_none() { message + " It was restarted." } else { message };
        match announce {
            true => self.notice(Level::Warning, message.clone()),
            false => self.plugin.log.lock().push(message.clone()),
        }
        Failure::Broke(message)
    }
}
