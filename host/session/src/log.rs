//! The writing end of a session's file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::private;
use tellin_events::{Body, Event};

/// Holds the session's kernel lock for as long as it lives.
pub struct Log {
    path: PathBuf,
    file: Option<Arc<File>>,
    /// A session in which nothing was said leaves no file behind.
    worth_keeping: bool,
    /// Bytes that the file lacks. They are written first once it takes writes again.
    unwritten: Vec<u8>,
    released: bool,
}

impl Log {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, file: None, worth_keeping: false, unwritten: Vec::new(), released: false }
    }

    /// Continues a locked file. A `torn` last record stays, on a line of its own.
    pub(crate) fn continuing(path: PathBuf, file: File, torn: bool) -> Self {
        let unwritten = if torn { b"\n".to_vec() } else { Vec::new() };
        Self { path, file: Some(Arc::new(file)), worth_keeping: true, unwritten, released: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether there is a file to resume.
    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// On failure the record is kept, and a later call writes it.
    pub fn append<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) -> io::Result<()> {
        for event in events {
            serde_json::to_writer(&mut self.unwritten, event)?;
            self.unwritten.push(b'\n');
            self.worth_keeping |= matches!(
                event.body,
                Body::UserQueued(_) | Body::UserMessage(_) | Body::SessionName(_)
            );
        }
        if self.worth_keeping && !self.released { self.write() } else { Ok(()) }
    }

    /// Writes no more, and lets another open the session at once.
    pub fn release(&mut self) {
        self.released = true;
        // If this fails, the lock still ends when the file is closed.
        let _ = self.file.as_deref().map(File::unlock);
    }

    /// The file, for syncing it on another thread.
    pub fn file(&self) -> Option<Arc<File>> {
        self.file.clone()
    }

    fn write(&mut self) -> io::Result<()> {
        let mut file: &File = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(create(&self.path)?)),
        };
        while !self.unwritten.is_empty() {
            match file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.unwritten.shrink_to(64 * 1024);
        Ok(())
    }
}

fn create(path: &Path) -> io::Result<File> {
    private::create_folder(path.parent().unwrap_or(path))?;
    let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)?;
    file.lock()?;
    Ok(file)
}
