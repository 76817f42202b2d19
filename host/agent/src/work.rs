//! Counts unfinished work, and keeps a panic in one piece of it from stopping the rest.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tellin_base::{Result, error};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Workload(watch::Sender<usize>);

/// Keeps [`Workload::finished`] waiting while it lives.
pub(crate) struct Work(watch::Sender<usize>);

impl Workload {
    pub(crate) fn begin(&self) -> Work {
        self.0.send_modify(|count| *count += 1);
        Work(self.0.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self.0.borrow() == 0
    }

    pub(crate) async fn finished(&self) {
        // The sender is ours, so the channel cannot close.
        drop(self.0.subscribe().wait_for(|count| *count == 0).await);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// Turns a panic into an error. No lock here is poisoned by one, and the panic hook has reported it.
pub(crate) async fn contained<T>(work: impl Future<Output = T>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.map_err(|_| error!("tellin hit a bug here."; "Please report it. The session goes on."))
}
