//! What is known of a plugin, for people.

use std::sync::Arc;
use std::time::Duration;

use tellin_agent::Session;
use tellin_events::{Card, Usage};

use crate::contract::limits::MB;
use crate::contract::manifest::{Hook, Manifest};
use crate::contract::permission::{Permission, describe};
use crate::live::ledger::Ledger;
use crate::live::plugin::{Plugin, State};
use crate::store::discovery::{Found, Origin};

#[derive(Clone, Debug)]
pub struct Report {
    pub found: Found,
    pub state: State,
    /// Of the latest version whose `init` ran.
    pub manifest: Arc<Manifest>,
    /// All of its calls together.
    pub cpu: Duration,
    pub memory_bytes: usize,
    /// Its model requests in this session.
    pub usage: Usage,
    pub log: Vec<String>,
}

impl Report {
    pub(crate) fn of(plugin: &Plugin, session: &Session) -> Self {
        let status = plugin.status.lock().clone();
        Self {
            found: plugin.found.clone(),
            state: status.state,
            manifest: status.manifest,
            cpu: status.cpu,
            memory_bytes: status.memory_bytes,
            usage: session
                .fold(|ledger: &Ledger| ledger.usage.get(plugin.name()).copied())
                .unwrap_or_default(),
            log: plugin.log.lock().lines(),
        }
    }

    pub(crate) fn table(reports: &[Report]) -> Card {
        let header = ["Plugin", "From", "State", "Granted", "CPU", "Memory", "Model"];
        let row = |report: &Report| {
            let (name, origin) = (report.found.name.clone(), report.found.origin.name());
            let mut state = report.state.word().to_owned();
            if !report.manifest.unknown_events.is_empty() {
                state += ", awaits unknown events";
            }
            let known = [name, origin.into(), state, report.granted()];
            known.into_iter().chain(report.costs()).collect()
        };
        Card::Table {
            header: header.map(Into::into).into(),
            rows: reports.iter().map(row).collect(),
        }
    }

    pub(crate) fn details(&self) -> Card {
        let Report { found, state, manifest, .. } = self;
        let [cpu, memory, model] = self.costs();
        let verb = if *state == State::Running { "Granted" } else { "Asks for" };
        let log = if self.log.is_empty() { "(empty)".into() } else { self.log.join("\n") };
        Card::Text(format!(
            "{} ({}): {state}\nCPU {cpu}, memory {memory}, model {model}\n\n{}\n\n{verb}:\n{}\n\nLog:\n{log}",
            found.name,
            found.place(),
            manifest.offers(),
            describe(&manifest.permissions, None),
        ))
    }

    fn granted(&self) -> String {
        let permissions = self.manifest.permissions.iter().filter(|_| self.state == State::Running);
        summary(permissions)
    }

    fn costs(&self) -> [String; 3] {
        let model = match (self.usage.cost, self.usage.input + self.usage.output) {
            (_, 0) => "-".into(),
            (Some(cost), _) => format!("${cost:.4}"),
            (None, tokens) => format!("{tokens} tokens"),
        };
        let memory = format!("{:.1} MB", self.memory_bytes as f64 / MB as f64);
        [format!("{} ms", self.cpu.as_millis()), memory, model]
    }
}

/// The kinds of permission, such as `session, exec`.
pub fn summary<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> String {
    let mut kinds: Vec<_> = permissions.into_iter().map(Permission::kind).collect();
    kinds.dedup();
    if kinds.is_empty() { "-".into() } else { kinds.join(", ") }
}

impl Plugin {
    /// Why the plugin does not answer, what follows from that, and what the user can do.
    pub(crate) fn unavailable(&self) -> String {
        let (name, status) = (self.name(), self.status.lock().clone());
        let remedy = match (&status.state, self.found.origin) {
            (State::Unapproved, Origin::Project) => format!(
                "Approve it in the shell (/plugins enable {name}), or for one run pass --trust-project --grant {name}."
            ),
            (State::Unapproved, _) => format!(
                "Approve it in the shell (/plugins enable {name}), or for one run pass --grant {name}."
            ),
            (State::Faulty(_), _) => format!("/plugins enable {name} tries it again."),
            _ => "Fix it or remove it.".into(),
        };
        let consequence = match status.safeguards.first() {
            None => return format!("Plugin {name} is {}. {remedy}", status.state),
            Some(Hook::Summarizer) if status.safeguards.len() == 1 => {
                "It checks compactions, so no summary is written"
            }
            Some(Hook::Summarizer | Hook::BeforePrompt) => "It checks prompts, so none is sent",
            _ if status.safeguards.contains(&Hook::InputTransform) => {
                "It rewrites prompts, so none is sent"
            }
            Some(Hook::Guard) => "It guards tool calls, so all are denied",
            Some(_) => "It rewrites tool results, so all are withheld",
        };
        format!(
            "Plugin {name} is {}. {remedy} {consequence} until it runs or the user disables it (/plugins disable {name}).",
            status.state
        )
    }
}
