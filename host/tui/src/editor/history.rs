//! Earlier prompts, kept across runs in a file of JSON lines that is read only when first needed.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Only this much of the file's end is read.
const READ_BYTES: u64 = 2 << 20;
/// A longer prompt can be recalled in this run only.
const STORED_BYTES: usize = 64 << 10;

#[derive(Deserialize, Serialize)]
struct Record {
    version: u32,
    text: String,
}

pub struct History {
    file: Option<PathBuf>,
    /// Oldest first. Until the file is read, these are this run's prompts.
    entries: Vec<String>,
    is_read: bool,
    /// The entry in the editor, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl History {
    pub fn new(file: Option<PathBuf>) -> Self {
        Self { file, entries: Vec::new(), is_read: false, recalled: None }
    }

    pub fn add(&mut self, text: &str) {
        self.recalled = None;
        self.entries.retain(|entry| entry != text);
        self.entries.push(text.into());
        if let Some(file) = self.file.as_ref().filter(|_| text.len() <= STORED_BYTES) {
            // The session log has the prompt too, and reports a disk that cannot be written.
            let _ = append(file, text);
        }
    }

    /// Oldest first, each once.
    pub fn entries(&mut self) -> &[String] {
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
    pub fn shows(&self, draft: &str) -> bool {
        self.recalled.as_ref().is_some_and(|(index, _)| self.entries[*index] == draft)
    }

    pub fn older(&mut self, draft: &str) -> Option<&str> {
        let count = self.entries().len();
        let recalled = self.shows(draft).then(|| self.recalled.clone()).flatten();
        let (index, displaced) = recalled.unwrap_or((count, draft.into()));
        self.recalled = Some((index.checked_sub(1)?, displaced));
        Some(&self.entries[index - 1])
    }

    pub fn newer(&mut self, draft: &str) -> Option<String> {
        let shows = self.shows(draft);
        let (index, displaced) = self.recalled.take_if(|_| shows)?;
        let Some(entry) = self.entries.get(index + 1) else { return Some(displaced) };
        self.recalled = Some((index + 1, displaced));
        Some(entry.clone())
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(tellin_base::private::create_folder).transpose()?;
    let line = serde_json::to_string(&Record { version: VERSION, text: text.into() })? + "\n";
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)?.write_all(line.as_bytes())
}

fn read(path: &Path) -> io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(READ_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    let records = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Record>);
    Ok(records.filter(|record| record.version == VERSION).map(|record| record.text).collect())
}
