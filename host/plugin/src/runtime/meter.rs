//! Counts a guest's CPU time, and makes it yield often enough to be stopped.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use wasmtime::Engine;

/// The longest that a guest keeps a thread from other tasks.
const TICK: Duration = Duration::from_millis(2);

pub(super) struct Meter {
    activity: Arc<Activity>,
    ticker: Thread,
}

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    /// A guest was entered since the last tick. It spares a burst of calls all but one wake-up.
    recent: AtomicBool,
}

impl Meter {
    /// Starts the thread that advances the engine's epoch. It sleeps while no guest runs.
    pub(super) fn start(engine: Engine) -> std::io::Result<Self> {
        let activity = Arc::new(Activity::default());
        let seen = activity.clone();
        let ticker = thread::Builder::new().name("plugin-ticker".into()).spawn(move || {
            loop {
                while seen.recent.swap(false, SeqCst) || seen.running.load(SeqCst) > 0 {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
                thread::park();
            }
        })?;
        Ok(Self { activity, ticker: ticker.thread().clone() })
    }

    /// Runs `call`, adding its CPU time to `spent`. `None` if it needed more than `most`.
    pub(super) async fn run<T>(
        &self,
        call: impl Future<Output = T>,
        most: Duration,
        spent: &mut Duration,
    ) -> Option<T> {
        let mut call = pin!(call);
        poll_fn(|context| {
            self.activity.running.fetch_add(1, SeqCst);
            if !self.activity.recent.swap(true, SeqCst) {
                self.ticker.unpark();
            }
            let before = thread_time();
            let progress = call.as_mut().poll(context);
            *spent += thread_time().saturating_sub(before);
            self.activity.running.fetch_sub(1, SeqCst);
            match progress {
                Poll::Pending if *spent > most => Poll::Ready(None),
                progress => progress.map(Some),
            }
        })
        .await
    }
}

/// Unlike the wall clock, this does not blame a plugin for a busy or suspended machine.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
