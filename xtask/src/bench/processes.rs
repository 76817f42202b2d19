//! What the agent's processes use: those are all of this PID namespace but ourselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

fn all() -> impl Iterator<Item = (i32, PathBuf)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let numbered =
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())));
    numbered.filter(|(pid, _)| *pid != 1)
}

/// The sum of the fields of a `status` file whose names end in `name`.
fn status(folder: &Path, name: &str) -> f64 {
    let text = fs::read_to_string(folder.join("status")).unwrap_or_default();
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    let values = fields.filter(|(field, _)| field.ends_with(name));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<f64>().ok()).sum()
}

fn megabytes(field: &str) -> f64 {
    all().map(|(_, folder)| status(&folder, field)).sum::<f64>() * 1024.0 / 1e6
}

pub(super) fn resident_mb() -> f64 {
    megabytes("VmRSS")
}

pub(super) fn peak_mb() -> f64 {
    megabytes("VmHWM")
}

/// How often the living threads have left a processor.
pub(super) fn wake_ups() -> f64 {
    let threads = all().flat_map(|(_, folder)| fs::read_dir(folder.join("task"))).flatten();
    threads.flatten().map(|thread| status(&thread.path(), "ctxt_switches")).sum()
}

/// The processor time of the living processes so far.
pub(super) fn cpu_ms() -> f64 {
    all().map(|(pid, _)| cpu_ms_of(pid)).sum()
}

#[allow(unsafe_code, reason = "/proc counts in hundredths of a second, which is too coarse")]
fn cpu_ms_of(pid: i32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls only write through the pointers, which are to locals.
    unsafe {
        if libc::clock_getcpuclockid(pid, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

/// The processor time of the processes that have ended and been waited for.
#[allow(unsafe_code, reason = "/proc counts in hundredths of a second, which is too coarse")]
pub(super) fn ended_cpu_ms() -> f64 {
    // SAFETY: any bytes make a `rusage`, and the call only writes through the pointer to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    ms(usage.ru_utime) + ms(usage.ru_stime)
}

/// The share of one processor that is used over the next `period`.
pub(super) fn cpu_percent(period: Duration) -> f64 {
    let (before, start) = (cpu_ms(), Instant::now());
    std::thread::sleep(period);
    (cpu_ms() - before) / 10.0 / start.elapsed().as_secs_f64()
}

/// Waits, for half a minute at most, until the agent has gone quiet.
pub(super) fn settle() {
    (0..60).find(|_| cpu_percent(Duration::from_millis(500)) < 5.0);
}
