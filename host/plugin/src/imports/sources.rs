//! `tellin:script/sources`: the modules that the JavaScript runtime evaluates.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;
use url::Url;

use super::Guest;
use crate::contract::limits::{MB, MESSAGE_BYTES, label};
use crate::contract::script::sources::{self, Format, Source};
use crate::store::cache::{Cache, Compiled};
use crate::store::code::{Script, ending};
use crate::store::embedded::runtime_module;
use crate::store::resolve::{Request, Resolved, Resolver, follow, is_node_module, parent};
use crate::store::typescript::{self, JavaScript};

const BYTECODE_BYTES: usize = 128 * MB;
/// More than a stack trace has, unless the plugin has put something else in its place.
const TRACED_LINES: usize = 200;

pub(crate) struct Modules {
    pub(super) script: Arc<Script>,
    resolver: Resolver,
    cache: Cache,
    /// Of the bytecode in the cache.
    key: String,
    bytecode: Compiled,
    /// The size of what `init` has added to `bytecode`.
    added: usize,
    /// The TypeScript files that a stack trace has named.
    traced: HashMap<String, JavaScript>,
}

impl Modules {
    pub(crate) fn new(script: &Arc<Script>, cache: &Cache, key: &str) -> Self {
        Self {
            script: script.clone(),
            resolver: Resolver::default(),
            cache: cache.clone(),
            key: key.into(),
            bytecode: cache.script(key),
            added: 0,
            traced: HashMap::new(),
        }
    }

    /// Stores the bytecode, if the cache lacks some. Either way, it takes no more memory here.
    pub(crate) async fn save(&mut self) {
        let bytecode = std::mem::take(&mut self.bytecode);
        if self.added > 0 {
            let cache = self.cache.clone();
            let key = self.key.clone();
            let store = move || {
                cache.store_script(&key, &bytecode);
                cache.evict();
            };
            tokio::task::spawn_blocking(store).await.ok();
        }
    }

    fn resolve(
        &mut self,
        importer: &str,
        specifier: &str,
        request: Request,
    ) -> Result<String, String> {
        if let Some(own) = importer.strip_prefix("tellin:") {
            if specifier.starts_with('.') {
                return Ok(format!(
                    "tellin:{}",
                    follow(parent(own), specifier)?.trim_end_matches(".js")
                ));
            } else if specifier.starts_with("tellin:") {
                return Ok(specifier.into());
            }
        }
        let absolute = match Url::parse(specifier) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
            _ => specifier.starts_with('/').then(|| PathBuf::from(specifier)),
        };
        let files = &self.script.modules;
        let resolved = match absolute {
            Some(path) => {
                let inside = path.strip_prefix(&self.script.folder);
                let inside = inside.map_err(|_| "it is outside the plugin's folder")?;
                self.resolver.resolve(files, "", &format!("./{}", inside.display()), request)
            }
            None => self.resolver.resolve(files, importer, specifier, request),
        };
        match resolved? {
            Resolved::File(name) => Ok(name),
            Resolved::Node(name) if runtime_module(&format!("node/{name}")).is_some() => {
                Ok(format!("node:{name}"))
            }
            // A library often imports one for a feature that goes unused.
            Resolved::Node(name)
                if importer.starts_with("node_modules/") && is_node_module(&name) =>
            {
                Ok(format!("node:absent:{name}"))
            }
            Resolved::Node(name) => Err(format!(
                "scripts do not have Node's {name}. docs/plugin-scripts.md lists what they have"
            )),
        }
    }

    fn text(&self, name: &str) -> Result<&str, String> {
        let bytes = self.script.modules.get(name);
        let bytes =
            bytes.ok_or_else(|| format!("{} is not part of the plugin.", label(name.into())))?;
        let text = str::from_utf8(bytes).map_err(|_| format!("{name} must be saved as UTF-8."))?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    async fn load(&mut self, name: &str) -> Result<Source, String> {
        if let Some(module) = name.strip_prefix("tellin:").and_then(runtime_module) {
            let is_library = name.starts_with("tellin:libraries/");
            let format = if is_library { Format::Either } else { Format::Module };
            return Ok(Source { text: String::from_utf8_lossy(&module.unpacked()).into(), format });
        }
        let ending = ending(Path::new(name));
        if ["node", "wasm", "tsx", "jsx"].contains(&&*ending) {
            return Err(format!(
                "{} cannot be imported: no .{ending} file can.",
                label(name.into())
            ));
        }
        let text = if is_typescript(name) {
            self.compile(name).await?.text
        } else {
            self.text(name)?.into()
        };
        // CommonJS runs before the ES modules beside it, so only what could be that is taken for it.
        let could_be_common_js = ["exports", "require"].iter().any(|word| text.contains(word));
        let format = match &*ending {
            "json" => Format::Json,
            "cjs" | "cts" => Format::Either,
            "mjs" | "mts" => Format::Module,
            _ if self.resolver.is_in_module_scope(&self.script.modules, name)? => Format::Module,
            _ if could_be_common_js || name.starts_with("node_modules/") => Format::Either,
            _ => Format::Module,
        };
        Ok(Source { text, format })
    }

    /// On a thread of its own, since the runtime would wait for a blocking task before it exits.
    async fn compile(&self, name: &str) -> Result<JavaScript, String> {
        let source = self.text(name)?.to_owned();
        let name = name.to_owned();
        let cache = self.cache.clone();
        let (done, compiled) = oneshot::channel();
        std::thread::Builder::new()
            .name("plugin-compile".into())
            .spawn(move || drop(done.send(typescript::compile(&name, &source, &cache))))
            .map_err(|error| format!("TypeScript cannot be compiled now: {error}."))?;
        compiled.await.map_err(|_| "The TypeScript compiler failed.")?
    }

    /// A frame is `at NAME (FILE:LINE:COLUMN)` or `at FILE:LINE:COLUMN`.
    async fn trace_frame(&mut self, frame: &str) -> Option<String> {
        let (place, end) = frame.strip_suffix(')').map_or((frame, ""), |place| (place, ")"));
        let (rest, column) = place.rsplit_once(':')?;
        let (start, line) = rest.rsplit_once(':')?;
        let starts = start.match_indices(['(', ' ']).map(|(at, _)| &start[at + 1..]);
        let name = starts.into_iter().find(|name| self.script.modules.contains_key(*name))?;
        if is_typescript(name) && !self.traced.contains_key(name) {
            self.traced.insert(name.into(), self.compile(name).await.ok()?);
        }
        let source = self.text(name).ok()?;
        let (line, column) =
            self.traced.get(name)?.origin(source, line.parse().ok()?, column.parse().ok()?)?;
        Some(format!("{start}:{line}:{column}{end}"))
    }
}

fn is_typescript(name: &str) -> bool {
    ["ts", "mts", "cts"].contains(&&*ending(Path::new(name)))
}

impl Guest {
    fn modules(&mut self) -> Result<&mut Modules, String> {
        self.modules.as_mut().ok_or_else(|| "Only a script has modules.".into())
    }
}

impl sources::Host for Guest {
    fn entry(&mut self) -> String {
        self.modules().map(|modules| modules.script.entry.clone()).unwrap_or_default()
    }

    fn resolve(
        &mut self,
        importer: String,
        specifier: String,
        by_require: bool,
    ) -> Result<String, String> {
        if importer.len() + specifier.len() > MESSAGE_BYTES {
            return Err("its name is too long".into());
        }
        let request = if by_require { Request::Require } else { Request::Import };
        self.modules()?.resolve(&importer, &specifier, request)
    }

    async fn load(&mut self, name: String) -> Result<Source, String> {
        self.modules()?.load(&name).await
    }

    fn cached(&mut self, name: String) -> Option<Vec<u8>> {
        self.modules.as_ref()?.bytecode.get(&name).cloned()
    }

    fn store(&mut self, name: String, compiled: Vec<u8>) {
        let is_own = name.strip_prefix("tellin:").and_then(runtime_module).is_some();
        if let Some(modules) = &mut self.modules
            && self.draft.is_some()
            && (is_own || modules.script.modules.contains_key(&name))
            && modules.added + compiled.len() <= BYTECODE_BYTES
        {
            modules.added += compiled.len();
            modules.bytecode.insert(name, compiled);
        }
    }

    fn place(&mut self, name: String) -> (String, String) {
        let path =
            self.modules().map(|modules| modules.script.folder.join(name)).unwrap_or_default();
        (path.display().to_string(), Url::from_file_path(path).map(Into::into).unwrap_or_default())
    }

    async fn trace(&mut self, stack: String) -> String {
        let Ok(modules) = self.modules() else { return stack };
        let mut frames = Vec::new();
        for frame in stack.splitn(TRACED_LINES, '\n') {
            let traced =
                if frame.len() > MESSAGE_BYTES { None } else { modules.trace_frame(frame).await };
            frames.push(traced.unwrap_or_else(|| frame.into()));
        }
        frames.join("\n")
    }
}
