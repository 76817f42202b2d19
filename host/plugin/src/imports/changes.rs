//! A change that a plugin's grant covers may still need the user's yes, as the agent's own would.

use std::path::{Path, PathBuf};

use tellin_events::{Answer, Approval, Card, Mode};
use tellin_sandbox::{Policy, Restriction};

use super::Link;
use super::files::blocking;
use crate::contract::wit::Error;
use crate::store::walk::tree;

impl Link {
    /// `places` is what changes, and for a move where it goes.
    pub(super) async fn clear_change(&self, verb: &str, places: Vec<PathBuf>) -> Result<(), Error> {
        let paths: Vec<_> = places.iter().map(|place| place.display().to_string()).collect();
        let action = format!("{verb} {}", paths.join(" to "));
        self.refuse_if_read_only(&action)?;
        let name = self.plugin.name();
        let policy = self.services.toolbox.sandbox.policy().clone();
        let has_rules = policy.restrictions.is_some();
        let (reason, refusal, scope) = if has_rules
            && blocking(move || a_rule_asks(&policy, &places)).await?
        {
            let scope = format!("changes to {} by the plugin {name}", paths.join(" and "));
            ("A rule of yours asks.", "A rule of the user's asks, and they have not agreed.", scope)
        } else if self.session().mode() == Mode::ReadOnly {
            let scope = format!("files that the plugin {name} changes within its grant");
            ("The mode is read-only.", "The mode is read-only; use --mode workspace.", scope)
        } else {
            return Ok(());
        };
        let approval = self.session().approve(Approval {
            title: format!("Let the plugin {name} {verb} this?"),
            reason: reason.into(),
            detail: vec![Card::Text(paths.join("\nto "))],
            scope: Some(scope),
            call: self.scope.tool_call.clone(),
            ..Approval::default()
        });
        let answer = async { approval.await.map_or(Answer::No(None), |()| Answer::Yes) };
        if self.dialog(answer).await? != Answer::Yes {
            return Err(self.denied(&action, refusal));
        }
        Ok(())
    }
}

/// All that a folder holds changes with it.
fn a_rule_asks(policy: &Policy, places: &[PathBuf]) -> bool {
    let asks = |path: &Path| policy.on_writing(path) == Some(Restriction::Ask);
    let Some(first) = places.first() else { return false };
    let held = tree(first).unwrap_or_default();
    let inner: Vec<_> =
        held.iter().skip(1).filter_map(|(path, _)| path.strip_prefix(first).ok()).collect();
    places.iter().any(|place| asks(place) || inner.iter().any(|inner| asks(&place.join(inner))))
}
