//! Where a plugin can be installed from, and getting it onto this machine.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::redirect;
use tellin_base::{Result, error};
use url::Url;

use super::catalog::CATALOG;
use super::git::Repository;
use super::npm::Package;
use super::{archive, require_encryption, unwritable, without_credentials, write_file};
use crate::contract::limits::{COMPONENT_BYTES, REDIRECTS, SCRIPT_BYTES, size};
use crate::store::code::{ending, is_script};
use crate::store::discovery::Found;
use crate::store::pack;

const SILENCE: Duration = Duration::from_secs(60);

/// It is shown and recorded without any credentials, in a form that parses to the same source.
pub(super) enum Source {
    Path(PathBuf),
    Download(Url),
    Archive { url: Url, sha256: Option<String> },
    Git(Repository),
    Npm(Package),
}

/// What a source holds, on this machine, for as long as this lives.
pub(super) struct Fetched {
    pub path: PathBuf,
    /// How far a pack's links may lead.
    pub boundary: PathBuf,
    pub scratch: tempfile::TempDir,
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
            let catalogs_folder = path.ancestors().nth(2).filter(|_| path.ends_with(CATALOG));
            let path = catalogs_folder.map_or(path.into(), |folder| folder.join("."));
            return Ok(Self::Path(Found::at(&path)?.path));
        }
        if let Some(package) = text.strip_prefix("npm:") {
            return Package::parse(package).map(Self::Npm);
        }
        let file = Url::parse(text).ok().filter(|url| {
            let is_in_repository = url.fragment().unwrap_or(url.path()).contains(':');
            url.scheme().starts_with("http") && !is_in_repository
        });
        let is_plain = |name: &Path| is_script(name) || ["wasm", "json"].contains(&&*ending(name));
        match file {
            Some(url) if is_plain(file_name(&url)) => Ok(Self::Download(url)),
            Some(url) if ending(file_name(&url)) == "zip" => {
                Ok(Self::Archive { url, sha256: None })
            }
            _ => Repository::parse(text, may_be_local).map(Self::Git).ok_or_else(|| {
                error!(
                    "{text} is no file, folder, HTTPS URL, git URL, npm:NAME or NAME@MARKETPLACE."
                )
            }),
        }
    }

    /// `is_listed` says that a marketplace names it, so that it is a pack whatever it holds.
    pub(super) async fn fetch(&self, is_listed: bool) -> Result<Fetched> {
        let scratch =
            tempfile::tempdir().map_err(|error| error!("No temporary folder: {error}"))?;
        let place = scratch.path();
        let mut boundary = None;
        let path = match self {
            Self::Path(path) => path.clone(),
            Self::Download(url) => {
                let is_catalog = ending(file_name(url)) == "json";
                let file = place.join(if is_catalog { CATALOG.as_ref() } else { file_name(url) });
                let bytes = download(url, COMPONENT_BYTES).await?;
                write_file(&file, &bytes, false).map_err(unwritable(&file))?;
                if is_catalog { place.into() } else { file }
            }
            Self::Archive { url, sha256 } => {
                let name = file_name(url).file_stem().unwrap_or("plugin".as_ref());
                let zip = download(url, SCRIPT_BYTES).await?;
                archive::unpack(&zip, sha256.as_deref(), &place.join("zip").join(name))?
            }
            Self::Git(repository) => {
                let checkout = repository.check_out(&place.join("git")).await?;
                let place = &checkout.place;
                let is_marked = is_listed || is_marketplace(place) || pack::is_marked(place);
                boundary = Some(checkout.root.clone());
                match checkout.code() {
                    Ok(code) if !is_marked => code,
                    Err(error) if !is_marked && !pack::is_pack(place) => return Err(error),
                    _ => checkout.with_links()?,
                }
            }
            Self::Npm(package) => package.fetch(place).await?,
        };
        Ok(Fetched { boundary: boundary.unwrap_or_else(|| path.clone()), path, scratch })
    }
}

pub(super) fn is_marketplace(folder: &Path) -> bool {
    folder.join(CATALOG).is_file()
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => fs::canonicalize(path).as_ref().unwrap_or(path).display().fmt(out),
            Self::Download(url) | Self::Archive { url, .. } => {
                without_credentials(url.clone()).fmt(out)
            }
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

async fn download(url: &Url, most: usize) -> Result<Vec<u8>> {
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
            anyhow::ensure!(bytes.len() <= most, "it is over {}", size(most));
        }
        Ok(bytes)
    };
    receive.await.map_err(|error| error!("The download failed: {error:#}."; "Check the URL."))
}
