//! The end of what a plugin has logged or printed.

use std::collections::VecDeque;

use crate::contract::limits::{LOG_LINES, MESSAGE_BYTES, clip};

#[derive(Debug, Default)]
pub(crate) struct Log {
    lines: VecDeque<String>,
    /// Printed output that has not reached its line's end.
    partial: String,
}

impl Log {
    pub(crate) fn push(&mut self, line: String) {
        if self.lines.len() == LOG_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(clip(line, MESSAGE_BYTES));
    }

    pub(crate) fn write(&mut self, output: &str) {
        for piece in output.split_inclusive('\n') {
            self.partial.push_str(piece.trim_end_matches('\n'));
            if piece.ends_with('\n') || self.partial.len() > MESSAGE_BYTES {
                let line = std::mem::take(&mut self.partial);
                self.push(line);
            }
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let partial = Some(&self.partial).filter(|partial| !partial.is_empty());
        self.lines.iter().chain(partial).cloned().collect()
    }
}
