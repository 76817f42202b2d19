//! What `write` and `edit` share: judging a change, recording it for undo, and making it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_agent::{CallContext, Session, Verdict};
use tellin_base::disk::read_resolved;
use tellin_base::disk::write_resolved;
use tellin_base::{Result, error};
use tellin_events::{Approval, FileChange, FileRestore, ToolResult};
use tellin_sandbox::{Right, Secrets};
use tellin_session::Blobs;

use super::diff::Unified;
use super::locate::{Located, missing_folder};
use super::seen::{Knowledge, Seen};
use super::{MAX_FILE, masks};
use crate::Toolbox;
use crate::builtin::{Outcome, blocking};
use crate::rights::offering;

/// A file's new bytes, and what the model is told once they are written.
pub(super) struct Rewritten {
    pub bytes: Vec<u8>,
    pub report: String,
}

/// The file that is to be changed, as it is now.
pub(super) struct Target<'a> {
    /// Its path as it is shown.
    pub name: &'a str,
    /// `None` where there is no file.
    pub bytes: Option<&'a [u8]>,
    pub knowledge: Knowledge,
    /// The request's path only looks like the real one.
    pub is_look_alike: bool,
    pub secrets: &'a Secrets,
}

/// A request to change one file.
pub(super) trait Rewrite: Send + 'static {
    fn path(&self) -> &str;

    fn rewrite(&self, target: &Target) -> Result<Rewritten>;
}

pub(super) struct Change {
    path: PathBuf,
    before: Option<Vec<u8>>,
    after: Rewritten,
    /// What a wider yes to its question allows.
    offered: Option<Right>,
}

/// A file's bytes, or `None` where there is no file.
pub(crate) fn contents(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match read_resolved(path, MAX_FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

impl Toolbox {
    pub(super) async fn check_change(
        &self,
        request: impl Rewrite,
        context: &CallContext,
    ) -> Verdict {
        let (tools, session) = (self.clone(), context.session.clone());
        let judge = move || {
            let located = tools.locate(request.path())?;
            let path = &located.path;
            let Some(objection) = tools.write_objection(path, &session)? else {
                return Ok(Verdict::Pass);
            };
            let name = tools.sandbox.policy().show(path);
            // Why an edit does not match would quote the file to the model, unapproved.
            let is_secret =
                tools.sandbox.is_secret(path) && !session.fold(|seen: &Seen| seen.has_read(path));
            let right = tools.remedy(path, objection);
            let change =
                tools.plan(&request, located, &session).map_err(|error| match is_secret {
                    true => {
                        format!("{name} may hold credentials. Read it first, which asks the user.")
                    }
                    false => error.to_string(),
                })?;
            let before = change.before.as_deref().unwrap_or_default();
            let approval = Approval {
                title: format!(
                    "{} {name}?",
                    if change.before.is_some() { "Change" } else { "Create" }
                ),
                reason: objection.into(),
                detail: vec![masks::card_to_approve(
                    tools.sandbox.secrets(),
                    &name,
                    before,
                    &change.after.bytes,
                )],
                scope: Some(format!("changing {name}")),
                ..Approval::default()
            };
            let approval = match &right {
                Some(right) => offering(right, approval),
                None => approval,
            };
            Ok(Verdict::Propose(approval, Arc::new(Change { offered: right, ..change })))
        };
        blocking(judge).await.unwrap_or_else(Verdict::Deny)
    }

    pub(super) async fn run_change(&self, request: impl Rewrite, context: &CallContext) -> Outcome {
        let (tools, session) = (self.clone(), context.session.clone());
        let proposed = context.prepared::<Change>();
        if let Some(right) = proposed.as_ref().and_then(|change| change.offered.as_ref()) {
            self.remember(&session, right, context.answer.as_ref()).await;
        }
        let make = blocking(move || {
            let located = match &proposed {
                Some(change) => Located { path: change.path.clone(), is_look_alike: false },
                None => tools.locate(request.path())?,
            };
            let change = match (tools.write_objection(&located.path, &session)?, proposed) {
                // Exactly what the user saw.
                (_, Some(change)) => change,
                (None, None) => Arc::new(tools.plan(&request, located, &session)?),
                (Some(_), None) => {
                    return Err(error!("Not changed: it now needs approval."; "Call again."));
                }
            };
            tools.commit(&change, &session)
        });
        if context.approved {
            self.beside_jobs(&context.session, &context.cancel, make).await
        } else {
            make.await
        }
    }

    fn plan(&self, request: &impl Rewrite, located: Located, session: &Session) -> Result<Change> {
        let Located { path, is_look_alike } = located;
        let name = self.sandbox.policy().show(&path);
        let Some(logged) = path.to_str() else {
            return Err(error!(
                "Cannot change {name}: its path is not UTF-8, so it could not be undone."
            ));
        };
        let before = contents(&path).map_err(|error| error!("Cannot change {name}: {error}."))?;
        let knowledge = match &before {
            // Nobody else's work can be lost in an empty file, or in the private temporary folder.
            Some(bytes) if !bytes.is_empty() && !self.sandbox.is_temporary(&path) => {
                let hash = Blobs::hash(bytes);
                session.fold(|seen: &Seen| seen.knowledge(logged, &hash))
            }
            _ => Knowledge::Whole,
        };
        let secrets = self.sandbox.secrets();
        secrets.consider(&path);
        let mut after = request.rewrite(&Target {
            name: &name,
            bytes: before.as_deref(),
            knowledge,
            is_look_alike,
            secrets,
        })?;
        // It may have been renamed, or the path mistyped.
        if let Some(folder) = missing_folder(&path) {
            after.report += &format!(" The folder {} is new.", self.sandbox.policy().show(folder));
        }
        if after.bytes.len() as u64 > MAX_FILE {
            return Err(error!("Cannot change {name}: it would be over {} MB.", MAX_FILE >> 20));
        }
        Ok(Change { path, before, after, offered: None })
    }

    fn commit(&self, Change { path, before, after, .. }: &Change, session: &Session) -> Outcome {
        let name = self.sandbox.policy().show(path);
        let failed = |error: io::Error| error!("Cannot change {name}: {error}. It is as it was.");
        self.sandbox.check_present(path).map_err(|error| error!("Not changed: {error}."))?;
        // Of two agents that change one file at once, the second must find it changed.
        let _alone = self.changing.lock();
        if contents(path).map_err(failed)? != *before {
            return Err(stale(&name).into());
        }
        if before.as_ref() != Some(&after.bytes) {
            let change = self.record_change(session, path, before.as_deref(), &after.bytes);
            // The undo is the user's session's, whoever makes the change.
            let root = session.root();
            let by_child = session != root;
            let seq = root.emit(FileChange { by_child, ..change.clone() });
            write_resolved(path, &after.bytes).map_err(failed).inspect_err(|_| {
                root.emit(FileRestore { changes: vec![seq] });
            })?;
            if by_child {
                session.emit(change);
            }
        }

        let diff = Unified::of(before.as_deref().unwrap_or_default(), &after.bytes);
        let (status, card) = (Some(diff.size()), Some(diff.into_card(name)));
        Ok(ToolResult { status, card, ..ToolResult::text(&after.report) })
    }
}

pub(super) fn stale(name: &str) -> String {
    format!(
        "{name} has changed since it was read, so it was left alone. Read it again, then retry."
    )
}
