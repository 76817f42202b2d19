//! What a guest can call. Each interface has a file, and each check is made in one place.
//!
//! All that reaches beyond the plugin goes through its [`Link`], which an instance gets only once
//! the user's grant covers it. That is why running a stranger's `init` is safe.

mod agent;
mod clock;
mod exec;
mod files;
mod host;
mod http;
mod model;
mod register;
mod session;
mod sources;
mod state;
mod ui;

use std::sync::Arc;

use tellin_agent::Agent;
use tellin_events::Event;
use tokio_util::sync::CancellationToken;

pub use clock::Timers;
pub use sources::Modules;
pub use state::{DurableState, SessionStates, state_path};

use crate::host::Services;
use crate::limits::size;
use crate::manifest::Manifest;
use crate::permission::Permission;
use crate::plugin::Plugin;
use crate::runtime::wit::Error;
use crate::runtime::{Sandbox, wit};

/// The host's side of one instance.
pub struct Guest {
    pub plugin: Arc<Plugin>,
    pub sandbox: Sandbox,
    pub modules: Option<Modules>,
    /// The cause of the trap that is about to come.
    pub panic: Option<String>,
    pub link: Option<Link>,
    /// During `init`: what is registered so far, or the first thing that was wrong.
    draft: Option<Result<Manifest, String>>,
}

/// A running plugin's way out of its sandbox.
pub struct Link {
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    /// What was granted.
    manifest: Arc<Manifest>,
    pub timers: Timers,
    pub scope: Scope,
    client: Option<http::PinnedClient>,
}

/// What holds for the current call only.
#[derive(Default)]
pub struct Scope {
    pub cancel: Option<CancellationToken>,
    /// The id of the tool call that is being run.
    pub tool_call: Option<String>,
    /// That tool promised to change nothing, and guards rely on it.
    pub read_only: bool,
    /// The log, kept while it is paged through.
    pub events: Vec<Event>,
}

impl wit::Host for Guest {}

impl Guest {
    pub fn new(plugin: Arc<Plugin>, modules: Option<Modules>) -> Self {
        let (sandbox, draft) = (Sandbox::new(plugin.clone()), Some(Ok(Manifest::default())));
        Self { plugin, sandbox, modules, panic: None, link: None, draft }
    }

    pub fn finish_init(&mut self) -> Result<Manifest, String> {
        self.draft.take().unwrap_or_else(|| Ok(Manifest::default()))
    }

    /// Gives the instance the permissions in `manifest`.
    pub fn connect(&mut self, services: Arc<Services>, manifest: Arc<Manifest>) {
        let (plugin, timers, scope) = (self.plugin.clone(), Timers::default(), Scope::default());
        self.link = Some(Link { services, plugin, manifest, timers, scope, client: None });
    }

    pub fn enter(&mut self, scope: Scope) {
        if let Some(link) = &mut self.link {
            link.scope = scope;
        }
    }

    fn link(&mut self) -> Result<&mut Link, Error> {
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
            return Err(link.ungranted(action, &permission));
        }
        if link.is_cancelled() { Err(Error::Cancelled) } else { Ok(link) }
    }
}

impl Link {
    fn agent(&self) -> &Agent {
        &self.services.agent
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
        self.plugin.excused.send_replace(true);
        let outcome = self.unless_cancelled(work).await;
        self.plugin.excused.send_replace(false);
        outcome
    }

    fn ungranted(&self, action: &str, needed: &Permission) -> Error {
        let (name, request) = (self.plugin.name(), needed.as_written());
        let remedy = format!(
            "To allow it, add `{request}` to the plugin's permissions, then approve that when asked or pass --grant {name}."
        );
        self.denied(action, &remedy)
    }

    /// Logged as well, since the plugin may keep the error to itself.
    fn denied(&self, action: &str, why: &str) -> Error {
        let message = format!("Plugin {} may not {action}. {why}", self.plugin.name());
        self.plugin.log.lock().push(format!("denied: {message}"));
        Error::Denied(message)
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
