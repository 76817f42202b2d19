//! Earlier prompts, kept across runs in a file of JSON lines that is read only when first needed.

use std::path::PathBuf;

use super::history_file::{append, read};

/// A longer prompt can be recalled in this run only.
const STORED_BYTES: usize = 64 << 10;

pub(crate) struct History {
    /// The id of the session that prompts now go to.
    pub session: Option<String>,
    file: Option<PathBuf>,
    /// Oldest first. Until the file is read, these are this run's prompts.
    entries: Vec<String>,
    is_read: bool,
    /// The entry in the editor, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl History {
    pub(crate) fn new(file: Option<PathBuf>) -> Self {
        Self { session: None, file, entries: Vec::new(), is_read: false, recalled: None }
    }

    pub(crate) fn add(&mut self, text: &str) {
        self.recalled = None;
        self.entries.retain(|entry| entry != text);
        self.entries.push(text.into());
        if let Some(file) = self.file.as_ref().filter(|_| text.len() <= STORED_BYTES) {
            // The session log has the prompt too, and reports a disk that cannot be written.
            let _ = append(file, self.session.as_deref(), text);
        }
    }

    /// Oldest first, each once.
    pub(crate) fn entries(&mut self) -> &[String] {
        if !std::mem::replace(&mut self.is_read, true) {
            let stored = self.file.as_deref().and_then(|file| read(file).ok()).unwrap_or_default();
            let mut seen = std::collections::HashSet::new();
            let newest_first = stored.iter().chain(&self.entries).rev();
            self.entries = newest_first.filter(|text| seen.insert(*text)).cloned().collect();
            self.entries.reverse();
        }
        &self.entries
    }

    /// Whether the editor holds a recalled prompt, unchanged.
    pub(crate) fn shows(&self, draft: &str) -> bool {
        self.recalled.as_ref().is_some_and(|(index, _)| self.entries[*index] == draft)
    }

    pub(crate) fn older(&mut self, draft: &str) -> Option<&str> {
        let count = self.entries().len();
        let recalled = self.shows(draft).then(|| self.recalled.clone()).flatten();
        let (index, displaced) = recalled.unwrap_or((count, draft.into()));
        self.recalled = Some((index.checked_sub(1)?, displaced));
        Some(&self.entries[index - 1])
    }

    pub(crate) fn newer(&mut self, draft: &str) -> Option<String> {
        let shows = self.shows(draft);
        let (index, displaced) = self.recalled.take_if(|_| shows)?;
        let Some(entry) = self.entries.get(index + 1) else { return Some(displaced) };
        self.recalled = Some((index + 1, displaced));
        Some(entry.clone())
    }
}
