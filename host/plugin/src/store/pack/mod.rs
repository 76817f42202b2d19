//! A pack is a Claude Code plugin. It has no code for the host to run, only parts for others to use.

pub(crate) mod files;
pub(crate) mod json;
pub(crate) mod parts;
pub(crate) mod runs;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::files::{PackFiles, is_unpinned};
use self::parts::Parts;
use super::cache::Cache;
use super::code::index_of;
use super::walk::{Tree, tree_without};

pub(crate) const MANIFEST: &str = ".claude-plugin/plugin.json";
pub(crate) const RECORD: &str = ".claude-plugin/tellin.json";

/// Any of these makes a pack of a folder that has no manifest.
const USUAL_PARTS: [&str; 7] =
    ["commands", "skills", "agents", "SKILL.md", "hooks/hooks.json", ".mcp.json", ".lsp.json"];

/// A file's times may be this coarse, so a younger file could change again with no trace.
const CLOCK_TICK_SECONDS: i64 = 2;

/// What installing adds to a pack, so that its folder alone describes it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub version: u32,
    /// Its entry in a marketplace, without the source.
    pub entry: Value,
    /// Whether that entry's source is the whole marketplace.
    pub is_whole_marketplace: bool,
    /// Each file that could not be installed, and why.
    pub left_out: Vec<(String, String)>,
}

impl Record {
    pub(crate) const VERSION: u32 = 1;
}

/// Whether the folder says that it is a pack.
pub(crate) fn is_marked(folder: &Path) -> bool {
    [RECORD, MANIFEST].iter().any(|name| folder.join(name).is_file())
}

pub(crate) fn is_pack(folder: &Path) -> bool {
    let has_parts = || USUAL_PARTS.iter().any(|name| folder.join(name).exists());
    is_marked(folder) || index_of(folder).is_none() && has_parts()
}

/// Its digest and its parts. With a cache, no file is opened unless one has changed.
pub(super) fn read(folder: &Path, cache: Option<&Cache>) -> io::Result<(String, Parts)> {
    // With the slash, a link to the folder is followed.
    let folder = folder.join("");
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
    let entries = tree_without(&folder, is_unpinned)?;
    let cache = cache.map(|cache| (cache, format!("pack {}", folder.display()), stamp(&entries)));
    if let Some((cache, key, stamp)) = &cache
        && let Some(Ok(known)) = cache.script(key).get(stamp).map(|it| serde_json::from_slice(it))
    {
        return Ok(known);
    }
    let files = PackFiles::of(&folder, &entries)?;
    let read = (files.digest(), Parts::of(&files).map_err(io::Error::other)?);
    let is_settled = entries.iter().all(|(_, file)| file.ctime() + CLOCK_TICK_SECONDS < now);
    if let Some((cache, key, stamp)) = cache.filter(|_| is_settled) {
        cache.store_script(&key, &[(stamp, serde_json::to_vec(&read)?)].into());
    }
    Ok(read)
}

/// Differs after any change to the files, since no program can set a change time back. It also
/// differs between releases, which may read the same files otherwise.
fn stamp(entries: &Tree) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for (path, file) in entries {
        hasher.update(path.as_os_str().as_encoded_bytes()).update(&[0]);
        for number in [file.ino(), file.len(), file.ctime() as u64, file.ctime_nsec() as u64] {
            hasher.update(&number.to_le_bytes());
        }
    }
    hasher.finalize().to_string()
}
