//! Changes modes, owners, times and extended attributes for confined processes, since Landlock
//! governs none of them. The filter suspends each such call. We open the file that it names, check
//! where that open file is, and change it ourselves. The call itself never goes on, so a process
//! gains nothing by swapping a link or its arguments after the check.
#![allow(unsafe_code, reason = "seccomp's notifications have no safe interface")]

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, CWD, FileType};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::linux::drop_capabilities;
use super::request::{Change, Request};

/// Answers calls until the last process under this filter is gone. Most commands make none, and
/// get no thread.
pub(super) async fn serve(listener: OwnedFd, writable: Arc<[PathBuf]>) -> io::Result<()> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is held.
    let listener = unsafe { AsyncFd::register_with_interest(listener, Interest::READABLE) }?;
    if listener.readable().await?.ready().is_read_closed() {
        return Ok(());
    }
    let listener = listener.into_inner();
    // If this fails, the listener closes, and the kernel fails the calls.
    std::thread::Builder::new().name("metadata".into()).spawn(move || -> io::Result<()> {
        // The thread acts for the command, so it has no more rights than the command.
        drop_capabilities()?;
        loop {
            let mut waiting = [PollFd::new(&listener, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
            if waiting[0].revents().contains(PollFlags::IN) {
                answer(&listener, &writable);
            } else if waiting[0].revents().contains(PollFlags::HUP) {
                return Ok(());
            }
        }
    })?;
    Ok(())
}

/// Each step fails only if the caller has been interrupted or killed, and then needs no answer.
fn answer(listener: &OwnedFd, writable: &[PathBuf]) {
    let listener = listener.as_raw_fd();
    // SAFETY: the structure holds only integers, and is the one that this request fills in.
    let call = unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        if libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) != 0 {
            return;
        }
        call
    };
    let request = Request::read(&call);
    // While the call still waits, the process id that was read from cannot be a stranger's.
    // SAFETY: the kernel only reads the id.
    if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) } != 0 {
        return;
    }
    let outcome = request.and_then(|request| carry_out(&request, writable));
    let error = outcome.err().map_or(0, |errno| -errno.raw_os_error());
    let response = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
    // SAFETY: the kernel only reads the response.
    unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
}

fn carry_out(Request { file, change }: &Request, writable: &[PathBuf]) -> Result<(), Errno> {
    // This leads to the open file itself, even where that is a link.
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    let place = rustix::fs::readlink(&handle, Vec::new())?;
    let place = Path::new(OsStr::from_bytes(place.as_bytes()));
    if !writable.iter().any(|folder| place.starts_with(folder)) {
        let stat = rustix::fs::fstat(file)?;
        let is_nameless = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Fifo | FileType::Socket => place.is_relative(),
            kind => kind == FileType::RegularFile && stat.st_nlink == 0,
        };
        if place == "/dev/null" && matches!(change, Change::Times(_)) {
            return Ok(());
        } else if !is_nameless {
            return Err(Errno::ACCESS);
        }
    }
    match change {
        Change::Mode(mode) => rustix::fs::chmod(&handle, *mode),
        Change::Owner(user, group) => rustix::fs::chown(&handle, *user, *group),
        Change::Times(times) => rustix::fs::utimensat(CWD, &handle, times, AtFlags::empty()),
        Change::SetAttribute(name, value, flags) => {
            rustix::fs::setxattr(&handle, &name[..], value, *flags)
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(&handle, &name[..]),
    }
}
