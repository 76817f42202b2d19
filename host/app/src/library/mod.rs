//! Markdown commands, skills and agents: loaded in the background, and again whenever one is saved
//! or a plugin that brings some starts or stops.

mod agents;
mod arguments;
mod item;
mod listing;
mod names;
mod prompts;
mod scan;
mod shell_line;
mod skills;
mod terms;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tellin_agent::{Command, Loading, Owner, Registrar};
use tellin_base::Watch;
use tellin_events::Level;
use tellin_plugin::Packs;
use tellin_tools::Toolbox;
use tokio::task::JoinHandle;

pub(crate) use self::agents::definition;
pub(crate) use self::item::Reading;
pub(crate) use self::names::Names;
use self::prompts::{Expander, PromptCommand};
pub(crate) use self::scan::scan;
use self::scan::{Found, Items, Unread};
use crate::consent::{Consent, UNDECIDED};
use crate::folders::Folders;
use crate::markdown::{Notes, Reach, aside};

/// More commands than this take a run long enough to read that it should not if it uses none.
const MANY_COMMANDS: usize = 100;

/// What a front end needs of the library.
#[derive(Clone, Copy, PartialEq)]
pub enum Upkeep {
    /// It follows each saved file.
    Live,
    Once,
    /// As `Once`, and nobody is shown the list of commands.
    Unlisted,
}

/// Keeps the commands, skills and agents current while it lives.
pub struct Library {
    task: JoinHandle<()>,
    /// How many there are.
    pub(crate) skills: Arc<AtomicUsize>,
}

impl Library {
    pub fn start(
        registrar: Registrar,
        folders: &Folders,
        toolbox: &Toolbox,
        consent: Arc<Consent>,
        packs: Packs,
        upkeep: Upkeep,
    ) -> Self {
        let loading = registrar.loading("commands and skills");
        let skills = Arc::<AtomicUsize>::default();
        let loader = Loader {
            skills: skills.clone(),
            registrar,
            expander: Arc::new(Expander {
                folders: folders.clone(),
                toolbox: toolbox.clone(),
                consent: consent.clone(),
            }),
            reach: Reach::of(folders, toolbox, consent),
            packs,
            upkeep,
            command_faults: Mutex::default(),
            other_faults: Mutex::default(),
        };
        Self { task: tokio::spawn(Arc::new(loader).run(loading)), skills }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Loader {
    skills: Arc<AtomicUsize>,
    registrar: Registrar,
    expander: Arc<Expander>,
    reach: Reach,
    packs: Packs,
    upkeep: Upkeep,
    /// The faults that the user has been told of.
    command_faults: Mutex<Vec<String>>,
    other_faults: Mutex<Vec<String>>,
}

impl Loader {
    async fn run(self: Arc<Self>, loading: Loading) {
        let watch = (self.upkeep == Upkeep::Live).then(Watch::new).transpose();
        let mut watch = watch.inspect_err(|error| self.cannot_reload(error)).ok().flatten();
        let mut pack_changes = self.packs.follow("commands and skills");
        let mut loading = Some(loading);
        let mut watched = BTreeMap::new();
        loop {
            let (places, undecided) = self.load().await;
            drop(loading.take());
            let places = places.into_iter().filter(|_| watch.is_some());
            let targets: BTreeMap<_, _> = places.map(|place| (place, false)).collect();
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
            let answered = self.reach.consent.ask_about_links(&undecided, &self.registrar);
            tokio::select! {
                change = pack_changes.recv() => loading = change,
                Some(()) = saved => {}
                true = answered, if !undecided.is_empty() => {}
            }
        }
    }

    /// Registers what the folders hold now. Gives the folders to watch, and the links to ask about.
    async fn load(self: &Arc<Self>) -> (Vec<PathBuf>, BTreeSet<PathBuf>) {
        let packs = self.packs.list();
        let mut found =
            self.reach.read(move |reach| scan(reach, packs.clone(), Reading::Head)).await;
        let mut undecided = std::mem::take(&mut found.undecided);
        if self.upkeep != Upkeep::Live {
            let fault = |file: PathBuf| format!("{} {UNDECIDED}", self.reach.folders.short(&file));
            found.notes.faults.extend(std::mem::take(&mut undecided).into_iter().map(fault));
        }
        let loader = self.clone();
        let places = match found.commands.0.is_empty() {
            true => loader.register(found),
            false => aside(move || loader.register(found)).await,
        };
        (places, undecided)
    }

    fn register(self: &Arc<Self>, found: Found) -> Vec<PathBuf> {
        let Self { registrar, expander, .. } = &**self;
        let Found { commands, skills, agents, notes, places, .. } = found;
        self.report(notes, &mut self.other_faults.lock());
        self.skills.store(skills.len(), Ordering::Relaxed);
        if !commands.0.is_empty() || !skills.is_empty() {
            registrar.of(Owner::Host("terms")).set_hooks(Some(Arc::new(terms::Keeper)));
        }
        let skills = Arc::new(skills);
        skills::offer(registrar, &skills, expander);
        agents::offer(registrar, agents, skills.clone(), expander.clone());
        let is_deferred =
            self.upkeep == Upkeep::Unlisted && commands.0.len() + skills.len() > MANY_COMMANDS;
        let loader = self.clone();
        let offer = move || loader.offer_commands(commands, &skills);
        if is_deferred {
            registrar.defer_commands(Some(Box::new(offer)));
        } else {
            registrar.defer_commands(None);
            offer();
        }
        places
    }

    fn offer_commands(&self, commands: Unread, skills: &Items) {
        let (commands, notes) = commands.read(&self.reach, Reading::Head);
        self.report(notes, &mut self.command_faults.lock());
        let Names { full, short } = Names::of(commands, skills);
        let command = |(name, item)| {
            Arc::new(PromptCommand { name, item, expander: self.expander.clone() })
                as Arc<dyn Command>
        };
        self.registrar.set_commands(full.into_iter().map(command).collect());
        self.registrar.of(Owner::Aliases).set_commands(short.into_iter().map(command).collect());
    }

    fn report(&self, notes: Notes, told: &mut Vec<String>) {
        let folders = &self.expander.folders;
        crate::unused::say_once(&self.registrar, folders, &notes.in_brief(folders));
        for fault in notes.faults.iter().filter(|fault| !told.contains(fault)) {
            self.registrar.notice(Level::Warning, fault);
        }
        *told = notes.faults;
    }

    fn cannot_reload(&self, error: &impl std::fmt::Display) {
        let text = format!(
            "Commands and skills will not reload when saved: {error}. Restart tellin after a change."
        );
        self.registrar.notice(Level::Warning, text);
    }
}
