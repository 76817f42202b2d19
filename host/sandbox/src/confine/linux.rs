//! Landlock rules, built once and entered by each child between `clone` and `exec`.
#![allow(unsafe_code, reason = "the child may only make raw system calls")]

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io, ptr};

use landlock::{
    ABI, Access, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;
use seccompiler::BpfProgram;

use super::{Rules, SIGNAL_SCOPE_ABI, SandboxState, metadata, syscalls};

/// Before this version (Linux 6.2), Landlock lets a process truncate any file.
const OLDEST_ABI: i32 = 3;
/// The newest version whose rights these rules were written for.
const NEWEST_ABI: i32 = 9;

/// The rest of `/dev` stays closed: it holds the user's terminal and, for root, the disks.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What root keeps, so that it can work on another user's checkout. Any other capability could
/// reach past the sandbox: with `CAP_PERFMON`, for one, it could read our environment.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

pub fn probe() -> SandboxState {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag and no attributes, the call only returns a number.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, VERSION)
    } as i32;
    if abi < OLDEST_ABI {
        SandboxState::Unavailable("it needs Linux 6.2 or later with Landlock enabled".into())
    } else if !syscalls::is_supported() {
        SandboxState::Unavailable("seccomp filters do not work on this machine".into())
    } else {
        SandboxState::Active { abi, metadata: can_supervise() }
    }
}

/// Supervising calls takes the right to read a child's memory, and a listener, of which a process
/// can have only one: a container or another sandbox around tellin may hold it.
fn can_supervise() -> bool {
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(yama.trim(), "2" | "3") {
        return false;
    }
    // SAFETY: the call only returns a number.
    let is_unfiltered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0;
    // A filter binds only the thread that installs it.
    let attempt = || {
        rustix::thread::set_no_new_privs(true).is_ok()
            && syscalls::install(&syscalls::allow_all(), true).is_ok()
    };
    is_unfiltered || std::thread::spawn(attempt).join().unwrap_or(false)
}

/// Applies to the calling thread alone.
pub(super) fn drop_capabilities() -> io::Result<()> {
    let mut capabilities = rustix::thread::capabilities(None)?;
    capabilities.effective &= FILE_CAPABILITIES;
    capabilities.permitted &= FILE_CAPABILITIES;
    capabilities.inheritable = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(None, capabilities)?)
}

pub struct Confinement {
    ruleset: OwnedFd,
    filter: BpfProgram,
    /// Whether the filter hands changes of metadata to us.
    supervised: bool,
    writable: Arc<[PathBuf]>,
    /// The folders that were allowed entry by entry, and when each last changed.
    listed: Vec<(PathBuf, Option<SystemTime>)>,
}

impl Confinement {
    pub fn new(rules: &Rules) -> io::Result<Self> {
        let mut closed: BTreeSet<&Path> = rules.secrets.iter().map(PathBuf::as_path).collect();
        closed.insert("/dev".as_ref());
        let above = closed.iter().flat_map(|path| path.ancestors().skip(1));
        let above = above.filter(|folder| !folder.ancestors().any(|path| closed.contains(path)));
        let above: BTreeSet<&Path> = above.collect();

        let listed = above.iter().map(|folder| (folder.to_path_buf(), modified(folder))).collect();
        // Landlock only allows, so a secret is closed by allowing everything beside it.
        let entries = above.iter().flat_map(fs::read_dir).flatten().flatten();
        let readable = entries
            .map(|entry| entry.path())
            .filter(|path| !closed.contains(path.as_path()) && !above.contains(path.as_path()));
        let ruleset = ruleset(rules, readable).map_err(io::Error::other)?;
        Ok(Self {
            ruleset: Option::from(ruleset).ok_or(io::ErrorKind::Unsupported)?,
            filter: syscalls::filter(rules).map_err(io::Error::other)?,
            supervised: rules.metadata,
            writable: rules.writable.iter().map(PathBuf::from).collect(),
            listed,
        })
    }

    /// False once a folder that holds a secret has gained an entry, which has no rule yet.
    pub fn is_current(&self) -> bool {
        self.listed.iter().all(|(folder, then)| modified(folder) == *then)
    }

    /// Confines the calling thread for good, and returns the listener to pass to `supervise`.
    /// It neither allocates nor locks.
    pub fn enter(&self) -> io::Result<Option<OwnedFd>> {
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        // SAFETY: the descriptor is open.
        if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) }
            != 0
        {
            return Err(io::Error::last_os_error());
        }
        syscalls::install(&self.filter, self.supervised)
    }

    pub fn supervise(&self, listener: OwnedFd) {
        tokio::spawn(metadata::serve(listener, self.writable.clone()));
    }
}

fn modified(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn ruleset(
    rules: &Rules,
    readable: impl Iterator<Item = PathBuf>,
) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(rules.abi.min(NEWEST_ABI));
    let all = AccessFs::from_all(abi);
    let mut ruleset = Ruleset::default().handle_access(all)?;
    if rules.abi >= SIGNAL_SCOPE_ABI {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let mut ruleset = ruleset
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(abi)))?;
    let readable = readable.map(|path| (path, AccessFs::ReadFile | AccessFs::Execute));
    let writable = rules.writable.iter().map(|path| (path.to_path_buf(), write));
    for (path, access) in readable.chain(writable) {
        // A link gets no rule: its target is judged by its own path.
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(&path, flags, Mode::empty()).map(fs::File::from) else {
            continue;
        };
        let access = match file.metadata() {
            Ok(metadata) if metadata.is_dir() => access,
            Ok(metadata) if !metadata.is_symlink() => access & AccessFs::from_file(abi),
            _ => continue,
        };
        ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
    }
    Ok(ruleset)
}
