//! Moments as text. One that no calendar has, as in a damaged log, is written as 1970 began.

use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Local, SecondsFormat, Utc};

/// In the user's time zone, by a `strftime` format.
pub fn local(time: SystemTime, format: &str) -> String {
    utc(time).with_timezone(&Local).format(format).to_string()
}

pub fn rfc_3339(time: SystemTime) -> String {
    utc(time).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn utc(time: SystemTime) -> DateTime<Utc> {
    let since = time.duration_since(UNIX_EPOCH).ok();
    let millis = since.and_then(|since| i64::try_from(since.as_millis()).ok());
    millis.and_then(DateTime::from_timestamp_millis).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn any_moment_can_be_written() {
        let at = |ms| rfc_3339(UNIX_EPOCH + Duration::from_millis(ms));
        assert_eq!(at(1_798_880_000_123), "2027-01-02T08:53:20.123Z");
        assert_eq!(at(u64::MAX), "1970-01-01T00:00:00Z");
    }
}
