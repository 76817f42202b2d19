//! The one list of what the user has allowed: hosts, folders and commands.

mod file;
mod right;
mod rule;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use file::{AllowedFile, FindProject};
use parking_lot::Mutex;
pub use right::{Grant, Right, Span};
pub use rule::{plain_words, suggest_rule};
use tellin_base::{Result, error};

use crate::{Connection, Sandbox, SandboxSettings};

/// A cheap handle to the list, as one session sees it.
#[derive(Clone)]
pub struct Allowed {
    file: Arc<AllowedFile>,
    /// From flags and the settings.
    given: Arc<Mutex<Vec<Grant>>>,
    session: Arc<Mutex<Vec<Grant>>>,
}

impl Sandbox {
    /// The list for this workspace, with the rights in the settings and those given `for_run`.
    /// `data` is a protected folder, in which nothing is read before it is needed.
    pub fn allowed(&self, data: &Path, for_run: Vec<Right>) -> Allowed {
        let SandboxSettings { hosts, commands, .. } = self.settings();
        let mut given: Vec<_> =
            for_run.into_iter().map(|right| Grant { right, span: Span::Run }).collect();
        let hosts = hosts.iter().cloned().map(Right::Host);
        let rights = hosts.chain(commands.iter().cloned().map(Right::Command));
        given.extend(rights.map(|right| Grant { right, span: Span::Settings }));
        let sandbox = self.clone();
        Allowed::new(data.join("allowed.json"), Box::new(move || sandbox.project().into()), given)
    }

    /// The repository's working tree, or else the workspace.
    fn project(&self) -> &Path {
        let policy = self.policy();
        policy.repository.tree.as_ref().unwrap_or(&policy.workspace)
    }

    /// Fails for a resolved folder that no grant can open.
    pub fn right_to_write(&self, folder: &Path) -> Result<Right> {
        let is_git = folder.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let policy = self.policy();
        let holds_home = policy.home.as_ref().is_some_and(|home| home.starts_with(folder));
        if is_git || holds_home || policy.is_withheld(folder) {
            return Err(error!(
                "{} cannot be made writable: it is protected, or holds the whole home folder.",
                folder.display()
            ));
        }
        self.0.opened.lock().insert(folder.into());
        Ok(Right::Folder(folder.into()))
    }
}

impl Allowed {
    fn new(file: PathBuf, project: FindProject, given: Vec<Grant>) -> Self {
        Self {
            file: Arc::new(AllowedFile::new(file, project)),
            given: Arc::new(Mutex::new(given)),
            session: Arc::default(),
        }
    }

    /// The same list, without what was allowed for a session only.
    pub fn for_new_session(&self) -> Self {
        Self { session: Arc::default(), ..self.clone() }
    }

    /// A file that cannot be read allows nothing, and [`Allowed::fault`] says why.
    pub fn grants(&self) -> Vec<Grant> {
        let mut grants = self.session.lock().clone();
        grants.extend_from_slice(&self.given.lock());
        grants.extend(self.file.grants().unwrap_or_default());
        grants
    }

    pub fn fault(&self) -> Option<tellin_base::Error> {
        self.file.grants().err()
    }

    /// A grant that cannot be saved holds for the session.
    pub async fn allow(&self, grant: Grant) -> Result<()> {
        let saved = self.set(&grant, true).await;
        if saved.is_err() {
            self.set(&Grant { span: Span::Session, ..grant }, true).await?;
        }
        saved
    }

    /// What a flag or the settings gave is gone for this run.
    pub async fn revoke(&self, grant: &Grant) -> Result<()> {
        self.set(grant, false).await
    }

    async fn set(&self, grant: &Grant, is_allowed: bool) -> Result<()> {
        let list = match grant.span {
            Span::Session => &self.session,
            Span::Run | Span::Settings => &self.given,
            Span::Project | Span::Everywhere => {
                let file = self.file.clone();
                let grant = grant.clone();
                let saving = tokio::task::spawn_blocking(move || file.set(&grant, is_allowed));
                return saving.await.map_err(|error| error.to_string())?;
            }
        };
        let mut list = list.lock();
        list.retain(|other| other != grant);
        if is_allowed {
            list.push(grant.clone());
        }
        Ok(())
    }

    pub fn may_reach(&self, connection: &Connection) -> bool {
        self.grants().iter().any(|grant| grant.right.reaches(connection))
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        let folder = |grant: Grant| match grant.right {
            Right::Folder(folder) => Some(folder),
            _ => None,
        };
        self.grants().into_iter().filter_map(folder).collect()
    }

    pub fn may_write(&self, resolved: &Path) -> bool {
        self.folders().iter().any(|folder| resolved.starts_with(folder))
    }

    /// `words` are the line's [`plain_words`], if a rule may cover it.
    pub fn may_run(&self, line: &str, words: Option<&[String]>) -> bool {
        self.grants().iter().any(|grant| match &grant.right {
            Right::Command(rule) => words.is_some_and(|words| rule::covers(rule, words)),
            Right::Line(allowed) => allowed == line,
            Right::Host(_) | Right::Folder(_) => false,
        })
    }
}

#[cfg(test)]
mod tests;
