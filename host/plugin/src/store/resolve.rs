//! Finds the file that a specifier stands for, among a plugin's own. The rules are Node's, and a
//! bundler's where those are more lenient: an ending may be left out, and `x.js` finds `x.ts`.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::store::code::{Files, MANIFEST};

const ENDINGS: [&str; 7] = [".ts", ".js", ".json", ".mts", ".mjs", ".cts", ".cjs"];

/// Why a specifier leads nowhere.
type Result<T> = std::result::Result<T, String>;

/// How a module is asked for, which is also the condition that `exports` is matched with.
#[derive(Clone, Copy)]
pub(crate) enum Request {
    Import,
    Require,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Resolved {
    File(String),
    /// One of Node's modules, by its name without `node:`.
    Node(String),
}

#[derive(Default)]
pub(crate) struct Resolver {
    /// Each `package.json` that has been parsed, by its folder.
    manifests: HashMap<String, Arc<Value>>,
}

impl Resolver {
    /// The main module of the plugin's own `package.json`.
    pub(crate) fn entry(&mut self, files: &Files) -> Result<String> {
        self.in_package(files, "", ".", Request::Import).map_err(|why| {
            format!("its package.json names no module to run ({why}); set `main` or `exports`")
        })
    }

    pub(crate) fn resolve(
        &mut self,
        files: &Files,
        importer: &str,
        specifier: &str,
        request: Request,
    ) -> Result<Resolved> {
        let folder = parent(importer);
        if matches!(specifier.split('/').next(), Some("." | "..")) {
            let found = self.file_or_folder(files, &follow(folder, specifier)?)?;
            let why =
                "there is no such file. A plugin of several files is a folder with an index.ts";
            return found.map(Resolved::File).ok_or_else(|| why.into());
        }
        if !specifier.starts_with('#') {
            return self.bare(files, folder, specifier, request);
        }
        let (scope, manifest) = self.scope(files, folder)?.ok_or("there is no package.json")?;
        let target = lookup(&manifest["imports"], specifier, request)
            .ok_or("it is not among the `imports` of package.json")?;
        if target.starts_with("./") {
            self.target(files, &scope, &target).map(Resolved::File)
        } else {
            self.bare(files, &scope, &target, request)
        }
    }

    /// Whether the nearest `package.json` has `"type": "module"`.
    pub(crate) fn is_in_module_scope(&mut self, files: &Files, name: &str) -> Result<bool> {
        Ok(self.scope(files, parent(name))?.is_some_and(|(_, own)| own["type"] == "module"))
    }

    fn bare(
        &mut self,
        files: &Files,
        folder: &str,
        specifier: &str,
        request: Request,
    ) -> Result<Resolved> {
        let unprefixed = || is_node_module(specifier).then_some(specifier);
        if let Some(name) = specifier.strip_prefix("node:").or_else(unprefixed) {
            return Ok(Resolved::Node(name.into()));
        }
        let slashes = usize::from(specifier.starts_with('@'));
        let end = specifier.match_indices('/').nth(slashes).map_or(specifier.len(), |(at, _)| at);
        let (name, rest) = specifier.split_at(end);
        let itself = self.scope(files, folder)?;
        let itself = itself.filter(|(_, own)| own["name"] == name && !own["exports"].is_null());
        let installed =
            || package_folders(folder, name).into_iter().find(|at| has_folder(files, at));
        let package = itself.map(|(scope, _)| scope).or_else(installed).ok_or_else(|| {
            format!(
                "the plugin has no package {name}. Run `npm install {name}` in the plugin's \
                 folder; `devDependencies` and links are left out"
            )
        })?;
        self.in_package(files, &package, &format!(".{rest}"), request).map(Resolved::File)
    }

    /// `subpath` is `.` or begins with `./`.
    fn in_package(
        &mut self,
        files: &Files,
        package: &str,
        subpath: &str,
        request: Request,
    ) -> Result<String> {
        let manifest = self.manifest(files, package)?.unwrap_or_default();
        let exports = &manifest["exports"];
        if exports.is_null() {
            return self.target(files, package, subpath);
        }
        let is_map =
            exports.as_object().is_some_and(|map| map.keys().any(|key| key.starts_with('.')));
        let target = if is_map {
            lookup(exports, subpath, request)
        } else {
            choose(exports, request).flatten().filter(|_| subpath == ".").map(str::to_owned)
        };
        let target = target.ok_or_else(|| format!("the package does not export {subpath}"))?;
        self.target(files, package, &target)
    }

    fn target(&mut self, files: &Files, package: &str, target: &str) -> Result<String> {
        let path = follow(package, target)?;
        self.file_or_folder(files, &path)?.ok_or_else(|| format!("there is no module at ./{path}"))
    }

    fn file_or_folder(&mut self, files: &Files, path: &str) -> Result<Option<String>> {
        if let Some(file) = file(files, path) {
            return Ok(Some(file));
        }
        let folder = path.trim_end_matches('/');
        let manifest = self.manifest(files, folder)?.unwrap_or_default();
        let main = ["main", "module"].iter().find_map(|field| {
            let main = follow(folder, manifest[field].as_str()?).ok()?;
            file(files, &main).or_else(|| file(files, &join(main.trim_end_matches('/'), "index")))
        });
        Ok(main.or_else(|| file(files, &join(folder, "index"))))
    }

    /// The nearest folder that has a `package.json`, and what that holds.
    fn scope(&mut self, files: &Files, folder: &str) -> Result<Option<(String, Arc<Value>)>> {
        for folder in ancestors(folder).take_while(|folder| !folder.ends_with("node_modules")) {
            if let Some(manifest) = self.manifest(files, folder)? {
                return Ok(Some((folder.into(), manifest)));
            }
        }
        Ok(None)
    }

    fn manifest(&mut self, files: &Files, folder: &str) -> Result<Option<Arc<Value>>> {
        if !self.manifests.contains_key(folder) {
            let name = join(folder, MANIFEST);
            let Some(text) = files.get(&name) else { return Ok(None) };
            self.manifests.insert(folder.into(), Arc::new(parse_manifest(&name, text)?));
        }
        Ok(self.manifests.get(folder).cloned())
    }
}

pub(super) fn parse_manifest(name: &str, text: &[u8]) -> Result<Value> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    serde_json::from_slice(text).map_err(|error| format!("{name} is not JSON: {error}"))
}

/// The target of a key in `exports` or `imports`. Of patterns, the most specific wins.
fn lookup(map: &Value, key: &str, request: Request) -> Option<String> {
    let map = map.as_object()?;
    if let Some(target) = map.get(key) {
        return choose(target, request)?.map(str::to_owned);
    }
    let matches = map.iter().filter_map(|(pattern, target)| {
        let (before, after) = pattern.split_once('*')?;
        let middle = key.strip_prefix(before)?.strip_suffix(after)?;
        Some(((before.len(), after.len()), middle, target))
    });
    let (_, middle, target) = matches.max_by_key(|(specificity, ..)| *specificity)?;
    Some(choose(target, request)??.replace('*', middle))
}

/// The first target whose conditions hold. `Some(None)` is a `null`, which hides the path.
fn choose(target: &Value, request: Request) -> Option<Option<&str>> {
    let own = match request {
        Request::Import => "import",
        Request::Require => "require",
    };
    match target {
        Value::String(path) => Some(Some(path)),
        Value::Array(targets) => targets.iter().find_map(|target| choose(target, request)),
        Value::Object(conditions) => conditions
            .iter()
            .filter(|(condition, _)| {
                ["tellin", "node", own, "default"].contains(&condition.as_str())
            })
            .find_map(|(_, target)| choose(target, request)),
        _ => Some(None),
    }
}

fn file(files: &Files, path: &str) -> Option<String> {
    if files.contains_key(path) {
        return Some(path.into());
    }
    let typescript = path.strip_suffix("js").map(|stem| format!("{stem}ts"));
    let typescript = typescript.filter(|name| ENDINGS.iter().any(|ending| name.ends_with(ending)));
    let completed = ENDINGS.iter().map(|ending| format!("{path}{ending}"));
    typescript.into_iter().chain(completed).find(|name| files.contains_key(name))
}

fn has_folder(files: &Files, folder: &str) -> bool {
    let start = format!("{folder}/");
    files.range(start.clone()..).next().is_some_and(|(name, _)| name.starts_with(&start))
}

/// Where a relative path leads from a folder. It ends in `/` if it can only be a folder.
pub(crate) fn follow(folder: &str, path: &str) -> Result<String> {
    let mut names: Vec<_> = folder.split('/').filter(|name| !name.is_empty()).collect();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop().ok_or("it is outside the plugin's folder")?,
            name => names.push(name),
        }
    }
    if matches!(path.rsplit('/').next(), Some("" | "." | "..")) {
        names.push("");
    }
    Ok(names.join("/"))
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folder itself first, and the plugin's own, which is empty, last.
fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| parent(folder)))
}

/// Where a package may be installed for the modules in `folder`, nearest first.
pub(super) fn package_folders(folder: &str, name: &str) -> Vec<String> {
    ancestors(folder).map(|folder| join(folder, &format!("node_modules/{name}"))).collect()
}

/// Whether Node takes this name for one of its own modules even without `node:`.
pub(crate) fn is_node_module(name: &str) -> bool {
    const UNPREFIXED: &str = "assert assert/strict async_hooks buffer child_process cluster console \
        constants crypto dgram diagnostics_channel dns dns/promises domain events fs fs/promises \
        http http2 https inspector module net os path path/posix path/win32 perf_hooks process \
        querystring readline readline/promises repl stream stream/consumers stream/promises \
        stream/web string_decoder timers timers/promises tls tty url util util/types v8 vm wasi \
        worker_threads zlib";
    UNPREFIXED.split(' ').any(|own| own == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPORTS: &str = r##"{"name": "a", "imports": {"#own": {"node": "./esm.js"}, "#fs": "fs"},
        "exports": {
            ".": {"types": "./no.d.ts", "browser": "./no.js", "node": {"deno": "./no.js"},
                  "import": "./esm.js", "default": "./cjs.js"},
            "./*": "./lib/*.js", "./private/*": null, "./*.json": ["./*.json"]}}"##;

    fn files() -> Files {
        let manifests = [
            ("package.json", "\u{feff}{\"main\": \"src/main.js\"}"),
            ("node_modules/a/package.json", EXPORTS),
            ("node_modules/@s/b/package.json", r#"{"main": "./lib"}"#),
            ("node_modules/one/package.json", r#"{"exports": {"require": "./x.js"}}"#),
        ];
        let modules = "src/main.ts src.js src/index.js node_modules/a/esm.js node_modules/a/cjs.js \
            node_modules/a/lib/x/y.js node_modules/a/lib/private/z.js node_modules/@s/b/lib/index.js \
            node_modules/a/node_modules/c/index.js node_modules/c/index.js node_modules/one/x.js";
        let all = modules.split(' ').map(|name| (name, "")).chain(manifests);
        all.map(|(name, text)| (name.into(), text.into())).collect()
    }

    #[test]
    fn specifiers_lead_where_they_do_in_node() {
        use Request::{Import, Require};
        let inside = "node_modules/a/lib/x/y.js";
        for (importer, specifier, request, expected) in [
            ("src/main.ts", "a", Import, "node_modules/a/esm.js"),
            ("src/main.ts", "a", Require, "node_modules/a/cjs.js"),
            ("src/main.ts", "a/x/y", Import, inside),
            ("src/main.ts", "a/package.json", Import, "node_modules/a/package.json"),
            ("src/main.ts", "@s/b", Import, "node_modules/@s/b/lib/index.js"),
            ("src/main.ts", "@s/b/lib/", Require, "node_modules/@s/b/lib/index.js"),
            ("src/main.ts", "one", Require, "node_modules/one/x.js"),
            ("src/main.ts", "c", Import, "node_modules/c/index.js"),
            ("src/main.ts", ".", Import, "src/index.js"),
            ("src/main.ts", "../src", Import, "src.js"),
            ("src.js", "./src/main.js", Import, "src/main.ts"),
            (inside, "c", Import, "node_modules/a/node_modules/c/index.js"),
            (inside, "#own", Import, "node_modules/a/esm.js"),
            (inside, "a", Import, "node_modules/a/esm.js"),
        ] {
            let found = Resolver::default().resolve(&files(), importer, specifier, request);
            assert_eq!(found, Ok(Resolved::File(expected.into())), "{specifier}");
        }
        let fs = Resolver::default().resolve(&files(), inside, "#fs", Import);
        assert_eq!(fs, Ok(Resolved::Node("fs".into())));
        assert_eq!(Resolver::default().entry(&files()).unwrap(), "src/main.ts");
    }

    #[test]
    fn a_specifier_that_leads_nowhere_says_why() {
        for (specifier, why) in [
            ("a/private/z", "does not export ./private/z"),
            ("a/missing", "no module at ./node_modules/a/lib/missing.js"),
            ("one", "does not export ."),
            ("@s/gone/x", "npm install @s/gone`"),
            ("../../x", "outside the plugin's folder"),
            ("#own", "not among the `imports`"),
        ] {
            let found =
                Resolver::default().resolve(&files(), "src/a.ts", specifier, Request::Import);
            assert!(found.as_ref().is_err_and(|error| error.contains(why)), "{found:?}");
        }
    }
}
