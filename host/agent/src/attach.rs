//! Images that the user's text mentions as `@path`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tellin_base::{Result, error};
use tellin_events::{Content, Level};

use crate::Session;

/// The largest image that is taken in. Each model's client scales it down to what its API takes.
pub const MAX_IMAGE_BYTES: u64 = 20 << 20;

/// Models take the first five. The others are here so that the user is told.
const EXTENSIONS: [&str; 11] =
    ["png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "heic", "heif", "avif"];
/// The longest path that a mention may be, in bytes.
const LONGEST_MENTION: usize = 1024;
/// With more words than this, a handle such as `@ann` and a later file name are probably two things.
const MOST_WORDS_MISSED: usize = 3;

impl Session {
    /// The images that the user's text mentions as `@path`. The user is told of any that is missing.
    pub fn attachments(&self, text: &str) -> Result<Vec<Content>> {
        let (mut images, mut missed) = (Vec::new(), Vec::new());
        for mention in mentions(text) {
            let names = image_names(mention);
            let first_word = mention.split_whitespace().next().unwrap_or_default();
            let bare = first_word.trim_end_matches(|c: char| !c.is_alphanumeric());
            let named = names.iter().find_map(|name| Some((*name, self.file(name)?)));
            match (named, self.file(bare)) {
                (Some((name, path)), _) => match self.attach(name, &path)? {
                    Some(image) => images.push(image),
                    None => missed.push(format!("{name} is not a PNG, JPEG, GIF or WebP image")),
                },
                (None, Some(path)) => images.extend(self.attach(bare, &path).ok().flatten()),
                (None, None) => {
                    let is_handle = bare.chars().all(|c| c.is_ascii_lowercase());
                    let is_one = |name: &str| name.split(' ').count() <= MOST_WORDS_MISSED;
                    let name = names.first().filter(|name| !is_handle || is_one(name));
                    missed.extend(name.map(|name| format!("there is no file {name}")));
                }
            }
        }
        if !missed.is_empty() {
            self.notice(
                Level::Warning,
                format!("Not attached: {}.", missed[..missed.len().min(5)].join("; ")),
            );
        }
        Ok(images)
    }

    /// The file that `name` is, as written or as a shell would read it.
    fn file(&self, name: &str) -> Option<PathBuf> {
        let mut paths = [name.to_owned(), name.replace('\\', "")].into_iter().filter_map(|name| {
            Some(match name.strip_prefix("~/") {
                Some(inside) => std::env::home_dir()?.join(inside),
                None => self.cwd().join(name),
            })
        });
        paths.find(|path| path.is_file())
    }

    /// `None` if the file is no image.
    fn attach(&self, name: &str, path: &Path) -> Result<Option<Content>> {
        let failed = |cause| error!("Cannot attach {name}: {cause}."; "Fix that and try again.");
        let mut file = File::open(path).map_err(failed)?.take(12);
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failed)?;
        let Some(media_type) = image_type(&bytes) else { return Ok(None) };
        self.hooks().iter().try_for_each(|hooks| hooks.check_attachment(path))?;
        file.set_limit(MAX_IMAGE_BYTES);
        file.read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > MAX_IMAGE_BYTES {
            let limit = MAX_IMAGE_BYTES >> 20;
            return Err(error!("{name} is over {limit} MB."; "Scale it down and try again."));
        }
        let blob = self.blobs().put(&bytes).map_err(failed)?;
        Ok(Some(Content::Image { media_type: media_type.into(), blob }))
    }
}

/// What follows each `@` that is not inside a word, up to the next such or the end of its line.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices('@').map(|(at, _)| at);
    let starts =
        starts.filter(|at| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '/'));
    starts
        .map(|at| {
            let rest = &text[at + 1..text.floor_char_boundary(at + LONGEST_MENTION)];
            let line = rest.lines().next().unwrap_or_default();
            line.split(" @")
                .next()
                .unwrap_or_default()
                .trim_start_matches(['"', '\'', '“', '‘', '`'])
        })
        .filter(|mention| mention.starts_with(|c: char| !c.is_whitespace()))
}

/// Each start of `mention` that ends in an image's extension, shortest first.
fn image_names(mention: &str) -> Vec<&str> {
    let names = mention.match_indices('.').filter_map(|(dot, _)| {
        let extension = mention[dot + 1..].split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let is_image = EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension));
        is_image.then(|| &mention[..=dot + extension.len()])
    });
    names.collect()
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
