//! Reloads plugins when they are saved.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use tellin_base::Watch;
use tellin_events::Level;

use super::host::PluginHost;
use crate::store::discovery::Origin;

pub(super) async fn reload_on_save(host: PluginHost) {
    let services = host.services.clone();
    if let Some(Err(error)) = services.closed.run_until_cancelled(follow(&host)).await {
        let text = format!("Plugins will not reload when saved: {error}. Use /reload.");
        services.registrar.notice(Level::Warning, text);
    }
}

async fn follow(host: &PluginHost) -> io::Result<()> {
    let mut watch = Watch::new()?;
    watch.aim(targets(host))?;
    // A plugin may have been saved since it was found.
    watch.assume_changed();
    loop {
        watch.changed().await;
        // First for a folder that has appeared, then for the plugins that the scan finds.
        watch.aim(targets(host))?;
        drop(host.rescan(false).await);
        watch.aim(targets(host))?;
    }
}

/// Each target, and whether all that is below it matters too. A link's real place is one as well.
fn targets(host: &PluginHost) -> BTreeMap<PathBuf, bool> {
    let services = &host.services;
    let folders = &services.options.folders;
    let plugins = services.roster.all().into_iter().filter(|it| it.found.origin != Origin::Bundled);
    let plugins = plugins.map(|plugin| (plugin.found.path.clone(), true));
    [(folders.plugins.clone(), false), (folders.project_plugins(), false)]
        .into_iter()
        .chain(plugins)
        .filter_map(|(path, deep)| Some((services.toolbox.sandbox.resolve(&path).ok()?, deep)))
        .collect()
}
