//! `tasks`: slow imports that run beside the plugin. A blocking import awaits the same work.

use std::any::Any;
use std::collections::HashMap;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Guest, Link};
use crate::contract::api::tasks;
use crate::contract::limits::TASKS;
use crate::contract::wit::Error;

/// Why an instance is to be entered, or a call of its closed. Each comes once for something that
/// has a limit, so their queue needs none.
pub(crate) enum Signal {
    Ready(u32),
    Cancelled(u64),
    Overdue(u64),
}

/// How much a task matters to whoever waits for the plugin to have dealt with all so far.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Task {
    /// It may never end, as a timer or a live program's output.
    Idle,
    /// It ends by itself, as a request does.
    Work,
    /// The agent does it, and may call into the plugin meanwhile.
    Agent,
}

type Outcome = Result<Box<dyn Any + Send>, Error>;

struct Started {
    kind: Task,
    call: u64,
    outcome: oneshot::Receiver<Outcome>,
    is_announced: bool,
    /// Asks the work to end, where that is to be its outcome.
    stop: Option<CancellationToken>,
    _held: OwnedSemaphorePermit,
    _work: AbortOnDropHandle<()>,
}

/// Dropping it ends them all.
pub(crate) struct Tasks {
    last: u32,
    started: HashMap<u32, Started>,
    sender: UnboundedSender<Signal>,
    receiver: UnboundedReceiver<Signal>,
}

impl Default for Tasks {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { last: 0, started: HashMap::new(), sender, receiver }
    }
}

impl Tasks {
    pub(super) fn signals(&self) -> UnboundedSender<Signal> {
        self.sender.clone()
    }

    pub(crate) async fn next_signal(&mut self) -> Signal {
        self.receiver.recv().await.expect("its sender lives as long as it does")
    }

    /// The call that started a task that is now ready, unless the plugin has finished it.
    pub(crate) fn announce(&mut self, task: u32) -> Option<u64> {
        let started = self.started.get_mut(&task)?;
        started.is_announced = true;
        Some(started.call)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.started.is_empty()
    }

    /// The weightiest kind of task that the plugin has yet to hear of.
    pub(crate) fn outstanding(&self) -> Task {
        let unheard = self.started.values().filter(|started| !started.is_announced);
        unheard
            .fold(Task::Idle, |most, started| if started.kind > most { started.kind } else { most })
    }

    pub(super) fn stop_with(&mut self, task: u32, stop: CancellationToken) {
        self.started.entry(task).and_modify(|started| started.stop = Some(stop));
    }

    pub(super) fn stop(&self, task: u32) {
        if let Some(stop) = self.started.get(&task).and_then(|started| started.stop.as_ref()) {
            stop.cancel();
        }
    }
}

impl Guest {
    /// `given` is the size of the plugin's data that the work takes along.
    pub(super) fn start<T: Send + 'static, F>(
        &mut self,
        kind: Task,
        given: usize,
        work: impl FnOnce(Link) -> F,
    ) -> Result<u32, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let link = self.bare_link()?.clone();
        let tasks = &mut self.tasks;
        // Signals of tasks that were cancelled late count too, until they are taken.
        if tasks.started.len() >= TASKS || tasks.receiver.len() > 4 * TASKS {
            return Err(link.over_limit(&format!("unfinished tasks, which is {TASKS}")));
        }
        let held = link.hold(given)?;
        let call = link.scope.id;
        tasks.last = tasks.last.wrapping_add(1);
        let id = tasks.last;
        let (done, outcome) = oneshot::channel();
        let signals = tasks.signals();
        let work = work(link);
        let work = AbortOnDropHandle::new(tokio::spawn(async move {
            done.send(work.await.map(|value| Box::new(value) as Box<dyn Any + Send>)).ok();
            signals.send(Signal::Ready(id)).ok();
        }));
        let started = Started {
            kind,
            call,
            outcome,
            is_announced: false,
            stop: None,
            _held: held,
            _work: work,
        };
        tasks.started.insert(id, started);
        Ok(id)
    }

    /// Waits for a task, with the plugin suspended.
    pub(super) async fn finish<T: 'static>(&mut self, task: u32) -> Result<T, Error> {
        let link = self.bare_link()?.clone();
        let Some(started) = self.tasks.started.get_mut(&task) else { return Err(unknown(task)) };
        if started.kind == Task::Agent {
            return self.take(task);
        }
        // What is ready is given even to a call that is cancelled: it may be a shared pipe's.
        let outcome = tokio::select! {
            biased;
            outcome = &mut started.outcome => outcome.map_err(|_| unknown(task)),
            () = link.scope.cancelled() => Err(Error::Cancelled),
        };
        self.tasks.started.remove(&task);
        unwrapped(outcome?, task)
    }

    /// Finishes a task only if it is ready.
    pub(super) fn take<T: 'static>(&mut self, task: u32) -> Result<T, Error> {
        let Some(started) = self.tasks.started.get_mut(&task) else { return Err(unknown(task)) };
        let outcome = started.outcome.try_recv();
        let outcome =
            outcome.map_err(|_| Error::Busy("The task is not ready. Wait for on-ready.".into()))?;
        self.tasks.started.remove(&task);
        unwrapped(outcome, task)
    }
}

fn unwrapped<T: 'static>(outcome: Outcome, task: u32) -> Result<T, Error> {
    let other_kind = |_| Error::Invalid(format!("Task {task} is of another kind."));
    outcome?.downcast().map(|value| *value).map_err(other_kind)
}

fn unknown(task: u32) -> Error {
    Error::NotFound(format!("There is no task {task}. Each can be finished once."))
}

impl tasks::Host for Guest {
    async fn finish(&mut self, task: u32) -> Result<(), Error> {
        Guest::finish(self, task).await
    }

    fn cancel(&mut self, task: u32) {
        self.tasks.started.remove(&task);
    }
}
