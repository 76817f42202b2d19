//! What a guest can call. Each interface has a file, and each check is made in one place.
//!
//! All that reaches beyond the plugin goes through its [`Link`], which an instance gets only once
//! the user's grant covers it. That is why running a stranger's `init` is safe.

mod agent;
mod calls;
mod changes;
mod clock;
mod codecs;
mod delegation;
mod denial;
mod dialogs;
mod environment;
mod exec;
mod files;
mod host;
mod http;
mod model;
mod offers;
mod own_files;
mod pipes;
mod programs;
mod providers;
mod reach;
mod register;
mod results;
mod scope;
mod session;
mod sessions;
mod sources;
mod state;
mod system;
mod tasks;
mod ui;
mod urls;
mod wasi;

use std::sync::Arc;

use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_base::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

pub(crate) use calls::Calls;
pub(crate) use clock::Timers;
pub(crate) use delegation::Isolate;
pub(crate) use http::is_reserved_header;
pub(crate) use reach::Granted;
pub(crate) use scope::Scope;
pub(crate) use sources::Modules;
pub(crate) use tasks::{Signal, Task, Tasks};
use wasi::Wasi;

use crate::contract::limits::{CONNECTIONS, HELD_BYTES, PROGRAMS, SCRIPTS, size};
use crate::contract::manifest::Manifest;
use crate::contract::permission::Permission;
use crate::contract::wit;
use crate::contract::wit::Error;
use crate::live::Services;
use crate::live::plugin::Plugin;
use crate::store::code::Script;

/// The host's side of one instance.
pub(crate) struct Guest {
    pub plugin: Arc<Plugin>,
    pub wasi: Wasi,
    pub modules: Option<Modules>,
    /// The cause of the trap that is about to come.
    pub panic: Option<String>,
    link: Option<Link>,
    pub files: files::Files,
    pub timers: Timers,
    pub calls: Calls,
    pub tasks: Tasks,
    pipes: pipes::Pipes,
    /// During `init`, and from `offers.begin` on: what is registered so far, or the first thing that was wrong.
    draft: Option<Result<Manifest>>,
}

/// A running plugin's way out of its sandbox. A task takes a copy along.
#[derive(Clone)]
pub(crate) struct Link {
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    /// What was granted.
    manifest: Arc<Manifest>,
    script: Option<Arc<Script>>,
    pub scope: Scope,
    shares: Arc<Shares>,
    /// Runs an isolated script. Such a script has none itself, and no import but tool calls and time.
    isolate: Option<Isolate>,
}

/// What an instance's tasks divide among them.
struct Shares {
    client: Mutex<Option<http::PinnedClient>>,
    dialog: tokio::sync::Mutex<()>,
    connections: Arc<Semaphore>,
    programs: Arc<Semaphore>,
    scripts: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Default for Shares {
    fn default() -> Self {
        let of = |permits| Arc::new(Semaphore::new(permits));
        Self {
            client: Mutex::default(),
            dialog: tokio::sync::Mutex::default(),
            connections: of(CONNECTIONS),
            programs: of(PROGRAMS),
            scripts: of(SCRIPTS),
            bytes: of(HELD_BYTES),
        }
    }
}

impl wit::Host for Guest {}

impl Guest {
    pub(crate) fn new(plugin: Arc<Plugin>, modules: Option<Modules>) -> Self {
        let draft = Some(Ok(Manifest::default()));
        Self {
            wasi: Wasi::new(plugin.clone()),
            plugin,
            modules,
            panic: None,
            link: None,
            files: files::Files::default(),
            timers: Timers::default(),
            calls: Calls::default(),
            tasks: Tasks::default(),
            pipes: pipes::Pipes::default(),
            draft,
        }
    }

    pub(crate) fn finish_init(&mut self) -> Result<Manifest> {
        self.draft.take().unwrap_or_else(|| Ok(Manifest::default()))
    }

    /// Gives the instance the permissions in `manifest`, for a call with this scope.
    pub(crate) fn admit(
        &mut self,
        services: &Arc<Services>,
        manifest: &Arc<Manifest>,
        isolate: Option<Isolate>,
        scope: Scope,
    ) {
        self.calls.running = scope.id;
        match &mut self.link {
            Some(link) => link.scope = scope,
            None => {
                self.link = Some(Link {
                    services: services.clone(),
                    plugin: self.plugin.clone(),
                    manifest: manifest.clone(),
                    script: self.modules.as_ref().map(|modules| modules.script.clone()),
                    scope,
                    shares: Arc::default(),
                    isolate,
                });
            }
        }
    }

    fn link(&mut self) -> Result<&mut Link, Error> {
        match self.bare_link()? {
            link if link.isolate.is_some() => Ok(link),
            _ => Err(Error::Denied("A script can do nothing but call tools.".into())),
        }
    }

    /// For the few imports that an isolated script has too.
    fn bare_link(&mut self) -> Result<&mut Link, Error> {
        self.link.as_mut().ok_or_else(|| {
            Error::Denied(format!(
                "Plugin {} can only register things while it loads. Do this in a handler.",
                self.plugin.name()
            ))
        })
    }

    /// The link, if the plugin has `permission` and its call is still wanted.
    fn permitted(&mut self, permission: Permission, action: &str) -> Result<&mut Link, Error> {
        let link = self.link()?;
        if !link.manifest.permissions.contains(&permission) {
            return Err(link.plugin.ungranted(action, &permission));
        }
        if link.is_cancelled() { Err(Error::Cancelled) } else { Ok(link) }
    }
}

impl Link {
    /// It may be a child agent's. What the user sees and what lasts belong to its root.
    fn session(&self) -> &Session {
        &self.scope.session
    }

    fn sees_content(&self) -> bool {
        self.manifest.permissions.contains(&Permission::Session)
    }

    fn is_cancelled(&self) -> bool {
        self.scope.cancel.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        match &self.scope.cancel {
            Some(cancel) => cancel.run_until_cancelled(work).await.ok_or(Error::Cancelled),
            None => Ok(work.await),
        }
    }

    /// Waits for the user or a model, which is not held against the plugin's deadline.
    async fn excused<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let _excuse = self.scope.excuse();
        self.unless_cancelled(work).await
    }

    /// Counts bytes that the host keeps for a task, for as long as the permit lives.
    fn hold(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        let held = self.shares.bytes.clone().try_acquire_many_owned(bytes);
        held.map_err(|_| self.over_limit(&format!("data in tasks, which is {}", size(HELD_BYTES))))
    }

    fn denied(&self, action: &str, why: &str) -> Error {
        self.plugin.denied(action, why)
    }

    fn over_limit(&self, what: &str) -> Error {
        Error::Limit(format!("Plugin {} reached its limit on {what}.", self.plugin.name()))
    }

    fn within(&self, bytes: usize, most: usize, what: &str) -> Result<(), Error> {
        if bytes > most {
            return Err(self.over_limit(&format!("{what}, which is {}", size(most))));
        }
        Ok(())
    }

    fn refuse_if_read_only(&self, action: &str) -> Result<(), Error> {
        if self.scope.read_only {
            return Err(self.denied(action, "Its tool is registered as read-only."));
        }
        Ok(())
    }
}
