//! Makes, opens and removes files where a command may but Landlock has no rule: its own entries in
//! `/tmp`, and folders that hold something protected. Every other call goes on to the kernel.
//!
//! We work out which path a call means, judge that path, and act on it without following a link.
//! So a command that changes links meanwhile can make the call fail, but not lead it elsewhere.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, c_long};
use parking_lot::MutexGuard;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::net::SocketAddrUnix;

use super::call::{Answer, Call, Outcome, errno, link_to, open_place, place_of};
use super::supervisor::Command;
use super::{Confinement, ruleset, terminals};
use crate::ledger;
use crate::reach::Reach;

/// The calls that open, and which argument holds their flags.
pub(super) const OPENS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
pub(super) const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

const SYSTEM_FOLDERS: [&str; 6] = ["/dev/null", "/etc", "/lib", "/lib64", "/sys", "/usr"];

/// Puts a call's arguments in the order of its most general form.
type Arguments = fn([u64; 6]) -> [u64; 5];
type Handler = fn(&Files, [u64; 5]) -> Option<Outcome>;
const HERE: u64 = AT_FDCWD as u64;
const AS_GIVEN: Arguments = |[a, b, c, d, e, _]| [a, b, c, d, e];

pub(super) const CALLS: &[(c_long, Handler, Arguments)] = &[
    (libc::SYS_openat, open, AS_GIVEN),
    (libc::SYS_mkdirat, make_folder, AS_GIVEN),
    (libc::SYS_mknodat, make_node, AS_GIVEN),
    (libc::SYS_symlinkat, make_symlink, AS_GIVEN),
    (libc::SYS_linkat, link, AS_GIVEN),
    (libc::SYS_unlinkat, remove, AS_GIVEN),
    (libc::SYS_renameat2, rename, AS_GIVEN),
    (libc::SYS_truncate, truncate, AS_GIVEN),
    (libc::SYS_bind, bind, AS_GIVEN),
    #[cfg(not(target_arch = "riscv64"))]
    (SYS_RENAMEAT, rename, |[a, b, c, d, ..]| [a, b, c, d, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, open, |[path, flags, mode, ..]| [HERE, path, flags, mode, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, open, |[path, mode, ..]| {
        [HERE, path, (WRITING & !libc::O_RDWR) as u64, mode, 0]
    }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, make_folder, |[path, mode, ..]| [HERE, path, mode, 0, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, make_node, |[path, mode, ..]| [HERE, path, mode, 0, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, make_symlink, |[target, path, ..]| [target, HERE, path, 0, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, link, |[old, new, ..]| [HERE, old, HERE, new, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, remove, |[path, ..]| [HERE, path, 0, 0, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, remove, |[path, ..]| [HERE, path, libc::AT_REMOVEDIR as u64, 0, 0]),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, rename, |[old, new, ..]| [HERE, old, HERE, new, 0]),
];
/// `libc` does not name it on every architecture.
#[cfg(not(target_arch = "riscv64"))]
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Gives nothing if the call is not one of these.
pub(super) fn carry_out(call: &Call, command: &Command) -> Option<Outcome> {
    let (_, handler, arguments) = CALLS.iter().find(|known| known.0 == call.number)?;
    let confinement = &command.confinement;
    let files = Files { call, confinement, reach: &confinement.reach };
    Some(handler(&files, arguments(call.args)).unwrap_or(Ok(Answer::Proceed)))
}

/// A handler gives nothing for a call that it leaves to the kernel.
pub(super) struct Files<'a> {
    call: &'a Call,
    confinement: &'a Confinement,
    reach: &'a Reach,
}

/// A name in an open folder.
struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> Entry<'a> {
    fn at(place: &'a Path) -> Option<Self> {
        Some(Self { folder: open_place(place.parent()?).ok()?, name: place.file_name()? })
    }
}

impl Files<'_> {
    /// Where the entry that a path names is, or would be.
    fn place(&self, folder: u64, path: &[u8]) -> Option<PathBuf> {
        let path = &path[..path.iter().rposition(|byte| *byte != b'/')? + 1];
        let (parent, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |last| last + 1));
        if name == b"." || name == b".." {
            return None;
        }
        let parent = match parent {
            b"" => self.call.handle(folder as i32),
            _ => self.call.find(folder as i32, parent, true),
        };
        Some(place_of(&parent.ok()?).ok()?.join(OsStr::from_bytes(name)))
    }

    fn read_place(&self, folder: u64, path: u64) -> Option<PathBuf> {
        self.place(folder, &self.call.text(path).ok()?)
    }

    /// Takes up a call if one of its places needs us. Until the result is dropped, no other command
    /// changes which entries are ours.
    fn take_up(&self, places: &[&Path]) -> Option<Option<MutexGuard<'_, ()>>> {
        places.iter().find(|place| self.confinement.needs_supervisor(place))?;
        self.call.confirm().ok()?;
        Some(self.reach.ledger.as_ref().map(|ledger| ledger.changing.lock()))
    }

    fn mode(&self, asked: u64) -> Option<Mode> {
        let mask = u32::from_str_radix(&self.call.status("Umask").ok()?, 8).ok()?;
        Some(Mode::from_raw_mode(asked as u32 & 0o7777 & !mask))
    }

    fn record(&self, place: &Path) -> Option<PathBuf> {
        self.reach.ledger.as_ref()?.record(place)
    }

    fn claim(&self, place: &Path) -> Result<(), Errno> {
        self.reach.ledger.as_ref().map_or(Ok(()), |ledger| ledger.claim(place).map_err(errno))
    }

    /// `make` must fail if the entry exists.
    fn create(
        &self,
        place: &Path,
        make: impl FnOnce(Entry) -> Option<Result<(), Errno>>,
    ) -> Option<Outcome> {
        let _changing = self.take_up(&[place])?;
        self.reach.can_replace(place).then_some(())?;
        Some(make(Entry::at(place)?)?.and_then(|()| self.claim(place)).map(|()| Answer::Done))
    }
}

fn open(files: &Files, [folder, path, flags, mode, _]: [u64; 5]) -> Option<Outcome> {
    let flags = OFlags::from_bits_retain(flags as u32);
    let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
    let path = files.call.text(path).ok()?;
    // Most opens read the system's files, and are not worth following links for.
    let given = Path::new(OsStr::from_bytes(&path));
    let is_system = SYSTEM_FOLDERS.iter().any(|folder| given.starts_with(folder));
    if given == Path::new("/dev/tty") || is_system && !files.confinement.needs_supervisor(given) {
        return None;
    }
    let follow = !is_exclusive && !flags.contains(OFlags::NOFOLLOW);
    let place = match files.call.find(folder as i32, &path, follow) {
        Ok(file) => place_of(&file).ok()?,
        Err(Errno::NOENT) if flags.contains(OFlags::CREATE) && !path.ends_with(b"/") => {
            files.place(folder, &path)?
        }
        Err(_) => return None,
    };
    if place.starts_with("/dev/pts") {
        return terminals::open_by_name(files.call, &place, flags.bits() as i32);
    }
    let _changing = files.take_up(&[&place])?;
    let close_on_exec = flags.contains(OFlags::CLOEXEC);
    let answer = move |file| Answer::File { file, close_on_exec };
    let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY;

    if flags.contains(OFlags::TMPFILE) {
        let is_shared = files.reach.ledger.is_some() && ledger::is_shared(&place);
        (is_shared || files.reach.can_write(&place)).then_some(())?;
        let nameless = rustix::fs::openat(open_place(&place).ok()?, ".", flags, files.mode(mode)?);
        return Some(nameless.map(answer));
    }
    if flags.contains(OFlags::CREATE) && files.reach.can_replace(&place) {
        let Entry { folder, name } = Entry::at(&place)?;
        match rustix::fs::openat(folder, name, flags | OFlags::EXCL, files.mode(mode)?) {
            Err(Errno::EXIST) => {}
            made => return Some(made.and_then(|file| files.claim(&place).map(|()| answer(file)))),
        }
    }
    (!is_exclusive && files.reach.can_write(&place)).then_some(())?;
    let file = open_place(&place).ok()?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
    let flags = flags - OFlags::CREATE - OFlags::NOFOLLOW;
    match kind {
        FileType::RegularFile => Some(reopen(&file, flags).map(answer)),
        FileType::Fifo => {
            Some(Answer::later(move |_, command| open_fifo(file, flags, command).map(answer)))
        }
        _ => None,
    }
}

fn reopen(handle: &OwnedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::open(link_to(handle), flags | OFlags::CLOEXEC, Mode::empty())
}

/// This waits for the other end. If the command ends first, we stand in for that.
fn open_fifo(handle: OwnedFd, flags: OFlags, command: &Command) -> Result<OwnedFd, Errno> {
    let ended = command.ended.clone();
    let spare = handle.try_clone().map_err(errno)?;
    let release = command.runtime.spawn(async move {
        ended.cancelled().await;
        let _both_ends = reopen(&spare, OFlags::RDWR);
        std::future::pending::<()>().await;
    });
    let opened = reopen(&handle, flags);
    release.abort();
    opened
}

fn truncate(files: &Files, [path, length, ..]: [u64; 5]) -> Option<Outcome> {
    let found = files.call.find(AT_FDCWD, &files.call.text(path).ok()?, true).ok()?;
    let place = place_of(&found).ok()?;
    let _changing = files.take_up(&[&place])?;
    files.reach.can_write(&place).then_some(())?;
    let file = open_place(&place).ok()?;
    FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode).is_file().then_some(())?;
    let file = reopen(&file, OFlags::WRONLY);
    Some(file.and_then(|file| rustix::fs::ftruncate(file, length)).map(|()| Answer::Done))
}

fn make_folder(files: &Files, [folder, path, mode, ..]: [u64; 5]) -> Option<Outcome> {
    files.create(&files.read_place(folder, path)?, |Entry { folder, name }| {
        Some(rustix::fs::mkdirat(folder, name, files.mode(mode)?))
    })
}

fn make_node(files: &Files, [folder, path, mode, ..]: [u64; 5]) -> Option<Outcome> {
    (FileType::from_raw_mode(mode as u32) == FileType::Fifo).then_some(())?;
    files.create(&files.read_place(folder, path)?, |Entry { folder, name }| {
        Some(rustix::fs::mknodat(folder, name, FileType::Fifo, files.mode(mode)?, 0))
    })
}

fn make_symlink(files: &Files, [target, folder, path, ..]: [u64; 5]) -> Option<Outcome> {
    files.create(&files.read_place(folder, path)?, |Entry { folder, name }| {
        Some(rustix::fs::symlinkat(files.call.text(target).ok()?, folder, name))
    })
}

fn bind(files: &Files, [socket, address, length, ..]: [u64; 5]) -> Option<Outcome> {
    let length = (length as u32 as usize).min(size_of::<libc::sockaddr_un>());
    let address = files.call.bytes(address, length).ok()?;
    let path = address.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    let place = files.place(HERE, path.split(|byte| *byte == 0).next()?)?;
    files.create(&place, |Entry { folder, .. }| {
        let socket = files.call.share(socket as i32).ok()?;
        // The socket keeps the path that it is bound by, so that must be the real one, and a
        // thread that Landlock holds to the folder stands in for following no link.
        let bind = || {
            ruleset::make_sockets_only_in(&folder).map_err(errno)?;
            rustix::net::bind(socket, &SocketAddrUnix::new(&place)?)
        };
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, bind).ok()?.join().ok()
        })
    })
}

fn link(files: &Files, [from, old, to, new, flags]: [u64; 5]) -> Option<Outcome> {
    let new = files.read_place(to, new)?;
    let follow = flags as i32 & libc::AT_SYMLINK_FOLLOW != 0;
    let old = files.call.find(from as i32, &files.call.text(old).ok()?, follow).ok()?;
    let old = place_of(&old).ok()?;
    let _changing = files.take_up(&[&old, &new])?;
    (files.reach.can_replace(&old) && files.reach.can_write(&old)).then_some(())?;
    files.reach.can_replace(&new).then_some(())?;
    let source = Entry::at(&old)?;
    let target = Entry::at(&new)?;
    let linked = rustix::fs::linkat(
        source.folder,
        source.name,
        target.folder,
        target.name,
        AtFlags::empty(),
    );
    Some(linked.and_then(|()| files.claim(&new)).map(|()| Answer::Done))
}

fn remove(files: &Files, [folder, path, flags, ..]: [u64; 5]) -> Option<Outcome> {
    let place = files.read_place(folder, path)?;
    let _changing = files.take_up(&[&place])?;
    (files.reach.can_replace(&place) && files.reach.can_write(&place)).then_some(())?;
    let record = files.record(&place);
    let Entry { folder, name } = Entry::at(&place)?;
    let removed = rustix::fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32));
    Some(removed.map(|()| forget([record])))
}

fn rename(files: &Files, [from, old, to, new, flags]: [u64; 5]) -> Option<Outcome> {
    let mut flags = RenameFlags::from_bits_retain(flags as u32);
    RenameFlags::NOREPLACE.contains(flags).then_some(())?;
    let old = files.read_place(from, old)?;
    let new = files.read_place(to, new)?;
    let _changing = files.take_up(&[&old, &new])?;
    (files.reach.can_replace(&old) && files.reach.can_write(&old)).then_some(())?;
    files.reach.can_replace(&new).then_some(())?;
    if !files.reach.can_write(&new) {
        // The name is only free, and another program may take it first.
        flags |= RenameFlags::NOREPLACE;
    }
    let records = [files.record(&old), files.record(&new)];
    let source = Entry::at(&old)?;
    let target = Entry::at(&new)?;
    let renamed =
        rustix::fs::renameat_with(source.folder, source.name, target.folder, target.name, flags);
    Some(renamed.and_then(|()| {
        // Renaming a file to another of its own names leaves both.
        let stale = records.map(|record| record.filter(|_| files.record(&old).is_none()));
        let done = forget(stale);
        files.claim(&new).map(|()| done)
    }))
}

/// A record that stays behind matches nothing, and is pruned by a later run.
fn forget<const N: usize>(records: [Option<PathBuf>; N]) -> Answer {
    for record in records.into_iter().flatten() {
        std::fs::remove_file(record).ok();
    }
    Answer::Done
}
