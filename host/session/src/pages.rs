//! Reads a session's past from its log, a page at a time.

use std::fs::File;
use std::io;
use std::ops::{Range, RangeBounds};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tellin_events::Event;

use crate::migrate::describe_call;
use crate::reader;

/// A page ends with the first record that brings it to this size.
const PAGE_BYTES: u64 = 64 << 10;

/// A cheap handle to the logged events of one session, including those that the disk has not
/// taken yet. It never waits for the agent, and stays readable once the session has closed.
#[derive(Clone, Default)]
pub struct Pages(Arc<Mutex<Bytes>>);

/// The log's bytes: those in the file, then those that it lacks.
#[derive(Default)]
pub(crate) struct Bytes {
    pub file: Option<Arc<File>>,
    pub written: u64,
    pub unwritten: Vec<u8>,
    starts: Vec<PageStart>,
}

struct PageStart {
    seq: u64,
    offset: u64,
}

impl Bytes {
    pub(crate) fn len(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    /// Notes where a record begins. Damage can put a `seq` out of order, and no page starts there.
    pub(crate) fn index(&mut self, seq: u64, offset: u64) {
        let is_due = |last: &PageStart| offset >= last.offset + PAGE_BYTES && seq > last.seq;
        if self.starts.last().is_none_or(is_due) {
            self.starts.push(PageStart { seq, offset });
        }
    }

    fn span(&self, page: usize) -> Option<Range<u64>> {
        let end = self.starts.get(page + 1).map_or(self.len(), |next| next.offset);
        Some(self.starts.get(page)?.offset..end)
    }
}

impl Pages {
    /// The next events from `seq` on, in order. None means that the log ends before it.
    pub fn from(&self, seq: u64) -> io::Result<Vec<Event>> {
        let mut page = self.page_of(seq);
        while let Some(bytes) = self.read(page)? {
            let events: Vec<_> = parse_within(&bytes, seq..).collect();
            if !events.is_empty() {
                return Ok(events);
            }
            page += 1;
        }
        Ok(Vec::new())
    }

    /// The last events before `seq`, in order. None means that the log begins there.
    pub fn before(&self, seq: u64) -> io::Result<Vec<Event>> {
        let bytes = self.read(self.page_of(seq.saturating_sub(1)))?.unwrap_or_default();
        Ok(parse_within(&bytes, ..seq).collect())
    }

    /// The event with this `seq`, if it was logged.
    pub fn at(&self, seq: u64) -> io::Result<Option<Event>> {
        let bytes = self.read(self.page_of(seq))?.unwrap_or_default();
        Ok(parse_within(&bytes, seq..=seq).next())
    }

    /// Shows `visit` every event, oldest first.
    pub fn scan(&self, mut visit: impl FnMut(&Event)) -> io::Result<()> {
        let mut page = 0;
        while let Some(bytes) = self.read(page)? {
            for event in parse_within(&bytes, ..) {
                visit(&event);
            }
            page += 1;
        }
        Ok(())
    }

    /// The last two pages of a log that has yet to be replayed, as if they were all of it. A short
    /// log has none, since it is replayed at once.
    pub fn ending(&self) -> Option<Pages> {
        let (file, written) = {
            let log = self.bytes();
            (log.file.clone()?, log.written)
        };
        let mut offset = written.checked_sub(2 * PAGE_BYTES)?;
        let mut bytes = vec![0; 2 * PAGE_BYTES as usize];
        file.read_exact_at(&mut bytes, offset).ok()?;
        let mut ending = Bytes { file: Some(file), written, ..Bytes::default() };
        // The first line may be the rest of one.
        for (index, line) in lines(&bytes).enumerate() {
            if let Some(seq) = leading_seq(line).filter(|_| index > 0) {
                ending.index(seq, offset);
            }
            offset += line.len() as u64 + 1;
        }
        Some(Pages(Arc::new(Mutex::new(ending))))
    }

    pub(crate) fn bytes(&self) -> MutexGuard<'_, Bytes> {
        self.0.lock()
    }

    fn page_of(&self, seq: u64) -> usize {
        self.bytes().starts.partition_point(|start| start.seq <= seq).saturating_sub(1)
    }

    fn read(&self, page: usize) -> io::Result<Option<Vec<u8>>> {
        let log = self.bytes();
        let Some(span) = log.span(page) else { return Ok(None) };
        let in_file = log.written.clamp(span.start, span.end) - span.start;
        let mut bytes = vec![0; in_file as usize];
        let in_memory = |offset: u64| offset.saturating_sub(log.written) as usize;
        bytes.extend(&log.unwritten[in_memory(span.start)..in_memory(span.end)]);
        let file = log.file.clone();
        drop(log);
        if let Some(file) = file {
            file.read_exact_at(&mut bytes[..in_file as usize], span.start)?;
        }
        Ok(Some(bytes))
    }
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
    ends.map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

/// A record's `seq`, if it comes first, as tellin writes it.
fn leading_seq(line: &[u8]) -> Option<u64> {
    let digits = line.strip_prefix(br#"{"seq":"#)?.split(|byte| *byte == b',').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Damaged records were reported when the log was opened.
fn parse_within(bytes: &[u8], seqs: impl RangeBounds<u64>) -> impl Iterator<Item = Event> {
    let wanted = move |line| {
        let may_be_wanted = leading_seq(line).is_none_or(|seq| seqs.contains(&seq));
        may_be_wanted.then(|| reader::parse(line))?.filter(|event| seqs.contains(&event.seq))
    };
    lines(bytes).filter_map(wanted).map(describe_call)
}
