//! JSON files that have a version, and that several processes may change at once.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Result, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::blocking::step_aside;
use crate::private::{self, Survives};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

/// A missing file reads as the default.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        error!("{} cannot be read: {cause}. Repair or delete it.", path.display())
    };
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        other => other.map_err(|error| unreadable(&error))?,
    };
    let text = text.trim_start_matches('\u{feff}');
    let header: Versioned<()> = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
    if header.version != VERSION {
        return Err(error!(
            "{} has version {}, and this tellin reads version {VERSION}. Upgrade tellin.",
            path.display(),
            header.version
        ));
    }
    serde_json::from_str(text).map_err(|error| unreadable(&error))
}

/// Reads, changes and replaces the file, while other processes wait their turn.
pub fn update<T>(path: &Path, change: impl FnOnce(&mut T)) -> Result<()>
where
    T: Serialize + DeserializeOwned + Default,
{
    let unsaved = |error: io::Error| error!("{} cannot be saved: {error}", path.display());
    step_aside(|| {
        let _lock = lock(path).map_err(unsaved)?;
        let mut body = read(path)?;
        change(&mut body);
        let json = serde_json::to_vec_pretty(&Versioned { version: VERSION, body });
        let json = json.map_err(|error| unsaved(error.into()))?;
        private::replace(path, &json, Survives::PowerCut).map_err(unsaved)
    })
}

/// Makes the file's folder, and holds the lock that stands for the file until dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    private::create_folder(path.parent().unwrap_or(Path::new(".")))?;
    let file = File::create(path.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

/// As [`lock`], off the runtime's threads. Whoever replaces a sign-in's tokens holds this, in
/// whatever process, from reading the old to saving the new.
pub async fn lock_tokens(path: PathBuf) -> Result<File> {
    /// Longer than a renewal can take.
    const PATIENCE: Duration = Duration::from_secs(90);
    let shown = path.display().to_string();
    let locking = tokio::task::spawn_blocking(move || lock(&path));
    let locked = tokio::time::timeout(PATIENCE, locking).await.map_err(|_| {
        error!("Another tellin has long been renewing the sign-in."; "Resume or end it, and try again.")
    })?;
    let locked = locked.unwrap_or_else(|bug| Err(bug.into()));
    locked.map_err(|cause| error!("The sign-in at {shown} cannot be locked: {cause}."))
}
