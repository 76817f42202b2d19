//! Inspecting, installing and removing plugins, outside a running shell.

mod archive;
mod catalog;
mod gather;
mod git;
pub(crate) mod inspect;
pub(crate) mod install;
mod links;
pub(crate) mod marketplaces;
mod npm;
pub(crate) mod obtain;
mod source;

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use tellin_base::{Error, Result, error};
use url::Url;

use crate::contract::limits::{FOLDER_ENTRIES, SCRIPT_BYTES, size};
use crate::store::pack::files::{Kind, PackFiles};
use crate::store::walk::tree;

/// For one run of git or npm.
const RUN_MINUTES: u64 = 10;
/// A repository may hold many plugins, and their history.
const MOST_FETCHED: usize = 8 * SCRIPT_BYTES;

fn unmovable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        error!(
            "{} cannot be moved to .removed/ beside it: {error}.", path.display();
            "Check that you can write to both, then try again."
        )
    }
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| error!("{} cannot be written: {error}", path.display())
}

fn is_program(bytes: &[u8]) -> bool {
    const STARTS: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    STARTS.iter().any(|start| bytes.starts_with(start))
}

/// Writes a script's files. Its digest has no modes, so a program is known by its first bytes.
fn write_files<'a>(
    folder: &Path,
    files: impl IntoIterator<Item = (&'a String, &'a Vec<u8>)>,
) -> io::Result<()> {
    let mut files = files.into_iter();
    files.try_for_each(|(name, bytes)| write_file(&folder.join(name), bytes, is_program(bytes)))
}

fn write_pack(folder: &Path, files: &PackFiles) -> io::Result<()> {
    files.by_name.iter().try_for_each(|(name, (kind, bytes))| {
        write_file(&folder.join(name), bytes, *kind == Kind::Program)
    })
}

fn write_file(path: &Path, bytes: &[u8], is_program: bool) -> io::Result<()> {
    use std::io::Write;
    use std::os::unix::fs::OpenOptionsExt;

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mode = if is_program { 0o777 } else { 0o666 };
    fs::File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)
}

/// Runs git or npm, and gives its output. `failure` goes before its own words.
async fn run(command: &mut tokio::process::Command, failure: &str) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let folder = command.as_std().get_current_dir().map(Path::to_owned).unwrap_or_default();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::select! {
        output = tokio::time::timeout(Duration::from_secs(RUN_MINUTES * 60), output) => output,
        () = outgrows(&folder) => return Err(error!(
            "{failure}: it has more than {} or {FOLDER_ENTRIES} files.", size(MOST_FETCHED);
            "Fetch it yourself, and install the plugin's own folder by its path."
        )),
    };
    let output = output.map_err(|_| {
        error!(
            "{failure}: it was stopped after {RUN_MINUTES} minutes.";
            "Check your connection and try again, or fetch it yourself and install it by its path."
        )
    })?;
    let output = output.map_err(|error| {
        error!("This source needs {program}, which cannot run: {error}."; "Install {program}.")
    })?;
    if !output.status.success() {
        return Err(error!("{failure}: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(output.stdout)
}

/// Returns once a folder has too much in it. Nothing tells in advance what a download unpacks to.
async fn outgrows(folder: &Path) {
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let folder = folder.to_owned();
        let is_over = move || match tree(&folder) {
            Ok(all) => all.iter().map(|(_, it)| it.len()).sum::<u64>() > MOST_FETCHED as u64,
            Err(error) => error.kind() == io::ErrorKind::FileTooLarge,
        };
        if tokio::task::spawn_blocking(is_over).await.unwrap_or_default() {
            return;
        }
    }
}

fn without_credentials(mut url: Url) -> Url {
    url.set_password(None).ok();
    if url.scheme().contains("http") {
        url.set_username("").ok();
    }
    url.set_query(None);
    url
}

fn require_encryption(url: &Url) -> Result<()> {
    if matches!(url.scheme(), "http" | "git" | "ftp") && !tellin_base::http::is_loopback(url) {
        return Err(
            error!("Anyone on the network could change an unencrypted download."; "Use https."),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_fetch_that_fills_the_disk_is_stopped() {
        let folder = tempfile::tempdir().unwrap();
        fs::File::create(folder.path().join("bomb")).unwrap().set_len(2 << 30).unwrap();
        let mut endless = tokio::process::Command::new("tail");
        endless.args(["-f", "/dev/null"]).current_dir(folder.path());
        let error = run(&mut endless, "No fetch").await.unwrap_err();
        assert!(error.to_string().contains("No fetch: it has more than 1024 MB"), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_that_never_ends_is_stopped() {
        let mut endless = tokio::process::Command::new("tail");
        let error = run(endless.args(["-f", "/dev/null"]), "No fetch").await.unwrap_err();
        assert!(error.to_string().contains("No fetch: it was stopped after 10 minutes"), "{error}");
    }
}
