//! Decides how far a command is trusted, and what the user must allow first.

use std::path::Path;

use tellin_agent::CallContext;
use tellin_base::{Result, error};
use tellin_events::{Approval, Mode};
use tellin_sandbox::{Right, SandboxState, Trust, plain_words, suggest_rule};

use super::denial::why_read_only;
use super::request::Request;
use crate::Toolbox;
use crate::rights::offering;

pub(super) struct Judgement {
    pub trust: Trust,
    /// The question to ask, and the right that a wider yes would give.
    pub question: Option<(Approval, Option<Right>)>,
}

impl Toolbox {
    /// An error means that it cannot run at all.
    pub(super) fn judge(&self, request: &Request, context: &CallContext) -> Result<Judgement> {
        match (context.mode(), self.sandbox.state()) {
            (Mode::Full, _) => Ok(Judgement { trust: Trust::Unconfined, question: None }),
            (Mode::ReadOnly, _) if request.unsandboxed || request.writable.is_some() => Err(
                error!("Not run: a command gets no further rights now. {}", why_read_only(context)),
            ),
            (_, SandboxState::Unavailable(why)) => Ok(self.judge_unconfined(
                request,
                context,
                "Run this command without a sandbox?",
                format!("There is no sandbox ({why}), so it would have all of your rights."),
            )),
            _ if request.unsandboxed => Ok(self.judge_unconfined(
                request,
                context,
                "Run this command outside the sandbox?",
                "It would have all of your rights, the network included.".into(),
            )),
            (mode, _) => {
                let question = self.question_on_folder(request, context)?;
                Ok(Judgement { trust: Trust::Confined(mode), question })
            }
        }
    }

    fn judge_unconfined(
        &self,
        request: &Request,
        context: &CallContext,
        title: &str,
        reason: String,
    ) -> Judgement {
        let trust = Trust::Unconfined;
        let detail = request.detail(self);
        let approval = Approval { title: title.into(), reason, detail, ..Approval::default() };
        // What the user allowed for ordinary work may well change files.
        if context.mode() == Mode::ReadOnly {
            return Judgement { trust, question: Some((approval, None)) };
        }
        let words = plain_words(&request.command).filter(|_| self.rules_hold_in(&request.cwd));
        let line = self.as_one_line(request);
        if self.allowed(&context.session).may_run(&line, words.as_deref()) {
            return Judgement { trust, question: None };
        }
        let right =
            words.as_deref().and_then(suggest_rule).map_or(Right::Line(line), Right::Command);
        Judgement { trust, question: Some((offering(&right, approval), Some(right))) }
    }

    /// Rules hold in the workspace, but not in a repository below it: a command could have made
    /// one whose hooks nobody guards.
    fn rules_hold_in(&self, cwd: &Path) -> bool {
        let workspace = &self.sandbox.policy().workspace;
        let mut below = cwd.ancestors().take_while(|folder| folder != workspace);
        cwd.starts_with(workspace)
            && !below.any(|folder| folder.join(".git").exists() || folder.join("HEAD").exists())
    }

    /// The line that does the same from the workspace.
    fn as_one_line(&self, request: &Request) -> String {
        if request.cwd == self.sandbox.policy().workspace {
            return request.command.clone();
        }
        let folder = request.cwd.to_string_lossy();
        format!("cd {} && {}", shlex::try_quote(&folder).unwrap_or_default(), request.command)
    }

    fn question_on_folder(
        &self,
        request: &Request,
        context: &CallContext,
    ) -> Result<Option<(Approval, Option<Right>)>> {
        let Some(folder) = &request.writable else { return Ok(None) };
        if self.sandbox.is_writable(folder) {
            return Ok(None);
        }
        let right = self.sandbox.right_to_write(folder).map_err(|why| error!("Not run: {why}"))?;
        if folder.exists() && !folder.is_dir() {
            return Err(error!("Not run: writable must be a folder, unlike {}.", folder.display()));
        }
        if self.allowed(&context.session).may_write(folder) {
            return Ok(None);
        }
        let approval = Approval {
            title: format!("Let this command write in {}?", folder.display()),
            reason: "It stays in the sandbox, but can change or delete anything there.".into(),
            detail: request.detail(self),
            ..Approval::default()
        };
        Ok(Some((offering(&right, approval), Some(right))))
    }
}
