//! A session's images and before-images, each stored once under its hash, and its children's logs.

use std::path::PathBuf;
use std::{fs, io};

use tellin_base::private::{self, Survives};

use crate::Store;

#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
}

impl Blobs {
    /// The folder is made by the first `put`.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// The logs of the session's children lie here too, so that they are forked and deleted with it.
    pub fn children(&self) -> Store {
        Store::at(self.folder.clone())
    }

    /// The name under which `put` stores these bytes.
    pub fn hash(bytes: &[u8]) -> String {
        blake3::hash(bytes).to_hex().to_string()
    }

    /// Where a blob is stored.
    pub fn path(&self, hash: &str) -> PathBuf {
        self.folder.join(hash)
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<String> {
        let hash = Self::hash(bytes);
        let path = self.folder.join(&hash);
        if !path.exists() {
            private::replace(&path, bytes, Survives::Crash)?;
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
        private::create_folder(&other.folder)?;
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let target = other.folder.join(entry.file_name());
            fs::hard_link(entry.path(), &target)
                .or_else(|_| fs::copy(entry.path(), &target).map(drop))?;
        }
        Ok(())
    }
}
