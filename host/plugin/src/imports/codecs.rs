//! `tellin:script/codecs`: the digests behind `crypto`, and the encodings behind `TextDecoder`.

use encoding_rs::Encoding;
use md5::{Digest, Md5};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512, digest};

use super::Guest;
use crate::contract::script::codecs;

impl codecs::Host for Guest {
    fn digest(&mut self, algorithm: String, data: Vec<u8>) -> Option<Vec<u8>> {
        let algorithm = match &*algorithm {
            "md5" => return Some(Md5::digest(&data).to_vec()),
            "sha1" => &SHA1_FOR_LEGACY_USE_ONLY,
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return None,
        };
        Some(digest(algorithm, &data).as_ref().into())
    }

    fn encoding(&mut self, label: String) -> Option<String> {
        Some(Encoding::for_label_no_replacement(label.as_bytes())?.name().to_lowercase())
    }

    fn decode(&mut self, encoding: String, data: Vec<u8>, fatal: bool) -> Option<String> {
        let encoding = Encoding::for_label_no_replacement(encoding.as_bytes())?;
        let (text, is_malformed) = encoding.decode_without_bom_handling(&data);
        (!(fatal && is_malformed)).then(|| text.into_owned())
    }
}
