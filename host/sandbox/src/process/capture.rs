//! Keeps a command's output in bounded memory: its head and tail, with the rest in a bounded file.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

const HEAD: usize = 8 << 10;
const TAIL: usize = 24 << 10;
const FILE_LIMIT: u64 = 32 << 20;

type NewFile = Box<dyn FnMut() -> io::Result<(File, PathBuf)> + Send>;

pub struct Capture {
    head: Vec<u8>,
    /// Up to twice `TAIL`, so that it is seldom shifted.
    tail: Vec<u8>,
    total: u64,
    spill: Option<Spill>,
    new_file: NewFile,
}

struct Spill {
    /// `None` once no more output can come.
    file: Option<File>,
    path: PathBuf,
    written: u64,
}

impl Capture {
    /// `new_file` is called only for output that does not fit.
    pub fn new(new_file: impl FnMut() -> io::Result<(File, PathBuf)> + Send + 'static) -> Self {
        let new_file = Box::new(new_file);
        Self { head: Vec::new(), tail: Vec::new(), total: 0, spill: None, new_file }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (before, kept) = (self.total, (HEAD + TAIL) as u64);
        self.total += bytes.len() as u64;
        if before <= kept && self.total > kept {
            self.start_saving();
        }
        if let Some(spill) = &mut self.spill {
            spill.append(before, bytes);
        }

        let (head, rest) = bytes.split_at(bytes.len().min(HEAD - self.head.len()));
        self.head.extend(head);
        self.tail.extend(&rest[rest.len().saturating_sub(TAIL)..]);
        if self.tail.len() > 2 * TAIL {
            self.tail.drain(..self.tail.len() - TAIL);
        }
    }

    /// Lets go of the file and of spare memory, once no more output can come.
    pub fn close(&mut self) {
        if let Some(spill) = &mut self.spill {
            spill.file = None;
        }
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.tail.shrink_to_fit();
    }

    /// All that memory holds of the output since the last `take`.
    pub fn peek(&self) -> String {
        as_text(&[&self.head[..], &self.tail].concat())
    }

    /// The output since the last call, as text of at most `room` bytes that says what was left
    /// out. Only those words themselves can exceed the room.
    pub fn take(&mut self, room: usize) -> String {
        let text = self.fitted(room);
        self.head = Vec::new();
        self.tail = Vec::new();
        self.total = 0;
        self.spill = None;
        text
    }

    fn fitted(&mut self, room: usize) -> String {
        let held = [&self.head[..], &self.tail].concat();
        if self.total <= (HEAD + TAIL) as u64 {
            let whole = as_text(&held);
            if whole.len() <= room {
                return whole;
            }
            self.start_saving();
        }
        // Newer output may have pushed the file out.
        let saved = match self.spill.as_ref().filter(|spill| spill.path.exists()) {
            Some(Spill { path, written, .. }) if *written == self.total => {
                format!(" The whole output is in {}", path.display())
            }
            Some(Spill { path, written, .. }) => {
                format!(" The first {written} bytes are in {}", path.display())
            }
            None => String::new(),
        };
        let mut kept = held.len().min(HEAD + TAIL);
        loop {
            let head_length = kept * HEAD / (HEAD + TAIL);
            let head = head_of(&held, head_length);
            let tail = tail_of(&held, kept - head_length);
            let total = self.total;
            let omitted = total - (head.len() + tail.len()) as u64;
            let note = format!("[{omitted} of {total} bytes omitted.{saved}]");
            let text = format!("{}\n{note}\n{}", as_text(head), as_text(tail));
            if text.len() <= room || kept == 0 {
                return text;
            }
            // In proportion, since a byte that is not UTF-8 takes three as text.
            kept = kept * room / text.len();
        }
    }

    fn start_saving(&mut self) {
        let Ok((file, path)) = (self.new_file)() else { return };
        let spill = self.spill.insert(Spill { file: Some(file), path, written: 0 });
        spill.append(0, &[&self.head[..], &self.tail].concat());
    }
}

/// At most the first `length` bytes, cut at a line's end if one is near, or else a character's.
fn head_of(bytes: &[u8], length: usize) -> &[u8] {
    let head = &bytes[..length];
    let line_end = memchr::memrchr(b'\n', head).filter(|at| *at > length / 2);
    let split = head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    &head[..line_end.unwrap_or(length - split)]
}

/// At most the last `length` bytes, cut likewise.
fn tail_of(bytes: &[u8], length: usize) -> &[u8] {
    let tail = &bytes[bytes.len() - length..];
    // The later bytes of a character begin with the bits 10.
    let split = tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
    &tail[memchr::memchr(b'\n', &tail[..length / 2]).map_or(split, |at| at + 1)..]
}

impl Spill {
    /// Writes only what continues the file, so that a failed write leaves no gap in it.
    fn append(&mut self, offset: u64, bytes: &[u8]) {
        let room = usize::try_from(FILE_LIMIT - self.written).unwrap_or(usize::MAX);
        let bytes = &bytes[..bytes.len().min(room)];
        if offset == self.written
            && let Some(file) = &mut self.file
            && file.write_all(bytes).is_ok()
        {
            self.written += bytes.len() as u64;
        }
    }
}

/// Some providers reject a NUL, even an escaped one.
fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn captured(output: &[u8], piece: usize, path: &std::path::Path) -> Capture {
        let path = path.to_owned();
        let mut capture = Capture::new(move || Ok((File::create(&path)?, path.clone())));
        for piece in output.chunks(piece) {
            capture.push(piece);
        }
        capture
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 96,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_ends_fit_the_room_and_the_file_has_it_all(
            lines in prop_oneof![0..300usize, 0..20_000usize],
            ending in prop_oneof![Just("\n"), Just("番号")],
            piece in 1..70_000usize,
            room in prop_oneof![300..2000usize, 300..100_000usize],
            is_closed: bool,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("out");
            let output: String = (0..lines).map(|line| format!("{line}{ending}")).collect();
            let mut capture = captured(output.as_bytes(), piece, &path);
            if is_closed {
                capture.close();
            }

            let text = capture.take(room);
            let limit = room.min(HEAD + TAIL);
            prop_assert!(text.len() <= room);
            if output.len() <= limit {
                prop_assert_eq!(text, output);
                prop_assert!(!path.exists());
            } else {
                let (head, rest) = text.split_once("\n[").unwrap();
                let tail = rest.split_once("]\n").unwrap().1;
                prop_assert!(output.starts_with(head) && output.ends_with(tail));
                prop_assert!(text.len() > limit - 40);
                prop_assert_eq!(std::fs::read_to_string(path).unwrap(), output);
            }
            prop_assert_eq!(capture.take(room), "");
        }
    }

    #[test]
    fn bytes_that_grow_as_text_fit_too_and_a_file_that_is_gone_is_not_named() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let text = captured(&[0xff; 900], 100, &path).take(1000);
        assert!(text.len() <= 1000 && text.contains("The whole output is in"), "{text}");
        assert!(captured(b"ab", 1, &path).take(0).contains("2 of 2 bytes omitted"));

        let mut capture = captured(&[b'x'; 50_000], 100, &path);
        std::fs::remove_file(path).unwrap();
        assert!(capture.take(1000).contains("bytes omitted.]"));
    }
}
