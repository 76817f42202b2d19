//! The plugin host, and the only crate that knows wasmtime.
//!
//! Its folders are its layers, and each uses only those before it: `contract`, `store`, `live`,
//! `imports`, `runtime`, `manage`, `supervisor`. [`PluginHost`] gives each plugin one task,
//! which loads it, checks its grant, makes every call into it and rebuilds it after a fault. That
//! one instance serves all of a host's sessions.

mod contract;
mod imports;
mod live;
mod manage;
mod runtime;
mod store;
mod supervisor;

pub use contract::API_VERSION;
pub use contract::manifest::{Hook, Manifest, PluginTool};
pub use contract::permission::{Permission, Permissions, SecretHeader};
pub use live::packs::{Pack, Packs};
pub use live::plugin::State;
pub use manage::inspect::{
    Inspection, Listing, awaiting_approval, decide, inspect, list, packs, remove,
};
pub use manage::install::Candidate;
pub use manage::marketplaces::Marketplace;
pub use manage::obtain::{Holding, inspect_source};
pub use store::discovery::{Discovery, Found, Origin};
pub use store::grants::{Decision, Grant};
pub use store::settings::{Configuration, Folders, Options, PluginSettings};
pub use supervisor::host::PluginHost;
pub use supervisor::report::{Report, summary};
