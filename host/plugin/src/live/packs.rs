//! What the running packages bring besides code: commands, skills, agents, hooks and servers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tellin_agent::{Loading, Registrar};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// One approved package's parts. The JSON is in Claude Code's forms, with its variables unfilled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pack {
    pub name: String,
    /// `${CLAUDE_PLUGIN_ROOT}`.
    pub folder: PathBuf,
    /// `${CLAUDE_PLUGIN_DATA}`, which may not exist yet.
    pub data: PathBuf,
    /// Whether its commands, skills and agents go by `NAME:PART`, as a Claude Code plugin's do.
    pub is_namespaced: bool,
    /// Folders and files, all below `folder`.
    pub commands: Vec<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub agents: Vec<PathBuf>,
    /// Each event's list of matchers.
    pub hooks: Map<String, Value>,
    pub mcp_servers: Map<String, Value>,
    pub language_servers: Map<String, Value>,
}

/// A cheap handle to that list.
#[derive(Clone, Default)]
pub struct Packs(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    by_plugin: BTreeMap<String, Pack>,
    followers: Vec<(&'static str, UnboundedSender<Loading>)>,
}

impl Packs {
    pub fn list(&self) -> Vec<Pack> {
        self.0.lock().by_plugin.values().cloned().collect()
    }

    /// Tells of each change. Commands and requests wait for `what` until the follower drops what it
    /// is sent.
    pub fn follow(&self, what: &'static str) -> UnboundedReceiver<Loading> {
        let (sender, changes) = mpsc::unbounded_channel();
        self.0.lock().followers.push((what, sender));
        changes
    }

    pub(crate) fn set(&self, plugin: &str, pack: Option<Pack>, registrar: &Registrar) {
        let mut shelf = self.0.lock();
        match pack {
            Some(pack) => drop(shelf.by_plugin.insert(plugin.into(), pack)),
            None if shelf.by_plugin.remove(plugin).is_none() => return,
            None => {}
        }
        let followers = shelf.followers.clone();
        drop(shelf);
        for (what, follower) in followers {
            drop(follower.send(registrar.loading(what)));
        }
    }
}
