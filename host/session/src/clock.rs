//! The one clock that stamps events and drives the status line.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, SystemTime};

/// Epoch milliseconds that never step backwards.
pub trait Clock: Send + Sync {
    fn now(&self) -> i64;
}

/// Follows the wall clock forwards, as after a suspend, and runs on steadily when that steps back.
pub struct SystemClock {
    origin: Instant,
    offset: AtomicI64,
}

impl Default for SystemClock {
    fn default() -> Self {
        Self { origin: Instant::now(), offset: AtomicI64::new(i64::MIN) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> i64 {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let steady = self.origin.elapsed().as_millis() as i64;
        steady + self.offset.fetch_max(wall - steady, Ordering::Relaxed).max(wall - steady)
    }
}

/// A clock that moves only when told to, for tests.
#[derive(Default)]
pub struct ManualClock(AtomicI64);

impl ManualClock {
    pub fn advance(&self, ms: i64) {
        self.0.fetch_add(ms, Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }
}
