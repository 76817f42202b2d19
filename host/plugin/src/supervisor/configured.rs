//! Bundled plugins that work on what the host has found in files and packs. They get it as
//! settings, and are neither compiled nor started while they have none.

use std::sync::Arc;

use futures_util::future::join_all;

use super::host::PluginHost;
use super::task::Supervisor;
use crate::live::packs::Pack;
use crate::live::plugin::{Request, State};
use crate::store::discovery::Origin;
use crate::store::settings::Configuration;

const IDLE_WITHOUT_SETTINGS: [&str; 2] = ["claude-hooks", "diagnostics"];

impl PluginHost {
    /// Gives the bundled plugin `name` what `configure` makes of the running packs, now and after
    /// each change of them. If that differs from the last, the plugin is loaded again, while
    /// commands, requests and calls wait.
    pub fn configure(
        &self,
        name: &'static str,
        configure: impl Fn(&[Pack]) -> Configuration + Send + 'static,
    ) {
        let host = self.clone();
        let mut changes = host.services.packs.follow(name);
        let has_any = !configure(&host.services.packs.list()).settings.is_empty();
        let mut due = has_any.then(|| host.services.registrar.loading(name));
        let closed = host.services.closed.clone();
        let follow = async move {
            while let Some(_loading) = match due.take() {
                None => changes.recv().await,
                first => first,
            } {
                host.first_loads().await;
                let configuration = configure(&host.services.packs.list());
                host.hand_over(name, configuration).await;
            }
        };
        tokio::spawn(closed.run_until_cancelled_owned(follow));
    }

    pub fn is_disabled(&self, name: &str) -> bool {
        let plugins = self.services.roster.all();
        plugins.iter().any(|it| it.name() == name && it.status.lock().state == State::Disabled)
    }

    /// Each plugin that is still loading may bring a pack, and one start is enough for them all.
    async fn first_loads(&self) {
        let mut plugins = self.services.roster.all();
        plugins.retain(|plugin| {
            plugin.found.origin != Origin::Bundled && plugin.status.lock().state == State::Loading
        });
        join_all(plugins.iter().map(|plugin| plugin.request(Request::Ping))).await;
    }

    async fn hand_over(&self, name: &str, configuration: Configuration) {
        let mut plugins = self.services.roster.all().into_iter();
        let Some(plugin) =
            plugins.find(|it| it.found.origin == Origin::Bundled && it.name() == name)
        else {
            return;
        };
        if **plugin.configuration.lock() != configuration {
            *plugin.configuration.lock() = Arc::new(configuration);
            plugin.request(|done| Request::Load { force: false, done }).await.ok();
        }
    }
}

impl Supervisor {
    /// Takes on the latest configuration.
    pub(super) fn reconfigure(&mut self) {
        let latest = self.plugin.configuration.lock().clone();
        if latest == self.configuration {
            return;
        }
        // The old version must not run on in place of one that fails to load.
        self.stop();
        self.plugin.status.lock().safeguards.clone_from(&latest.safeguards);
        self.configuration = latest;
        self.last_read = None;
    }

    pub(super) fn has_nothing_to_do(&self) -> bool {
        let plugin = &self.plugin;
        plugin.found.origin == Origin::Bundled
            && IDLE_WITHOUT_SETTINGS.contains(&plugin.name())
            && plugin.settings.settings.is_empty()
            && self.configuration.settings.is_empty()
    }
}
