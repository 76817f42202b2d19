//! Gets the user's approval for a version of a plugin, where its grant does not already cover it.

use std::sync::Arc;

use tellin_events::{Answer, Approval, Card, Level, Question};

use super::task::{Launch, Supervisor};
use crate::contract::manifest::Manifest;
use crate::live::plugin::State;
use crate::store::discovery::Origin;
use crate::store::grants::{Doubt, Grant, Grants, Standing};

impl Supervisor {
    pub(super) fn standing<'a>(&self, digest: &'a str, grant: &Grant) -> Standing<'a> {
        let (found, options) = (&self.plugin.found, &self.services.options);
        // A flag vouches for the code that the user launched with, not for what the agent makes of it.
        let as_launched = matches!(&self.launch, Launch::Digest(first) if first == digest);
        // Who could have written it matters only for other code than was approved.
        let is_known = as_launched && grant.digest.as_deref() == Some(digest);
        let (writable, at_home) = if found.origin == Origin::Bundled || is_known {
            (false, true)
        } else {
            let toolbox = &self.services.toolbox;
            match (
                toolbox.sandbox.resolve(&found.path),
                toolbox.sandbox.resolve(&options.folders.plugins),
            ) {
                (Ok(real), Ok(home)) => {
                    (toolbox.agent_can_write_within(&found.path), real.starts_with(home))
                }
                _ => (true, false),
            }
        };
        let named = options.grant.contains(&found.name) && !self.plugin.status.lock().revoked;
        // Its author is at work: it runs already, and the agent cannot have made this save.
        let is_authors = found.origin == Origin::Flag && self.version.is_some();
        Standing {
            origin: found.origin,
            digest,
            // Elsewhere than in the user's folder, it may be in another session's workspace.
            exposed: writable || !(at_home || is_authors),
            trusted_by_flag: options.trust_project && as_launched && !grant.revoked,
            granted_by_flag: named && (as_launched || !writable),
        }
    }

    /// Whether this version may run. If not, the plugin is off and the user knows why.
    pub(super) async fn obtain_grant(
        &mut self,
        grant: &Grant,
        standing: Standing<'_>,
        manifest: &Arc<Manifest>,
    ) -> bool {
        // A guard that holds by a flag alone has no record, and must not be lifted by an edit either.
        let safeguards = manifest.safeguards();
        let lifts_guard = !self.plugin.status.lock().safeguards.is_subset(&safeguards);
        let unvouched = standing.exposed && !standing.granted_by_flag;
        let unapproved = grant.digest.as_deref() != Some(standing.digest);
        let doubt = grant.doubt(standing, &manifest.permissions);
        let Some(doubt) =
            doubt.or((lifts_guard && unvouched && unapproved).then_some(Doubt::Changed))
        else {
            // An author's save is recorded, so that the next launch does not ask either.
            let is_save = standing.origin == Origin::Flag && !standing.exposed && unapproved;
            let is_outdated = is_save || grant.safeguards != safeguards;
            if grant.digest.is_some() && !standing.granted_by_flag && is_outdated {
                self.record_grant(|grant| {
                    grant.safeguards = safeguards;
                    if is_save {
                        grant.pin(standing.digest);
                    }
                });
            }
            return true;
        };

        self.plugin.status.lock().manifest = manifest.clone();
        self.suspend(State::Unapproved);
        if self.services.options.interactive {
            let question =
                Question::Approval(self.approval(doubt, grant, standing.digest, manifest));
            if self.services.registrar.ask(question).await == Answer::Yes {
                self.record_grant(|grant| grant.approve(standing.digest, manifest));
                return true;
            }
        }
        let wanted = grant.compare(&manifest.permissions);
        self.notice(Level::Warning, format!("{}\n{wanted}", self.plugin.unavailable()));
        false
    }

    fn approval(&self, doubt: Doubt, grant: &Grant, digest: &str, manifest: &Manifest) -> Approval {
        let found = &self.plugin.found;
        let reason = match (doubt, &grant.digest) {
            (Doubt::Untrusted, None) => {
                "It comes with this project, and runs only if you allow it."
            }
            (Doubt::Untrusted | Doubt::Changed, _) => "Its code has changed since you approved it.",
            (Doubt::WantsMore, Some(_)) => "It asks for more than you granted it.",
            (Doubt::WantsMore, None) => "It asks for these permissions.",
        };
        let origin = format!("{} ({})", found.place(), &digest[..digest.len().min(12)]);
        let parts = [grant.compare(&manifest.permissions), origin, manifest.offers()];
        Approval {
            title: format!("Allow the plugin {}?", found.name),
            reason: reason.into(),
            detail: parts.into_iter().filter(|part| !part.is_empty()).map(Card::Text).collect(),
            scope: None,
            ..Approval::default()
        }
    }

    fn record_grant(&self, change: impl FnOnce(&mut Grant)) {
        if let Err(error) =
            Grants::change(&self.services.options.folders, &self.plugin.found, change)
        {
            self.notice(Level::Warning, format!("The grant holds for this run only: {error}"));
        }
    }
}
