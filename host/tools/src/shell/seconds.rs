//! Lengths of time as the model gives them.

use std::time::Duration;

use tellin_base::{Result, error};

/// A value out of range is refused, never bent: it is often a number of milliseconds.
pub(super) fn seconds(name: &str, value: f64, most: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(value).ok().filter(|_| value <= most);
    duration.ok_or_else(|| {
        error!("Not run: {name} is in seconds, from 0 to {most}, and {value} is not."; "Call again.")
    })
}
