//! Whether and when a failed request is made again.

use std::time::Duration;

use crate::Fault;

pub const MAX_RETRIES: u32 = 5;

/// A longer wait is the user's decision, not a countdown.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    After(Duration),
    /// Stop, and tell the user that the provider's limit resets after this long.
    Later(Duration),
    Never,
}

/// What to do about a failure. `attempt` is the number that the retry would have, from 1.
pub fn decide(attempt: u32, fault: &Fault) -> Retry {
    let Fault::Transient { retry_after, .. } = *fault else { return Retry::Never };
    match retry_after {
        Some(wait) if wait > LONGEST_WAIT => Retry::Later(wait),
        _ if attempt > MAX_RETRIES => Retry::Never,
        Some(wait) => Retry::After(wait),
        None => Retry::After(Duration::from_millis(250 << attempt)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(seconds: Option<u64>) -> Fault {
        Fault::Transient { reason: "busy", retry_after: seconds.map(Duration::from_secs) }
    }

    #[test]
    fn waits_double_and_then_end() {
        let waits: Vec<_> = (1..=6).map(|attempt| decide(attempt, &busy(None))).collect();
        let after = [500, 1000, 2000, 4000, 8000].map(|ms| Retry::After(Duration::from_millis(ms)));
        assert_eq!(waits[..5], after);
        assert_eq!(waits[5], Retry::Never);
    }

    #[test]
    fn the_servers_wait_is_obeyed_unless_it_is_long() {
        assert_eq!(decide(1, &busy(Some(7))), Retry::After(Duration::from_secs(7)));
        assert_eq!(decide(1, &busy(Some(30_000))), Retry::Later(Duration::from_secs(30_000)));
    }

    #[test]
    fn only_transient_faults_are_retried() {
        assert_eq!(decide(1, &Fault::Overflow), Retry::Never);
        assert_eq!(decide(1, &Fault::Permanent), Retry::Never);
    }
}
