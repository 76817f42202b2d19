//! What a file's front matter sets for the work that follows it. Its lists of tools never grant.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{CallContext, Hooks, Reception, Session, ToolRules, Verdict};
use tellin_base::error;
use tellin_events::{Approval, Card, Level, Source, ToolCall, ToolKind, UserMessage};
use tellin_sandbox::Sandbox;

use super::arguments::Filler;
use super::item::{Item, Kind};
use crate::Folders;
use crate::claude::{Anchors, Call, Rule};
use crate::markdown::front_matter::Document;

/// How many sent commands may wait for their turn with their terms.
const MOST_WAITING: usize = 256;

pub(super) struct Terms {
    /// `/commit`, `the agent auditor`.
    owner: String,
    pub allowed: Option<Vec<Rule>>,
    disallowed: Vec<Rule>,
    pub model: Option<String>,
    sandbox: Sandbox,
}

impl Terms {
    /// `warn` hears of each rule that cannot be read. That allows nothing, or disallows its whole tool.
    pub(super) fn of(
        item: &Item,
        document: &Document,
        folders: &Folders,
        sandbox: &Sandbox,
        mut warn: impl FnMut(String),
    ) -> Self {
        let variables = item.variables(folders);
        let anchors = Anchors {
            current: &folders.workspace,
            source: &folders.workspace,
            home: &folders.home,
        };
        let mut rules = |key: &str, falls_back: bool| {
            let rule = |text: &String| {
                let parsed = Rule::parse(&Filler::of(&variables).text(text), anchors);
                let fault = |why| {
                    warn(format!("{}: `{text}` is no rule: {why}.", folders.short(&item.file.path)))
                };
                let whole_tool = text.split('(').next().filter(|_| falls_back);
                parsed.map_err(fault).ok().or_else(|| Rule::parse(whole_tool?, anchors).ok())
            };
            Some(document.list(key, &[',', ' '])?.iter().filter_map(rule).collect::<Vec<_>>())
        };
        let is_agent = item.kind == Kind::Agent;
        let allowed =
            rules(if is_agent && document.has("tools") { "tools" } else { "allowed-tools" }, false);
        Self {
            owner: format!("{}{}", if is_agent { "the agent " } else { "/" }, item.name),
            allowed,
            disallowed: rules("disallowed-tools", true).unwrap_or_default(),
            model: None,
            sandbox: sandbox.clone(),
        }
    }

    fn forbids(&self, call: &ToolCall) -> Option<Verdict> {
        let call = Call::new(&call.name, &call.input, &self.sandbox);
        let rule = self.disallowed.iter().find(|rule| rule.restricts(&call))?;
        Some(Verdict::Deny(error!("Not run: {} disallows {rule}.", self.owner)))
    }

    /// The list of what is allowed, if the call is not on it.
    fn lacks(&self, call: &ToolCall) -> Option<String> {
        let allowed = self.allowed.as_ref()?;
        let is_listed = Rule::cover(allowed, &Call::new(&call.name, &call.input, &self.sandbox));
        (!is_listed).then(|| allowed.iter().map(Rule::to_string).collect::<Vec<_>>().join(", "))
    }
}

/// An agent has only what its file lists.
impl ToolRules for Terms {
    fn offer(&self, tool: &str) -> bool {
        let is_barred = |rule: &Rule| {
            rule.is_bare()
                && rule.restricts(&Call::new(tool, &serde_json::Value::Null, &self.sandbox))
        };
        !self.disallowed.iter().any(is_barred)
            && self
                .allowed
                .as_ref()
                .is_none_or(|rules| rules.iter().any(|rule| rule.is_about(tool)))
    }

    fn judge(&self, call: &ToolCall, _: &CallContext) -> Verdict {
        // Of the tools that it is not offered, only the host's search among its own gets here.
        let unlisted = self.lacks(call).filter(|_| self.offer(&call.name));
        let denial =
            |listed| Verdict::Deny(error!("Not run: {} may use only {listed}.", self.owner));
        self.forbids(call).or(unlisted.map(denial)).unwrap_or(Verdict::Pass)
    }
}

/// The terms of the commands and skills that a session follows.
#[derive(Default)]
struct InForce {
    /// Each with its prompt as the transcript shows it.
    waiting: Vec<(String, Arc<Terms>)>,
    terms: Vec<Arc<Terms>>,
    phase: Phase,
}

/// Terms outlast their turn, so that `/retry` keeps them, and end at the user's next prompt.
#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Running,
    Ended,
    Reopened,
}

fn with_terms<T>(session: &Session, act: impl FnOnce(&mut InForce) -> T) -> T {
    act(&mut session.local::<Mutex<InForce>>().lock())
}

/// They begin when this prompt reaches the model.
pub(super) fn begin_with(prompt: &UserMessage, session: &Session, terms: Terms) {
    with_terms(session, |in_force| {
        in_force.waiting.truncate(MOST_WAITING);
        in_force.waiting.insert(0, (prompt.shown(), Arc::new(terms)));
    });
}

pub(super) fn begin_now(session: &Session, terms: Terms) {
    with_terms(session, |in_force| in_force.terms.push(Arc::new(terms)));
}

/// Holds each session to its terms.
pub(super) struct Keeper;

#[async_trait]
impl Hooks for Keeper {
    fn turn_started(&self, _: u32, session: &Session) {
        let inherited = session.parent().map(|parent| with_terms(parent, InForce::holding));
        with_terms(session, |in_force| match inherited {
            Some(terms) => (in_force.terms, in_force.phase) = (terms, Phase::Running),
            None => in_force.phase = Phase::Reopened,
        });
    }

    async fn before_prompt(
        &self,
        prompt: &UserMessage,
        is_steering: bool,
        session: &Session,
    ) -> Reception {
        let model = with_terms(session, |in_force| {
            if prompt.source == Source::User
                && std::mem::take(&mut in_force.phase) == Phase::Reopened
                && !is_steering
            {
                in_force.terms.clear();
            }
            let shown = prompt.display.as_ref()?;
            let index = in_force.waiting.iter().position(|(waiting, _)| waiting == shown)?;
            let (_, terms) = in_force.waiting.remove(index);
            in_force.terms.push(terms.clone());
            terms.model.clone()
        });
        if let Some(model) = model
            && let Err(error) = session.select_model_for_turn(&model).await
        {
            session.notice(
                Level::Warning,
                format!("The session's model is used, not {model}: {error}"),
            );
        }
        Reception::Pass
    }

    async fn turn_ending(&self, session: &Session) {
        with_terms(session, |in_force| in_force.phase = Phase::Ended);
    }

    /// In Claude Code, `allowed-tools` spares a question. So what it does not list asks here too,
    /// unless it only looks at the project, loads a skill or asks the user. That an MCP tool is
    /// read-only is its server's word alone.
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let terms = with_terms(&context.session, InForce::holding);
        let only_looks = context.read_only
            && (matches!(call.kind, ToolKind::Read | ToolKind::Search)
                || matches!(&*call.name, "skill" | "ask"));
        let ask = |terms: &Arc<Terms>| {
            let has_bash = || terms.allowed.iter().flatten().any(|rule| rule.is_about("bash"));
            let tends_job = call.name == "job" && call.input["input"].is_null() && has_bash();
            let listed = terms.lacks(call).filter(|_| !tends_job)?;
            let detail = match call.input["command"].as_str() {
                Some(line) => Card::Code { language: "bash".into(), text: line.into() },
                None => Card::Code { language: "json".into(), text: format!("{:#}", call.input) },
            };
            Some(Verdict::Ask(Approval {
                title: format!("Let {} use {}?", terms.owner, call.name),
                reason: format!("The `allowed-tools` of {} are: {listed}.", terms.owner),
                detail: vec![detail],
                scope: Some(format!("{} in {}", call.name, terms.owner)),
                ..Approval::default()
            }))
        };
        let denial = terms.iter().find_map(|terms| terms.forbids(call));
        denial
            .or_else(|| terms.iter().filter(|_| !only_looks).find_map(ask))
            .unwrap_or(Verdict::Pass)
    }
}

impl InForce {
    fn holding(&mut self) -> Vec<Arc<Terms>> {
        if self.phase == Phase::Ended { Vec::new() } else { self.terms.clone() }
    }
}
