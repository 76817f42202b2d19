//! Models: one streaming interface over every provider.
//!
//! [`Providers`] opens a [`Model`] by name. Behind it, `remote` makes the requests, `history`
//! prepares and caches their messages, and each of the three protocols only encodes and decodes.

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
mod failure;
mod history;
mod images;
mod model;
mod prompt_cache;
mod protocol;
mod providers;
mod refusals;
mod remote;
mod reply;
mod responses;
pub mod retry;
mod settings;
mod stream;
mod surrogates;

pub use access::{HeaderSource, Headers};
pub use demo::demo;
pub use dialect::{HostedProvider, hosted_providers, local_servers};
pub use model::*;
pub use prompt_cache::CacheLifetime;
pub use providers::Providers;
pub use settings::*;
