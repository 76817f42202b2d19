//! How stored bytes are named, and where long ones are cut into chunks.

use std::fmt;
use std::str::FromStr;

/// The start of an object's BLAKE3 hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Id(pub [u8; Id::LENGTH]);

impl Id {
    pub(crate) const LENGTH: usize = 16;

    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut id = Self::default();
        id.0.copy_from_slice(&blake3::hash(bytes).as_bytes()[..Self::LENGTH]);
        id
    }
}

/// Names stored bytes. Equal bytes have equal names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Content {
    /// Of the bytes themselves or, where they are chunked, of the list of their chunks' ids.
    pub(crate) id: Id,
    pub size: u64,
}

impl Content {
    pub(super) fn is_chunked(&self) -> bool {
        self.size > MAX_CHUNK as u64
    }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}{:x}", u128::from_be_bytes(self.id.0), self.size)
    }
}

impl FromStr for Content {
    type Err = std::io::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (id, size) = text.split_at_checked(2 * Id::LENGTH)?;
            let id = Id(u128::from_str_radix(id, 16).ok()?.to_be_bytes());
            Some(Self { id, size: u64::from_str_radix(size, 16).ok()? })
        };
        parse().ok_or_else(super::damaged)
    }
}

const MIN_CHUNK: usize = 4 << 10;
pub(super) const MAX_CHUNK: usize = 32 << 10;
/// A cut falls where this many leading bits of the rolling hash are zero: once in 4 KB.
const CUT_BITS: u32 = 12;

/// A number for each byte, from SplitMix64.
static GEAR: [u64; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < table.len() {
        let mut value = 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(index as u64 + 1);
        value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        table[index] = value ^ (value >> 31);
        index += 1;
    }
    table
};

/// The length of the first chunk. Only the 64 bytes before a cut decide it, so an edit leaves the
/// chunks around it as they were.
pub(super) fn first_chunk(bytes: &[u8]) -> usize {
    let end = bytes.len().min(MAX_CHUNK);
    let mut hash = 0u64;
    let mut at = MIN_CHUNK;
    while at < end {
        hash = (hash << 1).wrapping_add(GEAR[bytes[at] as usize]);
        at += 1;
        if hash >> (u64::BITS - CUT_BITS) == 0 {
            return at;
        }
    }
    end
}
