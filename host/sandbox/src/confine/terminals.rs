//! Pseudo-terminals of a command's own. It can open `/dev/ptmx` but nothing in `/dev/pts`, so we
//! open the other end of a terminal that it shows us.
#![allow(unsafe_code, reason = "rustix would not pass on the caller's flags")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use super::call::{Answer, Call, Outcome, checked};

/// Answers `TIOCGPTPEER`.
pub(super) fn open_peer(call: &Call) -> Outcome {
    peer(&call.share(call.args[0] as i32)?, call.args[2] as i32)
}

/// Answers an `open` in `/dev/pts`, if the caller holds the other end.
pub(super) fn open_by_name(call: &Call, place: &Path, flags: i32) -> Option<Outcome> {
    let mut masters = call.descriptors_named("ptmx").filter_map(|number| call.share(number).ok());
    let master = masters.find(|master| {
        let name = rustix::pty::ptsname(master, Vec::new());
        name.is_ok_and(|name| name.as_bytes() == place.as_os_str().as_encoded_bytes())
    })?;
    Some(peer(&master, flags))
}

fn peer(master: &OwnedFd, flags: i32) -> Outcome {
    // It must not become our own controlling terminal.
    let ours = flags & (libc::O_ACCMODE | libc::O_NONBLOCK) | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: the request takes only flags, and returns a new descriptor.
    let file = unsafe {
        OwnedFd::from_raw_fd(checked(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, ours))?)
    };
    Ok(Answer::File { file, close_on_exec: flags & libc::O_CLOEXEC != 0 })
}
