//! Packages and dependencies, fetched and resolved by the user's own npm, so that their registries
//! and credentials hold. npm works in a project of ours: it never reads a plugin's `.npmrc`.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde_json::{Map, Value, json};
use tellin_base::{Result, error};
use url::Url;

use super::{require_encryption, run, unwritable, without_credentials, write_files};
use crate::store::code::{Code, Form, MANIFEST};
use crate::store::package::{Description, is_dependency};

const LOCK: &str = "package-lock.json";

/// What of a plugin's `package.json` bears on resolving.
const RESOLVED_FIELDS: [&str; 5] = [
    "dependencies",
    "optionalDependencies",
    "peerDependencies",
    "peerDependenciesMeta",
    "overrides",
];

/// A path that cannot exist.
const NO_PROGRAM: &str = "/dev/null/tellin-runs-nothing";

/// They go in the environment, which outranks any `.npmrc` and reaches an npm that npm starts.
const SETTINGS: [(&str, &str); 14] = [
    ("ignore_scripts", "true"),
    // Some releases prepare a folder or a repository in spite of `ignore-scripts`.
    ("script_shell", NO_PROGRAM),
    ("git", NO_PROGRAM),
    ("allow_git", "none"),
    ("bin_links", "false"),
    ("install_links", "false"),
    // A package's dependencies then lie inside its folder.
    ("install_strategy", "shallow"),
    ("package_lock", "true"),
    ("lockfile_version", "3"),
    ("global", "false"),
    ("audit", "false"),
    ("fund", "false"),
    ("update_notifier", "false"),
    ("loglevel", "error"),
];

/// `NAME[@VERSION]`, where the version may be a range or a tag.
#[derive(Debug, PartialEq)]
pub(super) struct Package {
    name: String,
    version: Option<String>,
    /// In place of the user's default one.
    registry: Option<Url>,
}

impl Package {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let (name, version) = match text.rsplit_once('@') {
            Some((name, version)) if !name.is_empty() => (name, Some(version)),
            _ => (text, None),
        };
        let is_word = |word: &str, marks: &str| {
            !word.is_empty()
                && !word.starts_with(['.', '-'])
                && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_name = match name.strip_prefix('@').and_then(|name| name.split_once('/')) {
            Some((scope, name)) => is_word(scope, "-._") && is_word(name, "-._"),
            None => is_word(name, "-._"),
        };
        if !is_name || version.is_some_and(|version| !is_word(version, "-._+^~<>=|* ")) {
            return Err(error!(
                "npm:{text} names no package."; "Write npm:NAME, npm:@SCOPE/NAME or npm:NAME@VERSION."
            ));
        }
        Ok(Self { name: name.into(), version: version.map(Into::into), registry: None })
    }

    pub(super) fn at(self, registry: Option<Url>) -> Self {
        Self { registry, ..self }
    }

    /// Gives the package's folder, with all that it depends on inside.
    pub(super) async fn fetch(&self, scratch: &Path) -> Result<PathBuf> {
        let version = self.version.as_deref().unwrap_or("latest");
        let manifest = json!({"dependencies": {&self.name: version}});
        let installed = install(scratch, &manifest, None, self.registry.as_ref()).await?;
        let folder = staged(scratch, self.name.rsplit('/').next().unwrap_or_default().as_ref())?;
        fs::rename(installed.join(&self.name), &folder)
            // What is left are its peers.
            .and_then(|()| merge(&installed, &folder.join("node_modules")))
            .map_err(unwritable(&folder))?;
        Ok(folder)
    }
}

impl fmt::Display for Package {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "npm:{}", self.name)?;
        self.version.iter().try_for_each(|version| write!(out, "@{version}"))?;
        let registry = self.registry.clone().map(without_credentials);
        registry.iter().try_for_each(|registry| write!(out, " at {registry}"))
    }
}

/// `folder` itself if it holds what it depends on, and otherwise a copy that does.
pub(super) async fn with_dependencies(folder: PathBuf, scratch: &Path) -> Result<PathBuf> {
    if !folder.join(MANIFEST).is_file() {
        return Ok(folder);
    }
    let Form::Script(script) = Code::read(&folder, None)?.form else { return Ok(folder) };
    let own = Description::of(&script.modules, "");
    let file = |name: &str| script.modules.get(name).map(Vec::as_slice);
    let Some(installed) = missing_dependencies(&own, file, scratch).await? else {
        return Ok(folder);
    };
    let copy = staged(scratch, folder.file_name().unwrap_or_default())?;
    write_files(&copy, script.modules.iter().filter(|(name, _)| !is_dependency(name)))
        .and_then(|()| merge(&installed, &copy.join("node_modules")))
        .map_err(unwritable(&copy))?;
    Ok(copy)
}

/// A fresh `node_modules`, unless the package's own files hold all that it depends on.
pub(super) async fn missing_dependencies<'a>(
    own: &Description,
    file: impl Fn(&str) -> Option<&'a [u8]>,
    scratch: &Path,
) -> Result<Option<PathBuf>> {
    if own.required().all(|name| file(&format!("node_modules/{name}/{MANIFEST}")).is_some()) {
        return Ok(None);
    }
    let field = |name: &&str| Some((name.to_string(), own.0.get(*name)?.clone()));
    let manifest = Value::Object(RESOLVED_FIELDS.iter().filter_map(field).collect::<Map<_, _>>());
    let lock = ["npm-shrinkwrap.json", LOCK].into_iter().find_map(file);
    install(scratch, &manifest, lock, None).await.map(Some)
}

/// A free path whose last name is the plugin's.
fn staged(scratch: &Path, name: &std::ffi::OsStr) -> Result<PathBuf> {
    let stage = scratch.join("stage");
    fs::create_dir_all(&stage).map_err(unwritable(&stage))?;
    Ok(stage.join(name))
}

/// Resolves first, so that nothing is unpacked unless all of it comes from a registry. Gives the
/// `node_modules`.
async fn install(
    scratch: &Path,
    manifest: &Value,
    lock: Option<&[u8]>,
    registry: Option<&Url>,
) -> Result<PathBuf> {
    let project = scratch.join("npm");
    fs::create_dir_all(&project)
        .and_then(|()| fs::write(project.join(MANIFEST), manifest.to_string()))
        .and_then(|()| lock.map_or(Ok(()), |lock| fs::write(project.join(LOCK), lock)))
        .map_err(unwritable(&project))?;

    let mut origins = Origins { project: &project, registries: None };
    for (name, wanted) in
        RESOLVED_FIELDS.iter().flat_map(|field| manifest[field].as_object()).flatten()
    {
        origins.check(name, wanted.as_str().unwrap_or_default()).await?;
    }
    let registry = registry.map(|url| format!("--registry={url}"));
    let install = |how| ["install", how].into_iter().chain(registry.as_deref()).collect::<Vec<_>>();
    npm(&project, &install("--package-lock-only")).await?;
    let lock = fs::read(project.join(LOCK)).map_err(|error| error.to_string());
    let lock = lock.and_then(|lock| serde_json::from_slice(&lock).map_err(|it| it.to_string()));
    let lock: Value =
        lock.map_err(|why| error!("npm left no lock file: {why}."; "Upgrade npm."))?;
    for (place, package) in lock["packages"].as_object().into_iter().flatten() {
        let name = place.rsplit("node_modules/").next().unwrap_or_default();
        let origin = package["resolved"].as_str().unwrap_or_default();
        if package["link"] == true {
            check_origin(name, &format!("file:{origin}"))?;
        }
        origins.check(name, origin).await?;
    }
    npm(&project, &install("--omit=dev")).await?;
    Ok(project.join("node_modules"))
}

struct Origins<'a> {
    project: &'a Path,
    /// The user's own. npm is slow to start, so it is asked only when that matters.
    registries: Option<Vec<Url>>,
}

impl Origins<'_> {
    async fn check(&mut self, name: &str, origin: &str) -> Result<()> {
        check_origin(name, origin)?;
        let Ok(url) = Url::parse(origin) else { return Ok(()) };
        if require_encryption(&url).is_ok() {
            return Ok(());
        }
        if self.registries.is_none() {
            let settings = npm(self.project, &["config", "list", "--json"]).await?;
            self.registries = Some(registries_in(&settings));
        }
        if self.registries.iter().flatten().any(|registry| registry.origin() == url.origin()) {
            return Ok(());
        }
        Err(error!(
            "It is refused: its dependency {name} is {}, which anyone on the network could change.",
            without_credentials(url);
            "Its author can use https, or publish that to a registry."
        ))
    }
}

/// The default registry, and each scope's.
fn registries_in(settings: &[u8]) -> Vec<Url> {
    let settings: Map<String, Value> = serde_json::from_slice(settings).unwrap_or_default();
    let named = settings.iter().filter(|(key, _)| *key == "registry" || key.ends_with(":registry"));
    named.filter_map(|(_, url)| Url::parse(url.as_str()?).ok()).collect()
}

/// npm would build a repository, and link to a folder.
fn check_origin(name: &str, origin: &str) -> Result<()> {
    let is_fetched = ["https://", "http://", "npm:"].iter().any(|start| origin.starts_with(start));
    if !is_fetched && (origin.contains([':', '/']) || origin.starts_with('.')) {
        return Err(error!(
            "It is refused: its dependency {name} is {origin}, a folder or a repository.";
            "Its author can publish that to a registry, or bundle it."
        ));
    }
    Ok(())
}

async fn npm(project: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut npm = tokio::process::Command::new("npm");
    npm.args(args).arg("--ignore-scripts").arg("--prefix").arg(project).current_dir(project);
    for (name, value) in SETTINGS {
        let name = format!("npm_config_{name}");
        npm.env_remove(name.to_uppercase()).env(name, value);
    }
    run(&mut npm, "npm could not fetch it").await
}

/// Moves the packages of one `node_modules` into another, whose own stay.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    // npm makes none if it had nothing to install.
    let Ok(entries) = fs::read_dir(from) else { return Ok(()) };
    for entry in entries {
        let name = entry?.file_name();
        let (package, target) = (from.join(&name), to.join(&name));
        if name.as_encoded_bytes().starts_with(b"@") {
            merge(&package, &target)?;
        } else if package.is_dir() && !target.exists() {
            fs::create_dir_all(to)?;
            fs::rename(package, target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn plain_http_is_only_for_the_users_registries_and_this_machine() {
        let settings = json!({"registry": "http://own.test/npm/",
            "@s:registry": "http://scope.test:8/", "proxy": "http://other.test/"});
        let registries = Some(registries_in(settings.to_string().as_bytes()));
        let mut origins = Origins { project: Path::new(NO_PROGRAM), registries };
        for good in [
            "^1",
            "npm:b@1",
            "https://other.test/a.tgz",
            "http://127.0.0.1:8/a.tgz",
            "http://own.test/a.tgz",
            "http://scope.test:8/a.tgz",
        ] {
            assert_eq!(origins.check("a", good).await, Ok(()), "{good}");
        }
        for host in ["other.test", "own.test:8", "own.test.other.test", "own.test@other.test"] {
            let error = origins.check("a", &format!("http://{host}/a.tgz")).await.unwrap_err();
            assert!(error.to_string().contains("anyone on the network"), "{error}");
        }
    }

    #[test]
    fn only_a_registrys_package_can_be_named() {
        for good in ["a", "@s/a", "a@1.2.3-rc.1", "@s/a.b@^1", "a@next", "a@>=1 <2"] {
            assert_eq!(Package::parse(good).unwrap().to_string(), format!("npm:{good}"));
        }
        for bad in ["", "@", "a@", "-g", "../a", "o/a", "@s/../a", "a@file:b", "a@..", "a@o/r"] {
            assert!(Package::parse(bad).is_err(), "{bad}");
        }
    }
}
