//! Commands, requests and tool calls wait for whatever is still loading, so that no call passes a
//! guard that is not up yet. Typing never does.

use tellin_events::PluginWait;

use crate::Agent;

/// Holds commands, requests and tool calls back while it lives.
#[must_use]
pub struct Loading {
    agent: Agent,
    name: String,
}

/// Tells the status line, while it lives, that a turn waits for a plugin.
#[must_use]
pub struct PluginWaiting {
    agent: Agent,
    plugin: String,
}

impl Agent {
    /// `name` is what the status line calls the plugin or server that is loading.
    pub fn loading(&self, name: impl Into<String>) -> Loading {
        let name = name.into();
        self.0.loading.send_modify(|names| names.push(name.clone()));
        Loading { agent: self.clone(), name }
    }

    /// Take one around each call into a plugin that holds a turn up.
    pub fn waiting_for(&self, plugin: impl Into<String>) -> PluginWaiting {
        let plugin = plugin.into();
        self.emit(PluginWait { plugin: plugin.clone(), waiting: true });
        PluginWaiting { agent: self.clone(), plugin }
    }

    /// Returns once nothing is loading.
    pub async fn loaded(&self) {
        let mut names = self.0.loading.subscribe();
        loop {
            let Some(first) = names.borrow().first().cloned() else { return };
            let _waiting = self.waiting_for(&first);
            // The sender is ours, so the channel cannot close.
            drop(names.wait_for(|names| !names.contains(&first)).await);
        }
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        self.agent.0.loading.send_modify(|names| {
            if let Some(index) = names.iter().position(|name| *name == self.name) {
                names.remove(index);
            }
        });
    }
}

impl Drop for PluginWaiting {
    fn drop(&mut self) {
        self.agent.emit(PluginWait { plugin: std::mem::take(&mut self.plugin), waiting: false });
    }
}
