//! Subagents that users define in Markdown, in tellin's form or Claude Code's.

use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use async_trait::async_trait;
use tellin_agent::{AgentDefinition, Hooks, Owner, Registrar, Session};
use tellin_events::Level;
use tellin_events::claude::our_tool;
use tellin_sandbox::Sandbox;

use super::arguments::Filler;
use super::item::{self, Item};
use super::listing;
use super::names::short_names;
use super::prompts::Expander;
use super::scan::Items;
use super::terms::Terms;
use crate::Folders;

const MAX_SYSTEM_BYTES: usize = 60 << 10;
/// What the list of agents may add to each request.
const LIST_BYTES: usize = 8 << 10;

/// The files are read in full when the first agent is wanted.
pub(super) fn offer(
    registrar: &Registrar,
    agents: Items,
    skills: Arc<Items>,
    expander: Arc<Expander>,
) {
    let agents = Arc::new(AgentList(agents));
    let list = (!agents.0.is_empty()).then(|| agents.clone() as Arc<dyn Hooks>);
    registrar.of(Owner::Host("agents")).set_hooks(list);
    let teller = registrar.clone();
    let definitions = LazyLock::new(move || -> Arc<[_]> {
        let warn = |text| teller.notice(Level::Warning, text);
        let define = |agent: &Arc<Item>| {
            let defined =
                definition(agent, &skills, &expander.folders, &expander.toolbox.sandbox, warn);
            defined.map_err(|error| warn(format!("{error:#}"))).ok()
        };
        agents.0.values().filter_map(define).collect()
    });
    registrar.set_agent_source(Arc::new(move || definitions.clone()));
}

pub(crate) fn definition(
    agent: &Item,
    skills: &Items,
    folders: &Folders,
    sandbox: &Sandbox,
    mut warn: impl FnMut(String),
) -> anyhow::Result<AgentDefinition> {
    let text = agent.file.read(sandbox)?;
    let document = item::parse(&agent.file, &text)?;
    let file = folders.short(&agent.file.path);
    let mut system = Filler::of(&agent.variables(folders)).text(document.body);
    ensure!(
        system.len() <= MAX_SYSTEM_BYTES,
        "{file} is left out: it is over {} KB. Shorten it.",
        MAX_SYSTEM_BYTES >> 10
    );
    for name in document.list("skills", &[',', ' ']).unwrap_or_default() {
        let name = name.to_lowercase();
        let by_short_name = || skills.values().find(|skill| short_names(skill).contains(&name));
        match skills.get(&name).or_else(by_short_name).filter(|skill| skill.is_for_model) {
            Some(skill) => {
                system += &format!("\n\nFirst read the skill {}.", skill.file.path.display())
            }
            None => warn(format!("{file}: there is no skill {name} for it to use.")),
        }
    }
    let terms = Terms::of(agent, &document, folders, sandbox, warn);
    let tool_of =
        |rule: String| our_tool(rule.split('(').next().unwrap_or_default()).to_lowercase();
    let tools = terms
        .allowed
        .as_ref()
        .map(|rules| rules.iter().map(|rule| tool_of(rule.to_string())).collect());
    Ok(AgentDefinition {
        name: agent.name.clone(),
        description: agent.description.clone(),
        system,
        tools,
        model: item::model(&document).map(Into::into),
        rules: Arc::new(terms),
        read_only: document.word("permissionMode") == Some("plan"),
        max_steps: document.word("maxTurns").and_then(|steps| steps.parse().ok()),
    })
}

struct AgentList(Items);

#[async_trait]
impl Hooks for AgentList {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        session.can_delegate().then(|| {
            let agents: Vec<_> = self.0.values().map(Arc::as_ref).collect();
            let list = listing::list(&agents, listing::room(LIST_BYTES, session));
            format!("# Agents\n\nThese subagents can be given a task too, by name.\n{list}")
        })
    }
}
