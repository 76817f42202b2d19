//! The one registry of commands, tools and hooks. Who wins a name never depends on load order.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};
use std::fmt;
use std::sync::Arc;

use tellin_events::{CommandList, CommandSpec, Level, ToolSpec};

use crate::{Agent, Command, Hooks, Tool, calls::Callable};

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
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Owner::Host(_) => write!(f, "tellin"),
            Owner::Bundled(name) | Owner::Plugin(name) => write!(f, "the plugin {name}"),
            Owner::Files => write!(f, "a Markdown file"),
            Owner::Mcp(name) => write!(f, "the MCP server {name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ToolInfo {
    pub spec: ToolSpec,
    pub read_only: bool,
    /// The model is offered it.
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
    fn set(&mut self, owner: Owner, items: Vec<(String, T)>, noun: &str) -> Vec<String> {
        self.offered.insert(owner, items);
        self.winners.clear();
        let mut clashes = Vec::new();
        for (owner, items) in &self.offered {
            for (name, item) in items {
                match self.winners.entry(name.clone()) {
                    Entry::Vacant(free) => drop(free.insert((owner.clone(), item.clone()))),
                    Entry::Occupied(taken)
                        if self.reported.insert((owner.clone(), name.clone())) =>
                    {
                        clashes.push(format!(
                            "The {noun}{name} of {owner} is left out: {} has that name. Rename or disable one of them.",
                            taken.get().0
                        ));
                    }
                    Entry::Occupied(_) => {}
                }
            }
        }
        clashes
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    commands: Names<Arc<dyn Command>>,
    tools: Names<Arc<Callable>>,
    hooks: BTreeMap<Owner, Arc<dyn Hooks>>,
    /// The tools that the model is offered; `None` is all of them.
    active: Option<Vec<String>>,
}

impl Registry {
    pub fn command(&self, name: &str) -> Option<Arc<dyn Command>> {
        self.commands.winners.get(&name.to_lowercase()).map(|(_, command)| command.clone())
    }

    pub fn is_host_command(&self, name: &str) -> bool {
        matches!(self.commands.winners.get(&name.to_lowercase()), Some((Owner::Host(_), _)))
    }

    /// The slash commands. `!` has no slash, so it is not listed.
    pub fn command_specs(&self) -> Vec<CommandSpec> {
        let listed = self.commands.winners.iter().filter(|(name, _)| *name != "!");
        listed.map(|(_, (_, command))| command.spec()).collect()
    }

    /// The active tools, sorted by name.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<Callable>> {
        let is_active = |name| self.active.as_ref().is_none_or(|active| active.contains(name));
        self.tools
            .winners
            .iter()
            .filter(move |(name, _)| is_active(name))
            .map(|(_, (_, tool))| tool)
    }
}

impl Agent {
    /// Replaces the owner's commands. A clash of names is reported in the transcript.
    pub fn set_commands(&self, owner: Owner, commands: Vec<Arc<dyn Command>>) {
        let named =
            commands.into_iter().map(|command| (command.spec().name.to_lowercase(), command));
        let mut registry = self.0.registry.lock();
        let clashes = registry.commands.set(owner, named.collect(), "command /");
        self.emit(CommandList { commands: registry.command_specs() });
        clashes.into_iter().for_each(|clash| self.notice(Level::Warning, clash));
    }

    /// Replaces the owner's tools, from the next step on.
    pub fn set_tools(&self, owner: Owner, tools: Vec<Arc<dyn Tool>>) {
        let named =
            tools.into_iter().map(|tool| (tool.spec().name.clone(), Arc::new(Callable::new(tool))));
        let clashes = self.0.registry.lock().tools.set(owner, named.collect(), "tool ");
        clashes.into_iter().for_each(|clash| self.notice(Level::Warning, clash));
    }

    pub fn set_hooks(&self, owner: Owner, hooks: Option<Arc<dyn Hooks>>) {
        let mut registry = self.0.registry.lock();
        match hooks {
            Some(hooks) => registry.hooks.insert(owner, hooks),
            None => registry.hooks.remove(&owner),
        };
    }

    /// Limits the model to the named tools; `None` offers them all again.
    pub fn set_active_tools(&self, names: Option<Vec<String>>) {
        self.0.registry.lock().active = names;
    }

    /// Every registered tool, active or not, sorted by name.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let registry = self.0.registry.lock();
        registry.tools.winners.values().map(|(_, callable)| callable.tool.spec().clone()).collect()
    }

    /// As [`Agent::tools`], with what the agent knows of each.
    pub fn tool_infos(&self) -> Vec<ToolInfo> {
        let registry = self.0.registry.lock();
        let info = |(name, (_, callable)): (&String, &(Owner, Arc<Callable>))| ToolInfo {
            spec: callable.tool.spec().clone(),
            read_only: callable.tool.read_only(),
            active: registry.active.as_ref().is_none_or(|active| active.contains(name)),
        };
        registry.tools.winners.iter().map(info).collect()
    }

    pub(crate) fn hooks(&self) -> Vec<Arc<dyn Hooks>> {
        self.0.registry.lock().hooks.values().cloned().collect()
    }
}
