//! What a checkpoint says of one folder, and its stored form.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;

use crate::store::{Content, Id, damaged};

/// What stands at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Node {
    File {
        mode: u32,
        content: Content,
    },
    /// The content is its target.
    Link(Content),
    Folder {
        mode: u32,
    },
    /// There is no copy of it. A file's `stamp` changes when the file does.
    Omitted {
        why: Omission,
        is_folder: bool,
        stamp: u64,
    },
}

/// Why a checkpoint has no copy of something. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    /// Past the limit for one file.
    TooLarge = 0,
    /// Ignored by git, and past the limits for that.
    LargeAndIgnored = 1,
    /// Past the limits for the whole workspace, or the room on the disk.
    NoRoom = 2,
    Unreadable = 3,
    /// Build output or a dependency tree.
    Generated = 4,
    /// A socket, a FIFO, a device or another kind of file system.
    Special = 5,
    /// One of [`Options::excluded`](crate::Options::excluded).
    Excluded = 6,
}

impl Omission {
    const ALL: [Self; 7] = [
        Self::TooLarge,
        Self::LargeAndIgnored,
        Self::NoRoom,
        Self::Unreadable,
        Self::Generated,
        Self::Special,
        Self::Excluded,
    ];
}

impl Node {
    /// Whether it is a folder whose entries the checkpoint has.
    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn omission(&self) -> Option<Omission> {
        match self {
            Self::Omitted { why, .. } => Some(*why),
            _ => None,
        }
    }

    pub fn content(&self) -> Option<Content> {
        match self {
            Self::File { content, .. } | Self::Link(content) => Some(*content),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub name: OsString,
    pub node: Node,
    /// A digest of the file's status when it was read, or [`NO_STAMP`].
    pub stamp: u64,
    /// For a folder.
    pub inside: Inside,
}

/// Matches no file, which is therefore read again.
pub(crate) const NO_STAMP: u64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Inside {
    pub listing: Content,
    pub totals: Totals,
    pub is_ignored: bool,
}

/// Sums over a folder, to any depth.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub entries: u64,
    pub bytes: u64,
    pub omitted: u64,
}

impl Totals {
    pub(crate) fn of(entries: &[Entry]) -> Self {
        let mut sum = Self::default();
        for Entry { node, inside, .. } in entries {
            sum.entries += 1 + inside.totals.entries;
            sum.bytes += inside.totals.bytes + node.content().map_or(0, |content| content.size);
            sum.omitted += inside.totals.omitted + u64::from(node.omission().is_some());
        }
        sum
    }
}

impl Entry {
    pub(crate) fn new(name: impl Into<OsString>, node: Node) -> Self {
        Self { name: name.into(), node, stamp: NO_STAMP, inside: Inside::default() }
    }
}

/// Entries are sorted by name.
pub(crate) fn find<'a>(entries: &'a [Entry], name: &OsStr) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| entry.name.as_os_str().cmp(name)).ok().map(|at| &entries[at])
}

const FILE: u8 = 0;
const LINK: u8 = 1;
const FOLDER: u8 = 2;
const OMITTED: u8 = 3;

/// Each entry is its name, a NUL, its kind and that kind's fields, with numbers in little-endian.
pub(crate) fn encode(entries: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * 56);
    let put_content = |bytes: &mut Vec<u8>, content: Content| {
        bytes.extend_from_slice(&content.id.0);
        bytes.extend_from_slice(&content.size.to_le_bytes());
    };
    for Entry { name, node, stamp, inside } in entries {
        bytes.extend_from_slice(name.as_bytes());
        match *node {
            Node::File { mode, content } => {
                bytes.extend_from_slice(&[0, FILE]);
                bytes.extend_from_slice(&(mode as u16).to_le_bytes());
                put_content(&mut bytes, content);
                bytes.extend_from_slice(&stamp.to_le_bytes());
            }
            Node::Link(content) => {
                bytes.extend_from_slice(&[0, LINK]);
                put_content(&mut bytes, content);
            }
            Node::Folder { mode } => {
                bytes.extend_from_slice(&[0, FOLDER, inside.is_ignored.into()]);
                bytes.extend_from_slice(&(mode as u16).to_le_bytes());
                put_content(&mut bytes, inside.listing);
                for total in [inside.totals.entries, inside.totals.bytes, inside.totals.omitted] {
                    bytes.extend_from_slice(&total.to_le_bytes());
                }
            }
            Node::Omitted { why, is_folder, stamp } => {
                bytes.extend_from_slice(&[0, OMITTED, why as u8, is_folder.into()]);
                bytes.extend_from_slice(&stamp.to_le_bytes());
            }
        }
    }
    bytes
}

pub(crate) fn decode(bytes: &[u8]) -> io::Result<Vec<Entry>> {
    let mut reader = Reader(bytes);
    let mut entries = Vec::new();
    while !reader.0.is_empty() {
        entries.push(reader.entry().ok_or_else(damaged)?);
    }
    Ok(entries)
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn entry(&mut self) -> Option<Entry> {
        let name = self.0.split_off(..self.0.iter().position(|byte| *byte == 0)?)?;
        let mut stamp = NO_STAMP;
        let mut inside = Inside::default();
        let node = match self.take()? {
            [0, FILE] => {
                let node = Node::File { mode: self.mode()?, content: self.content()? };
                stamp = self.number()?;
                node
            }
            [0, LINK] => Node::Link(self.content()?),
            [0, FOLDER] => {
                inside.is_ignored = self.take()? == [1];
                let mode = self.mode()?;
                inside.listing = self.content()?;
                inside.totals.entries = self.number()?;
                inside.totals.bytes = self.number()?;
                inside.totals.omitted = self.number()?;
                Node::Folder { mode }
            }
            [0, OMITTED] => {
                let [why, is_folder] = self.take()?;
                let why = *Omission::ALL.get(usize::from(why))?;
                Node::Omitted { why, is_folder: is_folder == 1, stamp: self.number()? }
            }
            _ => return None,
        };
        Some(Entry { name: OsStr::from_bytes(name).into(), node, stamp, inside })
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn mode(&mut self) -> Option<u32> {
        Some(u16::from_le_bytes(self.take()?).into())
    }

    fn number(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn content(&mut self) -> Option<Content> {
        Some(Content { id: Id(self.take()?), size: self.number()? })
    }
}
