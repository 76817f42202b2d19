//! Answers the calls that one command's filter suspends. Whatever the kernel would not allow is
//! done here, with arguments that were copied once and files that are held open, so a process gains
//! nothing by changing its memory, descriptors or links after a check.
#![allow(unsafe_code, reason = "seccomp's notifications have no safe interface")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::call::{Answer, Call, Outcome, errno};
use super::linux::drop_capabilities;
use super::{Confinement, files, metadata, net, terminals};
use crate::Gate;

/// Runs the supervisor on the caller's processor, which spares each call two migrations (Linux 6.6).
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// A command and all that it started.
#[derive(Clone)]
pub(super) struct Command {
    pub confinement: Arc<Confinement>,
    pub gate: Arc<dyn Gate>,
    pub runtime: Handle,
    /// Cancelled once its last process is gone.
    pub ended: CancellationToken,
}

impl Command {
    /// Runs what has to wait in a thread of its own, which has no more rights than this one.
    pub(super) fn beside(&self, work: impl FnOnce(&Command) + Send + 'static) -> Result<(), Errno> {
        let slot = self.confinement.servers.slot()?;
        let command = self.clone();
        let thread = std::thread::Builder::new().name("waiting call".into()).spawn(move || {
            work(&command);
            drop(slot);
        });
        thread.map(drop).map_err(errno)
    }
}

/// The threads that answer commands' calls, one for each command that runs. The last to finish
/// waits for the next command, since starting a thread would hold up that one's first call.
#[derive(Default)]
pub(crate) struct Supervisors {
    idle: Arc<Mutex<Option<Sender<Job>>>>,
}

type Job = (OwnedFd, Command);

impl Supervisors {
    /// Answers calls until the last process under this filter is gone. If that cannot begin, the
    /// listener closes, and the kernel fails the calls.
    pub(super) fn serve(
        &self,
        listener: OwnedFd,
        confinement: Arc<Confinement>,
        gate: Arc<dyn Gate>,
    ) {
        let ended = CancellationToken::new();
        let command = Command { confinement, gate, runtime: Handle::current(), ended };
        if let Some(idle) = self.idle.lock().take() {
            idle.send((listener, command)).ok();
            return;
        }
        let idle = Arc::downgrade(&self.idle);
        let thread = std::thread::Builder::new().name("supervisor".into());
        thread.spawn(move || take_jobs((listener, command), &idle)).ok();
    }
}

fn take_jobs(mut job: Job, idle: &Weak<Mutex<Option<Sender<Job>>>>) -> Option<()> {
    // The thread acts for commands, so it has no more rights than they have.
    drop_capabilities().ok()?;
    // A signal that interrupted the handing over of a file would let the call return without it.
    // SAFETY: the set is filled before it is read.
    unsafe {
        let mut all = std::mem::MaybeUninit::uninit();
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
    }
    loop {
        let (listener, command) = job;
        answer_all(&Arc::new(listener), &command).ok();
        drop(command);
        let (sender, next) = mpsc::channel();
        *idle.upgrade()?.lock() = Some(sender);
        job = next.recv().ok()?;
    }
}

fn answer_all(listener: &Arc<OwnedFd>, command: &Command) -> io::Result<()> {
    let _ends = command.ended.drop_guard_ref();
    // SAFETY: the request takes only flags.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    loop {
        let mut waiting = [PollFd::new(listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
        if waiting[0].revents().contains(PollFlags::IN) {
            if let Some(call) = Call::receive(listener) {
                deliver(&call, command, carry_out(&call, command));
            }
        } else if waiting[0].revents().contains(PollFlags::HUP) {
            return Ok(());
        }
    }
}

fn carry_out(call: &Call, command: &Command) -> Outcome {
    match call.number {
        libc::SYS_connect => net::connect(call, command),
        libc::SYS_listen => net::listen(call, command),
        libc::SYS_socket => net::udp::mute_socket(call),
        libc::SYS_sendto => net::udp::send_to(call, command),
        libc::SYS_ioctl => terminals::open_peer(call),
        _ => files::carry_out(call, command).unwrap_or_else(|| metadata::change(call, command)),
    }
}

fn deliver(call: &Call, command: &Command, outcome: Outcome) {
    let delivered = outcome.and_then(|answer| match answer {
        Answer::Done | Answer::Proceed => {
            call.reply(Ok(()), matches!(answer, Answer::Proceed));
            Ok(())
        }
        Answer::File { file, close_on_exec } => call.hand_over(&file, close_on_exec, None),
        Answer::Later(work) => {
            let call = call.clone();
            command.beside(move |command| deliver(&call, command, work(&call, command)))
        }
    });
    if delivered.is_err() {
        call.reply(delivered, false);
    }
}
