//! Reads the terminal's input a burst at a time, which crossterm's reader cannot.

use std::io;
use std::time::Duration;

use rustix::stdio::stdin;

use super::decode::{PASTE_END, PASTE_START};

/// How long the rest may take to follow: of a marked paste, of a key's sequence, and of what may
/// be a lone Esc or the end of an unmarked paste.
const PASTE_PATIENCE: Duration = Duration::from_secs(5);
const SEQUENCE_PATIENCE: Duration = Duration::from_millis(250);
const BURST_PATIENCE: Duration = Duration::from_millis(20);
/// More than this at once was not typed.
const TYPED_BYTES: usize = 256;

/// Everything that arrives together. Call it when input is ready. Empty means a hang-up.
pub(crate) fn read_burst() -> io::Result<Vec<u8>> {
    let (mut burst, mut pasting) = (Vec::new(), false);
    loop {
        let mut chunk = [0; 4096];
        let Ok(count @ 1..) = rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut chunk))
        else {
            return Ok(Vec::new());
        };
        let fresh = burst.len().saturating_sub(PASTE_START.len());
        burst.extend_from_slice(&chunk[..count]);
        let last = |marker| memchr::memmem::rfind(&burst[fresh..], marker);
        let (start, end) = (last(PASTE_START), last(PASTE_END));
        pasting = start > end || pasting && end.is_none();

        let patience = if pasting {
            PASTE_PATIENCE
        } else if is_cut_short(&burst) {
            SEQUENCE_PATIENCE
        } else if burst.ends_with(b"\x1b") || burst.len() > TYPED_BYTES {
            BURST_PATIENCE
        } else {
            return Ok(burst);
        };
        if super::wait([stdin()], Some(patience))? == [false] {
            return Ok(burst);
        }
    }
}

/// Whether the bytes end inside a control sequence or a character.
fn is_cut_short(burst: &[u8]) -> bool {
    let tail = &burst[burst.len().saturating_sub(32)..];
    let in_sequence = memchr::memmem::rfind(tail, b"\x1b[")
        .is_some_and(|at| tail[at + 2..].iter().all(|byte| (0x20..0x40).contains(byte)));
    let in_character = tail.utf8_chunks().last().is_some_and(|chunk| !chunk.invalid().is_empty());
    let in_reply = memchr::memmem::rfind(tail, b"\x1b]1").is_some_and(|at| {
        let body = &tail[at + 2..];
        body.strip_suffix(b"\x1b").unwrap_or(body).iter().all(u8::is_ascii_graphic)
    });
    in_sequence || in_reply || in_character || tail.ends_with(b"\x1bO")
}
