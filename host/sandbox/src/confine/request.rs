//! Reads a suspended call that changes a file's metadata: which file, and what change.

use std::os::fd::OwnedFd;

use libc::c_long;
use rustix::fs::{Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::call::Call;

const MAX_ATTRIBUTE: u64 = 1 << 16;
/// The same on every architecture, but `libc` does not name it on all.
const SYS_FCHMODAT2: c_long = 452;

/// How a call's first arguments name the file.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    Descriptor,
    Path,
    /// A path whose last link is not followed.
    Link,
    /// A folder's descriptor and a path, with flags in this argument if the call has any.
    At(Option<usize>),
}

/// What the arguments after those hold.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Mode,
    Owner,
    /// Two times, each with a fraction in units of this many nanoseconds, if it has one.
    Times(Option<i64>),
    SetAttribute,
    RemoveAttribute,
}

pub(super) const CALLS: &[(c_long, Naming, Kind)] = &[
    (libc::SYS_fchmod, Naming::Descriptor, Kind::Mode),
    (libc::SYS_fchmodat, Naming::At(None), Kind::Mode),
    (SYS_FCHMODAT2, Naming::At(Some(3)), Kind::Mode),
    (libc::SYS_fchown, Naming::Descriptor, Kind::Owner),
    (libc::SYS_fchownat, Naming::At(Some(4)), Kind::Owner),
    (libc::SYS_utimensat, Naming::At(Some(3)), Kind::Times(Some(1))),
    (libc::SYS_setxattr, Naming::Path, Kind::SetAttribute),
    (libc::SYS_lsetxattr, Naming::Link, Kind::SetAttribute),
    (libc::SYS_fsetxattr, Naming::Descriptor, Kind::SetAttribute),
    (libc::SYS_removexattr, Naming::Path, Kind::RemoveAttribute),
    (libc::SYS_lremovexattr, Naming::Link, Kind::RemoveAttribute),
    (libc::SYS_fremovexattr, Naming::Descriptor, Kind::RemoveAttribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path, Kind::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path, Kind::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Link, Kind::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path, Kind::Times(None)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path, Kind::Times(Some(1000))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At(None), Kind::Times(Some(1000))),
];

pub(super) enum Change {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    SetAttribute(Vec<u8>, Vec<u8>, XattrFlags),
    RemoveAttribute(Vec<u8>),
}

pub(super) struct Request {
    pub file: OwnedFd,
    pub change: Change,
}

impl Request {
    pub(super) fn read(call: &Call) -> Result<Self, Errno> {
        let known = CALLS.iter().find(|known| known.0 == call.number);
        let &(_, naming, kind) = known.ok_or(Errno::NOSYS)?;
        let args = &call.args;
        let (file, rest) = match naming {
            Naming::Descriptor => (call.handle(args[0] as i32)?, &args[1..]),
            Naming::Path => (open(call, libc::AT_FDCWD, args[0], 0)?, &args[1..]),
            Naming::Link => {
                (open(call, libc::AT_FDCWD, args[0], libc::AT_SYMLINK_NOFOLLOW)?, &args[1..])
            }
            // This is how `futimens` is made.
            Naming::At(_) if args[1] == 0 && matches!(kind, Kind::Times(_)) => {
                (call.handle(args[0] as i32)?, &args[2..])
            }
            Naming::At(flags) => {
                let flags = flags.map_or(0, |index| args[index] as i32);
                (open(call, args[0] as i32, args[1], flags)?, &args[2..])
            }
        };
        let id = |arg: u64| Some(arg as u32).filter(|id| *id != u32::MAX);
        let change = match kind {
            Kind::Mode => Change::Mode(Mode::from_raw_mode(rest[0] as u32)),
            Kind::Owner => {
                Change::Owner(id(rest[0]).map(Uid::from_raw), id(rest[1]).map(Gid::from_raw))
            }
            Kind::Times(unit) => Change::Times(times(call, rest[0], unit)?),
            Kind::SetAttribute if rest[2] > MAX_ATTRIBUTE => return Err(Errno::TOOBIG),
            Kind::SetAttribute => Change::SetAttribute(
                call.text(rest[0])?,
                call.bytes(rest[1], rest[2] as usize)?,
                XattrFlags::from_bits_retain(rest[3] as u32),
            ),
            Kind::RemoveAttribute => Change::RemoveAttribute(call.text(rest[0])?),
        };
        Ok(Self { file, change })
    }
}

fn times(call: &Call, address: u64, unit: Option<i64>) -> Result<Timestamps, Errno> {
    let mut times = [Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW }; 2];
    if address != 0 {
        let size = if unit.is_some() { 16 } else { 8 };
        for (time, bytes) in times.iter_mut().zip(call.bytes(address, 2 * size)?.chunks(size)) {
            let word = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
            time.tv_sec = word(0);
            time.tv_nsec = unit.map_or(0, |unit| word(1).saturating_mul(unit)) as _;
        }
    }
    Ok(Timestamps { last_access: times[0], last_modification: times[1] })
}

fn open(call: &Call, folder: i32, path: u64, flags: i32) -> Result<OwnedFd, Errno> {
    if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
        return Err(Errno::INVAL);
    }
    let path = call.text(path)?;
    if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
        return call.handle(folder);
    }
    call.find(folder, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
}
