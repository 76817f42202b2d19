//! A plugin in a git repository: `ADDRESS[#REF][:FOLDER]`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs};

use tellin_base::{Result, error};
use url::Url;

use super::gather::within;
use super::{links, require_encryption, run, unwritable, without_credentials};
use crate::store::code::{Code, index_of};
use crate::store::discovery::is_plugin;

#[derive(Debug, PartialEq)]
pub(super) struct Repository {
    pub address: String,
    /// A branch, a tag or a commit.
    pub reference: Option<String>,
    /// Where in it the plugin is.
    pub folder: Option<String>,
}

/// A repository's files, without its links.
pub(super) struct Checkout {
    pub root: PathBuf,
    /// The file or folder that was asked for, which may be missing.
    pub place: PathBuf,
    /// Each link's path, and its target.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Repository {
    pub(super) fn parse(text: &str, may_be_local: bool) -> Option<Self> {
        let is_here = |path: &str| may_be_local && Path::new(path).exists();
        let text = text.strip_prefix("git+").unwrap_or(text);
        // The colons up to here belong to the scheme, the port, or `user@host:`.
        let path_start = match (text.find("://"), text.split_once(':')) {
            (Some(at), _) => text[at + 3..].find('/').map_or(text.len(), |slash| at + 3 + slash),
            (_, Some((host, _))) if !host.contains(['/', '#']) && !is_here(host) => host.len() + 1,
            _ => 0,
        };
        let (origin, path) = text.split_at(path_start);
        let (path, folder) = split(path, ':');
        let (path, reference) = split(path, '#');
        let address = match origin {
            "" if !is_here(path) => return None,
            "" => fs::canonicalize(path).ok()?.into_os_string().into_string().ok()?,
            _ => format!("{origin}{path}"),
        };
        Some(Self { address, reference, folder })
    }

    /// With no hooks, filters, links or submodules, this runs and fetches nothing else.
    pub(super) async fn check_out(&self, scratch: &Path) -> Result<Checkout> {
        Url::parse(&self.address).map_or(Ok(()), |url| require_encryption(&url))?;
        let folder = Path::new(self.folder.as_deref().unwrap_or_default());
        if !folder.components().all(|part| matches!(part, Component::Normal(_))) {
            let folder = folder.display();
            return Err(error!(
                "{folder} is no folder of a repository."; "Give its path from the top, such as plugins/a."
            ));
        }
        let checkout = scratch.join(self.name());
        fs::create_dir_all(&checkout).map_err(unwritable(&checkout))?;
        let reference = self.reference.as_deref().unwrap_or("HEAD");
        git(&checkout, &["init", "--quiet", "--template="]).await?;
        let fetch = ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--"];
        git(&checkout, &[&fetch[..], &[&self.address, reference]].concat()).await?;
        git(&checkout, &["checkout", "--quiet", "--no-recurse-submodules", "FETCH_HEAD"]).await?;

        let place = checkout.join(folder).components().collect();
        Ok(Checkout { links: take_links(&checkout).await?, root: checkout, place })
    }

    fn name(&self) -> &str {
        let name = self.address.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let name = name.trim_end_matches(".git").trim_start_matches('.');
        if name.is_empty() { "plugin" } else { name }
    }
}

impl Checkout {
    /// The path of a script or a component.
    pub(super) fn code(&self) -> Result<PathBuf> {
        for (link, target) in &self.links {
            link.strip_prefix(&self.place).map_or(Ok(()), |link| links::check(link, target))?;
        }
        if self.place.exists() { plugin_at(self.place.clone()) } else { Err(self.lacks_place()) }
    }

    /// The folder of a pack or a marketplace. Whoever follows a link from there must stay in `root`.
    pub(super) fn with_links(&self) -> Result<PathBuf> {
        for (link, target) in &self.links {
            std::os::unix::fs::symlink(target, link).map_err(unwritable(link))?;
        }
        within(&self.root, &self.place).filter(|it| it.is_dir()).ok_or_else(|| self.lacks_place())
    }

    fn lacks_place(&self) -> tellin_base::Error {
        let folder = self.place.strip_prefix(&self.root).unwrap_or(&self.place);
        error!("The repository has no {}.", folder.display(); "Check the path.")
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match Url::parse(&self.address) {
            Ok(url) if self.address.contains("://") => without_credentials(url).fmt(out)?,
            _ => self.address.fmt(out)?,
        }
        self.reference.iter().try_for_each(|reference| write!(out, "#{reference}"))?;
        self.folder.iter().try_for_each(|folder| write!(out, ":{folder}"))
    }
}

fn split(text: &str, mark: char) -> (&str, Option<String>) {
    let (before, after) = text.split_once(mark).unwrap_or((text, ""));
    (before, (!after.is_empty()).then(|| after.into()))
}

async fn git(checkout: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut git = tokio::process::Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.symlinks=false"])
        .args(args)
        .current_dir(checkout)
        // Inside a git hook, these name the user's own repository.
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:file")
        .env("GIT_LFS_SKIP_SMUDGE", "1");
    run(&mut git, "git could not clone it").await
}

/// git has written each link as a file that holds its target.
async fn take_links(checkout: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let index = git(checkout, &["ls-files", "--stage", "-z"]).await?;
    let entries = index.split(|byte| *byte == 0).filter(|entry| entry.starts_with(b"120000 "));
    let mut links = Vec::new();
    for name in entries.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1)) {
        let file = checkout.join(OsStr::from_bytes(name));
        let target = fs::read(&file).map_err(unwritable(&file))?;
        fs::remove_file(&file).map_err(unwritable(&file))?;
        links.push((file, OsStr::from_bytes(&target).into()));
    }
    Ok(links)
}

fn plugin_at(place: PathBuf) -> Result<PathBuf> {
    let entries = fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries.filter(|path| path.is_file() && is_plugin(path)).collect();
    // One file beside a package.json that names no module is the whole plugin.
    let is_alone = || files.len() == 1 && Code::read(&place, None).is_err();
    if place.is_file() || index_of(&place).is_some() && !is_alone() {
        return Ok(place);
    }
    files.pop().filter(|_| files.is_empty()).ok_or_else(|| {
        error!(
            "The repository needs an index.ts, a package.json, a Claude Code plugin or marketplace, \
             or exactly one .wasm, .ts or .js file, at its top or in the :FOLDER that you name.";
            "tellin runs no build: build it yourself, and install the result by its path."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_splits_into_its_parts_and_is_recorded_without_credentials() {
        for (text, address, reference, folder) in [
            ("https://a.test:8/r.git", "https://a.test:8/r.git", None, None),
            ("https://a.test:8/r.git:x/y", "https://a.test:8/r.git", None, Some("x/y")),
            ("git+ssh://git@a.test/r#f/v1:x", "ssh://git@a.test/r", Some("f/v1"), Some("x")),
            ("git@a.test:o/r.git#v1", "git@a.test:o/r.git", Some("v1"), None),
            ("alias:r.git:x", "alias:r.git", None, Some("x")),
            ("/#v1:x", "/", Some("v1"), Some("x")),
        ] {
            let parsed = Repository::parse(text, true).unwrap();
            assert_eq!(parsed.address, address);
            assert_eq!(
                (parsed.reference.as_deref(), parsed.folder.as_deref()),
                (reference, folder)
            );
            assert_eq!(Repository::parse(&parsed.to_string(), true), Some(parsed));
        }
        let private = Repository::parse("https://me:token@a.test/r.git#v1:x", true).unwrap();
        assert_eq!(private.to_string(), "https://a.test/r.git#v1:x");
        assert_eq!(Repository::parse("missing.ts", true), None);
        assert_eq!(Repository::parse(".", false), None);
    }
}
