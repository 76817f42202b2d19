//! What a marketplace lists. Others wrote it, so its sources lead only into its own folder, or to
//! other machines over HTTPS or SSH.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tellin_base::{Result, error};
use url::Url;

use super::gather::within;
use super::git::Repository;
use super::npm::Package;
use super::source::Source;
use crate::contract::limits::label;
use crate::store::pack::json::{self, field, inner_path, items, text};
use crate::store::pack::runs::{one_line, prose};
use crate::store::snapshot::read_file;

pub(super) const CATALOG: &str = ".claude-plugin/marketplace.json";

pub(super) struct Catalog {
    /// The folder that holds `.claude-plugin`.
    pub folder: PathBuf,
    /// Where the user took it from.
    pub source: String,
    json: Value,
}

impl Catalog {
    pub(super) fn read(folder: &Path, source: String) -> Result<Self> {
        let file = within(folder, &folder.join(CATALOG)).ok_or("there is no such file".into());
        let bytes = file
            .and_then(|file| read_file(&file, json::MOST_BYTES).map_err(tellin_base::Error::new));
        let listed = bytes.and_then(|bytes| json::parse(&bytes)).and_then(|json| {
            field(&json, "plugins")
                .is_array()
                .then_some(json)
                .ok_or("it has no list of `plugins`".into())
        });
        let json =
            listed.map_err(|why| error!("The {CATALOG} of {source} cannot be used: {why}."))?;
        Ok(Self { folder: folder.into(), source, json })
    }

    pub(super) fn name(&self) -> Option<&str> {
        text(&self.json, "name")
    }

    fn entries(&self) -> impl Iterator<Item = &Value> {
        items(field(&self.json, "plugins")).iter()
    }

    /// Each plugin's name and description, or why it cannot be installed.
    pub(super) fn plugins(&self) -> Vec<(String, Result<String>)> {
        let describe = |entry: &Value| {
            let name = text(entry, "name");
            let named = name.ok_or_else(|| error!("Its entry has no `name`."));
            let about = text(entry, "description").unwrap_or_default();
            let about = named.and(self.source_of(entry)).map(|_| prose(about));
            (one_line(&label(name.unwrap_or("?").into())), about)
        };
        self.entries().map(describe).collect()
    }

    /// The entry of that name, or of the name that it has been given since.
    pub(super) fn entry(&self, name: &str) -> Option<&Value> {
        let renames = field(&self.json, "renames");
        let names = std::iter::successors(Some(name), |name| text(renames, name));
        names.take(1 + renames.as_object().map_or(0, |all| all.len())).find_map(|name| {
            self.entries()
                .find(|it| text(it, "name").is_some_and(|own| own.eq_ignore_ascii_case(name)))
        })
    }

    pub(super) fn source_of(&self, entry: &Value) -> Result<Source> {
        let source = field(entry, "source");
        if let Some(path) = source.as_str() {
            return self.own_folder(path).map(Source::Path);
        }
        let needed = |name| text(source, name).ok_or_else(|| error!("Its source has no `{name}`."));
        match &*needed("source")?.to_lowercase() {
            "github" => self.repository(needed("repo")?, source),
            "url" | "git-subdir" => self.repository(needed("url")?, source),
            "npm" => {
                let version =
                    text(source, "version").map(|it| format!("@{it}")).unwrap_or_default();
                let package = Package::parse(&format!("{}{version}", needed("package")?))?;
                let registry = text(source, "registry").map(|url| self.address(url)).transpose()?;
                Ok(Source::Npm(package.at(registry)))
            }
            "archive" => {
                let sha256 = text(source, "sha256").map(Into::into);
                Ok(Source::Archive { url: self.address(needed("url")?)?, sha256 })
            }
            "command" => Err(error!(
                "Its source is a command, which would run outside the sandbox: {}.",
                one_line(needed("command")?);
                "If you trust that, run it, and install the folder that it prints."
            )),
            other => Err(error!("Its source is of an unknown kind, {}.", one_line(other))),
        }
    }

    fn own_folder(&self, written: &str) -> Result<PathBuf> {
        let root = text(field(&self.json, "metadata"), "pluginRoot").unwrap_or(".");
        let root = if written.starts_with('.') { "." } else { root };
        let folder = inner_path(root).zip(inner_path(written));
        let folder = folder
            .and_then(|(root, path)| within(&self.folder, &self.folder.join(root).join(path)));
        folder.filter(|folder| folder.is_dir()).ok_or_else(|| {
            error!(
                "Its source, {}, is no folder within the marketplace.", one_line(written);
                "If you added only the marketplace's JSON file, add its repository."
            )
        })
    }

    fn repository(&self, written: &str, source: &Value) -> Result<Source> {
        let is_word = |word: &str, marks: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let short_ssh = written
            .split_once(':')
            .filter(|(login, _)| login.contains('@') && is_word(login, "-._@"));
        let address = match (written.split_once('/'), short_ssh) {
            (_, Some((login, path))) => {
                self.address(&format!("ssh://{login}/{path}"))?;
                written.into()
            }
            (Some((owner, name)), _) if is_word(owner, "-_") && is_word(name, "-._") => {
                format!("https://github.com/{owner}/{}.git", name.trim_end_matches(".git"))
            }
            _ => self.address(written)?.into(),
        };
        let is_commit =
            |sha: &str| [40, 64].contains(&sha.len()) && sha.chars().all(|c| c.is_ascii_hexdigit());
        let (sha, reference) = (text(source, "sha"), text(source, "ref"));
        if !sha.map_or(reference.is_none_or(|it| is_word(it, "-._/+@")), is_commit) {
            return Err(error!(
                "Its `sha` must be a whole commit id, and its `ref` a branch or a tag."
            ));
        }
        let folder = text(source, "path").map(|path| {
            inner_path(path).ok_or_else(|| error!("Its `path` leads out of its repository."))
        });
        let folder = folder.transpose()?.filter(|folder| !folder.is_empty());
        Ok(Source::Git(Repository {
            address,
            reference: sha.or(reference).map(Into::into),
            folder,
        }))
    }

    /// On this machine, only the server that the marketplace itself came from will do.
    fn address(&self, written: &str) -> Result<Url> {
        let own = Url::parse(&self.source).map(|url| url.origin());
        let is_allowed = |url: &Url| {
            // Only in an https URL is a host read as the system would read it.
            let as_web =
                url.host_str().and_then(|host| Url::parse(&format!("https://{host}")).ok());
            let is_remote = as_web.is_some_and(|url| !tellin_base::http::is_loopback(&url));
            matches!(url.scheme(), "https" | "ssh") && is_remote
                || own.as_ref() == Ok(&url.origin())
        };
        Url::parse(written).ok().filter(is_allowed).ok_or_else(|| {
            error!(
                "Its source, {}, is no https or ssh address of another machine.",
                one_line(written)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source_of(source: Value) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        let own = "http://127.0.0.1:8/marketplace.json".into();
        let catalog = Catalog { folder: folder.path().into(), source: own, json: json!({}) };
        catalog.source_of(&json!({"source": source})).map(|source| source.to_string())
    }

    #[test]
    fn each_kind_of_source_is_read_and_a_commit_outranks_a_branch() {
        let sha = "a".repeat(40);
        for (source, expected) in [
            (
                json!({"source": "github", "repo": "o/r", "ref": "v1"}),
                "https://github.com/o/r.git#v1",
            ),
            (json!({"source": "url", "url": "git@a.test:o/r.git"}), "git@a.test:o/r.git"),
            (
                json!({"source": "git-subdir", "url": "o/r", "path": "./a/b/", "ref": "v1", "sha": sha}),
                &format!("https://github.com/o/r.git#{sha}:a/b"),
            ),
            (json!({"source": "npm", "package": "@s/a", "version": "^2"}), "npm:@s/a@^2"),
            (
                json!({"source": "npm", "package": "a", "registry": "https://r.test/"}),
                "npm:a at https://r.test/",
            ),
            (json!({"source": "archive", "url": "https://a.test/a.zip"}), "https://a.test/a.zip"),
            (json!({"source": "archive", "url": "http://127.0.0.1:8/a"}), "http://127.0.0.1:8/a"),
        ] {
            assert_eq!(source_of(source).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn no_source_reaches_this_machine_or_another_protocol() {
        for url in [
            "/srv/r",
            "../r",
            "./r",
            "~/r",
            "file:///srv/r",
            "ext::sh -c x",
            "-oProxyCommand=x@h:r",
            "http://a.test/r",
            "git://a.test/r",
            "https://localhost/r",
            "http://127.0.0.1:9/r",
            "ssh://127.1/r",
            "git@LOCALHOST:r",
            "alias:r",
        ] {
            for kind in ["url", "git-subdir", "archive"] {
                assert!(source_of(json!({"source": kind, "url": url})).is_err(), "{kind} {url}");
            }
            assert!(source_of(json!({"source": "github", "repo": url})).is_err(), "{url}");
            let npm = json!({"source": "npm", "package": "a", "registry": url});
            assert!(source_of(npm).is_err(), "{url}");
        }
        for source in [
            json!("/"),
            json!("./.."),
            json!({"source": "command", "command": "true"}),
            json!({"source": "npm", "package": "a", "version": "file:b"}),
            json!({"source": "github", "repo": "o/r", "sha": "main"}),
            json!({"source": "github", "repo": "o/r", "ref": "--upload-pack=x"}),
            json!({"source": "github", "repo": "o/r", "path": "../a"}),
        ] {
            assert!(source_of(source.clone()).is_err(), "{source}");
        }
    }
}
