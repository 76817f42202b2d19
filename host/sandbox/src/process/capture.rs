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
    file: File,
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
            self.spill =
                (self.new_file)().ok().map(|(file, path)| Spill { file, path, written: 0 });
            if let Some(spill) = &mut self.spill {
                spill.append(0, &[&self.head[..], &self.tail].concat());
            }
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

    /// The output since the last call, as text that says what was left out.
    pub fn take(&mut self) -> String {
        let (mut head, tail) = (std::mem::take(&mut self.head), std::mem::take(&mut self.tail));
        let total = std::mem::take(&mut self.total);
        if total <= (HEAD + TAIL) as u64 {
            head.extend(tail);
            return as_text(&head);
        }
        let tail = &tail[tail.len() - TAIL..];
        // Cut at line ends where there are any nearby.
        let head =
            &head[..memchr::memrchr(b'\n', &head).filter(|at| *at > HEAD / 2).unwrap_or(HEAD)];
        let tail = &tail[memchr::memchr(b'\n', &tail[..TAIL / 2]).map_or(0, |at| at + 1)..];
        let omitted = total - (head.len() + tail.len()) as u64;
        let saved = match self.spill.take() {
            Some(Spill { path, written, .. }) if written == total => {
                format!(" The whole output is in {}", path.display())
            }
            Some(Spill { path, written, .. }) => {
                format!(" The first {written} bytes are in {}", path.display())
            }
            None => String::new(),
        };
        format!(
            "{}\n[{omitted} of {total} bytes omitted.{saved}]\n{}",
            as_text(head),
            as_text(tail)
        )
    }
}

impl Spill {
    /// Writes only what continues the file, so that a failed write leaves no gap in it.
    fn append(&mut self, offset: u64, bytes: &[u8]) {
        let room = usize::try_from(FILE_LIMIT - self.written).unwrap_or(usize::MAX);
        let bytes = &bytes[..bytes.len().min(room)];
        if offset == self.written && self.file.write_all(bytes).is_ok() {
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

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn the_ends_are_kept_and_the_file_has_it_all(lines in 0..20_000usize, piece in 1..70_000usize) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("out");
            let output: String = (0..lines).map(|line| format!("{line}\n")).collect();
            let file = path.clone();
            let mut capture = Capture::new(move || Ok((File::create(&file)?, file.clone())));
            output.as_bytes().chunks(piece).for_each(|piece| capture.push(piece));

            let text = capture.take();
            if output.len() <= HEAD + TAIL {
                prop_assert_eq!(text, output);
                prop_assert!(!path.exists());
            } else {
                let (head, rest) = text.split_once("\n[").unwrap();
                let tail = rest.split_once("]\n").unwrap().1;
                prop_assert!(output.starts_with(head) && output.ends_with(tail));
                prop_assert!(head.len() + tail.len() > HEAD + TAIL - 20);
                prop_assert_eq!(std::fs::read_to_string(path).unwrap(), output);
            }
            prop_assert_eq!(capture.take(), "");
        }
    }
}
