//! A manifest as a file beside a bundled component, so that it is known without running `init`.

use serde::{Deserialize, Serialize};
use tellin_events::CommandSpec;

use super::manifest::{Manifest, PluginTool};
use super::permission::Permissions;

#[derive(Deserialize, Serialize)]
struct Listing {
    commands: Vec<CommandSpec>,
    tools: Vec<PluginTool>,
    permissions: Permissions,
}

impl Manifest {
    /// `None` if it has more than commands, tools and permissions: such a plugin is always needed.
    pub fn listing(&self) -> Option<String> {
        let Self { commands, tools, permissions, .. } = self.clone();
        let listing =
            serde_json::to_string_pretty(&Listing { commands, tools, permissions }).ok()?;
        (Self::from_listing(&listing)? == *self).then(|| listing + "\n")
    }

    pub(crate) fn from_listing(text: &str) -> Option<Self> {
        let Listing { commands, tools, permissions } = serde_json::from_str(text).ok()?;
        Some(Self { commands, tools, permissions, ..Self::default() })
    }
}
