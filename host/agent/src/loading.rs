//! Commands, requests and tool calls wait for whatever is still loading, so that no call passes a
//! guard that is not up yet. Typing never does.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tellin_events::PluginWait;
use tokio::sync::watch;

use crate::host::HostCore;
use crate::{Registrar, Session};

/// The names of what is still loading.
#[derive(Clone, Default)]
pub(crate) struct Loads(watch::Sender<Vec<String>>);

/// Holds commands, requests and tool calls back while it lives.
#[must_use]
pub struct Loading {
    loads: Loads,
    name: String,
    /// The host whose list of commands waits for it.
    host: Weak<HostCore>,
}

/// Tells the status line, while it lives, that a turn waits for a plugin.
#[must_use]
pub struct PluginWaiting {
    session: Session,
    plugin: String,
}

/// The plugins of a session's [`PluginWaiting`]s.
#[derive(Default)]
struct Awaited(Mutex<Vec<String>>);

impl Loads {
    fn begin(&self, name: String, host: Weak<HostCore>) -> Loading {
        self.0.send_modify(|names| names.push(name.clone()));
        Loading { loads: self.clone(), name, host }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    fn first(&self) -> Option<(&Self, String)> {
        Some((self, self.0.borrow().first()?.clone()))
    }
}

impl Registrar {
    /// Holds every session back. `name` is what the status line calls the plugin or server.
    pub fn loading(&self, name: impl Into<String>) -> Loading {
        let loads = self.host.upgrade().map(|host| host.loads.clone()).unwrap_or_default();
        loads.begin(name.into(), Weak::clone(&self.host))
    }
}

impl Session {
    /// Holds this session alone back, as while a plugin sets itself up for it.
    pub fn loading(&self, name: impl Into<String>) -> Loading {
        self.0.loads.begin(name.into(), Weak::new())
    }

    /// Take one around each call into a plugin that holds a turn up.
    pub fn waiting_for(&self, plugin: impl Into<String>) -> PluginWaiting {
        let plugin = plugin.into();
        self.local::<Awaited>().0.lock().push(plugin.clone());
        self.emit(PluginWait { plugin: plugin.clone(), waiting: true });
        PluginWaiting { session: self.clone(), plugin }
    }

    /// The plugins that it waits for now.
    pub fn awaited_plugins(&self) -> Vec<String> {
        self.local::<Awaited>().0.lock().clone()
    }

    /// Returns once nothing is loading.
    pub async fn loaded(&self) {
        while let Some((loads, name)) = self.0.host.loads.first().or_else(|| self.0.loads.first()) {
            let _waiting = self.waiting_for(&name);
            // The sender is ours, so the channel cannot close.
            drop(loads.0.subscribe().wait_for(|names| !names.contains(&name)).await);
        }
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        let host: Option<Arc<HostCore>> = self.host.upgrade();
        // Held so that whoever waits for loading finds the list of commands announced.
        let registry = host.as_ref().map(|host| (host, host.registry.lock()));
        self.loads.0.send_modify(|names| {
            if let Some(index) = names.iter().position(|name| *name == self.name) {
                names.remove(index);
            }
        });
        if let Some((host, mut registry)) = registry.filter(|_| self.loads.is_empty()) {
            registry.announce_commands(host);
        }
    }
}

impl Drop for PluginWaiting {
    fn drop(&mut self) {
        let awaited = self.session.local::<Awaited>();
        awaited.0.lock().extract_if(.., |name| *name == self.plugin).next();
        self.session.emit(PluginWait { plugin: std::mem::take(&mut self.plugin), waiting: false });
    }
}
