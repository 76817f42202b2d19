//! What decides which files may be read, and the thread on which they are.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tellin_sandbox::Sandbox;
use tellin_tools::Toolbox;

use crate::{Consent, Folders};

#[derive(Clone)]
pub(crate) struct Reach {
    pub folders: Folders,
    pub sandbox: Sandbox,
    pub consent: Arc<Consent>,
    pub agent_can_write: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
    /// While only looking for files: whether there is one.
    has_work: Option<Arc<AtomicBool>>,
}

impl Reach {
    pub(crate) fn of(folders: &Folders, toolbox: &Toolbox, consent: Arc<Consent>) -> Self {
        let own = toolbox.clone();
        Self::new(folders, &toolbox.sandbox, consent, move |path| own.agent_can_write(path))
    }

    pub(crate) fn new(
        folders: &Folders,
        sandbox: &Sandbox,
        consent: Arc<Consent>,
        agent_can_write: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            folders: folders.clone(),
            sandbox: sandbox.clone(),
            consent,
            agent_can_write: Arc::new(agent_can_write),
            has_work: None,
        }
    }

    /// Looks here whether `work` has any file to read, and only then does it [`aside`].
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Self) -> T + Send + 'static,
    ) -> T {
        let has_work = Arc::<AtomicBool>::default();
        let mut reach = Self { has_work: Some(has_work.clone()), ..self.clone() };
        let found = work(&reach);
        if !has_work.load(Relaxed) {
            return found;
        }
        reach.has_work = None;
        aside(move || work(&reach)).await
    }

    /// Whether a file that has turned up is to be left for the second pass of [`Reach::read`].
    pub(crate) fn puts_off(&self) -> bool {
        self.has_work.as_ref().inspect(|has_work| has_work.store(true, Relaxed)).is_some()
    }
}

/// Does file work off the thread that all sessions share.
pub(crate) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and this task with it.
        Err(_) => std::future::pending().await,
    }
}
