//! Tells the model where it stands. The system prompt keeps the rights that the session began
//! with, so that it never changes; a later state is a message.

use async_trait::async_trait;
use tellin_agent::{Fold, Hooks, Session};
use tellin_base::text::shorten;
use tellin_events::{Body, Content, Event, Mode, Source, UserMessage};
use tellin_sandbox::{Right, SandboxState};

use crate::Toolbox;
use crate::shell::Jobs;

const AT_FIRST: &str = "Your rights at the start: ";
const CHANGED: &str = "Your rights have changed: ";
/// Every request carries the list, so a long one is cut.
const MAX_LIST: usize = 1000;

pub(crate) struct Briefing(pub Toolbox);

/// What the model's context says of its rights.
#[derive(Default)]
pub(crate) struct Told {
    at_first: Option<String>,
    /// With the `seq` of its message.
    latest: Option<(u64, String)>,
}

impl Fold for Told {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::RequestPrefix(prefix) if self.at_first.is_none() => {
                let line = prefix.system.lines().rev().find_map(|line| line.strip_prefix(AT_FIRST));
                self.at_first = line.map(String::from);
            }
            Body::UserMessage(message) if message.source == Source::Host => {
                if let Some(rights) = Content::text_of(&message.content).strip_prefix(CHANGED) {
                    self.latest = Some((event.seq, rights.into()));
                }
            }
            Body::CompactSummary(summary) => {
                self.latest.take_if(|(seq, _)| *seq < summary.keep_from);
            }
            _ => {}
        }
    }
}

#[async_trait]
impl Hooks for Briefing {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        let at_first = session.fold(|told: &Told| told.at_first.clone());
        Some(format!("{AT_FIRST}{}", at_first.unwrap_or_else(|| self.rights(session))))
    }

    async fn before_step(&self, session: &Session) -> Vec<UserMessage> {
        let mut news = Jobs::of(session).news();
        let rights = self.rights(session);
        let is_news = session.fold(|told: &Told| {
            let latest = told.latest.as_ref().map(|(_, rights)| rights);
            latest.or(told.at_first.as_ref()).is_some_and(|known| *known != rights)
        });
        if is_news {
            let message = UserMessage::text(format!("{CHANGED}{rights}"));
            let display = Some("The mode, and what you have allowed".into());
            news.push(UserMessage { source: Source::Host, display, ..message });
        }
        news
    }
}

impl Briefing {
    /// One line.
    fn rights(&self, session: &Session) -> String {
        let sandbox = &self.0.sandbox;
        let mode = session.mode();
        let rules = match (mode, sandbox.state().is_active()) {
            (Mode::Full, _) => return "full mode. Nothing is sandboxed, and nothing asks.".into(),
            (Mode::ReadOnly, true) => {
                "No file can be changed. Commands are sandboxed, and write only to $TMPDIR."
            }
            (Mode::ReadOnly, false) => "No file may be changed. Each command asks the user.",
            (Mode::Workspace, true) => {
                "Commands are sandboxed, and write only to the project and temporary folders."
            }
            (Mode::Workspace, false) => "There is no sandbox, so each command asks the user.",
        };
        let network = match sandbox.state() {
            SandboxState::Unavailable(_) => "",
            _ if sandbox.settings().network => " They have the network.",
            SandboxState::Active { sockets: false, .. } => " They have no network.",
            _ => {
                " They reach their own servers on localhost; any other host asks the user by itself."
            }
        };
        let mut line = format!("{} mode. {rules}{network}", mode.name());
        if !session.can_ask() {
            line += " Nobody can answer in this run, so what would ask is denied.";
        }

        let folders = sandbox.settings().writable.iter().cloned().map(Right::Folder);
        let granted = self.0.allowed(session).grants().into_iter().map(|grant| grant.right);
        let applies = |right: &Right| mode != Mode::ReadOnly || matches!(right, Right::Host(_));
        let rights: Vec<_> = granted.chain(folders).filter(applies).collect();
        if !rights.is_empty() {
            let list: Vec<_> = rights.iter().map(Right::to_string).collect();
            let list = list.join("; ").replace(['\r', '\n'], " ");
            line += &format!(" Already allowed: {}.", shorten(&list, MAX_LIST));
        }
        if rights.iter().any(|right| matches!(right, Right::Command(_))) {
            line += " A command counts only alone: no pipe, list, variable or redirection.";
        }
        line
    }
}
