//! What the user and the command line decide about plugins.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tellin_model::Providers;
use tokio::runtime::Handle;

use crate::contract::manifest::Hook;
use crate::contract::permission::Permission;
use crate::store::discovery::{Discovery, Found, Origin};

/// One `[plugins.NAME]` table.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PluginSettings {
    /// Whether the plugin is loaded.
    pub enabled: bool,
    /// The most memory that it may use, in megabytes.
    pub memory_mb: NonZeroU32,
    /// The most CPU time that one call may use, in milliseconds.
    pub cpu_ms: NonZeroU32,
    /// How long a guard, transform, subscriber or timer may take, in milliseconds. Waiting for
    /// the user or for a model does not count.
    pub timeout_ms: NonZeroU32,
    /// The most that its data folder may hold, in megabytes.
    pub data_mb: NonZeroU32,
    /// The plugin's own settings, which it can read.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

impl Default for PluginSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            memory_mb: const { NonZeroU32::new(64).unwrap() },
            cpu_ms: const { NonZeroU32::new(3000).unwrap() },
            timeout_ms: const { NonZeroU32::new(60_000).unwrap() },
            data_mb: const { NonZeroU32::new(256).unwrap() },
            settings: serde_json::Map::new(),
        }
    }
}

impl PluginSettings {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.get().into())
    }
}

/// What the host has found for a bundled plugin to work on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    /// Laid over the user's `[plugins.NAME.settings]`, key by key.
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// The hooks that let nothing through if the plugin fails, even to load.
    pub safeguards: BTreeSet<Hook>,
}

/// What a plugin may use: the more of what its settings give and what it was granted.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub cpu_ms: u32,
    pub memory_mb: u32,
}

impl Budget {
    pub(crate) fn of<'a>(
        settings: &PluginSettings,
        granted: impl IntoIterator<Item = &'a Permission>,
    ) -> Self {
        let mut budget =
            Self { cpu_ms: settings.cpu_ms.get(), memory_mb: settings.memory_mb.get() };
        for permission in granted {
            match *permission {
                Permission::CpuMs(most) => budget.cpu_ms = budget.cpu_ms.max(most),
                Permission::MemoryMb(most) => budget.memory_mb = budget.memory_mb.max(most),
                _ => {}
            }
        }
        budget
    }

    pub(crate) fn cpu(self) -> Duration {
        Duration::from_millis(self.cpu_ms.into())
    }
}

/// Where plugins and what is known of them are kept. Each folder is made when first written to.
#[derive(Clone, Debug)]
pub struct Folders {
    /// The user's own and installed plugins.
    pub plugins: PathBuf,
    /// Compiled code.
    pub cache: PathBuf,
    /// Grants, and each plugin's state.
    pub data: PathBuf,
    /// The project. Its plugins are in `.tellin/plugins`.
    pub workspace: PathBuf,
}

impl Folders {
    /// What each plugin keeps for itself, which no other plugin and no command may read.
    pub fn private(&self) -> [PathBuf; 3] {
        [self.states(), self.data_folders(), self.packs_data()]
    }

    pub(crate) fn states(&self) -> PathBuf {
        self.data.join("plugin-state")
    }

    pub(crate) fn data_folders(&self) -> PathBuf {
        self.data.join("plugin-data")
    }

    pub(crate) fn packs_data(&self) -> PathBuf {
        self.data.join("pack-data")
    }

    /// The sandbox opens it to the pack's own programs.
    pub(crate) fn pack_data(&self, pack: &Found) -> PathBuf {
        self.packs_data().join(pack.file_name())
    }

    pub(crate) fn project_plugins(&self) -> PathBuf {
        self.workspace.join(".tellin/plugins")
    }
}

/// Everything that decides which plugins run, and with what.
#[derive(Clone)]
pub struct Options {
    pub folders: Folders,
    pub settings: BTreeMap<String, PluginSettings>,
    /// Bundled plugins that a setting of their own turns off.
    pub bundled_off: Vec<&'static str>,
    /// `--plugin`: files or folders to load as well.
    pub paths: Vec<PathBuf>,
    /// `--grant`: plugins that get what they ask for, in this run.
    pub grant: Vec<String>,
    /// `--trust-project`: the project's plugins may run, as they are at launch.
    pub trust_project: bool,
    /// A user can be asked for grants, and saved plugins are reloaded.
    pub interactive: bool,
    /// Load `paths` alone: no bundled plugins, and none from the folders.
    pub only_paths: bool,
    /// Where plugins' providers are offered.
    pub providers: Providers,
    /// What [`Options::discover`] gave, if the launch has had to look already.
    pub discovered: Option<Arc<Discovery>>,
    /// Where code runs that may compute for long: any but the bundled plugins'.
    pub runtime: fn() -> Handle,
}

impl Options {
    pub fn new(folders: Folders) -> Self {
        Self {
            folders,
            settings: BTreeMap::new(),
            bundled_off: Vec::new(),
            paths: Vec::new(),
            grant: Vec::new(),
            trust_project: false,
            interactive: false,
            only_paths: false,
            providers: Providers::new(BTreeMap::new(), |_| None, BTreeMap::new()),
            discovered: None,
            runtime: Handle::current,
        }
    }

    pub(crate) fn settings_of(&self, found: &Found) -> PluginSettings {
        let mut settings = self.settings.get(&found.name).cloned().unwrap_or_default();
        settings.enabled &=
            found.origin != Origin::Bundled || !self.bundled_off.contains(&&*found.name);
        settings
    }
}
