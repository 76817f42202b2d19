//! Decides how far a command is trusted.

use std::path::Path;

use tellin_agent::Verdict;
use tellin_events::{Approval, Card, Mode};
use tellin_sandbox::{SandboxState, Trust};

use crate::Toolbox;

impl Toolbox {
    /// How `command` would run, and whether the user must be asked first.
    pub(super) fn judge_command(
        &self,
        mode: Mode,
        command: &str,
        cwd: &Path,
        unsandboxed: bool,
    ) -> (Trust, Verdict) {
        let policy = self.sandbox.policy();
        let folder = (cwd != policy.workspace).then(|| policy.show(cwd));
        let ask = |title: &str, reason: String, scope: &str| {
            let mut detail = vec![Card::Text(command.into())];
            let mut scope = scope.to_owned();
            if let Some(folder) = &folder {
                detail.insert(0, Card::Text(format!("In the folder {folder:?}:")));
                scope += &format!(", in {folder:?}");
            }
            Verdict::Ask(Approval {
                title: title.into(),
                reason,
                detail,
                scope: Some(format!("{scope}: {command}")),
                call: None,
            })
        };
        let outside = |title, reason| {
            (Trust::Unconfined, ask(title, reason, "this command, outside the sandbox"))
        };
        match (mode, self.sandbox.state()) {
            (Mode::Full, _) => (Trust::Unconfined, Verdict::Pass),
            (Mode::ReadOnly, _) if unsandboxed => (
                Trust::Confined(mode),
                Verdict::Deny("Nothing runs unsandboxed in read-only mode. The user can change that with /mode.".into()),
            ),
            (_, SandboxState::Unavailable(why)) => outside(
                "Run this command without a sandbox?",
                format!("There is no sandbox ({why}), so it would have all of the user's rights."),
            ),
            _ if unsandboxed => outside(
                "Run this command outside the sandbox?",
                "It would have all of the user's rights, the network included.".into(),
            ),
            _ => (Trust::Confined(mode), Verdict::Pass),
        }
    }
}
