//! Skills as the model has them: a list in the system prompt, and a tool that finds and loads one.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Delegation, Hooks, Owner, Registrar, Session, Tool};
use tellin_base::text::shorten;
use tellin_events::{Card, ToolCall, ToolResult, ToolSpec};

use super::item::Item;
use super::names::short_names;
use super::prompts::Expander;
use super::scan::Items;
use super::{listing, terms};

const TOOL: &str = "skill";
/// What the list may add to each request.
const LIST_BYTES: usize = 16 << 10;
const MOST_MATCHES: usize = 12;

struct Skills {
    skills: Vec<Arc<Item>>,
    expander: Arc<Expander>,
    spec: ToolSpec,
}

pub(super) fn offer(registrar: &Registrar, skills: &Items, expander: &Arc<Expander>) {
    let skills: Vec<_> = skills.values().filter(|skill| skill.is_for_model).cloned().collect();
    let skills = (!skills.is_empty())
        .then(|| Arc::new(Skills { skills, expander: expander.clone(), spec: spec() }));
    registrar.set_hooks(skills.clone().map(|skills| skills as Arc<dyn Hooks>));
    let tool = skills.map(|skills| skills as Arc<dyn Tool>);
    registrar.of(Owner::Aliases).set_tools(tool.into_iter().collect());
}

fn spec() -> ToolSpec {
    ToolSpec {
        name: TOOL.into(),
        description: "Load a skill's instructions. Given a few words that are no skill's name, list the skills that match.".into(),
        parameters: json!({
            "type": "object",
            "properties": { "name": { "type": "string" }, "arguments": { "type": "string" } },
            "required": ["name"],
        }),
        subject: vec!["name".into()],
        ..ToolSpec::default()
    }
}

fn wanted(input: &Value) -> String {
    let name = input["name"].as_str().unwrap_or_default().trim();
    name.trim_start_matches('/').trim_start_matches("skill:").to_lowercase()
}

impl Skills {
    fn line(&self, skill: &Item) -> String {
        let place = self.expander.folders.short(&skill.file.path);
        format!("\n- {} ({place}): {}", skill.name, skill.description)
    }

    /// Every skill's line, if they all fit.
    fn whole_list(&self, room: usize) -> Option<String> {
        let mut list = String::new();
        for skill in &self.skills {
            list += &self.line(skill);
            if list.len() > room {
                return None;
            }
        }
        Some(list)
    }

    /// By its name, or by a shorter one that is only its own.
    fn named(&self, name: &String) -> Option<&Item> {
        let exact = self.skills.iter().find(|skill| skill.name == *name);
        let mut others = self.skills.iter().filter(|skill| short_names(skill).contains(name));
        exact.or_else(|| others.next().filter(|_| others.next().is_none())).map(Arc::as_ref)
    }

    fn search(&self, query: &str) -> String {
        let words: Vec<_> =
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let score = |skill: &Item| -> usize {
            let description = skill.description.to_lowercase();
            let points = |word: &&str| {
                word.len()
                    * (2 * usize::from(skill.name.contains(word))
                        + usize::from(description.contains(word)))
            };
            words.iter().map(points).sum()
        };
        let scored = self.skills.iter().map(|skill| (score(skill), skill));
        let mut matches: Vec<_> = scored.filter(|(score, _)| *score > 0).collect();
        matches.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let lines: String =
            matches.iter().take(MOST_MATCHES).map(|(_, skill)| self.line(skill)).collect();
        match matches.len() {
            0 => "No skill has that name, or any of those words. Try others.".into(),
            count => format!("No skill has that name. The best of {count} that match:{lines}"),
        }
    }
}

#[async_trait]
impl Hooks for Skills {
    /// Rules and guards see the skill's own name, however the model has spelt it.
    async fn transform_call(
        &self,
        call: &ToolCall,
        _: &Session,
    ) -> tellin_base::Result<Option<Value>> {
        let skill = (call.name == TOOL).then(|| self.named(&wanted(&call.input))).flatten();
        Ok(skill.map(|skill| {
            let mut input = call.input.clone();
            input["name"] = skill.name.clone().into();
            input
        }))
    }

    async fn prompt_section(&self, session: &Session) -> Option<String> {
        let tools = session.tools();
        let has_tool = tools.iter().any(|tool| tool.active && tool.spec == self.spec);
        let room = listing::room(LIST_BYTES, session);
        let how = if has_tool { "load it with the skill tool" } else { "read its file" };
        let list = self.whole_list(room).unwrap_or_else(|| {
            let list =
                listing::list(&self.skills.iter().map(Arc::as_ref).collect::<Vec<_>>(), room);
            if has_tool {
                return format!(
                    "The list is shortened. That tool also finds any skill by a few words.\n{list}"
                );
            }
            let roots = self.skills.iter().filter_map(|skill| skill.folder().parent());
            let roots: BTreeSet<_> = roots.map(|root| self.expander.folders.short(root)).collect();
            let roots = roots.into_iter().collect::<Vec<_>>().join(", ");
            format!("Each is a folder with a SKILL.md, in {}\n{list}", shorten(&roots, room / 4))
        });
        Some(format!("# Skills\n\nWhen a task fits one of these, {how} and follow it.\n{list}"))
    }
}

#[async_trait]
impl Tool for Skills {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        true
    }

    /// A skill's shell lines are calls of their own.
    fn delegation(&self) -> Option<Delegation> {
        Some(Delegation::InOrder)
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let (name, args) = (wanted(&input), input["arguments"].as_str().unwrap_or_default().trim());
        let Some(skill) = self.named(&name) else { return ToolResult::text(self.search(&name)) };
        let expanding = self.expander.expand(skill, args, &context.session, Some(context));
        match context.cancel.run_until_cancelled(expanding).await {
            Some(Ok(expanded)) => {
                terms::begin_now(&context.session, expanded.terms);
                let card = Some(Card::Text(self.expander.folders.short(&skill.file.path)));
                ToolResult { content: expanded.content, card, ..ToolResult::text("") }
            }
            Some(Err(error)) => ToolResult::error(error),
            None => ToolResult::error("The user cancelled the turn."),
        }
    }
}
