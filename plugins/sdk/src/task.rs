//! Futures over the host's tasks, so that a plugin's calls and requests overlap.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use futures_executor::{LocalPool, LocalSpawner};
pub use futures_util::future::{join_all, try_join_all};
use futures_util::task::LocalSpawnExt;

use crate::bindings::tellin::plugin::{calls, tasks};
use crate::{Error, HostError, Result};

thread_local! {
    static POOL: RefCell<LocalPool> = RefCell::default();
    static SPAWNER: LocalSpawner = POOL.with_borrow(LocalPool::spawner);
    /// Set by the first `spawn`, so that a plugin with no futures links no executor.
    static RUN: Cell<Option<fn()>> = const { Cell::new(None) };
    static TASKS: RefCell<BTreeMap<u32, Progress>> = const { RefCell::new(BTreeMap::new()) };
    /// The first error of a future that nobody awaits.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

enum Progress {
    Running(Option<Waker>),
    Ready,
}

/// Something that the host is doing. Dropping it stops that.
pub struct Task<T> {
    id: Result<u32, HostError>,
    finish: fn(u32) -> Result<T, HostError>,
}

impl<T> Task<T> {
    /// From what a `start_x` import gave, and its `finish_x`.
    pub fn new(id: Result<u32, HostError>, finish: fn(u32) -> Result<T, HostError>) -> Self {
        if let Ok(id) = id {
            TASKS.with_borrow_mut(|tasks| tasks.insert(id, Progress::Running(None)));
        }
        Self { id, finish }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, HostError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let id = self.id.clone()?;
        TASKS.with_borrow_mut(|tasks| match tasks.get_mut(&id) {
            Some(Progress::Running(waker)) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready((self.finish)(id)),
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Ok(id) = self.id {
            TASKS.with_borrow_mut(|tasks| tasks.remove(&id));
            tasks::cancel(id);
        }
    }
}

/// Runs a future beside the plugin's calls, for the call that is running now. An error is reported
/// as a subscriber's is.
pub fn spawn(work: impl Future<Output = Result> + 'static) {
    let call = calls::current();
    let work = async move {
        let mut work = pin!(work);
        let outcome = poll_fn(|context| {
            calls::enter(call);
            work.as_mut().poll(context)
        });
        if let Err(error) = outcome.await {
            FAILURE.set(FAILURE.take().or(Some(error)));
        }
    };
    SPAWNER
        .with(|spawner| spawner.spawn_local(work))
        .expect("the pool lasts as long as the instance");
    RUN.set(Some(|| POOL.with_borrow_mut(LocalPool::run_until_stalled)));
}

pub(crate) fn mark_ready(task: u32) {
    let before = TASKS
        .with_borrow_mut(|tasks| Some(std::mem::replace(tasks.get_mut(&task)?, Progress::Ready)));
    if let Some(Progress::Running(Some(waker))) = before {
        waker.wake();
    }
}

/// Runs each future as far as it gets.
pub(crate) fn run() {
    if let Some(run) = RUN.get() {
        run();
    }
}

pub(crate) fn take_failure() -> Result {
    FAILURE.take().map_or(Ok(()), Err)
}
