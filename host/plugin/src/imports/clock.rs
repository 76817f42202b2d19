//! `clock`: the time, sleeping, and timers, which the host owns and drops with the instance.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::Guest;
use crate::limits::{SHORTEST_TIMER, TIMERS};
use crate::runtime::{api::clock, wit::Error};

/// Each id's due time, and its period if it repeats.
#[derive(Default)]
pub struct Timers(BTreeMap<u32, (Instant, Option<Duration>)>);

impl Timers {
    pub fn next(&self) -> Option<(Instant, u32)> {
        self.0.iter().map(|(id, (due, _))| (*due, *id)).min()
    }

    /// A repeating timer that has fallen behind does not catch up.
    pub fn fire(&mut self, id: u32) {
        if let Some((due, Some(period))) = self.0.remove(&id) {
            let now = Instant::now();
            let next = if due + period > now { due + period } else { now + period };
            self.0.insert(id, (next, Some(period)));
        }
    }
}

impl clock::Host for Guest {
    fn now(&mut self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
    }

    async fn sleep(&mut self, ms: u32) -> Result<(), Error> {
        self.link()?.unless_cancelled(tokio::time::sleep(Duration::from_millis(ms.into()))).await
    }

    fn set_timer(&mut self, id: u32, ms: u32, repeat: bool) -> Result<(), Error> {
        let link = self.link()?;
        if link.timers.0.len() >= TIMERS && !link.timers.0.contains_key(&id) {
            return Err(link.over_limit(&format!("timers, which is {TIMERS}")));
        }
        let delay = Duration::from_millis(ms.into()).max(SHORTEST_TIMER);
        link.timers.0.insert(id, (Instant::now() + delay, repeat.then_some(delay)));
        Ok(())
    }

    fn clear_timer(&mut self, id: u32) {
        if let Some(link) = &mut self.link {
            link.timers.0.remove(&id);
        }
    }
}
