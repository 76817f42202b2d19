//! A response's body, piece by piece. A server that echoes a request must not hand the plugin its secret.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;

use super::unreachable;
use crate::imports::Link;
use crate::imports::pipes::Chunks;

pub(super) struct Concealer {
    secrets: Vec<String>,
    /// The end of what has come so far, where that could be the start of a secret.
    withheld: Vec<u8>,
}

impl Concealer {
    pub(super) fn new(secrets: Vec<String>) -> Self {
        Self { secrets, withheld: Vec::new() }
    }

    pub(super) fn text(&self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.blanked(bytes.into())).into()
    }

    fn blanked(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for secret in &self.secrets {
            for start in memchr::memmem::find_iter(&bytes, secret).collect::<Vec<_>>() {
                bytes[start..start + secret.len()].fill(b'*');
            }
        }
        bytes
    }

    /// What can be given of the body so far. How much is withheld depends only on lengths and line
    /// ends: if it depended on a match, a plugin could guess a secret byte by byte.
    fn next(&mut self, chunk: &[u8]) -> Vec<u8> {
        let pending = [&self.withheld, chunk].concat();
        let mut bytes = self.blanked(pending);
        let longest = self.secrets.iter().map(String::len).max().unwrap_or(1);
        // No header's value has a line end in it.
        let last_line = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        self.withheld = bytes.split_off(last_line.max(bytes.len().saturating_sub(longest - 1)));
        bytes
    }
}

/// `place` among the plugin's connections is kept until the body ends or is dropped.
pub(super) fn chunks(
    link: Link,
    response: reqwest::Response,
    concealer: Concealer,
    timeout: Duration,
    place: Option<OwnedSemaphorePermit>,
) -> Chunks {
    let reading = Some((link, response, concealer, place));
    let chunks = stream::try_unfold(reading, move |reading| async move {
        let Some((link, mut response, mut concealer, place)) = reading else { return Ok(None) };
        loop {
            let url = response.url().clone();
            let chunk = async { response.chunk().await.map_err(|error| unreachable(&url, error)) };
            let Some(chunk) = link.in_time(timeout, chunk).await? else {
                return Ok(Some(concealer.withheld)
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| (rest, None)));
            };
            let bytes = concealer.next(&chunk);
            if !bytes.is_empty() {
                return Ok(Some((bytes, Some((link, response, concealer, place)))));
            }
        }
    });
    chunks.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_wherever_the_chunks_cut_it() {
        let body = b"data: a hunter2 b\nhunter2";
        for size in 1..body.len() {
            let mut concealer = Concealer::new(vec!["hunter2".into()]);
            let given: Vec<u8> =
                body.chunks(size).flat_map(|chunk| concealer.next(chunk)).collect();
            assert_eq!([given, concealer.withheld].concat(), b"data: a ******* b\n*******");
        }
    }

    #[test]
    fn a_whole_line_is_given_at_once() {
        assert_eq!(Concealer::new(vec!["hunter2".into()]).next(b"data: 1\n\n"), b"data: 1\n\n");
    }
}
