//! Subagents that users define in Markdown, in tellin's form or Claude Code's.

use std::sync::{Arc, OnceLock};

use anyhow::ensure;
use async_trait::async_trait;
use tellin_agent::{AgentDefinition, CallContext, Hooks, Owner, Registrar, Session, Verdict};
use tellin_events::claude::our_tool;
use tellin_events::{Card, Level, ToolCall};
use tellin_sandbox::Sandbox;

use super::arguments::Filler;
use super::item::{self, Item};
use super::listing;
use super::names::short_names;
use super::prompts::Expander;
use super::scan::Items;
use super::terms::Terms;
use crate::Folders;
use crate::markdown::Origin;

const MAX_SYSTEM_BYTES: usize = 60 << 10;
/// What the list of agents may add to each request.
const LIST_BYTES: usize = 8 << 10;

pub(super) fn offer(
    registrar: &Registrar,
    items: Items,
    skills: Arc<Items>,
    expander: Arc<Expander>,
) {
    let agents = Arc::new(Agents {
        items,
        skills,
        expander,
        teller: registrar.clone(),
        read: OnceLock::new(),
        asking: <_>::default(),
    });
    let hooks = (!agents.items.is_empty()).then(|| agents.clone() as Arc<dyn Hooks>);
    registrar.of(Owner::Host("agents")).set_hooks(hooks);
    registrar.set_agent_source(Arc::new(move || agents.definitions()));
}

struct Agents {
    items: Items,
    skills: Arc<Items>,
    expander: Arc<Expander>,
    teller: Registrar,
    /// The files are read in full when the first agent is wanted.
    read: OnceLock<(Arc<[AgentDefinition]>, Vec<Chooser>)>,
    /// Calls side by side share one question.
    asking: tokio::sync::Mutex<()>,
}

/// A file that names a model, and so could send the work to another provider.
struct Chooser {
    item: Arc<Item>,
    text: String,
    model: String,
}

impl Chooser {
    fn is_users(&self) -> bool {
        matches!(self.item.file.origin, Origin::User)
    }
}

impl Agents {
    fn read(&self) -> &(Arc<[AgentDefinition]>, Vec<Chooser>) {
        self.read.get_or_init(|| {
            let Expander { folders, toolbox, .. } = &*self.expander;
            let warn = |text| self.teller.notice(Level::Warning, text);
            let mut choosers = Vec::new();
            let define = |item: &Arc<Item>| {
                let defined = definition(item, &self.skills, folders, &toolbox.sandbox, warn);
                let (defined, text) = defined.map_err(|error| warn(format!("{error:#}"))).ok()?;
                let model = defined.model.clone();
                choosers.extend(model.map(|model| Chooser { item: item.clone(), text, model }));
                Some(defined)
            };
            let definitions = self.items.values().filter_map(define).collect();
            (definitions, choosers)
        })
    }

    /// One whose file is not trusted has its parent's model.
    fn definitions(&self) -> Arc<[AgentDefinition]> {
        let (definitions, choosers) = self.read();
        let mut definitions = definitions.clone();
        for chooser @ Chooser { item, text, .. } in choosers {
            if !self.expander.is_trusted_already(item, chooser.is_users(), text) {
                let all = Arc::make_mut(&mut definitions).iter_mut();
                all.filter(|it| it.name == item.name).for_each(|it| it.model = None);
            }
        }
        definitions
    }
}

/// Also gives the file's text.
pub(crate) fn definition(
    agent: &Item,
    skills: &Items,
    folders: &Folders,
    sandbox: &Sandbox,
    mut warn: impl FnMut(String),
) -> anyhow::Result<(AgentDefinition, String)> {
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
    let definition = AgentDefinition {
        name: agent.name.clone(),
        description: agent.description.clone(),
        system,
        tools,
        model: item::model(&document).map(Into::into),
        rules: Arc::new(terms),
        read_only: document.word("permissionMode") == Some("plan"),
        max_steps: document.word("maxTurns").and_then(|steps| steps.parse().ok()),
    };
    Ok((definition, text))
}

#[async_trait]
impl Hooks for Agents {
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let name = call.input["agent"].as_str().unwrap_or_default().trim();
        let name = if name.is_empty() { "worker" } else { name };
        let is_named = |chooser: &&Chooser| chooser.item.name == name.to_lowercase();
        let choosers = (call.name == "task").then(|| &self.read().1);
        let Some(chooser) = choosers.into_iter().flatten().find(is_named) else {
            return Verdict::Pass;
        };
        let Chooser { item, text, model } = chooser;
        let wishes = vec![Card::Text(format!("Uses the model {model}"))];
        let _turn = self.asking.lock().await;
        let trusted =
            self.expander.is_trusted(item, chooser.is_users(), text, wishes, &context.session);
        trusted.await.map_or_else(Verdict::Deny, |_| Verdict::Pass)
    }

    async fn prompt_section(&self, session: &Session) -> Option<String> {
        session.can_delegate().then(|| {
            let agents: Vec<_> = self.items.values().map(Arc::as_ref).collect();
            let list = listing::list(&agents, listing::room(LIST_BYTES, session));
            format!("# Agents\n\nThese subagents can be given a task too, by name.\n{list}")
        })
    }
}
