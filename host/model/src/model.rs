//! What the agent knows of a model.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use tellin_events::{AssistantMessage, ChunkKind, Level, Message, RequestPrefix, Usage};

/// One request, in the log's provider-neutral form.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub prefix: &'a Arc<RequestPrefix>,
    /// Every call is followed by its one result. Unchanged messages keep their `Arc` from one
    /// request to the next, so a client may cache their encoding.
    pub messages: &'a [Message],
    /// How many leading messages predate the latest compaction, rewrite or change of prefix.
    /// Signatures in those were made over a history that no longer exists.
    pub rewritten: usize,
    /// `None` leaves the provider's default, and so does one that the model is known to lack.
    pub effort: Option<&'a str>,
    /// The estimated size of this request in tokens, for clamping the output limit.
    pub input_tokens: u64,
    /// The same for all of a conversation's requests, for the provider's prompt cache.
    pub cache_key: &'a str,
    /// Reads an image's bytes by its hash.
    pub blob: &'a (dyn Fn(&str) -> io::Result<Vec<u8>> + Sync),
    /// Tells the user what the request had to do without, once for each thing.
    pub notice: &'a (dyn Fn(Level, String) + Sync),
    /// Told what the provider counted of an attempt that fails or is dropped.
    pub wasted: &'a (dyn Fn(Usage) + Sync),
    pub tap: Option<crate::WireTap<'a>>,
}

/// Told of each piece of a reply as it arrives. Empty text says only that a block has begun.
pub type OnDelta<'a> = &'a mut (dyn FnMut(ChunkKind, &str) + Send);

/// What is known of a model. Unknown stays `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelInfo {
    /// `provider/id`.
    pub name: String,
    /// The context window in tokens; for a local server, the loaded one.
    pub window: Option<u64>,
    /// The reasoning efforts that it takes, lowest first.
    pub efforts: Vec<String>,
    pub scripted: bool,
    /// Known only for Claude.
    pub cache: Option<crate::CacheLifetime>,
}

impl ModelInfo {
    /// What the user is told when the effort that they chose is not one of a model's `efforts`.
    pub fn lacks_effort(name: &str, effort: &str, efforts: &[String]) -> String {
        let next = match efforts {
            [] => "It has no known levels.".to_owned(),
            efforts => format!("/effort takes {}.", efforts.join(", ")),
        };
        format!("{name} has no effort \"{effort}\", so the provider's default applies. {next}")
    }
}

/// A model to choose from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// `provider/id`.
    pub name: String,
    pub window: Option<u64>,
    pub price: Option<crate::Price>,
}

#[async_trait]
pub trait Model: Send + Sync {
    /// What is known now, without I/O.
    fn info(&self) -> ModelInfo;

    /// Asks the server for what `info` lacks. Returns at once when there is nothing to learn,
    /// and a failure only leaves it unknown.
    async fn discover(&self) {}

    /// Does now, without I/O, what a request with this history would otherwise begin with.
    fn prepare(&self, _request: Request<'_>) {}

    /// Makes one attempt. Dropping the future cancels it. A reply is never empty, and its calls
    /// have distinct, non-empty ids.
    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError>;
}

/// A failed attempt. The message has the provider's own words, and says what to do next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub fault: Fault,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Worth another attempt. `reason` is a few words for the status line, such as `rate limited`.
    Transient {
        reason: &'static str,
        retry_after: Option<Duration>,
    },
    /// The request does not fit the context window.
    Overflow,
    Permanent,
}
