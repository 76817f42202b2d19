//! Finds out what this machine can enforce.
#![allow(unsafe_code, reason = "these system calls have no safe interface")]

use std::{fs, ptr};

use super::bpf::{self, Filter};
use super::{SandboxState, net};

/// Before this version (Linux 6.2), Landlock lets a process truncate any file.
const OLDEST_ABI: i32 = 3;

/// With `forced`, it takes the kernel to have no later version of Landlock than that.
pub(crate) fn probe(forced: Option<i32>) -> SandboxState {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag and no attributes, the call only returns a number.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, VERSION)
    } as i32;
    let abi = abi.min(forced.unwrap_or(abi));
    if abi < OLDEST_ABI {
        SandboxState::Unavailable("it needs Linux 6.2 or later with Landlock enabled".into())
    } else if !bpf::is_supported() {
        SandboxState::Unavailable("seccomp filters do not work on this machine".into())
    } else {
        let metadata = can_supervise();
        SandboxState::Active { abi, metadata, sockets: metadata && net::probe().is_ok() }
    }
}

/// Yama's setting: at 1 a process can inspect only its descendants, and above that none.
pub(super) fn ptrace_scope() -> u8 {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    scope.trim().parse().unwrap_or(0)
}

/// Supervising calls takes the right to read a child's memory, and a listener, of which a process
/// can have only one: a container or another sandbox around tellin may hold it.
fn can_supervise() -> bool {
    if ptrace_scope() > 1 {
        return false;
    }
    // SAFETY: the call only returns a number.
    let is_unfiltered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0;
    // A filter binds only the thread that installs it.
    let attempt = || {
        // SAFETY: with nothing to copy, the call only says whether it is allowed.
        let can_read =
            unsafe { libc::process_vm_readv(libc::getpid(), ptr::null(), 0, ptr::null(), 0, 0) }
                == 0;
        can_read
            && rustix::thread::set_no_new_privs(true).is_ok()
            && bpf::install(&Filter::default().compile(), true).is_ok()
    };
    is_unfiltered || std::thread::spawn(attempt).join().unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::confine::bpf::Action;

    /// What a thread finds under a filter, which confines only the thread that installs it.
    fn probe_under(filter: Filter, listen: bool) -> SandboxState {
        let filtered = std::thread::spawn(move || {
            rustix::thread::set_no_new_privs(true).unwrap();
            let _listener = bpf::install(&filter.compile(), listen);
            probe(None)
        });
        filtered.join().unwrap()
    }

    #[test]
    fn under_another_supervisor_the_sandbox_says_what_it_lacks() {
        if !probe(None).is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        let state = probe_under(Filter::default(), true).to_string();
        assert!(state.contains("can still change the modes"), "{state}");
        assert!(state.contains("no loopback"), "{state}");
    }

    #[test]
    fn a_container_that_refuses_to_share_descriptors_gets_no_loopback() {
        if !probe(None).is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        let mut filter = Filter::default();
        filter.rule(libc::SYS_pidfd_getfd, &[], Action::Fail(libc::EPERM));
        let state = probe_under(filter, false);
        assert!(matches!(state, SandboxState::Active { sockets: false, .. }), "{state}");
    }
}
