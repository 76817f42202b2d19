//! Landlock rules, built once and entered by each child between `clone` and `exec`.
#![allow(unsafe_code, reason = "the child may only make raw system calls")]

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;

use super::{Confined, Rules, SIGNAL_SCOPE_ABI, Servers, bpf, probe, supervisor, syscalls};
use crate::proxy::Upstream;

/// The newest version whose rights these rules were written for.
const NEWEST_ABI: i32 = 9;

/// The rest of `/dev` stays closed: it holds the user's terminal and, for root, the disks.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What root keeps, so that it can work on another user's checkout. Any other capability could
/// reach past the sandbox: with `CAP_PERFMON`, for one, it could read our environment.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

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
    filter: Vec<libc::sock_filter>,
    /// Whether the filter hands calls to us.
    supervised: bool,
    /// Yama lets us inspect only our descendants, so a command must adopt the daemons that it starts.
    adopts_daemons: bool,
    pub(super) abi: i32,
    pub(super) writes: bool,
    pub(super) tmp: PathBuf,
    pub(super) writable: Vec<PathBuf>,
    pub(super) network: bool,
    pub(super) servers: Arc<Servers>,
    pub(super) upstream: Upstream,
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
            filter: syscalls::filter(rules),
            supervised: rules.metadata,
            adopts_daemons: rules.metadata && probe::ptrace_scope() == 1,
            abi: rules.abi,
            writes: rules.writes,
            tmp: rules.tmp.to_owned(),
            writable: rules.writable.to_vec(),
            network: rules.network,
            servers: rules.servers.clone(),
            upstream: Upstream::new(rules.environment),
            listed,
        })
    }

    /// False once a folder that holds a secret has gained an entry, which has no rule yet.
    pub fn is_current(&self, writable: &[PathBuf]) -> bool {
        self.writable == writable
            && self.listed.iter().all(|(folder, then)| modified(folder) == *then)
    }

    pub(super) fn can_write(&self, place: &Path) -> bool {
        self.writable.iter().any(|folder| place.starts_with(folder))
    }

    /// Confines the calling thread for good, and returns the listener to pass to `supervise`.
    /// It neither allocates nor locks.
    pub fn enter(&self) -> io::Result<Option<OwnedFd>> {
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        if self.adopts_daemons {
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        }
        // SAFETY: the descriptor is open.
        if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0) }
            != 0
        {
            return Err(io::Error::last_os_error());
        }
        bpf::install(&self.filter, self.supervised)
    }
}

impl Confined {
    pub fn supervise(&self, listener: OwnedFd) {
        tokio::spawn(supervisor::serve(listener, self.confinement.clone(), self.gate.clone()));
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
    let devices = DEVICES.into_iter().chain(rules.sockets.then_some("/dev/ptmx"));
    let mut ruleset = ruleset
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_file(abi)))?;
    let readable = readable.map(|path| (path, AccessFs::ReadFile | AccessFs::Execute));
    // The supervisor makes connections, so this right is left to govern only datagrams.
    let writable = rules.writable.iter().map(|path| match rules.sockets && path != rules.tmp {
        true => (path.clone(), write & !AccessFs::ResolveUnix),
        false => (path.clone(), write),
    });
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

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use super::*;

    /// Both Landlock and seccomp confine only the thread that asks.
    #[test]
    fn with_no_supervisor_an_older_kernel_closes_all_sockets_and_our_process() {
        if !probe::probe(None).is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let confinement = Confinement::new(&Rules {
            abi: 3,
            metadata: false,
            sockets: false,
            writes: true,
            tmp: folder.path(),
            writable: &[],
            secrets: &[],
            network: false,
            servers: Arc::default(),
            environment: &<_>::default(),
        });
        let confined = std::thread::spawn(move || {
            UnixStream::connect(&socket).unwrap();
            assert!(confinement.unwrap().enter().unwrap().is_none());
            assert!(UnixStream::connect(&socket).is_err());
            assert!(TcpListener::bind("127.0.0.1:0").is_err());
            assert!(UdpSocket::bind("127.0.0.1:0").is_err());
            assert!(UnixDatagram::pair().is_err() && UnixStream::pair().is_ok());
            assert!(rustix::process::test_kill_process(rustix::process::getpid()).is_err());
            assert!(std::fs::write(socket.with_file_name("file"), "").is_err());
        });
        confined.join().unwrap();
    }
}
