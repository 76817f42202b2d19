//! `/permissions`: lists what the user has allowed, and revokes it.

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_base::error;
use tellin_events::{Card, CommandSpec, Level};
use tellin_sandbox::{Grant, Span};

use crate::Toolbox;
use crate::shell::Jobs;

pub(crate) struct Permissions(pub Toolbox);

enum Entry {
    Listed(Grant),
    /// A yes for the session to another kind of question, such as for an MCP tool.
    Scope(String),
}

impl Entry {
    /// What `/permissions revoke` calls it.
    fn name(&self) -> String {
        match self {
            Self::Listed(grant) => grant.right.name(),
            Self::Scope(scope) => scope.clone(),
        }
    }

    fn words(&self) -> (String, Span) {
        match self {
            Self::Listed(grant) => (grant.right.to_string(), grant.span),
            Self::Scope(scope) => (scope.clone(), Span::Session),
        }
    }
}

#[async_trait]
impl Command for Permissions {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "permissions".into(),
            description: "List what you have allowed, or revoke it".into(),
            hint: Some("[revoke NUMBER|NAME|all]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let session = &context.session;
        if let Some(fault) = self.0.allowed.fault() {
            session.notice(Level::Warning, fault);
        }
        match args.split_once(char::is_whitespace).unwrap_or((args, "")) {
            ("", _) => Ok(Some(self.list(session))),
            ("revoke", which) if !which.is_empty() => self.revoke(which.trim(), session).await,
            _ => Err(error!(
                "Write /permissions, or /permissions revoke with a number from its list."
            )),
        }
    }

    async fn complete(&self, args: &str, session: &Session) -> Vec<String> {
        let names = self.entries(session).into_iter().map(|entry| entry.name());
        let lines = names.chain(["all".into()]).map(|name| format!("revoke {name}"));
        lines.filter(|line| line.starts_with(args)).collect()
    }
}

impl Permissions {
    fn entries(&self, session: &Session) -> Vec<Entry> {
        let listed = self.0.allowed(session).grants().into_iter().map(Entry::Listed);
        listed.chain(session.approved_scopes().into_iter().map(Entry::Scope)).collect()
    }

    fn list(&self, session: &Session) -> Card {
        let mut lines = Vec::new();
        for (entry, number) in self.entries(session).iter().zip(1..) {
            let (what, span) = entry.words();
            lines.push(format!("{number}. {what} ({span})"));
        }
        lines.push(match lines.is_empty() {
            true => "You have allowed no host, folder or command.".into(),
            false => "/permissions revoke NUMBER takes one back.".into(),
        });
        let settings = self.0.sandbox.settings();
        if settings.network {
            lines.push("sandbox.network in the settings opens the whole network.".into());
        }
        for folder in &settings.writable {
            lines.push(format!("sandbox.writable in the settings opens {}.", folder.display()));
        }
        Card::Text(lines.join("\n"))
    }

    async fn revoke(&self, which: &str, session: &Session) -> CommandResult {
        let mut lines = Vec::new();
        for (entry, number) in self.entries(session).iter().zip(1..) {
            if which != "all" && which != entry.name() && which.parse() != Ok(number) {
                continue;
            }
            match entry {
                Entry::Listed(grant) => self.0.allowed(session).revoke(grant).await?,
                Entry::Scope(scope) => session.revoke_scope(scope),
            }
            lines.push(match entry.words() {
                (what, Span::Settings) => {
                    format!("Revoked for this run: {what}. Remove it from the settings too.")
                }
                (what, span) => format!("Revoked: {what} ({span})."),
            });
        }
        if lines.is_empty() {
            return Err(
                error!("Nothing that you have allowed is {which}."; "/permissions lists it all."),
            );
        }
        if Jobs::of(session).running() > 0 {
            lines.push("Jobs that are running keep their folders and open connections.".into());
        }
        Ok(Some(Card::Text(lines.join("\n"))))
    }
}
