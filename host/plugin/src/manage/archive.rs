//! A plugin in a zip file.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};
use tellin_base::{Result, error};

use super::{unwritable, write_pack};
use crate::contract::limits::SCRIPT_BYTES;
use crate::store::pack::files::{Kind, PackFiles};
use crate::store::pack::is_pack;
use crate::store::pack::json::inner_path;

/// Unpacks it as `folder`. Gives that, or the one folder in it that holds the plugin.
pub(super) fn unpack(zip: &[u8], sha256: Option<&str>, folder: &Path) -> Result<PathBuf> {
    let digest = ring::digest::digest(&ring::digest::SHA256, zip);
    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    if sha256.is_some_and(|pinned| !pinned.eq_ignore_ascii_case(&digest)) {
        return Err(error!(
            "It is refused: the download's SHA-256 is {digest}, not the one that its marketplace pins.";
            "Update the marketplace, or tell its owner."
        ));
    }
    let files = read(zip).map_err(|error| error!("The zip file cannot be read: {error:#}."))?;
    write_pack(folder, &files).map_err(unwritable(folder))?;
    let top = files.by_name.keys().next().and_then(|name| Some(name.split_once('/')?.0));
    let top = top.filter(|top| files.at(top).count() == files.by_name.len() && !is_pack(folder));
    Ok(top.map_or_else(|| folder.into(), |top| folder.join(top)))
}

fn read(zip: &[u8]) -> anyhow::Result<PackFiles> {
    let archive = ZipArchive::from_slice(zip)?;
    let mut files = PackFiles::default();
    for entry in archive.entries() {
        let entry = entry?;
        let written = entry.file_path().try_normalize()?;
        let name = inner_path(written.as_ref()).filter(|name| !name.starts_with("__MACOSX/"));
        let Some(name) = name.filter(|_| !entry.is_dir()) else { continue };
        anyhow::ensure!(!entry.mode().is_symlink(), "{name} is a link. Put a copy in its place");
        let stored = archive.get_entry(entry.wayfinder())?;
        let content: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::STORE => Box::new(stored.data()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stored.data())),
            other => anyhow::bail!("{name} is compressed with {other}, not Deflate"),
        };
        let mut bytes = Vec::new();
        io::copy(&mut stored.verifying_reader(content).take(SCRIPT_BYTES as u64 + 1), &mut bytes)?;
        let is_program = entry.mode().permissions() & 0o100 != 0;
        files.add(name, if is_program { Kind::Program } else { Kind::Plain }, bytes)?;
    }
    Ok(files)
}
