//! A session's images and before-images, each stored once under its hash.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
}

impl Blobs {
    /// The folder is made by the first `put`.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The name under which `put` stores these bytes.
    pub fn hash(bytes: &[u8]) -> String {
        blake3::hash(bytes).to_hex().to_string()
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<String> {
        let hash = Self::hash(bytes);
        let path = self.folder.join(&hash);
        if !path.exists() {
            create_private_folder(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            file.persist(path)?;
        }
        Ok(hash)
    }

    /// Fails unless the stored bytes still have this hash.
    pub fn get(&self, hash: &str) -> io::Result<Vec<u8>> {
        let expected = blake3::Hash::from_hex(hash).map_err(io::Error::other)?;
        let bytes = fs::read(self.folder.join(hash))?;
        if blake3::hash(&bytes) != expected {
            return Err(io::Error::other(format!("the stored copy {hash} is damaged")));
        }
        Ok(bytes)
    }

    /// Gives `other` every blob by hard links, so that deleting either session spares the other.
    pub fn share_with(&self, other: &Blobs) -> io::Result<()> {
        if !self.folder.exists() {
            return Ok(());
        }
        create_private_folder(&other.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let target = other.folder.join(entry.file_name());
            fs::hard_link(entry.path(), &target)
                .or_else(|_| fs::copy(entry.path(), &target).map(drop))?;
        }
        Ok(())
    }
}

/// Creates a folder, and its parents, that only the user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
