//! The terminal itself: its modes, its input, and the two screens that draw rows on it.

mod decode;
mod full;
mod inline;
mod key;
mod keyboard;
mod links;
pub(crate) mod modes;
mod paint;
mod signals;

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use decode::{Input, Mouse, decode};
pub(crate) use full::FullScreen;
pub(crate) use inline::InlineScreen;
pub(crate) use keyboard::read_burst;
pub(crate) use links::Links;
pub(crate) use paint::Painter;
pub(crate) use signals::Signals;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// A terminal that reports no size, as a serial line does, counts as 80 by 24.
    pub(crate) fn of_terminal() -> Self {
        match rustix::termios::tcgetwinsize(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => {
                Self { columns: size.ws_col.into(), rows: size.ws_row.into() }
            }
            _ => Self { columns: 80, rows: 24 },
        }
    }
}

/// Waits until one of `sources` has something to read or has hung up, and tells which do.
pub(crate) fn wait<const N: usize>(
    sources: [BorrowedFd; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
    Ok(sources.map(|source| !source.revents().is_empty()))
}
