//! Applies the path policy and the mode to the file tools.

use std::path::Path;

use tellin_agent::{CallContext, Verdict};
use tellin_events::{Approval, Card, Mode};

use super::locate::Located;
use crate::Toolbox;

impl Toolbox {
    /// A path that cannot be resolved passes here, and fails with its cause when the tool runs.
    pub(super) fn check_read(&self, path: &str, context: &CallContext) -> Verdict {
        match self.locate(path).map(|located| located.path) {
            Ok(path) if self.hides(&path, context) => Verdict::Ask(Approval {
                title: "Let the model read this?".into(),
                reason: format!("{} may hold credentials.", path.display()),
                detail: vec![Card::Text(path.display().to_string())],
                scope: Some(format!("reading {}", path.display())),
                call: None,
            }),
            _ => Verdict::Pass,
        }
    }

    /// Resolves the path afresh, since a link may have changed since the check.
    pub(super) fn readable(&self, path: &str, context: &CallContext) -> Result<Located, String> {
        let located = self.locate(path)?;
        if self.hides(&located.path, context) && !context.approved {
            return Err(format!("{path} now leads to a secret. Call again to ask the user."));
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
        mode: Mode,
    ) -> Result<Option<&'static str>, String> {
        match mode {
            Mode::Full => Ok(None),
            Mode::ReadOnly => Err("The mode is read-only, so no file can be changed. The user can change that with /mode.".into()),
            Mode::Workspace => {
                let outside = (!self.sandbox.is_writable(resolved)).then_some("It is outside the workspace.");
                Ok(self.sandbox.protection(resolved).or(outside))
            }
        }
    }
}
