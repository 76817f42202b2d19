//! Reads a response as server-sent events, within limits of silence and of size.

use std::borrow::Cow;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::SseByteStream;
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::endpoint::Deadlines;
use crate::failure::{Failure, Kind, page_words};
use crate::protocol::Decoder;
use crate::reply::Reply;
use crate::surrogates;

/// The most that one reply may hold, and the most bytes that may come without adding to it.
const LARGEST_REPLY: usize = 32 << 20;
/// How much of the body's start is kept, to explain one that is not a stream.
const HEAD: usize = 4096;
/// How long the body's end may follow its last event. Reading it frees the connection for reuse.
const LINGER: Duration = Duration::from_millis(50);

/// Feeds the body's events to the decoder until the last one, the end or a failure.
pub(crate) async fn read(
    body: impl Stream<Item = reqwest::Result<Bytes>>,
    deadlines: Deadlines,
    decoder: &mut dyn Decoder,
    reply: &mut Reply<'_>,
) -> Result<(), Failure> {
    let grew = AtomicBool::new(false);
    let now = Instant::now();
    let mut body = Watched {
        body: pin!(body),
        alarm: pin!(sleep(deadlines.idle.min(deadlines.content))),
        deadlines,
        last_byte: now,
        last_content: now,
        since_content: 0,
        grew: &grew,
        head: Vec::new(),
        utf8: encoding_rs::UTF_8.new_decoder(),
        ended: false,
        failure: None,
    };
    let mut events = SseByteStream::new(&mut body);
    let (mut any_event, mut undecodable) = (false, None);
    while let Some(event) = events.next().await {
        let data = match event {
            Ok(event) => event.data.unwrap_or_default(),
            Err(error) => {
                undecodable = Some(Failure::new(Kind::Broken, error.to_string()));
                break;
            }
        };
        if data.trim().is_empty() {
            continue;
        }
        any_event = true;
        let data = surrogates::with_stand_ins(&data);
        reply.has_halves |= matches!(data, Cow::Owned(_));
        let size = reply.size;
        if decoder.event(&data, reply)? {
            let _ = timeout(LINGER, async { while events.next().await.is_some() {} }).await;
            break;
        }
        if reply.size > LARGEST_REPLY {
            return Err(too_large());
        }
        if reply.size != size {
            grew.store(true, Relaxed);
        }
    }
    drop(events);
    decoder.flush(reply);
    match body.failure.or(undecodable) {
        // Only the usage can be missing once the server has said why the reply ended.
        _ if reply.stop.is_some() => Ok(()),
        Some(failure) => Err(failure),
        None if any_event => Ok(()),
        None => Err(not_a_stream(&String::from_utf8_lossy(&body.head))),
    }
}

fn too_large() -> Failure {
    Failure::new(Kind::Unusable, format!("it is larger than {} MB", LARGEST_REPLY >> 20))
}

fn not_a_stream(head: &str) -> Failure {
    match serde_json::from_str::<serde_json::Value>(head) {
        Ok(body) if !body["error"].is_null() => Failure::from_event(&body),
        _ if head.trim_start().starts_with(['<', '{', '[']) => {
            Failure::new(Kind::NotAStream, page_words(head))
        }
        _ => Failure::new(Kind::Broken, "the stream ended before its first event"),
    }
}

/// A body that ends, with `failure` set, when it breaks or passes a limit.
struct Watched<'a, S> {
    body: Pin<&'a mut S>,
    /// Moved only when it rings, so that a chunk costs no timer work.
    alarm: Pin<&'a mut Sleep>,
    deadlines: Deadlines,
    last_byte: Instant,
    last_content: Instant,
    since_content: usize,
    /// Set by the reader when an event added to the reply.
    grew: &'a AtomicBool,
    head: Vec<u8>,
    /// Makes U+FFFD of bytes that are not UTF-8, which would otherwise cost the whole reply.
    utf8: encoding_rs::Decoder,
    ended: bool,
    failure: Option<Failure>,
}

impl<S: Stream<Item = reqwest::Result<Bytes>>> Watched<'_, S> {
    fn poll_chunk(&mut self, cx: &mut Context) -> Poll<Result<Option<Bytes>, Failure>> {
        if self.grew.swap(false, Relaxed) {
            (self.last_content, self.since_content) = (self.last_byte, 0);
        }
        if self.since_content > LARGEST_REPLY {
            return Poll::Ready(Err(too_large()));
        }
        if let Poll::Ready(chunk) = self.body.as_mut().poll_next(cx) {
            return Poll::Ready(chunk.transpose().map_err(Failure::from_transport));
        }
        let Deadlines { idle, content, .. } = self.deadlines;
        loop {
            ready!(self.alarm.as_mut().poll(cx));
            let (silent_at, stalled_at) = (self.last_byte + idle, self.last_content + content);
            let words = match Instant::now() {
                now if now >= silent_at => format!("it sent nothing for {idle:?} (idle_timeout)"),
                now if now >= stalled_at => {
                    format!("it sent no content for {content:?} (content_timeout)")
                }
                _ => {
                    self.alarm.as_mut().reset(silent_at.min(stalled_at));
                    continue;
                }
            };
            return Poll::Ready(Err(Failure::new(Kind::TimedOut, words)));
        }
    }
}

impl<S: Stream<Item = reqwest::Result<Bytes>>> Stream for Watched<'_, S> {
    type Item = Result<Bytes, std::convert::Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Self::Item>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let chunk = match ready!(self.poll_chunk(cx)) {
            Ok(Some(chunk)) => {
                self.last_byte = Instant::now();
                self.since_content += chunk.len();
                let room = HEAD - self.head.len();
                self.head.extend_from_slice(&chunk[..chunk.len().min(room)]);
                let most = self.utf8.max_utf8_buffer_length(chunk.len());
                let mut text = String::with_capacity(most.unwrap_or_default());
                let _ = self.utf8.decode_to_string(&chunk, &mut text, false);
                text.into()
            }
            Ok(None) => {
                self.ended = true;
                // Some servers leave the last event unterminated.
                Bytes::from_static(b"\n\n")
            }
            Err(failure) => {
                (self.ended, self.failure) = (true, Some(failure));
                return Poll::Ready(None);
            }
        };
        Poll::Ready(Some(Ok(chunk)))
    }
}
