//! `clock`: the time, sleeping, and timers, which the host owns and drops with the instance.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tellin_agent::Session;
use tokio::time::Instant;

use super::{Guest, Task};
use crate::contract::limits::{SHORTEST_TIMER, TIMERS};
use crate::contract::{api::clock, wit::Error};

/// By the id that the plugin gave each.
#[derive(Default)]
pub(crate) struct Timers(BTreeMap<u32, Timer>);

struct Timer {
    due: Instant,
    /// Only if it repeats.
    period: Option<Duration>,
    /// The session of the call that set it.
    session: Session,
}

impl Timers {
    pub(crate) fn next(&self) -> Option<(Instant, u32)> {
        self.0.iter().map(|(id, timer)| (timer.due, *id)).min()
    }

    /// Gives the session that it fires in: its own or, once that has closed, the `latest`.
    /// A repeating timer that has fallen behind does not catch up.
    pub(crate) fn fire(
        &mut self,
        id: u32,
        latest: impl FnOnce() -> Option<Session>,
    ) -> Option<Session> {
        let mut timer = self.0.remove(&id)?;
        if timer.session.is_closing() {
            timer.session = latest()?;
        }
        let session = timer.session.clone();
        if let Some(period) = timer.period {
            let now = Instant::now();
            timer.due = if timer.due + period > now { timer.due + period } else { now + period };
            self.0.insert(id, timer);
        }
        Some(session)
    }
}

impl clock::Host for Guest {
    fn now(&mut self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
    }

    async fn sleep(&mut self, ms: u32) -> Result<(), Error> {
        self.link()?.unless_cancelled(tokio::time::sleep(Duration::from_millis(ms.into()))).await
    }

    fn start_sleep(&mut self, ms: u32) -> Result<u32, Error> {
        self.start(Task::Idle, 0, |_| async move {
            // A timer would round this up to its next tick.
            if ms > 0 {
                tokio::time::sleep(Duration::from_millis(ms.into())).await;
            }
            Ok(())
        })
    }

    fn set_timer(&mut self, id: u32, ms: u32, repeat: bool) -> Result<(), Error> {
        let is_full = self.timers.0.len() >= TIMERS && !self.timers.0.contains_key(&id);
        let link = self.link()?;
        if is_full {
            return Err(link.over_limit(&format!("timers, which is {TIMERS}")));
        }
        let delay = Duration::from_millis(ms.into()).max(SHORTEST_TIMER);
        let timer = Timer {
            due: Instant::now() + delay,
            period: repeat.then_some(delay),
            session: link.session().root().clone(),
        };
        self.timers.0.insert(id, timer);
        Ok(())
    }

    fn clear_timer(&mut self, id: u32) {
        self.timers.0.remove(&id);
    }
}
