//! Temporary files that a killed process would leave among the user's own.
//!
//! While one exists, a link to it stands in a folder of ours, so the next start finds it without a
//! search. The file and its link are both called `.tellin-PID-RANDOM`.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::disk::remove_resolved;
use crate::private::create_folder;

const PREFIX: &str = ".tellin-";

static LINKS: OnceLock<PathBuf> = OnceLock::new();

/// Removes what dead processes left, and from now on keeps this one's links in `folder`.
pub fn clear_and_track(folder: PathBuf) {
    clear(LINKS.get_or_init(|| folder));
}

fn clear(links: &Path) {
    for link in fs::read_dir(links).into_iter().flatten().flatten() {
        let name = link.file_name();
        let owner = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-'));
        let Some(owner) = owner.and_then(|(pid, _)| Pid::from_raw(pid.parse::<i32>().ok()?.max(0)))
        else {
            continue;
        };
        // In a container, each run may get the same id.
        if owner != rustix::process::getpid() && test_kill_process(owner) != Err(Errno::SRCH) {
            continue;
        }
        let removed = fs::read_link(link.path())
            .and_then(|file| remove_resolved(&file.with_file_name(&name)));
        match removed {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(%error, ?name, "cannot remove a temporary file");
            }
            _ => drop(fs::remove_file(link.path())),
        }
    }
}

/// The name of a temporary file, which is tracked until this is dropped.
pub(crate) struct Temporary {
    name: String,
    link: Option<PathBuf>,
}

impl Temporary {
    pub(crate) fn beside(path: &Path) -> Self {
        let random = RandomState::new().hash_one(path);
        let name = format!("{PREFIX}{}-{random:016x}", std::process::id());
        let link = LINKS.get().and_then(|links| {
            let link = links.join(&name);
            let make = || symlink(path.with_file_name(&name), &link);
            // The write matters more than tidying up after it, so it goes ahead.
            make()
                .or_else(|_| create_folder(links).and_then(|()| make()))
                .inspect_err(|error| tracing::warn!(%error, "cannot track a temporary file"))
                .ok()?;
            Some(link)
        });
        Self { name, link }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            fs::remove_file(link).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_dead_process_left_is_cleared() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let links = root.join("links");
        clear_and_track(links.clone());
        let interrupted = Temporary::beside(&root.join("file"));
        let left = root.join(interrupted.name());
        fs::write(&left, "half").unwrap();
        std::mem::forget(interrupted);
        drop(Temporary::beside(&root.join("file")));
        assert_eq!(links.read_dir().unwrap().count(), 1);

        let plant = |pid: i32| {
            let name = format!("{PREFIX}{pid}-0");
            fs::write(root.join(&name), "half").unwrap();
            symlink(root.join(&name), links.join(&name)).unwrap();
            root.join(name)
        };
        let dead = plant(i32::MAX);
        let living = plant(std::os::unix::process::parent_id().max(1) as i32);
        clear(&links);
        assert_eq!([&left, &dead, &living].map(|file| file.exists()), [false, false, true]);
        assert_eq!(links.read_dir().unwrap().count(), 1);
    }
}
