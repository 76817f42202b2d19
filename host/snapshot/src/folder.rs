//! An open folder. Every step from it is one name and follows no link, so nothing that a command
//! swaps in can lead a checkpoint or a restore out of the workspace.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};

use crate::listing::NO_STAMP;

/// The clock that stamps files moves in ticks, of up to 10 ms, or of up to two seconds where a
/// file system keeps no fractions.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(3);

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

pub(crate) struct Folder(pub OwnedFd);

impl Folder {
    /// The folder that holds a root, which need not be readable, and the root's name in it.
    pub(crate) fn above(root: &Path) -> io::Result<(Self, &OsStr)> {
        #[cfg(target_os = "linux")]
        let access = OFlags::PATH;
        #[cfg(not(target_os = "linux"))]
        let access = OFlags::RDONLY;
        let flags = access | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let parent = rustix::fs::open(root.parent().unwrap_or(root), flags, Mode::empty())?;
        Ok((Self(parent), root.file_name().unwrap_or(".".as_ref())))
    }

    pub(crate) fn enter(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK;
        Ok(Self(rustix::fs::openat(&self.0, name, flags, Mode::empty())?))
    }

    pub(crate) fn open(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINK;
        Ok(rustix::fs::openat(&self.0, name, flags, Mode::empty())?.into())
    }

    pub(crate) fn create(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINK;
        Ok(rustix::fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub(crate) fn status(&self, name: impl AsRef<OsStr>) -> io::Result<Status> {
        Ok(Status(rustix::fs::statat(&self.0, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW)?))
    }

    pub(crate) fn own_status(&self) -> io::Result<Status> {
        Ok(Status(rustix::fs::fstat(&self.0)?))
    }

    pub(crate) fn read_link(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    /// `None` where there are more than `limit`.
    pub(crate) fn names(&self, limit: u64) -> io::Result<Option<Vec<OsString>>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                _ if names.len() as u64 == limit => return Ok(None),
                name => names.push(OsString::from_vec(name.into())),
            }
        }
        Ok(Some(names))
    }

    #[allow(unsafe_code, reason = "rustix has no chmod that refuses to follow a link")]
    pub(crate) fn set_mode(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        let name = CString::new(name.as_bytes())?;
        let no_link = libc::AT_SYMLINK_NOFOLLOW;
        // SAFETY: the descriptor is open, and the name ends in a NUL and outlives the call.
        match unsafe { libc::fchmodat(self.0.as_raw_fd(), name.as_ptr(), mode as _, no_link) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

pub(crate) struct Status(pub Stat);

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
impl Status {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.0.st_mode)
    }

    pub(crate) fn mode(&self) -> u32 {
        self.0.st_mode as u32 & 0o7777
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.st_size as u64
    }

    pub(crate) fn identity(&self) -> (u64, u64) {
        (self.0.st_dev as u64, self.0.st_ino as u64)
    }

    /// Whether we own it, yet its mode denies us some of `rights`.
    pub(crate) fn shuts_out_owner(&self, rights: u32) -> bool {
        self.mode() & rights != rights && {
            let user = rustix::process::geteuid();
            !user.is_root() && user.as_raw() == self.0.st_uid
        }
    }

    /// Changes whenever the file does: no program can set the time of its last change of status.
    pub(crate) fn stamp(&self) -> u64 {
        let Stat { st_ino, st_ctime, st_ctime_nsec, st_mtime, st_mtime_nsec, .. } = self.0;
        let times = [st_ctime as u64, st_ctime_nsec as u64, st_mtime as u64, st_mtime_nsec as u64];
        let mut stamp = 0u64;
        for field in [st_ino as u64, self.size(), self.mode().into()].into_iter().chain(times) {
            stamp = (stamp ^ field).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            stamp ^= stamp >> 29;
        }
        stamp.max(NO_STAMP + 1)
    }

    /// No stamp for a file that changed so lately that it could change again within the same tick.
    pub(crate) fn settled_stamp(&self, now: SystemTime) -> u64 {
        let changed = Duration::new(self.0.st_ctime.max(0) as u64, self.0.st_ctime_nsec as u32);
        let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        if changed + tick < now { self.stamp() } else { NO_STAMP }
    }
}
