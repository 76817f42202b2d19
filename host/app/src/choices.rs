//! Checks the flags that name what only a running host knows: a plugin's model, efforts, and tools.

use std::sync::Arc;

use tellin_agent::Session;
use tellin_base::{Error, Result};
use tellin_model::{Model, ModelError};
use tellin_plugin::Discovery;

use crate::launch::Launch;

impl Launch {
    /// The plugins at launch, which are looked for only once.
    pub(crate) fn discovered(&self) -> &Arc<Discovery> {
        self.discovery.get_or_init(|| self.plugin_options().discover().into())
    }

    /// A model that a plugin may yet offer is taken on trust, until [`Launch::check_choices`].
    pub(crate) fn open_named(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        if self.providers.needs_plugin(name) && self.discovered().has_own_plugins() {
            return Ok(self.providers.open_from_plugin(name));
        }
        self.providers.open(name)
    }

    /// Returns once any plugin that could offer a provider has loaded.
    pub async fn await_providers(&self, session: &Session) {
        if self.discovered().has_own_plugins() {
            session.loaded().await;
        }
    }

    /// Returns at once, unless such a flag was given.
    pub async fn check_choices(&self, session: &Session) -> Result<()> {
        let options = &self.options;
        if let Some(model) =
            session.model().filter(|it| !it.scripted && self.providers.needs_plugin(&it.name))
        {
            session.loaded().await;
            self.providers.open(&model.name).map_err(|error| Error::usage(error.message))?;
            let session = session.clone();
            tokio::spawn(async move { session.discover_model().await });
        }
        if let Some(effort) = &options.effort {
            session.loaded().await;
            check_effort(session, effort).await?;
        }
        if let Some(tools) = &options.tools {
            session.loaded().await;
            let known: Vec<_> = session.tools().into_iter().map(|tool| tool.spec.name).collect();
            if let Some(unknown) = tools.unmatched(&known) {
                return Err(Error::usage(format!(
                    "--tools: There is no tool {unknown}. The tools are: {}.",
                    known.join(", ")
                )));
            }
        }
        Ok(())
    }
}

async fn check_effort(session: &Session, effort: &str) -> Result<()> {
    let is_known = || session.model().is_none_or(|model| model.efforts.iter().any(|e| e == effort));
    if effort == crate::commands::DEFAULT_EFFORT || is_known() {
        return Ok(());
    }
    session.discover_model().await;
    let checked = session.choose_effort(Some(effort));
    checked.map_err(|error| {
        session.set_effort(None);
        Error::usage(format!("--effort: {error}"))
    })
}
