//! Reads a repository's objects, loose or packed. Whatever makes no sense is taken for missing.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::read::ZlibDecoder;
use tellin_base::disk::open_resolved;
use tellin_base::git::{hexadecimal, object_id, offset_number, tree_entry};

use super::Repository;

/// Only commits and trees are read.
const MAX_OBJECT: u64 = 16 << 20;
const MAX_DELTAS: usize = 256;
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;

/// Ids are in hexadecimal.
pub(super) struct Objects {
    folder: PathBuf,
    id_length: usize,
    /// Each pack's index, and the pack's path.
    packs: Vec<(File, PathBuf)>,
    read: HashMap<String, Option<Vec<u8>>>,
}

impl Objects {
    pub(super) fn of(repository: &Repository) -> Self {
        let folder = repository.common.join("objects");
        let files = std::fs::read_dir(folder.join("pack")).into_iter().flatten().flatten();
        let indexes =
            files.map(|file| file.path()).filter(|path| path.extension() == Some("idx".as_ref()));
        let packs = indexes
            .filter_map(|path| Some((open_resolved(&path).ok()?, path.with_extension("pack"))));
        Self {
            packs: packs.collect(),
            folder,
            id_length: repository.id_length(),
            read: HashMap::new(),
        }
    }

    pub(super) fn blob_id(&self, content: &[u8]) -> String {
        object_id("blob", content, self.id_length)
    }

    pub(super) fn loose_path(&self, id: &str) -> Option<PathBuf> {
        let is_id = id.len() == 2 * self.id_length && id.bytes().all(|it| it.is_ascii_hexdigit());
        is_id.then(|| self.folder.join(&id[..2]).join(&id[2..]))
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.loose_path(id).is_some_and(|path| {
            path.exists() || self.packs.iter().any(|it| self.find(&it.0, id).is_some())
        })
    }

    /// The values of a commit's field, such as `parent `.
    pub(super) fn fields(&mut self, commit: &str, field: &str) -> Vec<String> {
        let text = String::from_utf8_lossy(self.cached(commit).unwrap_or_default());
        let header = text.lines().take_while(|line| !line.is_empty());
        header.filter_map(|line| line.strip_prefix(field)).map(String::from).collect()
    }

    /// The id of what a commit has at a path.
    pub(super) fn id_at(&mut self, commit: &str, path: &Path) -> Option<String> {
        let id_length = self.id_length;
        let mut id = self.fields(commit, "tree ").pop()?;
        for name in path {
            id = tree_entry(self.cached(&id)?, name.as_bytes(), id_length)?.id;
        }
        Some(id)
    }

    fn cached(&mut self, id: &str) -> Option<&[u8]> {
        if !self.read.contains_key(id) {
            self.read.insert(id.into(), self.content(id, 0));
        }
        self.read.get(id)?.as_deref()
    }

    fn content(&self, id: &str, depth: usize) -> Option<Vec<u8>> {
        if let Ok(file) = open_resolved(&self.loose_path(id)?) {
            let mut object = inflate(file)?;
            let header = object.iter().position(|byte| *byte == 0)?;
            return Some(object.split_off(header + 1));
        }
        self.packs.iter().find_map(|(index, pack)| {
            let offset = self.find(index, id)?;
            self.packed(&open_resolved(pack).ok()?, offset, depth)
        })
    }

    /// Looks an id up in version 2 of a pack's index: 8 bytes, a running count for each first
    /// byte, the sorted ids, their checksums, their offsets, and the offsets that need 64 bits.
    fn find(&self, index: &File, id: &str) -> Option<u64> {
        const IDS: u64 = 8 + 256 * 4;
        let number = |at: u64| {
            let mut bytes = [0; 4];
            index.read_exact_at(&mut bytes, at).ok().map(|()| u64::from(u32::from_be_bytes(bytes)))
        };
        let first = u64::from_str_radix(id.get(..2)?, 16).ok()?;
        let mut low = if first == 0 { 0 } else { number(4 + first * 4)? };
        let mut high = number(8 + first * 4)?;
        let mut listed = vec![0; self.id_length];
        let place = loop {
            let middle = (low < high).then_some(low.midpoint(high))?;
            index.read_exact_at(&mut listed, IDS + middle * self.id_length as u64).ok()?;
            match hexadecimal(&listed).as_str().cmp(id) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => break middle,
                std::cmp::Ordering::Greater => high = middle,
            }
        };
        let count = number(IDS - 4)?;
        let offsets = IDS + count * (self.id_length as u64 + 4);
        match number(offsets + place * 4)? {
            short @ ..0x8000_0000 => Some(short),
            long => {
                let at = offsets + count * 4 + (long & 0x7fff_ffff) * 8;
                Some(number(at)? << 32 | number(at + 4)?)
            }
        }
    }

    fn packed(&self, mut pack: &File, offset: u64, depth: usize) -> Option<Vec<u8>> {
        let mut header = [0; 64];
        if depth > MAX_DELTAS || pack.read_at(&mut header, offset).ok()? == 0 {
            return None;
        }
        let mut at = 1 + header.iter().position(|byte| byte & 0x80 == 0)?;
        let base = match header[0] >> 4 & 7 {
            OFFSET_DELTA => {
                let distance = offset_number(&header, &mut at)? as u64;
                Some(self.packed(pack, offset.checked_sub(distance)?, depth + 1)?)
            }
            ID_DELTA => {
                let id = hexadecimal(header.get(at..at + self.id_length)?);
                at += self.id_length;
                Some(self.content(&id, depth + 1)?)
            }
            _ => None,
        };
        pack.seek(SeekFrom::Start(offset + at as u64)).ok()?;
        let data = inflate(pack)?;
        match base {
            Some(base) => apply_delta(&base, &data),
            None => Some(data),
        }
    }
}

fn inflate(source: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(source).take(MAX_OBJECT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// A delta is two sizes, and then instructions that copy from the base or insert their own bytes.
fn apply_delta(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    for _ in 0..2 {
        while delta.split_off_first()? & 0x80 != 0 {}
    }
    let mut result = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        if instruction & 0x80 == 0 {
            result.extend(delta.split_off(..usize::from(instruction))?);
            continue;
        }
        // Each bit says whether one byte of the offset, and then of the length, is there.
        let mut fields = 0u64;
        for bit in (0..7).filter(|bit| instruction >> bit & 1 == 1) {
            fields |= u64::from(*delta.split_off_first()?) << (8 * bit);
        }
        let start = fields as u32 as usize;
        let length = if fields >> 32 == 0 { 0x10000 } else { (fields >> 32) as usize };
        result.extend(base.get(start..)?.get(..length)?);
        if result.len() as u64 > MAX_OBJECT {
            return None;
        }
    }
    Some(result)
}
