//! Where a plugin can be installed from, and getting it onto this machine.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::redirect;
use tellin_base::{Result, error};
use url::Url;

use super::git::Repository;
use super::npm::{self, Package};
use super::{links, require_encryption, unwritable, without_credentials};
use crate::contract::limits::{COMPONENT_BYTES, REDIRECTS, size};
use crate::store::code::{ending, is_script};
use crate::store::discovery::Found;

const SILENCE: Duration = Duration::from_secs(60);

/// It is shown and recorded without any credentials, in a form that parses to the same source.
pub(super) enum Source {
    Path(PathBuf),
    Download(Url),
    Git(Repository),
    Npm(Package),
}

/// A source's plugin on this machine, with its dependencies, for as long as this lives.
pub(super) struct Fetched {
    pub path: PathBuf,
    _scratch: tempfile::TempDir,
}

impl Source {
    /// What the user typed. No file in the current folder can stand in for an address.
    pub(super) fn parse(text: &str) -> Result<Self> {
        Self::resolve(text, !is_address(text))
    }

    /// What an installation recorded, which means the same in every folder.
    pub(super) fn recorded(text: &str) -> Result<Self> {
        Self::resolve(text, Path::new(text).is_absolute())
    }

    fn resolve(text: &str, may_be_local: bool) -> Result<Self> {
        let path = Path::new(text);
        if may_be_local && path.exists() && !is_bare_repository(path) {
            return Ok(Self::Path(Found::at(path)?.path));
        }
        if let Some(package) = text.strip_prefix("npm:") {
            return Package::parse(package).map(Self::Npm);
        }
        let is_file = |url: &Url| {
            let name = file_name(url);
            let is_in_repository = url.fragment().unwrap_or(url.path()).contains(':');
            !is_in_repository && (is_script(name) || ending(name) == "wasm")
        };
        match Url::parse(text) {
            Ok(url) if url.scheme().starts_with("http") && is_file(&url) => Ok(Self::Download(url)),
            _ => Repository::parse(text, may_be_local).map(Self::Git).ok_or_else(|| {
                error!("{text} is no file, folder, HTTPS URL, git URL or npm:NAME.")
            }),
        }
    }

    pub(super) async fn fetch(&self) -> Result<Fetched> {
        let scratch =
            tempfile::tempdir().map_err(|error| error!("No temporary folder: {error}"))?;
        let place = scratch.path();
        let path = match self {
            Self::Path(path) => path.clone(),
            Self::Download(url) => download(url, place).await?,
            Self::Git(repository) => repository.check_out(&place.join("git")).await?,
            Self::Npm(package) => package.fetch(place).await?,
        };
        if !path.is_dir() {
            return Ok(Fetched { path, _scratch: scratch });
        }
        links::check_folder(&path)?;
        let path = match self {
            Self::Npm(_) => path,
            _ => npm::with_dependencies(path, place).await?,
        };
        Ok(Fetched { path, _scratch: scratch })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => fs::canonicalize(path).as_ref().unwrap_or(path).display().fmt(out),
            Self::Download(url) => without_credentials(url.clone()).fmt(out),
            Self::Git(repository) => repository.fmt(out),
            Self::Npm(package) => package.fmt(out),
        }
    }
}

/// `npm:`, `scheme://` or `user@host:`.
fn is_address(text: &str) -> bool {
    text.split_once(':').is_some_and(|(start, rest)| {
        !start.contains(['/', '#'])
            && (start == "npm" || start.contains('@') || rest.starts_with("//"))
    })
}

fn is_bare_repository(path: &Path) -> bool {
    path.join("HEAD").is_file() && path.join("objects").is_dir()
}

fn file_name(url: &Url) -> &Path {
    Path::new(url.path().rsplit('/').next().unwrap_or_default())
}

async fn download(url: &Url, folder: &Path) -> Result<PathBuf> {
    require_encryption(url)?;
    let mut builder = tellin_base::http::builder(url).read_timeout(SILENCE);
    if url.scheme() == "https" {
        // Release downloads are redirected to other hosts.
        builder = builder.https_only(true).redirect(redirect::Policy::limited(REDIRECTS));
    }
    let receive = async {
        let mut response = builder.build()?.get(url.clone()).send().await?;
        anyhow::ensure!(
            response.status().is_success(),
            "the server answered {}",
            response.status()
        );
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend_from_slice(&chunk);
            anyhow::ensure!(bytes.len() <= COMPONENT_BYTES, "it is over {}", size(COMPONENT_BYTES));
        }
        Ok(bytes)
    };
    let bytes = receive
        .await
        .map_err(|error| error!("The download failed: {error:#}."; "Check the URL."))?;
    let path = folder.join(file_name(url));
    fs::write(&path, bytes).map_err(unwritable(&path))?;
    Ok(path)
}
