//! Applies the path policy and the mode to the file tools.

use std::path::Path;

use tellin_agent::{CallContext, Session, Verdict};
use tellin_base::{Result, error};
use tellin_events::{Approval, Card, Mode};
use tellin_sandbox::{Restriction, Right};

use super::locate::Located;
use crate::Toolbox;

const OUTSIDE: &str = "It is outside the workspace.";

impl Toolbox {
    /// A path that cannot be resolved passes here, and fails with its cause when the tool runs.
    pub(super) fn check_read(&self, path: &str, context: &CallContext) -> Verdict {
        match self.locate(path).map(|located| located.path) {
            Ok(path) if self.hides(&path, context) => Verdict::Ask(Approval {
                title: "Let the model read this?".into(),
                reason: format!("{} may hold credentials.", path.display()),
                detail: vec![Card::Text(path.display().to_string())],
                scope: Some(format!("reading {}", path.display())),
                ..Approval::default()
            }),
            _ => Verdict::Pass,
        }
    }

    /// Resolves the path afresh, since a link may have changed since the check.
    pub(super) fn readable(&self, path: &str, context: &CallContext) -> Result<Located> {
        let located = self.locate(path)?;
        if self.sandbox.policy().on_reading(&located.path) == Some(Restriction::Deny) {
            return Err(error!("{path} leads to a file that a rule of the user's denies."));
        }
        if self.hides(&located.path, context) && !context.approved {
            return Err(error!("{path} now leads to a secret."; "Call again to ask the user."));
        }
        Ok(located)
    }

    fn hides(&self, resolved: &Path, context: &CallContext) -> bool {
        context.session.mode() != Mode::Full && self.sandbox.is_secret(resolved)
    }

    /// Why writing needs the user's approval, if it does. An error means that it is not allowed.
    pub(super) fn write_objection(
        &self,
        resolved: &Path,
        session: &Session,
    ) -> Result<Option<&'static str>> {
        if self.sandbox.policy().on_writing(resolved) == Some(Restriction::Deny) {
            return Err(error!("The path leads to a file that a rule of the user's denies."));
        }
        match session.mode() {
            Mode::Full => Ok(None),
            Mode::ReadOnly => Err(error!(
                "The mode is read-only, so no file can be changed. The user can change that with /mode."
            )),
            Mode::Workspace => {
                let granted = self.allowed(session).folders();
                self.sandbox.git().include(&granted);
                let is_granted = granted.iter().any(|folder| resolved.starts_with(folder));
                let is_inside = is_granted || self.sandbox.is_writable(resolved);
                Ok(self.sandbox.protection(resolved).or((!is_inside).then_some(OUTSIDE)))
            }
        }
    }

    /// The right that would spare the user this objection next time, if there is one.
    pub(super) fn remedy(&self, resolved: &Path, objection: &str) -> Option<Right> {
        self.sandbox.right_to_write(resolved.parent()?).ok().filter(|_| objection == OUTSIDE)
    }
}
