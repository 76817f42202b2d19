//! Reads a log, recovering every record that can be read.

use std::io::{self, BufRead};

use tellin_events::{Body, Event};

/// What a log holds.
#[derive(Debug, Default)]
pub struct Records {
    pub events: Vec<Event>,
    /// The numbers of the lines that are not records, other than writes cut short by a crash.
    pub damaged: Vec<usize>,
    /// The file does not end in a newline.
    pub torn: bool,
}

impl Records {
    pub fn read(mut source: impl BufRead) -> io::Result<Self> {
        let mut records = Records::default();
        let mut line = Vec::new();
        let mut number = 0;
        while source.read_until(b'\n', &mut line)? > 0 {
            number += 1;
            records.torn = !line.ends_with(b"\n");
            match parse(&line) {
                Some(event) => {
                    let resumes =
                        matches!(event.body, Body::SessionStart(_) | Body::SessionResume(_));
                    records.damaged.pop_if(|previous| resumes && *previous == number - 1);
                    records.events.push(event);
                }
                None if records.torn || line.trim_ascii().is_empty() => {}
                None => records.damaged.push(number),
            }
            line.clear();
        }
        Ok(records)
    }
}

pub(crate) fn parse(line: &[u8]) -> Option<Event> {
    serde_json::from_str(text(line)?).ok()
}

/// The format version that a first line declares, whatever else that version has changed.
pub(crate) fn version(first_line: &[u8]) -> Option<u64> {
    let record: serde_json::Value = serde_json::from_str(text(first_line)?).ok()?;
    record["data"]["version"].as_u64()
}

fn text(line: &[u8]) -> Option<&str> {
    Some(str::from_utf8(line).ok()?.trim_start_matches('\u{feff}'))
}
