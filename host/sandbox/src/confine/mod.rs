//! The OS sandbox: what this machine can enforce, and the rules that a child takes on.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod metadata;
#[cfg(target_os = "linux")]
mod request;
#[cfg(target_os = "linux")]
mod syscalls;

use std::fmt;

#[cfg(target_os = "linux")]
pub(crate) use linux::{Confinement, probe};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Confinement, probe};

/// The first Landlock version that can keep signals inside the sandbox (Linux 6.12).
const SIGNAL_SCOPE_ABI: i32 = 6;

/// What really confines commands on this machine.
#[derive(Clone, Debug, PartialEq)]
pub enum SandboxState {
    /// Landlock, at this version of its interface, and seccomp. `metadata` is whether modes,
    /// owners, times and extended attributes are confined too.
    Active { abi: i32, metadata: bool },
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
            Self::Active { abi, metadata } => {
                write!(out, "Landlock ABI {abi} and seccomp")?;
                if *abi < SIGNAL_SCOPE_ABI {
                    out.write_str(
                        "; commands can still signal your processes (Linux 6.12 confines that too)",
                    )?;
                }
                if !metadata {
                    out.write_str(
                        "; commands can still change the modes and times of your files (tellin \
                         may not supervise their system calls here)",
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
    pub writable: Vec<&'a std::path::Path>,
    pub secrets: &'a [std::path::PathBuf],
    pub network: bool,
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use super::{Rules, SandboxState};

    pub fn probe() -> SandboxState {
        SandboxState::Unavailable("tellin confines commands only on Linux".into())
    }

    pub enum Confinement {}

    impl Confinement {
        pub fn new(_: &Rules) -> std::io::Result<Self> {
            Err(std::io::ErrorKind::Unsupported.into())
        }

        pub fn is_current(&self) -> bool {
            match *self {}
        }
    }
}
