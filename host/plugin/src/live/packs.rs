//! What the running packages bring besides code: commands, skills, agents, hooks and servers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tellin_agent::{Loading, Registrar};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::contract::permission::Permission;
use crate::store::code::{Code, Form};
use crate::store::discovery::Found;
use crate::store::settings::Folders;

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
    /// The files whose shell lines the user was told of when approving it.
    pub shell_lines: Vec<PathBuf>,
    /// Each event's list of matchers.
    pub hooks: Map<String, Value>,
    /// Where those are written.
    pub hook_files: Vec<PathBuf>,
    pub mcp_servers: Map<String, Value>,
    pub language_servers: Map<String, Value>,
    /// Each file with something that tellin has no use for, and what that is.
    pub unused: Vec<(PathBuf, String)>,
}

impl Pack {
    /// `None` if the plugin is all code.
    pub(crate) fn of(found: &Found, code: &Code, folders: &Folders) -> Option<Self> {
        let folder = &found.path;
        let place = |name: &str| folder.join(name).components().collect::<PathBuf>();
        let places = |names: &[String]| names.iter().map(|name| place(name)).collect();
        let base = || Self {
            name: found.name.clone(),
            folder: folder.clone(),
            data: folders.pack_data(found),
            ..Self::default()
        };
        match &code.form {
            Form::Script(script) if script.has_prompts() => Some(Self {
                commands: vec![place("commands")],
                skills: vec![place("skills")],
                agents: vec![place("agents")],
                ..base()
            }),
            Form::Pack(parts) => Some(Self {
                is_namespaced: true,
                commands: places(&parts.commands),
                skills: places(&parts.skills),
                agents: places(&parts.agents),
                shell_lines: Vec::from_iter(parts.permissions.iter().filter_map(|it| match it {
                    Permission::ShellLines(file) => Some(place(file)),
                    _ => None,
                })),
                hooks: parts.hooks.clone(),
                hook_files: places(&parts.hook_files),
                mcp_servers: parts.mcp_servers.clone(),
                language_servers: parts.language_servers.clone(),
                unused: parts
                    .unused
                    .iter()
                    .map(|(file, what)| (place(file), what.clone()))
                    .collect(),
                ..base()
            }),
            _ => None,
        }
    }
}

/// A cheap handle to that list.
#[derive(Clone, Default)]
pub struct Packs(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    by_plugin: BTreeMap<String, Pack>,
    followers: Vec<(&'static str, UnboundedSender<Loading>)>,
    batches: usize,
    /// Holds commands and requests back until the followers have been told of a change.
    untold: Option<Loading>,
}

/// While any lives, changes add up, and followers then hear of them as one.
pub(crate) struct Batch {
    packs: Packs,
    registrar: Registrar,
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

    pub(crate) fn batch(&self, registrar: &Registrar) -> Batch {
        self.0.lock().batches += 1;
        Batch { packs: self.clone(), registrar: registrar.clone() }
    }

    pub(crate) fn set(&self, plugin: &str, pack: Option<Pack>, registrar: &Registrar) {
        if pack.is_none() && !self.0.lock().by_plugin.contains_key(plugin) {
            return;
        }
        let _batch = self.batch(registrar);
        let loading = registrar.loading("plugins");
        let mut shelf = self.0.lock();
        match pack {
            Some(pack) => shelf.by_plugin.insert(plugin.into(), pack),
            None => shelf.by_plugin.remove(plugin),
        };
        let _earlier = shelf.untold.replace(loading);
        drop(shelf);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let mut shelf = self.packs.0.lock();
        shelf.batches -= 1;
        let is_last = shelf.batches == 0;
        let Some(_untold) = shelf.untold.take_if(|_| is_last) else { return };
        let followers = shelf.followers.clone();
        drop(shelf);
        for (what, follower) in followers {
            drop(follower.send(self.registrar.loading(what)));
        }
    }
}
