//! A manifest as a file beside a bundled component, so that it is known without running `init`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tellin_events::CommandSpec;

use super::manifest::{Hook, Manifest, PluginTool};
use super::permission::Permissions;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Listing {
    /// Its hooks have work from this size of the context on. It alone is written by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_from_tokens: Option<u64>,
    commands: Vec<CommandSpec>,
    tools: Vec<PluginTool>,
    permissions: Permissions,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    subscriptions: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    hooks: BTreeSet<Hook>,
}

impl Listing {
    pub(crate) fn into_manifest(self) -> Manifest {
        let Self { commands, tools, permissions, subscriptions, hooks, .. } = self;
        Manifest { commands, tools, permissions, subscriptions, hooks, ..Manifest::default() }
    }
}

impl Manifest {
    /// What is to replace the `old` listing. `None` if a listing cannot hold all of it.
    pub fn listing(&self, old: &str) -> Option<String> {
        let Self { commands, tools, permissions, subscriptions, hooks, .. } = self.clone();
        let Listing { needed_from_tokens, .. } = serde_json::from_str(old).unwrap_or_default();
        let listing =
            Listing { needed_from_tokens, commands, tools, permissions, subscriptions, hooks };
        let text = serde_json::to_string_pretty(&listing).ok()?;
        (listing.into_manifest() == *self).then(|| text + "\n")
    }
}
