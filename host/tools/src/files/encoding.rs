//! A file's encoding, as far as a BOM gives it. Nothing is guessed.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();
/// How much of a file's start decides whether it is binary, as in git.
pub(super) const BINARY_SAMPLE: usize = 8000;

/// UTF-32 counts as binary, since it has NUL even when it is read as UTF-16.
pub(super) fn is_binary(bytes: &[u8]) -> bool {
    to_utf8(&bytes[..bytes.len().min(BINARY_SAMPLE)]).contains(&0)
}

/// The byte order, if the file is UTF-16.
pub(super) fn utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(bytes).map(|(encoding, _)| encoding).filter(|encoding| *encoding != UTF_8)
}

/// UTF-16 becomes UTF-8, BOM included. Any other bytes stay as they are.
pub(super) fn to_utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    match utf16(bytes) {
        Some(encoding) => {
            encoding.decode_without_bom_handling(bytes).0.into_owned().into_bytes().into()
        }
        None => bytes.into(),
    }
}

/// Takes what `to_utf8` made of `original`, now changed, back to the original's encoding.
pub(super) fn encode_like(original: &[u8], changed: Vec<u8>) -> Vec<u8> {
    let Some(encoding) = utf16(original) else { return changed };
    let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
    String::from_utf8_lossy(&changed).encode_utf16().flat_map(to_bytes).collect()
}

/// As `to_utf8` for a stream, but without the BOM.
pub(super) fn decoding(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The text of a file that can be changed, or the end of a sentence on why it cannot.
pub(super) fn changeable(bytes: &[u8]) -> Result<Cow<'_, [u8]>, &'static str> {
    if is_binary(bytes) {
        return Err("it is binary, or text in UTF-32 or in UTF-16 with no BOM. Use a command.");
    }
    let text = to_utf8(bytes);
    if utf16(bytes).is_some() && encode_like(bytes, text.to_vec()) != bytes {
        return Err("it begins as UTF-16 but is not valid UTF-16. Use a command.");
    }
    Ok(text)
}
