//! Installing a plugin from a path, a URL or a git repository. Nothing of it runs but its `init`,
//! and what is copied is the very bytes that were inspected.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use reqwest::redirect;
use tellin_base::private;
use tellin_base::{Result, error};
use url::Url;

use crate::contract::limits::{COMPONENT_BYTES, REDIRECTS, size};
use crate::manage::inspect::{Inspection, delete, find, inspect, inspect_found};
use crate::store::code::{Form, ending, index_of};
use crate::store::discovery::{Found, Origin, is_name, is_plugin};
use crate::store::grants::{Grant, Grants};
use crate::store::settings::Options;

const SILENCE: Duration = Duration::from_secs(60);

/// A plugin that has been fetched and inspected, and awaits the user's yes.
pub struct Candidate {
    pub plugin: Inspection,
    /// Where it came from, without any credentials.
    pub source: String,
    /// The installed version that it would replace.
    pub replaces: Option<(Found, Grant)>,
    is_folder: bool,
}

impl Candidate {
    /// A git URL may end in `#BRANCH` or `#TAG`.
    pub async fn fetch(options: &Options, source: &str, name: Option<&str>) -> Result<Self> {
        let Fetched { path, source, scratch: _scratch } = Fetched::from(source).await?;
        let mut found = Found::at(&path)?;
        if let Some(name) = name {
            if !is_name(name) {
                return Err(error!("A plugin's name has up to 64 letters, digits, - and _."));
            }
            found.name = name.into();
        }
        let replaces = replaced(options, &found.name)?;
        let mut plugin = inspect_found(options, found).await?;

        let (name, is_folder) = (&plugin.found.name, path.is_dir());
        let file = match &plugin.code.form {
            Form::Script(_) if is_folder => name.clone(),
            Form::Script(_) => format!("{name}.{}", ending(&path)),
            _ => format!("{name}.wasm"),
        };
        (plugin.found.origin, plugin.found.path) =
            (Origin::User, options.folders.plugins.join(file));
        Ok(Self { plugin, source, replaces, is_folder })
    }

    /// Whether exactly this is installed from the same source already, granted and enabled.
    pub fn is_installed(&self) -> bool {
        self.replaces.as_ref().is_some_and(|(found, grant)| {
            let digest = self.plugin.digest();
            found.read().is_ok_and(|code| code.digest == digest)
                && grant.digest.as_deref() == Some(digest)
                && grant.installed_from.as_ref() == Some(&self.source)
                && grant.permissions == self.plugin.manifest.permissions
                && !grant.disabled
        })
    }

    /// Grants what the plugin asks for, pins its digest, and puts it in the user's folder.
    pub fn install(&self, options: &Options) -> Result<()> {
        let (folder, target) = (&options.folders.plugins, &self.plugin.found.path);
        let unwritable = |error| error!("{} cannot be written: {error}", target.display());
        private::create_folder(folder).map_err(unwritable)?;
        // Hidden, so that a running shell sees the plugin only once it is whole and granted.
        let stage =
            tempfile::Builder::new().prefix(".new").tempdir_in(folder).map_err(unwritable)?;
        let staged = stage.path().join("plugin");
        self.write(&staged).map_err(unwritable)?;
        Grants::change(&options.folders, &self.plugin.found, |grant| {
            grant.approve(self.plugin.digest(), &self.plugin.manifest);
            (grant.installed_from, grant.disabled) = (Some(self.source.clone()), false);
        })?;
        if let Some((old, _)) = &self.replaces
            && (old.path != *target || old.path.is_dir())
        {
            delete(&old.path)?;
        }
        fs::rename(staged, target).map_err(unwritable)
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        match &self.plugin.code.form {
            Form::Script(script) if self.is_folder => {
                script.modules.iter().try_for_each(|(name, text)| {
                    let file = path.join(name);
                    fs::create_dir_all(file.parent().unwrap_or(path))?;
                    fs::write(file, text)
                })
            }
            Form::Script(script) => {
                script.modules.values().try_for_each(|text| fs::write(path, text))
            }
            Form::Component(bytes) => fs::write(path, &**bytes),
            Form::Embedded(embedded) => fs::write(path, embedded.bytes),
        }
    }
}

/// A source's plugin on this machine, for as long as this lives.
struct Fetched {
    path: PathBuf,
    /// Without any credentials.
    source: String,
    scratch: tempfile::TempDir,
}

impl Fetched {
    async fn from(source: &str) -> Result<Self> {
        let scratch =
            tempfile::tempdir().map_err(|error| error!("No temporary folder: {error}"))?;
        let (path, source) = match (fs::canonicalize(source), Url::parse(source)) {
            (Ok(real), _) if is_bare_repository(&real) => {
                (clone(source, scratch.path()).await?, real.display().to_string())
            }
            (Ok(real), _) => (Found::at(source.as_ref())?.path, real.display().to_string()),
            (_, Ok(url)) if url.scheme().starts_with("http") && is_plugin_file(&url) => {
                (download(&url, scratch.path()).await?, without_credentials(url))
            }
            (_, Ok(url)) => (clone(source, scratch.path()).await?, without_credentials(url)),
            _ if is_repository_or_url(source) => {
                (clone(source, scratch.path()).await?, source.into())
            }
            _ => return Err(error!("{source} is no file, folder, HTTPS URL or git URL.")),
        };
        Ok(Self { path, source, scratch })
    }
}

/// Inspects whatever could be installed, or a known plugin by its name, and tells where it is.
pub async fn inspect_source(options: &Options, source: &str) -> Result<(Inspection, String)> {
    if is_repository_or_url(source) {
        let fetched = Fetched::from(source).await?;
        return Ok((inspect_found(options, Found::at(&fetched.path)?).await?, fetched.source));
    }
    let plugin = inspect(options, source.as_ref()).await?;
    let place = plugin.found.place();
    Ok((plugin, place))
}

fn is_repository_or_url(source: &str) -> bool {
    match Path::new(source) {
        path if path.exists() => is_bare_repository(path),
        _ => Url::parse(source).is_ok() || source.contains('@') && source.contains(':'),
    }
}

fn is_bare_repository(path: &Path) -> bool {
    path.join("HEAD").is_file() && path.join("objects").is_dir()
}

/// Only an installed plugin is ever replaced.
fn replaced(options: &Options, name: &str) -> Result<Option<(Found, Grant)>> {
    match find(options, name) {
        Ok((found, grant)) if grant.installed_from.is_some() => Ok(Some((found, grant))),
        Ok((found, _)) => Err(error!(
            "There is a plugin named {name} already: {}. Give this one another with --name.",
            found.place()
        )),
        Err(_) => Ok(None),
    }
}

fn file_name(url: &Url) -> &Path {
    Path::new(url.path().rsplit('/').next().unwrap_or_default())
}

fn is_plugin_file(url: &Url) -> bool {
    crate::store::code::is_script(file_name(url)) || ending(file_name(url)) == "wasm"
}

fn without_credentials(mut url: Url) -> String {
    url.set_password(None).ok();
    if url.scheme().contains("http") {
        url.set_username("").ok();
    }
    url.set_query(None);
    url.into()
}

fn require_encryption(url: &Url) -> Result<()> {
    if matches!(url.scheme(), "http" | "git" | "ftp") && !tellin_base::http::is_loopback(url) {
        return Err(
            error!("Anyone on the network could change an unencrypted download."; "Use https."),
        );
    }
    Ok(())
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
        let path = folder.join(file_name(url));
        fs::write(&path, bytes)?;
        Ok(path)
    };
    receive.await.map_err(|error| error!("The download failed: {error:#}."; "Check the URL."))
}

/// With no hooks, filters, links or submodules, a clone runs and fetches nothing else.
async fn clone(source: &str, folder: &Path) -> Result<PathBuf> {
    let source = source.strip_prefix("git+").unwrap_or(source);
    let (address, branch) = source.split_once('#').map_or((source, None), |(a, b)| (a, Some(b)));
    Url::parse(address).map_or(Ok(()), |url| require_encryption(&url))?;
    let name = address.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let name = name.trim_end_matches(".git").trim_start_matches('.');
    let checkout = folder.join(if name.is_empty() { "plugin" } else { name });

    let mut git = tokio::process::Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.symlinks=false"])
        .args(["clone", "--quiet", "--depth=1", "--no-recurse-submodules"])
        .args(branch.map(|branch| format!("--branch={branch}")))
        .args(["--", address])
        .arg(&checkout)
        .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:file")
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output =
        git.output().await.map_err(|error| error!("git cannot run: {error}."; "Install it."))?;
    if !output.status.success() {
        return Err(error!(
            "git could not clone it: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ));
    }
    plugin_in(checkout)
}

fn plugin_in(checkout: PathBuf) -> Result<PathBuf> {
    if index_of(&checkout).is_some() {
        return Ok(checkout);
    }
    let entries = fs::read_dir(&checkout).into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path()).filter(|path| path.is_file() && is_plugin(path));
    <[PathBuf; 1]>::try_from(files.collect::<Vec<_>>()).map(|[only]| only).map_err(|_| {
        "The repository needs an index.ts, or exactly one .wasm, .ts or .js file, at its top. \
         tellin runs no build: build it yourself, and install the result by its path."
            .into()
    })
}
