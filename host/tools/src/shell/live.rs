//! A running command's output on its way to the screen.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

/// The card shows only the latest output, so it gets at most this much, this often.
const LIVE_BYTES: usize = 8 << 10;
const LIVE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Live {
    pending: Mutex<Vec<u8>>,
    arrived: Notify,
}

impl Live {
    pub(super) fn push(&self, bytes: &[u8]) {
        let mut pending = self.pending.lock();
        pending.extend(&bytes[bytes.len().saturating_sub(LIVE_BYTES + 1)..]);
        if let Some(excess) = pending.len().checked_sub(LIVE_BYTES + 1) {
            // Without the start of its line, a secret may not be recognised.
            let line_end = memchr::memchr(b'\n', &pending[excess..]).unwrap_or(0);
            pending.drain(..excess + line_end.max(1));
        }
        self.arrived.notify_one();
    }

    pub(super) async fn stream(&self, show: impl Fn(String)) -> std::convert::Infallible {
        loop {
            self.arrived.notified().await;
            let text = {
                let mut pending = self.pending.lock();
                // A character may be cut in two by a read.
                let unfinished =
                    pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
                let whole = pending.len() - unfinished;
                String::from_utf8_lossy(pending.drain(..whole).as_slice()).into_owned()
            };
            if !text.is_empty() {
                show(text);
            }
            sleep(LIVE_INTERVAL).await;
        }
    }
}
