//! Starts a child. On Linux it shares our memory until `exec`, as with `posix_spawn`, so the cost
//! does not grow with the session; `std` would copy it all in order to run the sandbox's set-up.
#![allow(unsafe_code, reason = "there is no safe way to run code between clone and exec")]

use std::io;

use rustix::process::Pid;

use super::Launch;

/// The child and its descendants bear `mark`.
#[cfg(target_os = "linux")]
pub(super) fn start(launch: Launch, mark: Option<u64>) -> io::Result<Pid> {
    linux::start(&launch, mark)
}

#[cfg(target_os = "linux")]
pub(super) fn mark_of(pid: i32) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit, the call only fills in the present one.
    let failed = unsafe { libc::prlimit(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    (failed == 0).then_some(limit.rlim_cur)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start(launch: Launch, _: Option<u64>) -> io::Result<Pid> {
    use std::os::unix::process::CommandExt;

    if let Some(confined) = launch.confinement {
        match *confined.confinement {}
    }
    let [stdin, stdout, stderr] = launch.stdio;
    let mut command = std::process::Command::new(launch.program);
    command.args(launch.args).env_clear().envs(launch.env).current_dir(launch.cwd);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let lead_session = || {
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()).ok();
        Ok(())
    };
    // SAFETY: both calls are safe between fork and exec.
    unsafe { command.pre_exec(lead_session) };
    Ok(Pid::from_child(&command.spawn()?))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::convert::Infallible;
    use std::ffi::{CString, c_char, c_int, c_void};
    use std::mem::MaybeUninit;
    use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::sync::atomic::{AtomicI32, Ordering};
    use std::{io, iter, ptr};

    use rustix::process::{Pid, Resource, Rlimit, WaitOptions};

    use super::Launch;

    /// In 16-byte words, which also gives the stack its alignment.
    const STACK_WORDS: usize = 4096;

    /// All that the child needs, prepared here because it must not allocate.
    struct Plan<'a> {
        launch: &'a Launch<'a>,
        mark: Option<u64>,
        cwd: CString,
        argv: Vec<*const c_char>,
        envp: Vec<*const c_char>,
        errno: AtomicI32,
        /// The descriptor that entering the sandbox gave, or -1.
        listener: AtomicI32,
    }

    pub(super) fn start(launch: &Launch, mark: Option<u64>) -> io::Result<Pid> {
        let program = launch.program.as_os_str().as_bytes();
        let args = iter::once(program).chain(launch.args.iter().map(|arg| arg.as_bytes()));
        let args = args.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let env = launch.env.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
        let env = env.map(|pair| CString::new(pair.join(&b'='))).collect::<Result<Vec<_>, _>>()?;
        let pointers = |texts: &[CString]| {
            texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
        };
        let plan = Plan {
            launch,
            mark,
            cwd: CString::new(launch.cwd.as_os_str().as_bytes())?,
            argv: pointers(&args),
            envp: pointers(&env),
            errno: AtomicI32::new(0),
            listener: AtomicI32::new(-1),
        };
        // A confined child shares our descriptors at first, so that its listener becomes ours.
        let shared = if launch.confinement.is_some() { libc::CLONE_FILES } else { 0 };
        let mut stack = Box::<[u128]>::new_uninit_slice(STACK_WORDS);

        // SAFETY: CLONE_VFORK suspends this thread until the child execs or exits, so `plan` and
        // `stack` outlive their use. Signals are blocked meanwhile, so that none of our handlers
        // runs in the child while it shares our memory.
        let (pid, error) = unsafe {
            let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
            let pid = libc::clone(
                child,
                stack.as_mut_ptr_range().end.cast(),
                libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | shared,
                ptr::from_ref(&plan).cast_mut().cast(),
            );
            let error = io::Error::last_os_error();
            libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut());
            (pid, error)
        };
        let pid = Pid::from_raw(pid.max(0)).ok_or(error)?;
        if let (Some(confinement), listener @ 0..) =
            (launch.confinement, plan.listener.load(Ordering::Acquire))
        {
            // SAFETY: the child opened it in our table, and gave it up.
            confinement.supervise(unsafe { OwnedFd::from_raw_fd(listener) });
        }
        match plan.errno.load(Ordering::Acquire) {
            0 => Ok(pid),
            errno => {
                rustix::process::waitpid(Some(pid), WaitOptions::empty())?;
                Err(io::Error::from_raw_os_error(errno))
            }
        }
    }

    extern "C" fn child(plan: *mut c_void) -> c_int {
        // SAFETY: `start` passes its `Plan`, and waits.
        let plan = unsafe { &*plan.cast::<Plan>() };
        let Err(error) = exec(plan);
        plan.errno.store(error.raw_os_error().unwrap_or(libc::EINVAL), Ordering::Release);
        127
    }

    fn exec(plan: &Plan) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        if plan.mark.is_some() {
            // This fails inside another tellin's sandbox, whose mark the child then keeps.
            let limit = Rlimit { current: plan.mark, maximum: plan.mark };
            rustix::process::setrlimit(Resource::Locks, limit).ok();
        }
        if let Some(confined) = plan.launch.confinement {
            if let Some(listener) = confined.confinement.enter()? {
                plan.listener.store(listener.into_raw_fd(), Ordering::Release);
            }
            // Containers often forbid `unshare`, which this stands in for.
            let (none, unshare) = (u32::MAX, libc::CLOSE_RANGE_UNSHARE);
            // SAFETY: it closes nothing, and gives the child its own copy of the table.
            if unsafe { libc::syscall(libc::SYS_close_range, none, none, unshare) } != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        // Rust opens 0, 1 and 2 before `main`, so none of these is overwritten before its turn.
        let [stdin, stdout, stderr] = &plan.launch.stdio;
        rustix::stdio::dup2_stdin(stdin)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        rustix::process::ioctl_tiocsctty(stdin).ok();
        rustix::process::chdir(&*plan.cwd)?;
        // SAFETY: these calls neither allocate nor lock, the child has its own tables of
        // descriptors and handlers, and both lists end in a null pointer.
        unsafe {
            // A descriptor that tellin itself inherited would be a way out of the sandbox.
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
            libc::execve(plan.argv[0], plan.argv.as_ptr(), plan.envp.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}
