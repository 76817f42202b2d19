//! A confinement is built once, and entered by each child between `clone` and `exec`.
#![allow(unsafe_code, reason = "the child may only make raw system calls")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::thread::CapabilitySet;

use super::ruleset::Ruleset;
use super::{Confined, Rules, Servers, bpf, probe, syscalls};
use crate::ledger::SHARED;
use crate::proxy::Upstream;
use crate::reach::Reach;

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

pub(crate) struct Confinement {
    ruleset: Ruleset,
    filter: Vec<libc::sock_filter>,
    /// Whether the filter hands calls to us.
    supervised: bool,
    /// Yama lets us inspect only our descendants, so a command must adopt the daemons that it starts.
    adopts_daemons: bool,
    /// The folders that Landlock allows whole, and those in which we must do the writing.
    whole: Vec<PathBuf>,
    assisted: Vec<PathBuf>,
    pub(super) abi: i32,
    pub(super) writes: bool,
    pub(super) tmp: PathBuf,
    pub(super) reach: Reach,
    pub(super) network: bool,
    pub(super) servers: Arc<Servers>,
    pub(super) upstream: Upstream,
}

impl Confinement {
    pub(crate) fn new(rules: &Rules) -> io::Result<Self> {
        let shared = rules.reach.ledger.iter().flat_map(|_| SHARED).map(PathBuf::from);
        Ok(Self {
            ruleset: Ruleset::new(rules)?,
            filter: syscalls::filter(rules),
            supervised: rules.metadata,
            adopts_daemons: rules.metadata && probe::ptrace_scope() == 1,
            whole: rules.reach.whole().cloned().collect(),
            assisted: rules.reach.split().cloned().chain(shared).collect(),
            abi: rules.abi,
            writes: rules.writes,
            tmp: rules.tmp.to_owned(),
            reach: rules.reach.clone(),
            network: rules.network,
            servers: rules.servers.clone(),
            upstream: Upstream::new(rules.environment),
        })
    }

    pub(crate) fn is_current(&self, reach: &Reach) -> bool {
        self.reach.is_same(reach) && self.ruleset.is_current()
    }

    pub(super) fn can_write(&self, place: &Path) -> bool {
        self.whole.iter().any(|folder| place.starts_with(folder)) || self.reach.can_write(place)
    }

    /// Whether Landlock may lack a rule for what a command can do at this place.
    pub(super) fn needs_supervisor(&self, place: &Path) -> bool {
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| place.starts_with(folder));
        is_in(&self.assisted) && !is_in(&self.whole)
    }

    /// Confines the calling thread for good, and returns the listener to pass to `supervise`.
    /// It neither allocates nor locks.
    pub(crate) fn enter(&self) -> io::Result<Option<OwnedFd>> {
        rustix::thread::set_no_new_privs(true)?;
        drop_capabilities()?;
        if self.adopts_daemons {
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        }
        // SAFETY: the descriptor is open.
        if unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.descriptor.as_raw_fd(), 0)
        } != 0
        {
            return Err(io::Error::last_os_error());
        }
        bpf::install(&self.filter, self.supervised)
    }
}

impl Confined<'_> {
    pub(crate) fn supervise(&self, listener: OwnedFd) {
        self.supervisors.serve(listener, self.confinement.clone(), self.gate.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use super::*;
    use crate::Policy;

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
            scratch: folder.path(),
            reach: Reach {
                policy: Arc::new(Policy::new(
                    folder.path(),
                    None,
                    &<_>::default(),
                    &<_>::default(),
                )),
                unreadable: Arc::default(),
                provided: Vec::new(),
                folders: Vec::new(),
                ledger: None,
            },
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
