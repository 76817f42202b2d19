//! What a user can send with a bug report: the debug log, and the report of a panic.
//!
//! Trace kinds, names, sizes and times. Never trace a header, an address or the text of a message.

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::{Error, Result, error, private};

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Has panics leave a report in `folder` and, given the value of `TELLIN_LOG`, starts a log there.
pub fn start(folder: PathBuf, level: Option<&str>) -> Result<()> {
    let folder = FOLDER.get_or_init(|| folder);
    std::panic::set_hook(Box::new(|panic| {
        writeln!(io::stderr(), "{}", crate::sanitise::sanitise(&report(panic))).ok();
    }));
    let Some(level) = level.filter(|level| !level.is_empty()) else { return Ok(()) };
    let level: LevelFilter = level.parse().map_err(|_| {
        Error::usage(format!("TELLIN_LOG cannot be \"{level}\"."))
            .with_hint("Use debug, warn or off.")
    })?;
    if level == LevelFilter::OFF {
        return Ok(());
    }
    let (file, _) = open(folder, "log").map_err(
        |cause| error!("Cannot write a log in {}: {cause}.", folder.display(); "Unset TELLIN_LOG."),
    )?;
    // Libraries trace whole requests, keys included.
    let ours = Targets::new().with_target("tellin", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::sync::Arc::new(file));
    let subscriber = tracing_subscriber::registry().with(lines).with(ours);
    tracing::subscriber::set_global_default(subscriber).map_err(Error::new)
}

/// Saves a report of a panic, and gives what to tell the user.
pub fn report(panic: &dyn std::fmt::Display) -> String {
    let saved = FOLDER.get().and_then(|folder| {
        let (mut file, path) = open(folder, "panic.txt").ok()?;
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        let version = env!("CARGO_PKG_VERSION");
        writeln!(file, "tellin {version} on {os} {arch}\n{panic}\n{}", Backtrace::force_capture())
            .ok()?;
        Some(path)
    });
    match saved {
        Some(path) => format!(
            "tellin hit a bug: it {panic}\nPlease read {} and send it with a report.",
            path.display()
        ),
        None => format!("tellin hit a bug: it {panic}\nPlease report it."),
    }
}

fn open(folder: &Path, extension: &str) -> io::Result<(File, PathBuf)> {
    private::create_folder(folder)?;
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let path = folder.join(format!("{seconds}-{}.{extension}", std::process::id()));
    Ok((File::options().create(true).append(true).mode(0o600).open(&path)?, path))
}
