//! Images for the draft: files dropped on the terminal, and what the clipboard holds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tellin_agent::{MAX_IMAGE_BYTES, image_type};
use tempfile::TempPath;
use tokio::io::AsyncReadExt;

/// Programs that print the clipboard's image: for Wayland, X11 and macOS.
const READERS: [(&str, &[&str]); 3] = [
    ("wl-paste", &["--no-newline", "--type", "image"]),
    ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"]),
    ("pngpaste", &["-"]),
];
const PATIENCE: Duration = Duration::from_secs(5);
/// A longer paste is not a list of files.
const LONGEST_DROP: usize = 8 << 10;

/// The images that `text` names, if it names nothing else. Terminals write a dropped file as its
/// absolute path, bare or quoted for a shell, or as a `file:` address.
pub(crate) fn dropped(text: &str) -> Option<Vec<PathBuf>> {
    let text = text.trim();
    let may_be_path = text.starts_with(['/', '\'', '"']) || text.starts_with("file:");
    if !may_be_path || text.len() > LONGEST_DROP {
        return None;
    }
    let one_a_line: Option<_> = text.lines().map(image_at).collect();
    one_a_line.or_else(|| shlex::split(text)?.iter().map(|word| image_at(word)).collect())
}

fn image_at(name: &str) -> Option<PathBuf> {
    let path = match name.starts_with("file:") {
        true => url::Url::parse(name).ok()?.to_file_path().ok()?,
        false => PathBuf::from(name),
    };
    let can_be_mentioned = path.to_str().is_some_and(|path| !path.contains(char::is_control));
    (can_be_mentioned && path.is_absolute() && path.extension().is_some() && is_image(&path))
        .then_some(path)
}

fn is_image(path: &Path) -> bool {
    let mut start = [0; 12];
    // Opening a pipe would wait for its writer.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && image_type(&start).is_some()
}

/// Saves the clipboard's image to a file that only the user can read.
pub(crate) async fn from_clipboard() -> Result<TempPath, &'static str> {
    let mut outcome =
        "To paste an image, install wl-clipboard, xclip or pngpaste; or drop its file here";
    for (program, args) in READERS {
        let mut command = tokio::process::Command::new(program);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let Ok(mut child) = command.kill_on_drop(true).spawn() else { continue };
        let Some(output) = child.stdout.take() else { continue };
        let mut bytes = Vec::new();
        let mut output = output.take(MAX_IMAGE_BYTES + 1);
        match tokio::time::timeout(PATIENCE, output.read_to_end(&mut bytes)).await {
            Ok(Ok(count)) if count as u64 > MAX_IMAGE_BYTES => {
                return Err("The clipboard's image is too large. Scale it down");
            }
            Ok(Ok(_)) => match image_type(&bytes) {
                Some(media_type) => return save(&bytes, media_type),
                None => outcome = "The clipboard holds no PNG, JPEG, GIF or WebP image",
            },
            _ => outcome = "The clipboard did not answer. Copy the image again",
        }
    }
    Err(outcome)
}

fn save(bytes: &[u8], media_type: &str) -> Result<TempPath, &'static str> {
    let suffix = media_type.replace("image/", ".");
    let file = tempfile::Builder::new().prefix("clipboard-").suffix(&suffix).tempfile();
    let saved = file.and_then(|file| std::fs::write(&file, bytes).map(|()| file.into_temp_path()));
    saved.map_err(|_| "The image cannot be saved. Check the temporary folder")
}
