//! What a guest can call. Each interface has a file, and each check is made in one place.
//!
//! All that reaches beyond the plugin goes through its [`Link`], which an instance gets only once
//! the user's grant covers it. That is why running a stranger's `init` is safe.

mod agent;
mod clock;
mod denial;
mod environment;
mod exec;
mod files;
mod host;
mod http;
mod model;
mod own_files;
mod reach;
mod register;
mod session;
mod sources;
mod state;
mod ui;
mod wasi;

use std::sync::Arc;

use tellin_agent::{CommandContext, Session};
use tellin_base::Result;
use tokio_util::sync::CancellationToken;

pub(crate) use clock::Timers;
pub(crate) use reach::Granted;
pub(crate) use sources::{Compiled, Modules};
use wasi::Wasi;

use crate::contract::limits::size;
use crate::contract::manifest::Manifest;
use crate::contract::permission::Permission;
use crate::contract::wit;
use crate::contract::wit::Error;
use crate::live::Services;
use crate::live::plugin::Plugin;

/// The host's side of one instance.
pub(crate) struct Guest {
    pub plugin: Arc<Plugin>,
    pub wasi: Wasi,
    pub modules: Option<Modules>,
    /// The cause of the trap that is about to come.
    pub panic: Option<String>,
    pub link: Option<Link>,
    pub files: files::Files,
    /// During `init`: what is registered so far, or the first thing that was wrong.
    draft: Option<Result<Manifest>>,
}

/// A running plugin's way out of its sandbox.
pub(crate) struct Link {
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    /// What was granted.
    manifest: Arc<Manifest>,
    pub timers: Timers,
    pub scope: Scope,
    client: Option<http::PinnedClient>,
}

/// What holds for the current call only.
pub(crate) struct Scope {
    /// The session that the call is for, and that the imports act on.
    pub session: Session,
    pub cancel: Option<CancellationToken>,
    /// The id of the tool call that is being run.
    pub tool_call: Option<String>,
    /// That tool promised to change nothing, and guards rely on it.
    pub read_only: bool,
    /// The user's command that is being run.
    pub command: Option<CommandContext>,
}

impl wit::Host for Guest {}

impl Guest {
    pub(crate) fn new(plugin: Arc<Plugin>, modules: Option<Modules>) -> Self {
        let draft = Some(Ok(Manifest::default()));
        let files = files::Files::default();
        Self {
            wasi: Wasi::new(plugin.clone()),
            plugin,
            modules,
            panic: None,
            link: None,
            files,
            draft,
        }
    }

    pub(crate) fn finish_init(&mut self) -> Result<Manifest> {
        self.draft.take().unwrap_or_else(|| Ok(Manifest::default()))
    }

    /// Gives the instance the permissions in `manifest`, for a call with this scope.
    pub(crate) fn enter(
        &mut self,
        services: &Arc<Services>,
        manifest: &Arc<Manifest>,
        scope: Scope,
    ) {
        match &mut self.link {
            Some(link) => link.scope = scope,
            None => {
                self.link = Some(Link {
                    services: services.clone(),
                    plugin: self.plugin.clone(),
                    manifest: manifest.clone(),
                    timers: Timers::default(),
                    scope,
                    client: None,
                });
            }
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
            return Err(link.plugin.ungranted(action, &permission));
        }
        if link.is_cancelled() { Err(Error::Cancelled) } else { Ok(link) }
    }
}

impl Link {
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
        self.plugin.excused.send_replace(true);
        let outcome = self.unless_cancelled(work).await;
        self.plugin.excused.send_replace(false);
        outcome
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
