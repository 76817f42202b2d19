//! What the host keeps of each plugin while it runs, across its instances and its versions.

pub(crate) mod display;
pub(crate) mod ledger;
pub(crate) mod log;
pub(crate) mod mailbox;
pub(crate) mod packs;
pub(crate) mod plugin;
pub(crate) mod roster;

use std::sync::Arc;

use tellin_agent::Registrar;
use tellin_tools::Toolbox;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::contract::manifest::Manifest;
use crate::store::settings::Options;

/// What all of one host's plugins share.
pub(crate) struct Services {
    pub registrar: Registrar,
    pub toolbox: Toolbox,
    pub options: Options,
    pub roster: Arc<roster::Roster>,
    pub packs: packs::Packs,
    pub closed: CancellationToken,
    /// A plugin has asked for all to be loaded again.
    pub reload: Notify,
    /// Tells the agent what a plugin offers now.
    pub publish: fn(&Services, &Arc<plugin::Plugin>, Arc<Manifest>),
}
