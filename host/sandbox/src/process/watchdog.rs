//! Ends our children if tellin dies with no chance to, as on SIGKILL. A small shell waits on a
//! pipe that only we hold, and acts when the pipe closes.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read, Write};

use rustix::process::{Pid, Signal, WaitOptions};

use super::{Environment, Launch, launch};

/// It sleeps until its input closes. Only then does it read descriptor 1, a pipe whose last line
/// lists the process groups that are running. `$1` is how our marks begin.
const SCRIPT: &str = r#"
read -r line
while read -r line; do groups=$line; done <&1
for signal in TERM KILL; do
  found=
  for group in $groups; do kill -s $signal -- "-$group" && found=1; done
  for file in $(grep -l "^Max file locks  *$1[0-9]\{9\} " /proc/[0-9]*/limits); do
    file=${file%/limits}
    kill -s $signal "${file#/proc/}" && found=1
  done
  [ "$found" ] && [ $signal = TERM ] || exit 0
  sleep 2
done
"#;

pub(super) struct Watchdog {
    shell: Pid,
    _lifeline: PipeWriter,
    list: (PipeReader, PipeWriter),
    /// How many bytes are in `list`.
    listed: usize,
    groups: BTreeSet<i32>,
    last_mark: u64,
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        // Nine digits that no other tellin has, followed by nine that count.
        let start = 100_000_000 + RandomState::new().hash_one(std::process::id()) % 800_000_000;
        let ((reader, _lifeline), list) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&list.0, true)?;
        rustix::io::ioctl_fionbio(&list.1, true)?;
        let null = File::options().write(true).open("/dev/null")?;
        let path = "/usr/bin:/bin:/run/current-system/sw/bin";
        let launch = Launch {
            program: "/bin/sh".as_ref(),
            args: &["-c", SCRIPT, "watchdog", &start.to_string()],
            env: &Environment::from([("PATH".into(), path.into())]),
            cwd: "/".as_ref(),
            stdio: [reader.into(), list.0.try_clone()?.into(), null.into()],
            confinement: None,
        };
        let shell = launch::start(launch, None)?;
        let last_mark = start * 1_000_000_000;
        Ok(Self { shell, _lifeline, list, listed: 0, groups: BTreeSet::new(), last_mark })
    }

    /// A number that tells one command's processes from all others. It is kept as their limit on
    /// file locks, which Linux does not enforce and every descendant inherits, however it detaches.
    pub(super) fn new_mark(&mut self) -> u64 {
        self.last_mark += 1;
        self.last_mark
    }

    pub(super) fn set_running(&mut self, group: Pid, is_running: bool) {
        let group = group.as_raw_nonzero().get();
        match is_running {
            true => self.groups.insert(group),
            false => self.groups.remove(&group),
        };
        let line: String = self.groups.iter().map(|group| format!("{group} ")).collect();
        // The old line is taken out only once the new one is in.
        if let Ok(length) = self.list.1.write((line + "\n").as_bytes()) {
            self.list.0.read_exact(&mut vec![0; std::mem::replace(&mut self.listed, length)]).ok();
        }
    }
}

impl Drop for Watchdog {
    /// Every running group holds the watchdog, so by now it has nothing to do.
    fn drop(&mut self) {
        rustix::process::kill_process(self.shell, Signal::KILL).ok();
        rustix::process::waitpid(Some(self.shell), WaitOptions::empty()).ok();
    }
}
