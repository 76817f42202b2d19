//! Unix sockets for confined processes: only those on which the sandbox's own commands listen.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, FileType, StatxFlags};
use rustix::io::Errno;
use rustix::net::sockopt::{socket_cookie, socket_type};
use rustix::net::{SocketAddrUnix, SocketType};

use super::diag;
use super::servers::Holder;
use super::socket::{is_blocking, without_waiting};
use crate::Denial;
use crate::confine::call::{Answer, Call, Outcome, link_to, place_of, share_from};
use crate::confine::supervisor::Command;

/// The C library tries these by itself, and does without, so a denial is not worth a report.
const TRIED_BY_LIBC: [&str; 5] =
    ["/dev/log", "/run/nscd", "/run/systemd", "/var/lib/sss", "/var/run/nscd"];
/// How often a blocking call looks for room in a full queue.
const RETRY: Duration = Duration::from_millis(5);

pub(super) fn listen(
    call: &Call,
    command: &Command,
    socket: &OwnedFd,
    backlog: i32,
) -> Result<(), Errno> {
    let address = SocketAddrUnix::try_from(rustix::net::getsockname(socket)?)?;
    if let Some(name) = address.abstract_name() {
        let holder = Holder {
            process: call.process()?,
            descriptor: call.args[0] as i32,
            cookie: socket_cookie(socket)?,
        };
        let key = (name.to_vec(), socket_type(socket)?);
        command.confinement.servers.named.lock().insert(key, holder);
    }
    rustix::net::listen(socket, backlog)
}

pub(super) fn connect(call: &Call, command: &Command, socket: OwnedFd, address: &[u8]) -> Outcome {
    let (family, path) = address.split_first_chunk().ok_or(Errno::INVAL)?;
    if i32::from(u16::from_ne_bytes(*family)) != libc::AF_UNIX || path.is_empty() {
        return Err(Errno::INVAL);
    }
    let path = path.to_vec();
    match try_connect(call, command, &socket, &path) {
        Err(Errno::AGAIN) if is_blocking(&socket)? => Answer::later(move |call, command| {
            loop {
                std::thread::sleep(RETRY);
                call.confirm()?;
                match try_connect(call, command, &socket, &path) {
                    Err(Errno::AGAIN) => {}
                    result => return result.map(|()| Answer::Done),
                }
            }
        }),
        result => result.map(|()| Answer::Done),
    }
}

fn try_connect(call: &Call, command: &Command, socket: &OwnedFd, path: &[u8]) -> Result<(), Errno> {
    let kind = socket_type(socket)?;
    // While `_held` is open, the address cannot come to mean another socket.
    let (address, _held) = match path {
        [0, name @ ..] => {
            (SocketAddrUnix::new_abstract_name(name)?, hold_by_name(call, command, name, kind)?)
        }
        _ => {
            let path = &path[..memchr::memchr(0, path).unwrap_or(path.len())];
            let file = call.find(libc::AT_FDCWD, path, true)?;
            check_file(call, command, &file, kind)?;
            (SocketAddrUnix::new(link_to(&file))?, file)
        }
    };
    without_waiting(socket, || rustix::net::connect(socket, &address))
}

/// The sandbox's own socket with this abstract name.
fn hold_by_name(
    call: &Call,
    command: &Command,
    name: &[u8],
    kind: SocketType,
) -> Result<OwnedFd, Errno> {
    let confinement = &command.confinement;
    let holder = confinement.servers.named.lock().get(&(name.to_vec(), kind)).copied();
    if let Some(Holder { process, descriptor, cookie }) = holder
        && confinement.servers.is_open_to(cookie, confinement.writes)
        && let Ok(server) = share_from(process, descriptor)
        && socket_cookie(&server) == Ok(cookie)
    {
        return Ok(server);
    }
    let mut listeners = diag::unix_listeners()?.into_iter();
    if !listeners.any(|listener| listener.name.strip_prefix(&[0]) == Some(name)) {
        return Err(Errno::CONNREFUSED);
    }
    Err(deny(call, command, OsStr::from_bytes(&[b"@", name].concat()).into()))
}

/// A socket's file never passes to another socket, so the answer holds while the file is open.
fn check_file(
    call: &Call,
    command: &Command,
    file: &OwnedFd,
    kind: SocketType,
) -> Result<(), Errno> {
    let confinement = &command.confinement;
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID;
    let stat = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, wanted)?;
    if FileType::from_raw_mode(stat.stx_mode.into()) != FileType::Socket {
        return Err(Errno::CONNREFUSED);
    }
    let place = place_of(file)?;
    // The user has named the socket itself, or Landlock lets datagrams through to it anyway.
    if confinement.reach.folders.contains(&place)
        || kind == SocketType::DGRAM && place.starts_with(&confinement.tmp)
    {
        return Ok(());
    }
    let is_this_file = |(inode, device)| {
        inode == stat.stx_ino as u32
            && (device == (stat.stx_dev_major, stat.stx_dev_minor)
                || Some(device) == mounted_device(stat.stx_mnt_id))
    };
    let mut listeners = diag::unix_listeners()?;
    listeners.retain(|listener| listener.file.is_some_and(is_this_file));
    if listeners.is_empty() && kind != SocketType::DGRAM {
        return Err(Errno::CONNREFUSED);
    }
    // Subvolumes of one file system repeat inode numbers, so every match must be ours.
    let is_ours = |cookie| confinement.servers.is_open_to(cookie, confinement.writes);
    if kind != SocketType::DGRAM
        && listeners.iter().all(|listener| is_ours(listener.cookie))
        && confinement.can_write(&place)
    {
        return Ok(());
    }
    Err(deny(call, command, place))
}

/// The device of a mount's file system, which on Btrfs and overlays is not what `stat` gives.
fn mounted_device(mount: u64) -> Option<(u32, u32)> {
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let start = format!("{mount} ");
    let line = mounts.lines().find(|line| line.starts_with(&start))?;
    let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

fn deny(call: &Call, command: &Command, path: PathBuf) -> Errno {
    if !TRIED_BY_LIBC.iter().any(|folder| path.starts_with(Path::new(folder))) {
        command.gate.denied(Denial::Socket { program: call.program(), path });
    }
    Errno::PERM
}
