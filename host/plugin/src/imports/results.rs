//! `results` and `turn`: replacing old results in the context, and ending the turn.

use tellin_session::call_input;
use tellin_tools::result_path_prefix;

use super::Guest;
use crate::contract::api::results::{self, OldResult, Replacement};
use crate::contract::api::turn;
use crate::contract::limits::TOOL_TEXT_BYTES;
use crate::contract::permission::Permission;
use crate::contract::wit::{self, Error};

impl results::Host for Guest {
    fn old(&mut self) -> Result<Vec<OldResult>, Error> {
        let session = self.permitted(Permission::Session, "list old results")?.session();
        let prefix = result_path_prefix(session);
        let history = session.history();
        let results = history.old_results().into_iter().map(|old| OldResult {
            seq: old.seq,
            call: wit::ToolCall {
                id: old.result.id.clone(),
                name: old.tool.into(),
                input: call_input(old.arguments).to_string(),
            },
            is_error: old.result.is_error,
            tokens: old.tokens,
            tokens_after: old.tokens_after,
            path: prefix.map(|prefix| format!("{prefix}{}", old.seq)),
        });
        Ok(results.collect())
    }

    fn replace(&mut self, replacements: Vec<Replacement>) -> Result<(), Error> {
        let link = self.permitted(Permission::Session, "replace old results")?;
        if replacements.is_empty() {
            return Ok(());
        }
        for Replacement { text, .. } in &replacements {
            link.within(text.len(), TOOL_TEXT_BYTES, "a result's text")?;
            // Some providers refuse every request whose history has an empty result.
            if text.trim().is_empty() {
                return Err(Error::Invalid("A result cannot be empty. Say why it is gone.".into()));
            }
        }
        if !link.plugin.rates.lock().steering.take(1.0) {
            return Err(link.over_limit("rewrites of the context; it must slow down"));
        }
        link.spend_bytes(replacements.iter().map(|it| it.text.len()).sum())?;
        let texts = replacements.into_iter().map(|it| (it.seq, it.text)).collect();
        let rewritten = link.session().rewrite_results(link.plugin.name(), texts);
        rewritten.map_err(|error| Error::NotFound(error.into()))
    }
}

impl turn::Host for Guest {
    fn end(&mut self) -> Result<(), Error> {
        let link = self.link()?;
        if link.scope.tool.is_none() {
            return Err(link.denied("end the turn", "Only a running tool of its own can."));
        }
        link.session().end_turn();
        Ok(())
    }
}
