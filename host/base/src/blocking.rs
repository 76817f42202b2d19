//! Waits in code that is not async, but that a task may call.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `wait` here, while another thread takes over the runtime's other tasks. That costs a
/// thread, so it is only for a path that does wait.
pub fn step_aside<T>(wait: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
        _ => wait(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn the_only_workers_other_tasks_go_on() {
        let waiting = tokio::spawn(async {
            let (send, receive) = mpsc::channel();
            tokio::spawn(async move { send.send(()) });
            super::step_aside(|| receive.recv_timeout(Duration::from_secs(60)))
        });
        waiting.await.unwrap().unwrap();
    }
}
