//! `/mcp`.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_base::text::counted;
use tellin_base::{Result, error};
use tellin_events::{Card, CommandSpec, Delivery, Source, UserMessage};

use crate::server::{Server, Stage};
use crate::{Mcp, Options};

const VERBS: [&str; 5] = ["restart", "login", "logout", "resources", "read"];

#[async_trait]
impl Command for Mcp {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "mcp".into(),
            description: "Show the MCP servers, restart one, sign in, or read a resource".into(),
            hint: Some("[[restart|login|logout|resources|read] NAME]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        // A pack's servers are known only once it has loaded.
        if self.0.list().is_empty() {
            context.cancel.run_until_cancelled(context.session.loaded()).await;
        }
        let text = match args.split_once(' ').map(|(verb, rest)| (verb, rest.trim())) {
            Some(("restart", name)) => restart(&self.server(name)?, context).await,
            Some(("login", name)) => self.login(name, context).await?,
            Some(("logout", name)) => self.logout(name).await?,
            Some(("resources", name)) => {
                self.server(name)?.with_resources()?.list_resources(&context.cancel).await?
            }
            Some(("read", rest)) => self.attach(rest, context).await?,
            _ if args.is_empty() => self.overview(context).await,
            _ => report(&*self.server(args)?, true, context).await,
        };
        Ok(Some(Card::Text(text)))
    }

    async fn complete(&self, args: &str, _: &Session) -> Vec<String> {
        let mut all: Vec<_> = self.0.servers.lock().keys().cloned().collect();
        let names = all.clone();
        all.extend(
            VERBS.iter().flat_map(|verb| names.iter().map(move |it| format!("{verb} {it}"))),
        );
        all.retain(|candidate| candidate.starts_with(args));
        all
    }
}

impl Mcp {
    fn server(&self, name: &str) -> Result<Arc<Server>> {
        let server = self.0.servers.lock().get(name).cloned();
        server.ok_or_else(|| error!("There is no MCP server \"{name}\". /mcp lists them."))
    }

    async fn overview(&self, context: &CommandContext) -> String {
        let mut reports = Vec::new();
        for server in self.0.list() {
            reports.push(report(&server, false, context).await);
        }
        if reports.is_empty() {
            return "There are no MCP servers. Add [mcp.NAME] to config.toml, or a .mcp.json to a trusted project.".into();
        }
        reports.join("\n")
    }

    async fn login(&self, name: &str, context: &CommandContext) -> Result<String> {
        let server = self.server(name)?;
        if !context.session.can_ask() {
            return Err(error!("Nobody can be asked here."; "Run `tellin login mcp {name}`."));
        }
        let Options { sign_ins, browser, .. } = &self.0.common.options;
        let signing_in = async {
            let attempt = sign_ins.begin(name, &server.settings).await?;
            let callback = browser.sign_in(&context.session, &attempt).await?;
            attempt.finish(callback.ok_or("You are not signed in.")?).await
        };
        context.cancel.run_until_cancelled(signing_in).await.ok_or("You are not signed in.")??;
        Ok(format!("Signed in.\n{}", restart(&server, context).await))
    }

    async fn logout(&self, name: &str) -> Result<String> {
        let server = self.server(name)?;
        let told = self.0.common.options.sign_ins.sign_out(name, Some(&server.settings)).await?;
        if server.settings.url.is_some() && server.offered().is_some() {
            server.restart();
        }
        Ok(told)
    }

    async fn attach(&self, name_and_uri: &str, context: &CommandContext) -> Result<String> {
        let (name, uri) = name_and_uri.rsplit_once(' ').ok_or("Use /mcp read NAME URI.")?;
        let link = self.server(name.trim())?.with_resources()?;
        let blocks = link.read_resource(uri, &context.session, &context.cancel).await?;
        let content = link.convert(blocks, &context.session, usize::MAX);
        let display = Some(format!("The resource {uri}"));
        let message = UserMessage { content, display, source: Source::Host, queued: None };
        context.session.send(message, Delivery::Context);
        Ok(format!("{uri} goes with your next prompt."))
    }
}

async fn restart(server: &Arc<Server>, context: &CommandContext) -> String {
    server.restart();
    report(server, true, context).await
}

async fn report(server: &Server, in_full: bool, context: &CommandContext) -> String {
    context.cancel.run_until_cancelled(server.awaited()).await;
    let name = &server.name;
    let stage = server.stage.lock().clone();
    let mut lines = vec![match &stage {
        Stage::Disabled => format!("{name}: disabled"),
        Stage::Starting => format!("{name}: starting"),
        Stage::Failed(why) => format!("{name}: failed: {why}. /mcp restart {name} tries again."),
        Stage::Ready(offered) => format!(
            "{name}: ready, {}, {}{}",
            counted(offered.tools.len(), "tool"),
            counted(offered.prompts.len(), "prompt"),
            if server.settings.is_confined() { ", in the sandbox" } else { "" }
        ),
    }];
    if let (Stage::Ready(offered), true) = (&stage, in_full) {
        lines.extend(offered.tools.iter().chain(&offered.prompts).map(|name| format!("  {name}")));
    }
    lines.extend(server.denials.lock().all.iter().map(|denial| format!("  {denial}")));
    if in_full || !matches!(stage, Stage::Ready(_)) {
        lines.extend(server.last_words().lines().map(|line| format!("  | {line}")));
    }
    lines.join("\n")
}
