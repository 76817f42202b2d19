//! The private temporary folder: commands' `TMPDIR`, and long output that was saved.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags};

/// Older files of saved output are deleted, which bounds the disk that they take.
const OUTPUTS_KEPT: u64 = 16;

pub(crate) struct Scratch {
    /// The only part that commands can write to.
    pub tmp: PathBuf,
    pub root: PathBuf,
    outputs: AtomicU64,
    /// The lock on `root` says that its tellin still runs.
    _locked: File,
}

/// Where all of a user's tellins keep their folders. Being one place, it can be hidden from all
/// their commands. It is not in `/tmp`, where hiding anything would slow every `open`.
pub(crate) fn usual_place() -> PathBuf {
    // Another user could have left a link under our name, so only the folder above is resolved.
    place_in(&fs::canonicalize("/var/tmp").unwrap_or_else(|_| "/var/tmp".into()))
}

fn place_in(folder: &Path) -> PathBuf {
    folder.join(format!("tellin-{}", rustix::process::geteuid().as_raw()))
}

impl Scratch {
    pub(crate) fn create(name: &OsStr) -> io::Result<Self> {
        let create_in = |place: &Path| {
            private_folder(place).ok();
            let found = place.symlink_metadata()?;
            let is_ours = found.is_dir() && found.uid() == rustix::process::geteuid().as_raw();
            if !is_ours || found.mode() & 0o022 != 0 {
                let reason = format!("{} is not yours alone; have it removed", place.display());
                return Err(io::Error::other(reason));
            }
            let root = place.canonicalize()?.join(name);
            private_folder(&root).map(|()| root)
        };
        let root =
            create_in(&usual_place()).or_else(|_| create_in(&place_in(&std::env::temp_dir())))?;
        let locked = File::open(&root)?;
        locked.try_lock()?;
        // Only from now on can the folder be taken for a dead run's.
        let tmp = root.join("tmp");
        fs::create_dir(&tmp)?;
        Ok(Self { tmp, root, outputs: AtomicU64::new(1), _locked: locked })
    }

    pub(crate) fn output_file(&self) -> io::Result<(File, PathBuf)> {
        let path = |number| self.root.join(format!("output-{number}.txt"));
        let number = self.outputs.fetch_add(1, Ordering::Relaxed);
        fs::remove_file(path(number.saturating_sub(OUTPUTS_KEPT))).ok();
        Ok((File::create_new(path(number))?, path(number)))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_scratch(&self.root);
    }
}

/// Removes the folders of runs that were killed.
pub(crate) fn clear_abandoned(place: &Path) {
    for root in fs::read_dir(place).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if root.join("tmp").exists()
            && let Ok(folder) = File::open(&root)
            && folder.try_lock().is_ok()
        {
            remove_scratch(&root);
        }
    }
}

/// `tmp` goes last, so that a removal which is cut short is taken up again.
fn remove_scratch(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name() != "tmp" {
            remove_tree(&entry.path());
        }
    }
    remove_tree(root);
}

fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Removes a file or folder, even one that holds read-only folders, as Go's caches do.
pub(crate) fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)).is_err() {
        make_writable(CWD, path).ok();
        fs::remove_dir_all(path).ok();
    }
}

/// It follows no link, since commands made what is here.
fn make_writable(
    parent: rustix::fd::BorrowedFd,
    name: impl rustix::path::Arg,
) -> rustix::io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    rustix::fs::fchmod(&folder, Mode::RWXU)?;
    for entry in Dir::read_from(&folder)?.flatten() {
        let name = entry.file_name();
        if name != c"."
            && name != c".."
            && rustix::fs::unlinkat(&folder, name, AtFlags::empty()).is_err()
        {
            make_writable(rustix::fd::AsFd::as_fd(&folder), name).ok();
        }
    }
    Ok(())
}
