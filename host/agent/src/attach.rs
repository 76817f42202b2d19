//! Images that the user's text mentions as `@path`.

use std::io::Read;

use tellin_base::Result;
use tellin_events::Content;

use crate::Session;

/// The largest image that is taken in. Each model's client scales it down to what its API takes.
pub const MAX_IMAGE_BYTES: u64 = 20 << 20;

impl Session {
    /// The images that the user's text mentions as `@path`.
    pub fn attachments(&self, text: &str) -> Result<Vec<Content>> {
        let mentioned = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        mentioned.filter_map(|path| self.attach(path)).collect()
    }

    /// The image that a mention names, if it names one.
    fn attach(&self, mention: &str) -> Option<Result<Content>> {
        let path = self.cwd().join(mention.trim_end_matches([',', '.', ';', ':', '?', '!', ')']));
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        let mut start = [0; 12];
        std::fs::File::open(&path).ok()?.read_exact(&mut start).ok()?;
        let media_type = image_type(&start)?.to_owned();
        if size > MAX_IMAGE_BYTES {
            let limit = MAX_IMAGE_BYTES >> 20;
            return Some(Err(format!(
                "{mention} is over {limit} MB. Scale it down and try again."
            )
            .into()));
        }
        Some(match std::fs::read(&path).and_then(|bytes| self.blobs().put(&bytes)) {
            Ok(blob) => Ok(Content::Image { media_type, blob }),
            Err(error) => {
                Err(format!("Cannot attach {mention}: {error}. Fix that and try again.").into())
            }
        })
    }
}

/// The media type of an image that models take, from its first twelve bytes.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
