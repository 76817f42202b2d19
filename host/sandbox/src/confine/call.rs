//! A system call that the filter has suspended: its arguments, its caller, and its answer.
#![allow(unsafe_code, reason = "seccomp's notifications have no safe interface")]

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::supervisor::Command;

const MAX_PATH: usize = 4096;
const TEXT_PIECE: u64 = 1024;
/// Opens a file only to point at it.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub(super) type Outcome = Result<Answer, Errno>;
type Work = Box<dyn FnOnce(&Call, &Command) -> Outcome + Send>;

pub(super) enum Answer {
    /// We have made the call, and it returns 0.
    Done,
    /// The kernel goes on with the call. The caller can change its memory and descriptors first, so
    /// this is only for a call that the kernel confines by itself, whatever its arguments.
    Proceed,
    /// The call returns this file, as a new descriptor.
    File { file: OwnedFd, close_on_exec: bool },
    /// The answer takes a wait, which must not hold up other calls.
    Later(Work),
}

impl Answer {
    pub(super) fn later(work: impl FnOnce(&Call, &Command) -> Outcome + Send + 'static) -> Outcome {
        Ok(Self::Later(Box::new(work)))
    }
}

#[derive(Clone)]
pub(super) struct Call {
    pub number: libc::c_long,
    pub args: [u64; 6],
    thread: u32,
    id: u64,
    listener: Arc<OwnedFd>,
}

impl Call {
    /// Gives nothing if the caller has been interrupted or killed, and then needs no answer.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: the structure holds only integers, and is the one that this request fills in.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            if libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) != 0 {
                return None;
            }
            notice
        };
        Some(Self {
            number: notice.data.nr.into(),
            args: notice.data.args,
            thread: notice.pid,
            id: notice.id,
            listener: listener.clone(),
        })
    }

    /// Fails once the caller has stopped waiting. Until then, the thread id that was read from
    /// cannot have passed to a stranger.
    pub(super) fn confirm(&self) -> Result<(), Errno> {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: the kernel only reads the id.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &self.id) }).map(drop)
    }

    /// Lets the call return 0 or an error, or with `proceed` go on in the kernel.
    pub(super) fn reply(&self, result: Result<(), Errno>, proceed: bool) {
        let error = result.err().map_or(0, |errno| -errno.raw_os_error());
        let flags = if proceed { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: the kernel only reads the response. It fails only if the caller is gone.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &response) };
    }

    /// Puts a file in place of the caller's descriptor `instead_of`, or else returns it from the call.
    pub(super) fn hand_over(
        &self,
        file: &OwnedFd,
        close_on_exec: bool,
        instead_of: Option<i32>,
    ) -> Result<(), Errno> {
        let flags = match instead_of {
            Some(_) => libc::SECCOMP_ADDFD_FLAG_SETFD,
            None => libc::SECCOMP_ADDFD_FLAG_SEND,
        };
        let addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: flags as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: instead_of.unwrap_or(0) as u32,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
        // SAFETY: the kernel only reads the structure.
        checked(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &addition) }).map(drop)
    }

    pub(super) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: address as _, iov_len: length };
        // SAFETY: the kernel writes at most `length` bytes, and only it follows the other pointer.
        let read = unsafe { libc::process_vm_readv(self.thread as i32, &ours, 1, &theirs, 1, 0) };
        if checked(read as i32)? as usize == length { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub(super) fn text(&self, address: u64) -> Result<Vec<u8>, Errno> {
        let mut text = Vec::new();
        while text.len() < MAX_PATH {
            // No piece crosses into another page, where the caller's memory may end.
            let start = address.wrapping_add(text.len() as u64);
            let piece = self.bytes(start, (TEXT_PIECE - start % TEXT_PIECE) as usize)?;
            let end = memchr::memchr(0, &piece);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A line of the caller's `/proc/PID/status`.
    pub(super) fn status(&self, field: &str) -> Result<String, Errno> {
        let status = fs::read(format!("/proc/{}/status", self.thread)).map_err(|_| Errno::SRCH)?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t"));
        value.map(str::to_owned).ok_or(Errno::SRCH)
    }

    pub(super) fn process(&self) -> Result<i32, Errno> {
        self.status("Tgid")?.parse().map_err(|_| Errno::SRCH)
    }

    /// What the caller's process calls itself.
    pub(super) fn program(&self) -> String {
        let line = self.process().ok().and_then(|id| fs::read(format!("/proc/{id}/cmdline")).ok());
        let line = line.unwrap_or_default();
        let first = line.split(|byte| matches!(byte, 0 | b' ')).next().unwrap_or_default();
        let name = first.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let name = name.iter().filter(|byte| byte.is_ascii_graphic()).take(32);
        let name: String = name.map(|byte| char::from(*byte)).collect();
        if name.is_empty() { "a program".into() } else { name }
    }

    /// The open file that the caller has under this number, shared with it.
    pub(super) fn share(&self, number: i32) -> Result<OwnedFd, Errno> {
        // Before Linux 6.9, only a process's first thread has a pidfd.
        let process =
            open_process(self.thread as i32).or_else(|_| open_process(self.process()?))?;
        self.confirm()?;
        pidfd_getfd(process, number, PidfdGetfdFlags::empty())
    }

    /// The numbers of the caller's descriptors that are open on a file with this name.
    pub(super) fn descriptors_named(&self, name: &str) -> impl Iterator<Item = i32> {
        let links =
            fs::read_dir(format!("/proc/{}/fd", self.thread)).into_iter().flatten().flatten();
        links
            .filter(move |link| link.path().read_link().is_ok_and(|file| file.ends_with(name)))
            .filter_map(|link| link.file_name().to_str()?.parse().ok())
    }

    /// A handle to the file that the caller has under this number, or to its current folder.
    pub(super) fn handle(&self, number: i32) -> Result<OwnedFd, Errno> {
        let link = match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{number}", self.thread),
        };
        let opened = rustix::fs::open(link, HANDLE, Mode::empty());
        opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// A handle to what a path leads to, for the caller. `follow` is about its last link.
    pub(super) fn find(&self, folder: i32, path: &[u8], follow: bool) -> Result<OwnedFd, Errno> {
        let how = if follow { HANDLE } else { HANDLE | OFlags::NOFOLLOW };
        let path = match path {
            b"/dev/stdin" if follow => b"/dev/fd/0",
            b"/dev/stdout" if follow => b"/dev/fd/1",
            b"/dev/stderr" if follow => b"/dev/fd/2",
            _ => path,
        };
        // C libraries reach an open file by these paths, which here would lead to our own files.
        let own = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"];
        if let Some(rest) = own.iter().find_map(|own| path.strip_prefix(own.as_bytes())) {
            let path = [format!("/proc/{}/fd/", self.thread).as_bytes(), rest].concat();
            return rustix::fs::open(path, how, Mode::empty());
        }
        let plain = ResolveFlags::NO_MAGICLINKS;
        match path.starts_with(b"/") {
            true => rustix::fs::openat2(CWD, path, how, Mode::empty(), plain),
            false => rustix::fs::openat2(self.handle(folder)?, path, how, Mode::empty(), plain),
        }
    }
}

fn open_process(id: i32) -> Result<OwnedFd, Errno> {
    pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

/// The open file that a process has under this number, shared with it.
pub(super) fn share_from(process: i32, number: i32) -> Result<OwnedFd, Errno> {
    pidfd_getfd(open_process(process)?, number, PidfdGetfdFlags::empty())
}

/// A path that leads to the open file itself, even where that is a link.
pub(super) fn link_to(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// A handle to what is at a resolved path. It fails if a link has appeared on the way.
pub(super) fn open_place(place: &Path) -> Result<OwnedFd, Errno> {
    let how = HANDLE | OFlags::NOFOLLOW;
    rustix::fs::openat2(CWD, place, how, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Where an open file is.
pub(super) fn place_of(file: &OwnedFd) -> Result<PathBuf, Errno> {
    let place = rustix::fs::readlink(link_to(file), Vec::new())?;
    Ok(OsString::from_vec(place.into_bytes()).into())
}

/// What a C function returned, or its error.
pub(super) fn checked(value: i32) -> Result<i32, Errno> {
    if value < 0 { Err(errno(io::Error::last_os_error())) } else { Ok(value) }
}

pub(super) fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
