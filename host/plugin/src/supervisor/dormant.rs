//! A bundled plugin whose offer is known from the build is neither compiled nor instantiated until
//! it is needed: by a call of its command or tool, by a session that holds its state, or by a
//! context as large as its listing names. Until then its hooks and subscriptions would do nothing.

use std::sync::Arc;

use super::task::{Supervisor, Version};
use crate::contract::listing::Listing;
use crate::live::plugin::Dormant;
use crate::store::discovery::Origin;
use crate::store::embedded::LISTINGS;
use crate::store::grants::{Grant, Standing};

impl Supervisor {
    /// What its `init` would register, unless it runs already or has settings that could change that.
    pub(super) fn listing(&self) -> Option<Listing> {
        let plugin = &self.plugin;
        let is_as_built =
            plugin.found.origin == Origin::Bundled && plugin.settings.settings.is_empty();
        let (_, listing) = LISTINGS.iter().find(|(name, _)| *name == plugin.name())?;
        (is_as_built && self.version.is_none()).then(|| serde_json::from_str(listing).ok())?
    }

    pub(super) async fn lie_dormant(
        &mut self,
        listing: Listing,
        grant: &Grant,
        standing: Standing<'_>,
    ) {
        let dormant = Dormant { below_tokens: listing.needed_from_tokens };
        let manifest = Arc::new(listing.into_manifest());
        if !self.obtain_grant(grant, standing, &manifest).await {
            return;
        }
        self.plugin.status.lock().dormant = Some(dormant);
        self.announce(manifest);
        for session in self.registrar.sessions() {
            self.plugin.owe_start(&session);
        }
    }

    pub(super) fn is_dormant(&self) -> bool {
        self.plugin.status.lock().dormant.is_some()
    }

    /// Afterwards, every open session is owed its `start`.
    pub(super) async fn awaken(&mut self) {
        self.plugin.status.lock().dormant = None;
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
