//! Compiles rules on system calls into a seccomp filter, and installs it.
#![allow(unsafe_code, reason = "seccomp has no safe interface")]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{c_long, sock_filter};

/// The kernel's `AUDIT_ARCH` for this machine. All of these are little-endian.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else if cfg!(target_arch = "riscv64") {
    Some(0xc000_00f3)
} else {
    None
};

#[derive(Clone, Copy)]
pub(super) enum Action {
    Allow,
    Fail(i32),
    /// Suspends the call until the supervisor answers.
    Supervise,
}

/// A test of the argument with this index. Only `HighHalfSet` sees more than its low 32 bits.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Is(u32, i32),
    HasAny(u32, i32),
    IsOneOf(u32, &'static [i32]),
    /// The argument, a mask, and what the masked bits must be.
    Masked(u32, i32, i32),
    HighHalfSet(u32),
}

/// The first rule that a call matches decides. One that matches none is allowed.
#[derive(Default)]
pub(super) struct Filter(BTreeMap<c_long, Vec<sock_filter>>);

impl Filter {
    pub(super) fn rule(&mut self, call: c_long, tests: &[Test], action: Action) {
        let mut rule = vec![give(action)];
        // Built backwards, so that a failed test knows how far the next rule is.
        for test in tests.iter().rev() {
            let rest = rule.len();
            let argument = |index: u32| load(16 + 8 * index);
            let steps = match *test {
                Test::Is(index, value) => vec![argument(index), unless(libc::BPF_JEQ, value, rest)],
                Test::IsOneOf(index, values) => {
                    let mut steps = vec![argument(index)];
                    for (later, value) in (0..values.len()).rev().zip(values) {
                        let skipped = if later == 0 { rest } else { 0 };
                        let jt = later as u8;
                        steps.push(sock_filter { jt, ..unless(libc::BPF_JEQ, *value, skipped) });
                    }
                    steps
                }
                Test::HasAny(index, bits) => {
                    vec![argument(index), unless(libc::BPF_JSET, bits, rest)]
                }
                Test::Masked(index, mask, value) => vec![
                    argument(index),
                    step(libc::BPF_ALU | libc::BPF_AND, mask as u32),
                    unless(libc::BPF_JEQ, value, rest),
                ],
                Test::HighHalfSet(index) => {
                    vec![load(20 + 8 * index), unless(libc::BPF_JSET, -1, rest)]
                }
            };
            rule.splice(..0, steps);
        }
        self.0.entry(call).or_default().extend(rule);
    }

    /// A rule that also needs the argument with this index to be a pointer other than null.
    pub(super) fn rule_unless_null(
        &mut self,
        call: c_long,
        index: u32,
        tests: &[Test],
        action: Action,
    ) {
        for half in [Test::HasAny(index, -1), Test::HighHalfSet(index)] {
            self.rule(call, &[tests, &[half]].concat(), action);
        }
    }

    pub(super) fn compile(self) -> Vec<sock_filter> {
        const X32_BIT: i32 = 0x4000_0000;
        let is_native = unless(libc::BPF_JEQ, ARCHITECTURE.unwrap_or(0) as i32, 0);
        let mut program = vec![
            // Another architecture's calls have other numbers, and so have x32's.
            load(4),
            sock_filter { jt: 1, ..is_native },
            step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
            load(0),
            unless(libc::BPF_JGE, X32_BIT, 1),
            give(Action::Fail(libc::ENOSYS)),
        ];
        program.extend(search(&Vec::from_iter(self.0)));
        program
    }
}

/// Finds a call's rules by halving. To install a filter the kernel runs it for every call that
/// there is, so a long chain would slow each command's start.
fn search(calls: &[(c_long, Vec<sock_filter>)]) -> Vec<sock_filter> {
    const SHORT_CHAIN: usize = 8;
    let mut program = Vec::new();
    if calls.len() > SHORT_CHAIN {
        let (low, high) = calls.split_at(calls.len() / 2);
        let low = search(low);
        program.push(unless(libc::BPF_JGE, high[0].0 as i32, 1));
        program.push(step(libc::BPF_JMP | libc::BPF_JA, low.len() as u32));
        program.extend(low);
        program.extend(search(high));
        return program;
    }
    for (call, rules) in calls {
        let is_unconditional = u32::from(rules[0].code) == libc::BPF_RET;
        let otherwise = (!is_unconditional).then_some(give(Action::Allow));
        let length = rules.len() + usize::from(otherwise.is_some());
        program.push(unless(libc::BPF_JEQ, *call as i32, length));
        program.extend(rules.iter().copied().chain(otherwise));
    }
    program.push(give(Action::Allow));
    program
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// Loads 32 bits of `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn unless(comparison: u32, value: i32, skipped: usize) -> sock_filter {
    let jf = skipped.try_into().expect("one call's rules fit in a jump");
    sock_filter { jf, ..step(libc::BPF_JMP | comparison, value as u32) }
}

fn give(action: Action) -> sock_filter {
    let value = match action {
        Action::Allow => libc::SECCOMP_RET_ALLOW,
        Action::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
        Action::Supervise => libc::SECCOMP_RET_USER_NOTIF,
    };
    step(libc::BPF_RET, value)
}

pub(super) fn is_supported() -> bool {
    // SAFETY: the kernel only reads the action, to say whether it knows it.
    let known = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &libc::SECCOMP_RET_ERRNO,
        )
    };
    known == 0 && ARCHITECTURE.is_some()
}

/// Filters the calling thread. It neither allocates nor locks.
pub(super) fn install(filter: &[sock_filter], listen: bool) -> io::Result<Option<OwnedFd>> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Once we have taken up a call, a signal must not make it start over.
    let listening =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if listen { listening } else { 0 };
    // SAFETY: the kernel copies `program`. Asked for a listener, it returns a new descriptor.
    unsafe {
        match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
            ..0 => Err(io::Error::last_os_error()),
            listener => Ok(listen.then(|| OwnedFd::from_raw_fd(listener as i32))),
        }
    }
}
