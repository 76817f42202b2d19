//! The one file that holds a store's objects. It is only ever appended to, a block at a time.
//!
//! After [`HEADER`], each block is: the number of its objects and the length of its data, as
//! little-endian `u32`s; each object's id and `u32` length; the id of all that, as a checksum; and
//! the objects' bytes, as one zstd frame. An object never precedes one that it names, so a pack
//! that is cut at any block is whole.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};

use zstd::bulk::{Compressor, Decompressor};

use super::{Id, damaged};

const HEADER: &[u8] = b"tellin checkpoints 1\n";
const ROW: usize = Id::LENGTH + 4;
/// Small files compress far better, and sooner, together.
const BLOCK_BYTES: usize = 128 << 10;
const COMPRESSION_LEVEL: i32 = 1;
const CACHED_BLOCKS: usize = 8;
/// What is left free for the user's own work, unless that is over a twentieth of the disk.
const RESERVE: u64 = 64 << 20;
/// The block number of an object that is not written yet.
const PENDING: u32 = u32::MAX;

/// Listings have blocks of their own, so that reading a tree unpacks no file.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Files,
    Listings,
}

#[derive(Default)]
struct Block {
    table: Vec<u8>,
    data: Vec<u8>,
}

impl Block {
    fn rows(&self) -> impl Iterator<Item = (Id, usize)> {
        self.table
            .as_chunks::<ROW>()
            .0
            .iter()
            .map(|&[id @ .., a, b, c, d]| (Id(id), u32::from_le_bytes([a, b, c, d]) as usize))
    }

    fn objects(&self) -> impl Iterator<Item = (Id, &[u8])> {
        let mut rest = &self.data[..];
        self.rows().map_while(move |(id, length)| Some((id, rest.split_off(..length)?)))
    }
}

/// Where a block's compressed data lies.
struct Frame {
    start: u64,
    length: usize,
}

impl Frame {
    fn end(&self) -> u64 {
        self.start + self.length as u64
    }
}

pub(super) struct Pack {
    file: File,
    pub inode: u64,
    /// Whether it leaves room on the disk. An undo need not: it may be what frees the disk.
    pub keeps_reserve: bool,
    /// The end of the last block that was read or written.
    pub length: u64,
    /// Where each block starts.
    blocks: Vec<u64>,
    index: HashMap<Id, u32>,
    pending: [Block; 2],
    cache: VecDeque<(u32, Block)>,
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
}

impl Pack {
    /// It knows no object until [`Pack::catch_up`].
    pub(super) fn open(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() <= HEADER.len() as u64 {
            file.write_all_at(HEADER, 0)?;
        }
        let mut header = [0; HEADER.len()];
        file.read_exact_at(&mut header, 0)?;
        if header != HEADER {
            let message = "the checkpoints are in a format that this tellin does not know";
            return Err(io::Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Self {
            file,
            inode: metadata.ino(),
            keeps_reserve: false,
            length: HEADER.len() as u64,
            blocks: Vec::new(),
            index: HashMap::new(),
            pending: Default::default(),
            cache: VecDeque::new(),
            compressor: Compressor::new(COMPRESSION_LEVEL)?,
            decompressor: Decompressor::new()?,
        })
    }

    /// Takes in what other processes have appended, and cuts off what a crash left unfinished.
    /// Past `synced` a power cut may have left holes, so those blocks are checked in full.
    pub(super) fn catch_up(&mut self, synced: u64) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        while self.length < size {
            let read = self.read_table(self.length, size).and_then(|(mut block, frame)| {
                if frame.end() > synced {
                    self.unpack(&mut block, &frame)?;
                    if block.objects().any(|(id, bytes)| Id::of(bytes) != id) {
                        return Err(damaged());
                    }
                }
                Ok((block, frame))
            });
            match read {
                Ok((block, frame)) => self.note(&block, frame.end()),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return self.file.set_len(self.length);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn note(&mut self, block: &Block, end: u64) {
        let number = self.blocks.len() as u32;
        self.index.extend(block.rows().map(|(id, _)| (id, number)));
        self.blocks.push(self.length);
        self.length = end;
    }

    fn read_table(&self, start: u64, size: u64) -> io::Result<(Block, Frame)> {
        let read = |length: u64| {
            if start + length > size {
                return Err(damaged());
            }
            let mut bytes = vec![0; length as usize];
            self.file.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        let lead = read(8)?;
        let number = |index: usize| u32::from_le_bytes(lead.as_chunks().0[index]);
        let head = read(8 + u64::from(number(0)) * ROW as u64 + Id::LENGTH as u64)?;
        let frame = Frame { start: start + head.len() as u64, length: number(1) as usize };
        let (checked, checksum) = head.split_at(head.len() - Id::LENGTH);
        if Id::of(checked).0 != checksum || frame.end() > size {
            return Err(damaged());
        }
        Ok((Block { table: checked[8..].to_vec(), data: Vec::new() }, frame))
    }

    fn unpack(&mut self, block: &mut Block, frame: &Frame) -> io::Result<()> {
        let mut packed = vec![0; frame.length];
        self.file.read_exact_at(&mut packed, frame.start)?;
        let length = block.rows().map(|(_, length)| length).sum();
        let data = self.decompressor.decompress(&packed, length).ok();
        block.data = data.filter(|data| data.len() == length).ok_or_else(damaged)?;
        Ok(())
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.index.contains_key(&id)
    }

    pub(super) fn object_count(&self) -> usize {
        self.index.len()
    }

    /// Fails unless the stored bytes still have this id.
    pub(super) fn get(&mut self, id: Id) -> io::Result<&[u8]> {
        let missing = || io::Error::new(ErrorKind::NotFound, "its stored copy is missing");
        let number = *self.index.get(&id).ok_or_else(missing)?;
        let cached = self.cache.iter().position(|(cached, _)| *cached == number);
        let block = match cached.and_then(|at| self.cache.remove(at)) {
            Some((_, block)) => block,
            None => self.read_block(*self.blocks.get(number as usize).ok_or_else(missing)?)?,
        };
        self.cache.truncate(CACHED_BLOCKS - 1);
        self.cache.push_front((number, block));
        let found = self.cache[0].1.objects().find(|(listed, _)| *listed == id);
        found.map(|(_, bytes)| bytes).filter(|bytes| Id::of(bytes) == id).ok_or_else(damaged)
    }

    fn read_block(&mut self, start: u64) -> io::Result<Block> {
        let (mut block, frame) = self.read_table(start, self.length)?;
        self.unpack(&mut block, &frame)?;
        Ok(block)
    }

    /// The object can be read only after [`Pack::flush`].
    pub(super) fn put(&mut self, lane: Lane, bytes: &[u8]) -> io::Result<Id> {
        let id = Id::of(bytes);
        if !self.has(id) {
            self.add(lane, id, bytes)?;
        }
        Ok(id)
    }

    fn add(&mut self, lane: Lane, id: Id, bytes: &[u8]) -> io::Result<()> {
        self.index.insert(id, PENDING);
        let block = &mut self.pending[lane as usize];
        block.table.extend_from_slice(&id.0);
        block.table.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        block.data.extend_from_slice(bytes);
        match lane {
            _ if block.data.len() + block.table.len() < BLOCK_BYTES => Ok(()),
            Lane::Files => self.write_block(Lane::Files),
            Lane::Listings => self.flush(),
        }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.write_block(Lane::Files)?;
        self.write_block(Lane::Listings)
    }

    fn write_block(&mut self, lane: Lane) -> io::Result<()> {
        let block = std::mem::take(&mut self.pending[lane as usize]);
        if block.table.is_empty() {
            return Ok(());
        }
        let packed = self.compressor.compress(&block.data)?;
        let mut bytes = Vec::with_capacity(block.table.len() + packed.len() + 32);
        bytes.extend(((block.table.len() / ROW) as u32).to_le_bytes());
        bytes.extend((packed.len() as u32).to_le_bytes());
        bytes.extend_from_slice(&block.table);
        bytes.extend(Id::of(&bytes).0);
        bytes.extend_from_slice(&packed);
        if self.keeps_reserve {
            self.require_room(bytes.len() as u64)?;
        }
        self.file.write_all_at(&bytes, self.length)?;
        self.note(&block, self.length + bytes.len() as u64);
        Ok(())
    }

    fn require_room(&self, bytes: u64) -> io::Result<()> {
        let disk = rustix::fs::fstatvfs(&self.file)?;
        let reserve = RESERVE.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 20);
        // Some file systems give no sizes.
        if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < reserve + bytes {
            return Err(io::Error::new(ErrorKind::StorageFull, "the disk is full, or nearly"));
        }
        Ok(())
    }

    /// Forgets everything past `length`, and gives its space back.
    pub(super) fn roll_back(&mut self, length: u64) -> io::Result<()> {
        let kept = self.blocks.partition_point(|start| *start < length);
        self.blocks.truncate(kept);
        self.index.retain(|_, block| (*block as usize) < kept);
        self.pending = Default::default();
        self.cache.clear();
        self.length = length;
        self.file.set_len(length)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Copies, in order, the objects for which `lane` gives one.
    pub(super) fn copy_to(
        &mut self,
        other: &mut Pack,
        lane: impl Fn(Id) -> Option<Lane>,
    ) -> io::Result<()> {
        for start in self.blocks.clone() {
            let (mut block, frame) = self.read_table(start, self.length)?;
            if block.rows().all(|(id, _)| lane(id).is_none()) {
                continue;
            }
            self.unpack(&mut block, &frame)?;
            for (id, bytes) in block.objects() {
                if let Some(lane) = lane(id) {
                    other.add(lane, id, bytes)?;
                }
            }
        }
        other.flush()
    }
}
