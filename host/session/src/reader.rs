//! Reads a log, recovering every record that can be read.

use std::io::{self, BufRead};

use tellin_events::{Body, Event};

/// A log's events, one at a time.
pub struct Reader<R> {
    source: R,
    line: Vec<u8>,
    number: usize,
    offset: u64,
    damaged: Vec<usize>,
    torn: bool,
    word: Option<&'static str>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            line: Vec::new(),
            number: 0,
            offset: 0,
            damaged: Vec::new(),
            torn: false,
            word: None,
        }
    }

    /// Passes over the lines that lack `word`, without parsing them.
    pub fn mentioning(self, word: &'static str) -> Self {
        Self { word: Some(word), ..self }
    }

    /// The latest event as it is written.
    pub fn record(&self) -> &[u8] {
        &self.line
    }

    /// The numbers of the lines so far that are not records, other than writes cut short by a crash.
    pub fn damaged(&self) -> &[usize] {
        &self.damaged
    }

    /// Where the latest event begins.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// The last line has no newline.
    pub(crate) fn is_torn(&self) -> bool {
        self.torn
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = io::Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.offset += self.line.len() as u64;
            self.line.clear();
            match self.source.read_until(b'\n', &mut self.line) {
                Ok(0) => return None,
                Ok(_) => self.number += 1,
                Err(error) => return Some(Err(error)),
            }
            self.torn = !self.line.ends_with(b"\n");
            if self
                .word
                .is_some_and(|word| text(&self.line).is_none_or(|text| !text.contains(word)))
            {
                continue;
            }
            match parse(&self.line) {
                Some(event) => {
                    let resumes =
                        matches!(event.body, Body::SessionStart(_) | Body::SessionResume(_));
                    self.damaged.pop_if(|previous| resumes && *previous == self.number - 1);
                    return Some(Ok(event));
                }
                None if self.torn || self.line.trim_ascii().is_empty() => {}
                None => self.damaged.push(self.number),
            }
        }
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
