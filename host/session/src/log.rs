//! The writing end of a session's file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::private;
use tellin_events::{Body, Event};

use crate::{Pages, Reader};

/// How much of a copy is gathered for one write, and of a log for one read.
pub(crate) const BATCH_BYTES: usize = 256 << 10;

/// Holds the session's kernel lock until it is released or dropped.
pub struct Log {
    path: PathBuf,
    pages: Pages,
    /// A session in which nothing was said leaves no file behind.
    worth_keeping: bool,
    released: bool,
}

impl Log {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, pages: Pages::default(), worth_keeping: false, released: false }
    }

    /// Continues a locked file.
    pub(crate) fn continuing(path: PathBuf, file: File) -> io::Result<Self> {
        let pages = Pages::default();
        pages.bytes().written = file.metadata()?.len();
        pages.bytes().file = Some(Arc::new(file));
        Ok(Self { path, pages, worth_keeping: true, released: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn pages(&self) -> &Pages {
        &self.pages
    }

    /// The file, once there is one to resume.
    pub fn file(&self) -> Option<Arc<File>> {
        self.pages.bytes().file.clone()
    }

    /// Shows `visit` each event, and gives the numbers of the lines that are damaged. Call it
    /// once, before appending: a last record that was cut short stays, on a line of its own.
    pub fn replay(&mut self, mut visit: impl FnMut(Event)) -> io::Result<Vec<usize>> {
        let unwritten = io::Cursor::new(self.pages.bytes().unwritten.clone());
        let source: Box<dyn Read> = match self.file() {
            Some(mut file) => Box::new(file.rewind().map(|()| file)?.chain(unwritten)),
            None => Box::new(unwritten),
        };
        let mut reader = Reader::new(BufReader::with_capacity(BATCH_BYTES, source));
        while let Some(event) = reader.next().transpose()? {
            self.pages.bytes().index(event.seq, reader.offset());
            visit(event);
        }
        if reader.is_torn() {
            self.pages.bytes().unwritten.push(b'\n');
        }
        Ok(reader.damaged().to_vec())
    }

    /// On failure the record is kept, and a later call writes it.
    pub fn append(&mut self, event: &Event) -> io::Result<()> {
        {
            let mut bytes = self.pages.bytes();
            let offset = bytes.len();
            bytes.index(event.seq, offset);
            serde_json::to_writer(&mut bytes.unwritten, event)?;
            bytes.unwritten.push(b'\n');
        }
        self.worth_keeping |= says_something(&event.body);
        self.flush()
    }

    /// Adds another log's record as it stands, with whatever a later release put in it.
    pub(crate) fn copy(&mut self, record: &[u8], body: &Body) -> io::Result<()> {
        self.worth_keeping |= says_something(body);
        let mut bytes = self.pages.bytes();
        bytes.unwritten.extend(record.trim_ascii_end());
        bytes.unwritten.push(b'\n');
        let is_due = bytes.unwritten.len() >= BATCH_BYTES;
        drop(bytes);
        if is_due { self.flush() } else { Ok(()) }
    }

    /// Gives the log its lasting name, once all of it is on the disk.
    pub(crate) fn rename(&mut self, path: PathBuf) -> io::Result<()> {
        self.flush()?;
        if let Some(file) = self.file() {
            file.sync_data()?;
            fs::rename(&self.path, &path)?;
        }
        self.path = path;
        Ok(())
    }

    /// Writes what the file lacks.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.worth_keeping || self.released {
            return Ok(());
        }
        let mut bytes = self.pages.bytes();
        let mut file = match &bytes.file {
            Some(file) => file.clone(),
            None => bytes.file.insert(Arc::new(create(&self.path)?)).clone(),
        };
        while !bytes.unwritten.is_empty() {
            match file.write(&bytes.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => {
                    bytes.unwritten.drain(..length);
                    bytes.written += length as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.unwritten.shrink_to(64 << 10);
        Ok(())
    }

    /// Writes no more, and lets another open the session at once.
    pub fn release(&mut self) {
        self.released = true;
        // If this fails, the lock still ends when the file is closed.
        let _ = self.file().as_deref().map(File::unlock);
    }
}

impl Drop for Log {
    /// Its pages may keep the file open.
    fn drop(&mut self) {
        self.release();
    }
}

fn says_something(body: &Body) -> bool {
    matches!(
        body,
        Body::UserQueued(_) | Body::UserMessage(_) | Body::SessionName(_) | Body::ChildStart(_)
    )
}

fn create(path: &Path) -> io::Result<File> {
    private::create_folder(path.parent().unwrap_or(path))?;
    let file =
        OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)?;
    file.lock()?;
    Ok(file)
}
