//! The OS sandbox: what this machine can enforce, and the rules that a child takes on.

#[cfg(target_os = "linux")]
mod bpf;
#[cfg(target_os = "linux")]
mod call;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod metadata;
#[cfg(target_os = "linux")]
mod net;
#[cfg(target_os = "linux")]
mod probe;
#[cfg(target_os = "linux")]
mod request;
#[cfg(target_os = "linux")]
mod ruleset;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod syscalls;
#[cfg(target_os = "linux")]
mod terminals;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Confinement, Servers, Supervisors, probe};
#[cfg(target_os = "linux")]
pub(crate) use {linux::Confinement, net::Servers, probe::probe, supervisor::Supervisors};

use crate::reach::Reach;
use crate::{Environment, Gate};

/// The first Landlock version that can keep signals inside the sandbox (Linux 6.12).
const SIGNAL_SCOPE_ABI: i32 = 6;
/// The first that judges a Unix socket by its path (Linux 7.1).
#[cfg(target_os = "linux")]
const UNIX_SOCKET_ABI: i32 = 9;

/// What really confines commands on this machine.
#[derive(Clone, Debug, PartialEq)]
pub enum SandboxState {
    /// Landlock, at this version of its interface, and seccomp. `metadata` is whether modes,
    /// owners, times and extended attributes are confined too, and `sockets` whether commands get
    /// loopback, the proxy and pseudo-terminals.
    Active { abi: i32, metadata: bool, sockets: bool },
    /// Nothing does, for this reason, so each command asks.
    Unavailable(String),
}

impl SandboxState {
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Active { .. })
    }
}

impl fmt::Display for SandboxState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Active { abi, metadata, sockets } => {
                write!(out, "Landlock ABI {abi} and seccomp")?;
                if *abi < SIGNAL_SCOPE_ABI {
                    out.write_str(
                        "; commands can still signal your processes (Linux 6.12 confines that too)",
                    )?;
                }
                if !metadata {
                    out.write_str(
                        "; commands can still change the modes and times of your files, and cannot \
                         write to /tmp (tellin may not supervise their system calls here)",
                    )?;
                }
                if !sockets {
                    out.write_str(
                        "; no loopback, proxy or pseudo-terminals (they need seccomp supervision, \
                         pidfd_getfd, and the tcp_diag and unix_diag modules)",
                    )?;
                }
                Ok(())
            }
            Self::Unavailable(reason) => write!(out, "none, so each command asks: {reason}"),
        }
    }
}

/// What a confined process may reach. It can read whatever is not a secret.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct Rules<'a> {
    pub abi: i32,
    pub metadata: bool,
    pub sockets: bool,
    /// False in `read-only` mode.
    pub writes: bool,
    /// Its `TMPDIR`, which is among the writable folders.
    pub tmp: &'a Path,
    /// The folder around that, which it can read although other runs' are secret.
    pub scratch: &'a Path,
    pub reach: Reach,
    pub network: bool,
    pub servers: Arc<Servers>,
    /// The user's own, which says what proxy ours goes through.
    pub environment: &'a Environment,
}

/// One command's rules, and who decides on its connections.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct Confined<'a> {
    pub confinement: Arc<Confinement>,
    pub gate: Arc<dyn Gate>,
    pub supervisors: &'a Supervisors,
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use super::{Rules, SandboxState};

    pub(crate) fn probe(_: Option<i32>) -> SandboxState {
        SandboxState::Unavailable("tellin confines commands only on Linux".into())
    }

    #[derive(Default)]
    pub(crate) struct Servers;

    #[derive(Default)]
    pub(crate) struct Supervisors;

    pub(crate) enum Confinement {}

    impl Confinement {
        pub(crate) fn new(_: &Rules) -> std::io::Result<Self> {
            Err(std::io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn is_current(&self, _: &super::Reach) -> bool {
            match *self {}
        }
    }
}
