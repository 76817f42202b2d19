//! Reads and writes the small text files that people edit.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use tellin_base::disk::read_resolved;
use tellin_base::private::{self, Survives};
use tellin_sandbox::{Sandbox, is_secret_file_name};

/// Settings, instructions, commands and skills are all far smaller than this.
const MAX_BYTES: u64 = 1 << 20;

/// The file's text with plain newlines, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> anyhow::Result<Option<String>> {
    read_at(path, fs::canonicalize(path))
}

/// The text of a file that a flag names, which may be a pipe.
pub fn read_given(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("It is over 1 MB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Reads `path` at `real`, the place that its links lead to.
fn read_at(path: &Path, real: io::Result<PathBuf>) -> anyhow::Result<Option<String>> {
    let name = path.display();
    let bytes = match real.and_then(|real| read_resolved(&real, MAX_BYTES)) {
        Ok(bytes) => bytes,
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return match path.is_symlink() {
                true => Err(anyhow!("{name} is a link to nothing. Mend or remove it.")),
                false => Ok(None),
            };
        }
        Err(error) => return Err(anyhow!("Cannot read {name}: {error}. Mend or remove it.")),
    };
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!malformed, "{name} is not UTF-8 text. Save it as UTF-8.");
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// As `read`, for text that the model is sent unasked: a repository could link it to a secret.
/// `real` is where the path's links lead.
pub(crate) fn read_for_model(
    path: &Path,
    real: &Path,
    sandbox: &Sandbox,
) -> anyhow::Result<String> {
    let name = path.display();
    anyhow::ensure!(
        !may_hold_credentials(real, sandbox),
        "{name} leads to a file that may hold credentials, so it is left out. Remove the link."
    );
    read_at(path, Ok(real.into()))?.with_context(|| format!("{name} is gone."))
}

/// Beyond what no tool may read, this covers what is only masked: `.env`, keys, and git's remotes.
pub(crate) fn may_hold_credentials(real: &Path, sandbox: &Sandbox) -> bool {
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    sandbox.is_secret(real)
        || !is_markdown(real)
            && (is_secret_file_name(&name) || real.iter().any(|folder| folder == ".git"))
}

pub(crate) fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Replaces the file, or the one that it links to, in one step. Only the user can read the result.
pub(crate) fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    private::replace(&path, text.as_bytes(), Survives::PowerCut).with_context(|| {
        format!("Cannot write {}. Check its permissions and the free space", path.display())
    })
}
