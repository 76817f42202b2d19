//! Checks the flags that name what only a running host knows: a model's efforts, and tools.

use tellin_agent::Session;
use tellin_base::{Error, Result};

use crate::launch::Launch;

impl Launch {
    /// Returns at once, unless such a flag was given.
    pub async fn check_choices(&self, session: &Session) -> Result<()> {
        let options = &self.options;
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
