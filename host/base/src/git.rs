//! Git's formats, read without running git. `id_length` is 20 bytes, or 32 with SHA-256.

use std::path::{Path, PathBuf};

use ring::digest;

use crate::disk::read_resolved;
use crate::path::resolve;

/// The path that a one-line file, such as `commondir`, names, relative to the file's folder.
pub fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = String::from_utf8(read_resolved(file, 8192).ok()?).ok()?;
    let path = text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']);
    resolve(&file.parent()?.join(path)).ok().filter(|_| !path.contains('\0'))
}

/// A file or a submodule, as the index lists it.
pub struct IndexEntry<'a> {
    /// From the top of the working tree.
    pub name: &'a [u8],
    pub mode: u32,
    pub id: &'a [u8],
    /// The merge stage, and such marks as `--assume-unchanged`.
    pub flags: &'a [u8],
}

/// Reads versions 2 to 4 of the index. `None` means that it stopped where the bytes made no sense.
pub fn read_index(index: &[u8], id_length: usize, mut visit: impl FnMut(IndexEntry)) -> Option<()> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let is_compressed = number(4)? == 4;
    let mut at = 12;
    let mut name = Vec::new();
    for _ in 0..number(8)? {
        let start = at;
        let flags_at = start + 40 + id_length;
        let is_extended = index.get(flags_at)? & 0x40 != 0;
        at = flags_at + if is_extended { 4 } else { 2 };
        let flags = index.get(flags_at..at)?;
        // A compressed name says how much of the previous name's end to drop.
        let dropped = if is_compressed { offset_number(index, &mut at)? } else { name.len() };
        name.truncate(name.len().saturating_sub(dropped));
        let length = memchr::memchr(0, index.get(at..)?)?;
        name.extend(&index[at..at + length]);
        at += length + 1;
        if !is_compressed {
            at = start + (at - start).next_multiple_of(8);
        }
        let id = &index[start + 40..flags_at];
        visit(IndexEntry { name: &name, mode: number(start + 24)?, id, flags });
    }
    Some(())
}

/// Reads a number in what git calls the offset encoding, and moves `at` past it.
pub fn offset_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// The id, in hexadecimal, of an object of a kind such as `blob`.
pub fn object_id(kind: &str, content: &[u8], id_length: usize) -> String {
    let is_long = id_length == digest::SHA256_OUTPUT_LEN;
    let algorithm = if is_long { &digest::SHA256 } else { &digest::SHA1_FOR_LEGACY_USE_ONLY };
    let mut hash = digest::Context::new(algorithm);
    hash.update(format!("{kind} {}\0", content.len()).as_bytes());
    hash.update(content);
    hexadecimal(hash.finish().as_ref())
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file or a folder, as a tree lists it.
#[derive(PartialEq)]
pub struct TreeEntry {
    /// In octal.
    pub mode: String,
    pub id: String,
}

/// A tree is a list of `mode name`, a NUL and the bytes of an id.
pub fn tree_entry(mut tree: &[u8], name: &[u8], id_length: usize) -> Option<TreeEntry> {
    loop {
        let (label, rest) = tree.split_at(memchr::memchr(0, tree)?);
        let (id, rest) = rest[1..].split_at_checked(id_length)?;
        let (mode, listed) = label.split_at(memchr::memchr(b' ', label)?);
        if &listed[1..] == name {
            let mode = String::from_utf8_lossy(mode).into();
            return Some(TreeEntry { mode, id: hexadecimal(id) });
        }
        tree = rest;
    }
}
