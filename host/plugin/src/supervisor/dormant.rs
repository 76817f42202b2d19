//! A bundled plugin whose offer is known from the build is neither compiled nor instantiated until
//! it is needed: by a call, or by a session that holds its state, which its `start` may show.

use std::sync::Arc;

use tellin_agent::Session;

use super::task::{Supervisor, Version};
use crate::contract::manifest::Manifest;
use crate::live::ledger::Ledger;
use crate::store::discovery::Origin;
use crate::store::embedded::LISTINGS;

impl Supervisor {
    /// What its `init` would register, unless it runs already or has settings that could change that.
    pub(super) fn listed_offer(&self) -> Option<Arc<Manifest>> {
        let plugin = &self.plugin;
        let is_as_built =
            plugin.found.origin == Origin::Bundled && plugin.settings.settings.is_empty();
        let (_, listing) = LISTINGS.iter().find(|(name, _)| *name == plugin.name())?;
        (is_as_built && self.version.is_none())
            .then(|| Manifest::from_listing(listing))?
            .map(Arc::new)
    }

    pub(super) fn lie_dormant(&mut self, manifest: Arc<Manifest>) {
        self.is_dormant = true;
        self.announce(manifest);
        for session in self.registrar.sessions() {
            self.plugin.owe_start(&session);
        }
    }

    pub(super) fn has_state_in(&self, session: &Session) -> bool {
        session.fold(|ledger: &Ledger| ledger.states.contains_key(self.plugin.name()))
    }

    /// Afterwards, every open session is owed its `start`.
    pub(super) async fn awaken(&mut self) {
        self.is_dormant = false;
        let loaded = async {
            let code = self.read().await?;
            let (program, instance, manifest) = self.instantiate(code).await?;
            self.with_grant(Version { program, manifest }, instance).await
        };
        match loaded.await {
            Ok((version, instance)) => self.activate(version, instance),
            Err(error) => self.reject(error.to_string()),
        }
    }
}
