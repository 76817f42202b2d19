//! A child and everything that it started, ended as one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep};

use super::watchdog::Watchdog;
use super::{Exit, Launch, launch};

/// How long processes get between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// The kernel says nothing when a grandchild ends, so a group that is being ended is asked,
/// soon at first and then this often.
const RECHECK: Duration = Duration::from_millis(100);

/// The leader is reaped only in `end`. Until then its id cannot pass to a stranger, whom our
/// signals would hit; after that, the members that remain hold the id.
pub(super) struct Group {
    leader: Pid,
    /// Only a confined command has one. Any other may start a daemon or an editor that should stay.
    mark: Option<u64>,
    watchdog: Arc<Mutex<Watchdog>>,
    child_changed: unix::Signal,
    reaped: bool,
}

impl Group {
    pub(super) fn start(launch: Launch, watchdog: Arc<Mutex<Watchdog>>) -> io::Result<Self> {
        let child_changed = unix::signal(SignalKind::child())?;
        let mark = launch.confinement.map(|_| watchdog.lock().new_mark());
        let leader = launch::start(launch, mark)?;
        watchdog.lock().set_running(leader, true);
        Ok(Self { leader, mark, watchdog, child_changed, reaped: false })
    }

    pub(super) async fn leader_exit(&mut self) -> Exit {
        loop {
            if let Some(exit) = self.wait(WaitIdOptions::NOWAIT) {
                return exit;
            }
            self.child_changed.recv().await;
        }
    }

    /// Returns whether anything was still running.
    pub(super) async fn end(&mut self) -> bool {
        let mut family = Family::of(self.leader, self.mark);
        let reaped = self.wait(WaitIdOptions::empty()).is_some();
        let running = (!reaped || family.may_remain()) && family.signal(Some(Signal::TERM));
        if running {
            // A stopped process acts on TERM only once it runs again.
            family.signal(Some(Signal::CONT));
            let start = Instant::now();
            // Even KILL does not end a process that is stuck in the kernel, so waiting has a limit.
            while start.elapsed() < 2 * GRACE {
                sleep(start.elapsed().min(RECHECK)).await;
                self.wait(WaitIdOptions::empty());
                if !family.signal((start.elapsed() >= GRACE).then_some(Signal::KILL)) {
                    break;
                }
            }
        }
        self.wait(WaitIdOptions::empty());
        running
    }

    fn wait(&mut self, options: WaitIdOptions) -> Option<Exit> {
        if self.reaped {
            return None;
        }
        let flags = options | WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        let status = rustix::process::waitid(WaitId::Pid(self.leader), flags).ok()??;
        self.reaped = options.is_empty();
        let signal = status.terminating_signal().map(Exit::Signal);
        status.exit_status().map(Exit::Code).or(signal)
    }
}

impl Drop for Group {
    /// Reached with processes alive only when the runtime goes away, as in a panic.
    fn drop(&mut self) {
        if !self.reaped {
            Family::of(self.leader, self.mark).signal(Some(Signal::KILL));
        }
        self.watchdog.lock().set_running(self.leader, false);
    }
}

/// The leader's session, the sessions that its descendants began, and whatever bears its mark.
/// Programs such as `timeout` leave the process group, so on Linux the group alone is not enough.
#[cfg(target_os = "linux")]
struct Family {
    sessions: Vec<i32>,
    mark: Option<u64>,
}

#[cfg(target_os = "linux")]
impl Family {
    fn of(leader: Pid, mark: Option<u64>) -> Self {
        Self { sessions: vec![leader.as_raw_nonzero().get()], mark }
    }

    fn includes(&self, process: &Living) -> bool {
        self.sessions.contains(&process.session) || self.mark.is_some() && self.mark == process.mark
    }

    /// A quick test, once the leader is gone, that spares most commands the search of `/proc`.
    fn may_remain(&self) -> bool {
        let leader = self.sessions[0];
        let last_pid = || {
            std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse::<i32>().ok()
        };
        let Some(newest) = last_pid().filter(|pid| (0..64).contains(&(pid - leader))) else {
            return true;
        };
        Pid::from_raw(leader).is_some_and(|id| rustix::process::test_kill_process_group(id).is_ok())
            || (leader + 1..=newest).filter_map(Living::read).any(|other| self.includes(&other))
            // One of those may have forked and exited meanwhile.
            || newest != leader && last_pid() != Some(newest)
    }

    /// Signals every living member, and returns whether there was one.
    fn signal(&mut self, signal: Option<Signal>) -> bool {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others: Vec<Living> = pids.filter_map(Living::read).collect();
        let mut members: Vec<i32> = Vec::new();
        while let Some(index) =
            others.iter().position(|other| self.includes(other) || members.contains(&other.parent))
        {
            let member = others.swap_remove(index);
            if !self.sessions.contains(&member.session) {
                self.sessions.push(member.session);
            }
            members.push(member.pid);
        }
        if let Some(signal) = signal {
            for pid in members.iter().copied().filter_map(Pid::from_raw) {
                rustix::process::kill_process(pid, signal).ok();
            }
        }
        !members.is_empty()
    }
}

#[cfg(target_os = "linux")]
struct Living {
    pid: i32,
    parent: i32,
    session: i32,
    mark: Option<u64>,
}

#[cfg(target_os = "linux")]
impl Living {
    fn read(pid: i32) -> Option<Self> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name, in parentheses, can hold any byte.
        let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let mut fields = fields.split_whitespace();
        fields.next().filter(|state| *state != "Z")?;
        Some(Self {
            pid,
            parent: fields.next()?.parse().ok()?,
            session: fields.nth(1)?.parse().ok()?,
            mark: launch::mark_of(pid),
        })
    }
}

#[cfg(not(target_os = "linux"))]
struct Family(Pid);

#[cfg(not(target_os = "linux"))]
impl Family {
    fn of(leader: Pid, _: Option<u64>) -> Self {
        Self(leader)
    }

    fn may_remain(&self) -> bool {
        true
    }

    fn signal(&mut self, signal: Option<Signal>) -> bool {
        match signal {
            Some(signal) => rustix::process::kill_process_group(self.0, signal).is_ok(),
            None => rustix::process::test_kill_process_group(self.0).is_ok(),
        }
    }
}
