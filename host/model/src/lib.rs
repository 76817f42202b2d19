//! Models: one streaming interface over every provider.
//!
//! [`Providers`] opens a [`Model`] by name. Behind it, `remote` knows the model, `exchange` makes
//! the requests, `history` prepares and caches their messages, `recovery` gets round refusals, and
//! each of the three protocols only encodes and decodes.

mod access;
mod anthropic;
mod arguments;
mod calls;
mod catalogue;
mod chat;
mod demo;
mod dialect;
mod discovery;
mod endpoint;
mod exchange;
mod failure;
mod family;
mod head;
mod history;
mod images;
mod model;
mod prompt_cache;
mod protocol;
mod providers;
mod recovery;
mod remote;
mod reply;
mod responses;
pub mod retry;
mod schema;
mod settings;
mod sign_in;
mod stream;
mod surrogates;
mod wire;

pub use access::{HeaderSource, Headers};
pub use demo::demo;
pub use dialect::{HostedProvider, hosted_providers, local_servers};
pub use model::*;
pub use prompt_cache::CacheLifetime;
pub use providers::{PluginProvider, Providers, provider_of};
pub use settings::*;
pub use sign_in::{Attempt, ChatGpt, SignedOut, finish_renewals};
pub use wire::WireTap;
