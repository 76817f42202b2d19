//! Turns a plugin's code into something that can be instantiated, or says why it cannot be.

use std::sync::{Arc, OnceLock};

use tellin_base::{Result, error};
use tokio::sync::{OnceCell, oneshot};
use wasmtime::component::{Component, InstancePre};

use super::{Cache, Runtime};
use crate::contract::API_VERSION;
use crate::contract::bindings::exports::tellin::plugin::{
    commands, events, guard, hooks, lifecycle, overlap, provider_headers, rewriter, summarizer,
    tools, transform,
};
use crate::contract::manifest::{Hook, Manifest};
use crate::imports::{Granted, Guest};
use crate::store::code::{Code, Form, Script};
use crate::store::embedded::{Embedded, RUNTIME, SCRIPT_FINGERPRINT};

/// A compiled and linked plugin.
pub(crate) struct Program {
    pub(super) linked: Arc<Linked>,
    /// What the JavaScript runtime is to evaluate, and the key of its cached bytecode.
    pub(super) script: Option<(Arc<Script>, String)>,
    pub(super) cache: Cache,
    /// What its instances may read from their `init` on, once the user has granted it.
    pub granted: Option<Granted>,
}

/// Each export is probed by itself, so that a later release can add one.
pub(super) struct Linked {
    pub pre: InstancePre<Guest>,
    pub lifecycle: lifecycle::GuestIndices,
    pub commands: Option<commands::GuestIndices>,
    pub tools: Option<tools::GuestIndices>,
    pub events: Option<events::GuestIndices>,
    pub guard: Option<guard::GuestIndices>,
    pub transform: Option<transform::GuestIndices>,
    pub summarizer: Option<summarizer::GuestIndices>,
    pub hooks: Option<hooks::GuestIndices>,
    pub rewriter: Option<rewriter::GuestIndices>,
    pub overlap: Option<overlap::GuestIndices>,
    pub provider_headers: Option<provider_headers::GuestIndices>,
}

impl Program {
    pub(crate) async fn prepare(code: Code, cache: Cache) -> Result<Self> {
        static SCRIPT_RUNTIME: OnceCell<Arc<Linked>> = OnceCell::const_new();
        let (linked, script) = match code.form {
            Form::Embedded(embedded) => {
                (link(&code.digest, Compressed::of(embedded), &cache).await?, None)
            }
            Form::Component(bytes) => {
                check_header(&bytes)?;
                (link(&code.digest, SharedBytes(bytes), &cache).await?, None)
            }
            Form::Pack(_) => return Err(error!("a Claude Code plugin has no code to run")),
            Form::Script(script) => {
                let runtime = || link(RUNTIME.fingerprint, Compressed::of(&RUNTIME), &cache);
                let key = [SCRIPT_FINGERPRINT, &code.digest, &script.entry].concat();
                (SCRIPT_RUNTIME.get_or_try_init(runtime).await?.clone(), Some((script, key)))
            }
        };
        Ok(Self { linked, script, cache, granted: None })
    }

    /// Fails if the plugin registered something that it has no export for.
    pub(super) fn check_exports(&self, manifest: &Manifest) -> Result<()> {
        let Linked { commands, tools, events, guard, transform, summarizer, .. } = &*self.linked;
        let hooks = manifest.hooks.iter().map(|hook| match hook {
            Hook::Guard => (guard.is_none(), "guard"),
            Hook::Summarizer => (summarizer.is_none(), "summarizer"),
            Hook::BeforePrompt | Hook::BeforeStop | Hook::BeforeSwitch | Hook::BeforeClose => {
                (self.linked.hooks.is_none(), "hooks")
            }
            Hook::CallTransform | Hook::BeforeStep => (self.linked.rewriter.is_none(), "rewriter"),
            Hook::WireTap => (events.is_none(), "events"),
            _ => (transform.is_none(), "transform"),
        });
        let others = [
            (!manifest.commands.is_empty() && commands.is_none(), "commands"),
            (!manifest.tools.is_empty() && tools.is_none(), "tools"),
            (
                !manifest.providers.is_empty() && self.linked.provider_headers.is_none(),
                "provider-headers",
            ),
            (!manifest.subscriptions.is_empty() && events.is_none(), "events"),
        ];
        hooks
            .chain(others)
            .find(|(missing, _)| *missing)
            .map_or(Ok(()), |(_, name)| Err(lacks(name).into()))
    }
}

struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A component in the binary, which is unpacked only if it has to be compiled.
struct Compressed {
    embedded: &'static Embedded,
    unpacked: OnceLock<Vec<u8>>,
}

impl Compressed {
    fn of(embedded: &'static Embedded) -> Self {
        Self { embedded, unpacked: OnceLock::new() }
    }
}

impl AsRef<[u8]> for Compressed {
    fn as_ref(&self) -> &[u8] {
        self.unpacked.get_or_init(|| self.embedded.unpacked())
    }
}

pub(super) fn lacks(interface: &str) -> String {
    format!("it does not export tellin:plugin/{interface}@{API_VERSION}; add that to its world")
}

fn check_header(bytes: &[u8]) -> Result<()> {
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(error!(
            "it is a core WebAssembly module, not a \
             component; build it with `tellin plugin build`, or for wasm32-wasip2"
        )),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(error!("it is not a WebAssembly component; a plugin is a .wasm, .ts or .js file")),
    }
}

async fn link(
    digest: &str,
    wasm: impl AsRef<[u8]> + Send + 'static,
    cache: &Cache,
) -> Result<Arc<Linked>> {
    let Runtime { engine, linker, .. } = Runtime::get()?;
    let component = match cache.component(engine, digest) {
        Some(component) => component,
        None => compile(digest.into(), wasm, cache.clone()).await?,
    };
    check_version(&component)?;
    let pre = linker.instantiate_pre(&component).map_err(|error| {
        error!("it imports what tellin:plugin@{API_VERSION} and WASI 0.2 do not offer: {error:#}")
    })?;
    Ok(Arc::new(Linked {
        lifecycle: lifecycle::GuestIndices::new(&pre).map_err(|_| lacks("lifecycle"))?,
        commands: commands::GuestIndices::new(&pre).ok(),
        tools: tools::GuestIndices::new(&pre).ok(),
        events: events::GuestIndices::new(&pre).ok(),
        guard: guard::GuestIndices::new(&pre).ok(),
        transform: transform::GuestIndices::new(&pre).ok(),
        summarizer: summarizer::GuestIndices::new(&pre).ok(),
        hooks: hooks::GuestIndices::new(&pre).ok(),
        rewriter: rewriter::GuestIndices::new(&pre).ok(),
        overlap: overlap::GuestIndices::new(&pre).ok(),
        provider_headers: provider_headers::GuestIndices::new(&pre).ok(),
        pre,
    }))
}

/// On a thread of its own, since the runtime would wait for a blocking task before it exits.
async fn compile(
    digest: String,
    wasm: impl AsRef<[u8]> + Send + 'static,
    cache: Cache,
) -> Result<Component> {
    let engine = &Runtime::get()?.engine;
    let (done, compiled) = oneshot::channel();
    std::thread::Builder::new()
        .name("plugin-compile".into())
        .spawn(move || {
            drop(done.send(cache.compile(engine, &digest, wasm.as_ref())));
            drop(wasm);
            return_freed_memory();
        })
        .map_err(|error| error!("it cannot be compiled now: {error}"))?;
    compiled.await.map_err(|_| "the compiler failed on it".to_owned())?.map_err(|error| {
        error!("it is not a valid component ({}); build or fetch it again", error.root_cause())
    })
}

/// glibc would keep the compiler's tens of megabytes for the life of the process.
#[allow(unsafe_code)]
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Each 1.x holds all of the earlier ones.
fn is_implemented(version: &str) -> bool {
    let numbers = |version: &str| {
        let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
        numbers.next().flatten().zip(numbers.next().flatten())
    };
    let both = numbers(version).zip(numbers(API_VERSION));
    both.is_some_and(|(wanted, ours)| wanted.0 == ours.0 && wanted.1 <= ours.1)
}

fn check_version(component: &Component) -> Result<()> {
    let (engine, ty) = (component.engine(), component.component_type());
    let names =
        ty.imports(engine).map(|(name, _)| name).chain(ty.exports(engine).map(|(name, _)| name));
    let mut versions = names
        .filter(|name| name.starts_with("tellin:plugin/"))
        .map(|name| name.split_once('@').map_or("(no version)", |(_, version)| version));
    match versions.find(|version| !is_implemented(version)) {
        None => Ok(()),
        Some(version) => Err(error!(
            "it was built for tellin:plugin@{version}, and this tellin implements \
             tellin:plugin@{API_VERSION}; upgrade tellin, or rebuild the plugin"
        )),
    }
}
