//! The seccomp filter, which closes what Landlock does not: the network, the kernel's keyring,
//! other processes' limits and files' metadata.
#![allow(unsafe_code, reason = "seccomp has no safe interface")]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch, sock_filter,
};

use super::request::CALLS;
use super::{Rules, SIGNAL_SCOPE_ABI};

/// The first Landlock version that judges a Unix socket by its path (Linux 7.1).
const UNIX_SOCKET_ABI: i32 = 9;

/// `libc` does not name it on every architecture.
const SYS_SETRLIMIT: libc::c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };
/// `setxattrat`, `removexattrat` and `file_setattr`. Programs fall back to the older calls.
const NEW_METADATA_CALLS: [u32; 3] = [463, 466, 469];
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a file that is open
/// only for reading.
const FLAG_IOCTLS: [i32; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];

pub fn is_supported() -> bool {
    // SAFETY: the kernel only reads the action, to say whether it knows it.
    let known = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &libc::SECCOMP_RET_ERRNO,
        )
    };
    known == 0 && TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

/// Filters the calling thread. It neither allocates nor locks.
pub fn install(filter: &[sock_filter], listen: bool) -> io::Result<Option<OwnedFd>> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    // Once we have taken up a call, a signal must not make it start over.
    let listening =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if listen { listening } else { 0 };
    // SAFETY: the kernel copies `program`, whose instructions have the layout of `sock_filter`.
    // Asked for a listener, it returns a new descriptor.
    unsafe {
        match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
            ..0 => Err(io::Error::last_os_error()),
            listener => Ok(listen.then(|| OwnedFd::from_raw_fd(listener as i32))),
        }
    }
}

/// Matches a call whose 32-bit arguments pass all of these tests.
fn when(
    tests: impl IntoIterator<Item = (u8, SeccompCmpOp, i32)>,
) -> Result<SeccompRule, BackendError> {
    let conditions = tests.into_iter().map(|(index, test, value)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, u64::from(value as u32))
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

pub fn filter(rules: &Rules) -> Result<BpfProgram, BackendError> {
    // An empty list denies the call whatever its arguments. io_uring can open sockets unseen.
    let always =
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let mut denied = BTreeMap::from(always.map(|call| (call, Vec::new())));

    let mut families = Vec::new();
    if rules.network {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if rules.abi >= UNIX_SOCKET_ABI {
        families.push(libc::AF_UNIX);
    } else {
        // One end of a datagram pair can be pointed at any socket. Raw means the same here.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| when([(1, MaskedEq(0xf), kind)]));
        denied.insert(libc::SYS_socketpair, kinds.into_iter().collect::<Result<_, _>>()?);
    }
    let other_family = match families.as_slice() {
        [] => Vec::new(),
        allowed => vec![when(allowed.iter().map(|family| (0, Ne, *family)))?],
    };
    denied.insert(libc::SYS_socket, other_family);

    // A lowered limit on CPU time kills a process as surely as a signal.
    let sets_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Ne, 0)?;
    let of_another = SeccompCondition::new(0, SeccompCmpArgLen::Dword, Ne, 0)?;
    // The limit on file locks is the mark by which a detached process is found.
    let locks = libc::RLIMIT_LOCKS as u64;
    let of_locks = |index| SeccompCondition::new(index, SeccompCmpArgLen::Dword, Eq, locks);
    let limits =
        [of_another, of_locks(1)?].map(|test| SeccompRule::new(vec![test, sets_limit.clone()]));
    denied.insert(libc::SYS_prlimit64, limits.into_iter().collect::<Result<_, _>>()?);
    denied.insert(SYS_SETRLIMIT, vec![SeccompRule::new(vec![of_locks(0)?])?]);

    let sets_flags = FLAG_IOCTLS.map(|request| when([(1, Eq, request)]));
    denied.insert(libc::SYS_ioctl, sets_flags.into_iter().collect::<Result<_, _>>()?);

    if rules.abi < SIGNAL_SCOPE_ABI {
        // This stops `kill $PPID` and `pkill`, though not a process that aims at a thread's id.
        let group = rustix::process::getpgrp().as_raw_nonzero().get();
        let targets = [std::process::id() as i32, -group, -1].map(|pid| when([(0, Eq, pid)]));
        let targets = targets.into_iter().collect::<Result<Vec<_>, _>>()?;
        for call in [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_pidfd_open] {
            denied.insert(call, targets.clone());
        }
    }

    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let arch = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refusal, arch)?;
    Ok([by_number(rules), filter.try_into()?].concat())
}

fn step(code: u32, k: u32, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf, k }
}

pub fn allow_all() -> BpfProgram {
    vec![step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0)]
}

/// The calls that get an answer other than the filter's one refusal.
fn by_number(rules: &Rules) -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    const UNKNOWN: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    let mut answer = |test, number, action| {
        program.push(step(libc::BPF_JMP | test | libc::BPF_K, number, 1));
        program.push(step(libc::BPF_RET | libc::BPF_K, action, 0));
    };
    // x32 calls pass the filter's check of the architecture, but under other numbers.
    answer(libc::BPF_JGE, X32_BIT, UNKNOWN);
    if rules.metadata {
        for (number, ..) in CALLS {
            answer(libc::BPF_JEQ, *number as u32, libc::SECCOMP_RET_USER_NOTIF);
        }
        for number in NEW_METADATA_CALLS {
            answer(libc::BPF_JEQ, number, UNKNOWN);
        }
    }
    program
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use super::*;
    use crate::confine::{Confinement, SandboxState, probe};

    /// Both Landlock and seccomp confine only the thread that asks.
    #[test]
    fn on_an_older_kernel_the_filter_closes_unix_sockets_and_our_process() {
        if !probe().is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let rules =
            Rules { abi: 3, metadata: false, writable: Vec::new(), secrets: &[], network: true };
        let confinement = Confinement::new(&rules).unwrap();
        let confined = std::thread::spawn(move || {
            UnixStream::connect(&socket).unwrap();
            confinement.enter().unwrap();
            assert!(UnixStream::connect(&socket).is_err());
            assert!(UnixDatagram::pair().is_err() && UnixStream::pair().is_ok());
            assert!(rustix::process::test_kill_process(rustix::process::getpid()).is_err());
            assert!(std::fs::write(socket.with_file_name("file"), "").is_err());
        });
        confined.join().unwrap();
    }

    #[test]
    fn under_another_supervisor_the_sandbox_works_and_says_what_it_lacks() {
        if !probe().is_active() {
            return tellin_testkit::skip("there is no sandbox");
        }
        let supervised = std::thread::spawn(|| {
            rustix::thread::set_no_new_privs(true).unwrap();
            let _listener = install(&allow_all(), true);
            let state = probe();
            assert!(state.to_string().contains("can still change the modes"), "{state}");
            let SandboxState::Active { abi, metadata } = state else { panic!("{state}") };
            let rules = Rules { abi, metadata, writable: Vec::new(), secrets: &[], network: false };
            assert!(Confinement::new(&rules).unwrap().enter().unwrap().is_none());
        });
        supervised.join().unwrap();
    }
}
