//! Plugins' rewrites of a call's arguments and of old results. Both are logged.

use std::collections::BTreeMap;

use tellin_base::{Result, error};
use tellin_events::{Content, ContextRewrite, RewrittenResult, ToolCall};
use tokio_util::sync::CancellationToken;

use crate::Session;
use crate::arguments::Callable;

impl Session {
    /// Passes a valid call through the hooks. What each makes of it is validated like the model's
    /// own. A cancel is no error here, since no call passes the guards after one.
    pub(crate) async fn transform_call(
        &self,
        callable: &Callable,
        call: &mut ToolCall,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let transforms = async {
            self.loaded().await;
            for (owner, hooks) in self.hooks_by_owner() {
                let changed = hooks.transform_call(call, self).await?;
                let Some(input) = changed.filter(|input| *input != call.input) else { continue };
                call.input = input;
                call.changed_by.push(owner.name().into());
                callable.accept(&call.input.to_string(), &mut call.input).map_err(|faults| {
                    faults.during(format!(
                        "Not run: {owner} changed the call so that it is not valid."
                    ))
                })?;
            }
            Ok(())
        };
        cancel.run_until_cancelled(transforms).await.unwrap_or(Ok(()))
    }

    /// Replaces old results in the model's history, each given by its `seq`: all of them, or none.
    pub fn rewrite_results(&self, plugin: &str, mut texts: BTreeMap<u64, String>) -> Result<()> {
        for text in texts.values_mut() {
            *text = self.mask(text).into_owned();
        }
        let mut journal = self.journal();
        let mut results = Vec::new();
        for old in journal.state.history.old_results() {
            let Some(text) = texts.remove(&old.seq) else { continue };
            if !matches!(&old.result.content[..], [Content::Text(same)] if *same == text) {
                results.push(RewrittenResult { seq: old.seq, id: old.result.id.clone(), text });
            }
        }
        if let Some(seq) = texts.keys().next() {
            return Err(error!("The model's context has no old result {seq}."; "List them again."));
        }
        if !results.is_empty() {
            journal.emit(ContextRewrite { plugin: plugin.into(), results }.into());
        }
        Ok(())
    }
}

/// Tells the model that what ran is not what it wrote. The new values may not be for it to see.
pub(crate) fn note_of_change(call: &ToolCall) -> Option<Content> {
    let note =
        || format!("[Its arguments were changed by a plugin: {}.]", call.changed_by.join(", "));
    (!call.changed_by.is_empty()).then(|| Content::Text(note()))
}
