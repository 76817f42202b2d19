//! Markdown commands and skills: loaded in the background, and again whenever one is saved or
//! a plugin that brings some starts or stops.

mod agents;
mod front_matter;
mod prompts;
mod scan;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tellin_agent::{Command, Hooks, Loading, Registrar, Session};
use tellin_base::Watch;
use tellin_events::Level;
use tellin_plugin::Packs;
use tellin_sandbox::Sandbox;
use tokio::task::JoinHandle;

use crate::folders::Folders;
pub use scan::scan;

/// Keeps the commands and skills current while it lives.
pub struct Library {
    loader: JoinHandle<()>,
    /// How many there are.
    pub(crate) skills: Arc<AtomicUsize>,
}

impl Library {
    pub fn start(
        registrar: Registrar,
        folders: &Folders,
        sandbox: &Sandbox,
        packs: Packs,
        reloads: bool,
    ) -> Self {
        let loading = registrar.loading("commands and skills");
        let skills = Arc::<AtomicUsize>::default();
        let loader = Loader {
            skills: skills.clone(),
            registrar,
            folders: folders.clone(),
            sandbox: sandbox.clone(),
            packs,
            faults: Vec::new(),
        };
        Self { loader: tokio::spawn(loader.run(loading, reloads)), skills }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.loader.abort();
    }
}

struct Loader {
    skills: Arc<AtomicUsize>,
    registrar: Registrar,
    folders: Folders,
    sandbox: Sandbox,
    packs: Packs,
    /// What the user has been told already.
    faults: Vec<String>,
}

impl Loader {
    async fn run(mut self, loading: Loading, reloads: bool) {
        let watch = reloads.then(Watch::new).transpose();
        let mut watch = watch.inspect_err(|error| self.cannot_reload(error)).ok().flatten();
        let mut pack_changes = self.packs.follow("commands and skills");
        let mut loading = Some(loading);
        let mut watched = BTreeMap::new();
        loop {
            let targets = self.load();
            drop(loading.take());
            if let Some(watcher) = watch.as_mut().filter(|_| targets != watched) {
                watched.clone_from(&targets);
                if let Err(error) = watcher.aim(targets) {
                    self.cannot_reload(&error);
                    watch = None;
                }
                // A file may have been saved before its folder was watched, so load once more.
                continue;
            }
            let saved = async {
                watch.as_ref()?.changed().await;
                Some(())
            };
            tokio::select! {
                change = pack_changes.recv() => loading = change,
                Some(()) = saved => {}
            }
        }
    }

    /// Registers what the folders hold now, and gives the folders to watch.
    fn load(&mut self) -> BTreeMap<PathBuf, bool> {
        let packs: Vec<_> = self.packs.list().into_iter().map(|pack| pack.folder).collect();
        let found = scan(&self.folders, &packs, &self.sandbox);
        for fault in found.faults.iter().filter(|fault| !self.faults.contains(fault)) {
            self.registrar.notice(Level::Warning, fault);
        }
        self.faults = found.faults;
        crate::unused::say_once(&self.registrar, &self.folders, &found.unused);
        agents::offer(&self.registrar, found.agents.into_values().collect());
        self.skills.store(found.skills.len(), Ordering::Relaxed);
        let commands =
            found.commands.into_values().map(|command| Arc::new(command) as Arc<dyn Command>);
        self.registrar.set_commands(commands.collect());
        let skills =
            (!found.skills.is_empty()).then(|| Arc::new(SkillList(found.skills)) as Arc<dyn Hooks>);
        self.registrar.set_hooks(skills);
        found.places.into_iter().map(|place| (place, false)).collect()
    }

    fn cannot_reload(&self, error: &impl std::fmt::Display) {
        let text = format!(
            "Commands and skills will not reload when saved: {error}. Restart tellin after a change."
        );
        self.registrar.notice(Level::Warning, text);
    }
}

/// Tells the model each skill's name, place and description. It reads a body when it needs one.
struct SkillList(BTreeMap<String, String>);

#[async_trait]
impl Hooks for SkillList {
    async fn prompt_section(&self, _: &Session) -> Option<String> {
        let lines: Vec<_> = self.0.values().map(String::as_str).collect();
        Some(format!(
            "# Skills\n\nWhen a task fits one of these, read its file and follow it.\n\n{}",
            lines.join("\n")
        ))
    }
}
