//! The end of a run, when no status line is left to say what holds it up.

use std::pin::pin;
use std::time::Duration;

use tellin_agent::{Host, Session};

use crate::output;

const PATIENCE: Duration = Duration::from_millis(500);

/// As [`Host::stop`], naming on stderr the plugins that are slow to let go.
pub(crate) async fn stop(host: &Host) {
    let mut stopping = pin!(host.stop());
    while tokio::time::timeout(PATIENCE, &mut stopping).await.is_err() {
        let awaited: Vec<_> = host.sessions().iter().flat_map(Session::awaited_plugins).collect();
        if !awaited.is_empty() {
            output::warn(format_args!("Waiting for plugin {}", awaited.join(", ")));
            return stopping.await;
        }
    }
}
