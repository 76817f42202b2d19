//! The one registry of commands, tools and hooks. Who wins a name never depends on load order.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};
use std::fmt;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use tellin_events::{CommandList, CommandSpec, Level, ToolSpec, UiNotice};

use crate::arguments::Callable;
use crate::host::HostCore;
use crate::{AgentSource, Command, Cutter, Fold, Hooks, Session, Subscriber, Tool};

/// While something loads, changes to the list of commands are announced together, this late at most.
const GATHERING: Duration = Duration::from_millis(100);

/// Who registered something. On a clash of names the earlier variant wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// A part of tellin itself.
    Host(&'static str),
    /// A plugin that ships with tellin.
    Bundled(String),
    /// Markdown commands and skills.
    Files,
    Plugin(String),
    Mcp(String),
    /// Shorter names for Markdown commands and skills, which give way without a word.
    Aliases,
    /// A plugin that ships with tellin, and whose names give way to anybody's without a word.
    Fallback(String),
}

impl Owner {
    pub(crate) fn name(&self) -> &str {
        match self {
            Owner::Host(_) | Owner::Files | Owner::Aliases => "tellin",
            Owner::Bundled(name)
            | Owner::Fallback(name)
            | Owner::Plugin(name)
            | Owner::Mcp(name) => name,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Owner::Host(_) => write!(f, "tellin"),
            Owner::Bundled(name) | Owner::Fallback(name) | Owner::Plugin(name) => {
                write!(f, "the plugin {name}")
            }
            Owner::Files | Owner::Aliases => write!(f, "a Markdown file"),
            Owner::Mcp(name) => write!(f, "the MCP server {name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ToolInfo {
    pub spec: ToolSpec,
    pub read_only: bool,
    /// The model is offered it, in the request or by a search.
    pub active: bool,
}

/// Named things by owner, and the winner of each name.
struct Names<T> {
    offered: BTreeMap<Owner, Vec<(String, T)>>,
    winners: BTreeMap<String, (Owner, T)>,
    reported: BTreeSet<(Owner, String)>,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self { offered: BTreeMap::new(), winners: BTreeMap::new(), reported: BTreeSet::new() }
    }
}

impl<T: Clone> Names<T> {
    /// Replaces what `owner` offers, and describes each clash that is new.
    fn set(
        &mut self,
        owner: Owner,
        items: Vec<(String, T)>,
        describe: impl Fn(&str, &T, &Owner) -> String,
    ) -> Vec<String> {
        let replaced = self.offered.insert(owner.clone(), items);
        // What is given up may fall to anybody. What is added can only be won.
        let gives_up = replaced.is_some_and(|replaced| !replaced.is_empty());
        if gives_up {
            self.winners.clear();
        }
        let mut clashes = Vec::new();
        for (owner, items) in self.offered.iter().filter(|(other, _)| gives_up || **other == owner)
        {
            for (name, item) in items {
                let mut rival = (owner.clone(), item.clone());
                let winner = match self.winners.entry(name.clone()) {
                    Entry::Vacant(free) => {
                        free.insert(rival);
                        continue;
                    }
                    Entry::Occupied(taken) => taken.into_mut(),
                };
                if rival.0 < winner.0 {
                    std::mem::swap(winner, &mut rival);
                }
                let (loser, item) = rival;
                if !matches!(loser, Owner::Aliases | Owner::Fallback(_))
                    && self.reported.insert((loser.clone(), name.clone()))
                {
                    clashes.push(format!(
                        "The {} is left out: {} has that name. Rename or disable one of them.",
                        describe(name, &item, &loser),
                        winner.0
                    ));
                }
            }
        }
        clashes
    }
}

type Deferred = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Registry {
    commands: Names<Arc<dyn Command>>,
    /// What runs the user's own shell lines.
    pub shell: Option<Arc<dyn Command>>,
    tools: Names<Arc<Callable>>,
    pub cutter: Option<Cutter>,
    pub agents: Option<AgentSource>,
    /// Sets further commands, once one is looked for.
    pub deferred: Option<Arc<LazyLock<(), Deferred>>>,
    pub hooks: BTreeMap<Owner, Arc<dyn Hooks>>,
    folds: Vec<fn() -> Box<dyn Fold>>,
    announced: Vec<CommandSpec>,
    /// The commands may have changed since they were announced.
    is_unannounced: bool,
}

impl Registry {
    pub(crate) fn command(&self, name: &str) -> Option<Arc<dyn Command>> {
        self.commands.winners.get(&name.to_lowercase()).map(|(_, command)| command.clone())
    }

    pub(crate) fn is_host_command(&self, name: &str) -> bool {
        matches!(self.commands.winners.get(&name.to_lowercase()), Some((Owner::Host(_), _)))
    }

    pub(crate) fn command_specs(&self) -> Vec<CommandSpec> {
        self.commands.winners.values().map(|(_, command)| command.spec()).collect()
    }

    pub(crate) fn new_folds(&self) -> Vec<Box<dyn Fold>> {
        self.folds.iter().map(|new| new()).collect()
    }

    pub(crate) fn announce_commands(&mut self, host: &HostCore) {
        if std::mem::take(&mut self.is_unannounced)
            && let commands = self.command_specs()
            && commands != self.announced
        {
            self.announced.clone_from(&commands);
            host.broadcast(CommandList { commands }.into());
        }
    }
}

impl HostCore {
    pub(crate) fn announce_commands(&self) {
        self.registry.lock().announce_commands(self);
    }
}

/// One owner's way to offer things to a host. It does not keep the host alive, and does nothing
/// once that is gone.
#[derive(Clone)]
pub struct Registrar {
    pub(crate) host: Weak<HostCore>,
    pub(crate) owner: Owner,
}

impl Registrar {
    /// The registrar of something that this owner has loaded.
    pub fn of(&self, owner: Owner) -> Registrar {
        Registrar { host: self.host.clone(), owner }
    }

    /// The open sessions that are no children, oldest first.
    pub fn sessions(&self) -> Vec<Session> {
        let mut sessions = self.host.upgrade().map(|host| host.sessions()).unwrap_or_default();
        sessions.retain(|session| session.parent().is_none());
        sessions
    }

    /// Sends `subscriber` the events of every session, open now or later.
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        self.host.upgrade().inspect(|host| host.subscribe(subscriber));
    }

    /// Adds a line to the transcript of every session, or of the next if none is open.
    pub fn notice(&self, level: Level, text: impl Into<String>) {
        if let Some(host) = self.host.upgrade() {
            host.broadcast(UiNotice { plugin: None, level, text: text.into() }.into());
        }
    }

    /// Replaces the owner's commands. A clash of names is reported in the transcript.
    pub fn set_commands(&self, commands: Vec<Arc<dyn Command>>) {
        let Some(host) = self.host.upgrade() else { return };
        let named =
            commands.into_iter().map(|command| (command.spec().name.to_lowercase(), command));
        let describe = |name: &str, command: &Arc<dyn Command>, owner: &Owner| {
            format!("command /{name} of {}", command.file().unwrap_or_else(|| owner.to_string()))
        };
        let mut registry = host.registry.lock();
        let clashes = registry.commands.set(self.owner.clone(), named.collect(), describe);
        let is_scheduled = std::mem::replace(&mut registry.is_unannounced, true);
        if host.loads.is_empty() {
            registry.announce_commands(&host);
        } else if !is_scheduled {
            let later = self.host.clone();
            host.runtime.spawn(async move {
                tokio::time::sleep(GATHERING).await;
                later.upgrade().inspect(|host| host.announce_commands());
            });
        }
        drop(registry);
        for clash in clashes {
            self.notice(Level::Warning, clash);
        }
    }

    /// Has `set` called when a command is first looked for, which a headless prompt never does.
    pub fn defer_commands(&self, set: Option<Deferred>) {
        self.change(|registry| registry.deferred = set.map(|set| Arc::new(LazyLock::new(set))));
    }

    /// Sets what runs the user's own shell lines.
    pub fn set_shell(&self, shell: Arc<dyn Command>) {
        self.change(|registry| registry.shell = Some(shell));
    }

    /// Sets what cuts down a result that has no room in the context.
    pub fn set_cutter(&self, cutter: Cutter) {
        self.change(|registry| registry.cutter = Some(cutter));
    }

    /// Replaces the owner's tools, from the next step on.
    pub fn set_tools(&self, tools: Vec<Arc<dyn Tool>>) {
        let named =
            tools.into_iter().map(|tool| (tool.spec().name.clone(), Arc::new(Callable::new(tool))));
        let describe = |name: &str, _: &_, owner: &Owner| format!("tool {name} of {owner}");
        let clashes = self
            .change(|registry| registry.tools.set(self.owner.clone(), named.collect(), describe));
        for clash in clashes.into_iter().flatten() {
            self.notice(Level::Warning, clash);
        }
    }

    pub fn set_hooks(&self, hooks: Option<Arc<dyn Hooks>>) {
        self.change(|registry| match hooks {
            Some(hooks) => registry.hooks.insert(self.owner.clone(), hooks),
            None => registry.hooks.remove(&self.owner),
        });
    }

    /// Has each session that opens from now on fold its log into an `F`, as it reads it anyway.
    pub fn add_fold<F: Fold + Default>(&self) {
        self.change(|registry| registry.folds.push(|| Box::new(F::default())));
    }

    /// Lets the session's model use only the named tools; `None` lifts this owner's limit, and no
    /// other's.
    pub fn limit_tools(&self, session: &Session, names: Option<Vec<String>>) {
        let mut limits = session.0.tool_limits.lock();
        match names {
            Some(names) => limits.insert(self.owner.clone(), names.into_iter().collect()),
            None => limits.remove(&self.owner),
        };
    }

    fn change<T>(&self, change: impl FnOnce(&mut Registry) -> T) -> Option<T> {
        Some(change(&mut self.host.upgrade()?.registry.lock()))
    }
}

impl Session {
    /// Every registered tool, active or not, sorted by name.
    pub fn tools(&self) -> Vec<ToolInfo> {
        let info = |callable: Arc<Callable>| ToolInfo {
            spec: callable.tool.spec().clone(),
            read_only: callable.tool.read_only(),
            active: self.allows(&callable),
        };
        self.registered_tools().into_iter().map(info).collect()
    }

    /// The tools that the model may use, sorted by name.
    pub(crate) fn active_tools(&self) -> Vec<Arc<Callable>> {
        let mut tools = self.registered_tools();
        tools.retain(|callable| self.allows(callable));
        tools
    }

    pub(crate) fn hooks(&self) -> Vec<Arc<dyn Hooks>> {
        self.0.host.registry.lock().hooks.values().cloned().collect()
    }

    pub(crate) fn hooks_by_owner(&self) -> BTreeMap<Owner, Arc<dyn Hooks>> {
        self.0.host.registry.lock().hooks.clone()
    }

    fn registered_tools(&self) -> Vec<Arc<Callable>> {
        let registry = self.0.host.registry.lock();
        registry.tools.winners.values().map(|(_, callable)| callable.clone()).collect()
    }

    /// Limits add up: each owner's, in this session and in those above it.
    fn allows(&self, callable: &Callable) -> bool {
        let name = &callable.tool.spec().name;
        (!callable.tool.needs_user() || self.can_ask() && self.parent().is_none())
            && self.config().tools.as_ref().is_none_or(|tools| tools.has(name))
            && self.0.tool_limits.lock().values().all(|limit| limit.contains(name))
            && self.parent().is_none_or(|parent| parent.allows(callable))
    }
}
