//! Which thread runs what: the front end has the main one, the agent another, and plugins a third.

use std::io;
use std::process::ExitCode;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

/// One worker, since a second is woken whenever a task is, and a stream's chunks or a step's parts
/// then spend longer passing between the two than being handled.
fn runtime(name: &str) -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    // By default a start's many small tasks would all run before its first request is sent.
    builder.worker_threads(1).event_interval(8).thread_name(name).enable_all().build()
}

/// Runs a front end on the main thread.
pub fn with_runtime(
    front_end: impl FnOnce(&Runtime) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let runtime = runtime("agent")?;
    let status = {
        let _context = runtime.enter();
        front_end(&runtime)
    };
    runtime.block_on(tellin_model::finish_renewals());
    // What must finish has been awaited; a compile or a look-up that still runs need not.
    runtime.shutdown_background();
    status
}

/// Started for the first plugin that needs it, so that a busy one does not hold the agent up.
pub(crate) fn for_plugins() -> Handle {
    static PLUGINS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| runtime("plugins"));
    PLUGINS.as_ref().map_or_else(|_| Handle::current(), |runtime| runtime.handle().clone())
}
