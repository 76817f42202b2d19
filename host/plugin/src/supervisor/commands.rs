//! `/plugins` and `/reload`.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult, Session};
use tellin_base::{Result, error};
use tellin_events::{Card, CommandSpec};

use super::host::PluginHost;
use crate::live::plugin::{Interrupt, Plugin, State};
use crate::store::grants::{Decision, Grants};
use crate::supervisor::report::Report;

const DECISIONS: [(&str, Decision); 3] =
    [("enable", Decision::Enable), ("disable", Decision::Disable), ("revoke", Decision::Revoke)];

pub(super) fn all(host: &PluginHost) -> Vec<Arc<dyn Command>> {
    vec![Arc::new(Plugins(host.clone())), Arc::new(Reload(host.clone()))]
}

struct Plugins(PluginHost);

impl Plugins {
    fn named(&self, name: &str) -> Result<Arc<Plugin>> {
        let namesakes = self.0.services.roster.all().into_iter().filter(|it| it.name() == name);
        // A project's plugin may be waiting to take a bundled one's name.
        let found = namesakes.max_by_key(|plugin| plugin.found.origin);
        found.ok_or_else(|| error!("There is no plugin {name}. /plugins lists them."))
    }

    async fn decide(
        &self,
        decision: Decision,
        name: &str,
        context: &CommandContext,
    ) -> CommandResult {
        let plugin = self.named(name)?;
        decision.check(name, &plugin.settings)?;
        Grants::change(&self.0.services.options.folders, &plugin.found, |grant| {
            decision.apply(grant)
        })?;
        {
            let mut status = plugin.status.lock();
            status.revoked |= decision == Decision::Revoke;
        }
        context.cancel.run_until_cancelled(plugin.interrupt(Interrupt::Reconsider)).await;
        let state = plugin.status.lock().state.clone();
        match (decision, state) {
            (Decision::Revoke, _) => {
                Ok(format!("The grant of {name} is revoked, and it is disabled."))
            }
            (_, state @ (State::Running | State::Idle | State::Disabled)) => {
                Ok(format!("Plugin {name} is {state}."))
            }
            (_, state) => Err(error!("Plugin {name} is {state}.")),
        }
        .map(|text| Some(Card::Text(text)))
    }
}

#[async_trait]
impl Command for Plugins {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "plugins".into(),
            description: "Show the plugins, or one's grants and log; enable, disable or revoke one"
                .into(),
            hint: Some("[enable|disable|revoke] [NAME]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let words: Vec<_> = args.split_whitespace().collect();
        let decision = DECISIONS.into_iter().find(|(word, _)| words.first() == Some(word));
        // In the shell the user may want to see, or stop, a plugin that is stuck loading.
        if !context.session.can_ask() {
            context.cancel.run_until_cancelled(context.session.loaded()).await;
        }
        match (words.as_slice(), decision) {
            ([], _) => Ok(Some(Report::table(&self.0.reports(&context.session)))),
            ([name], None) => Ok(Some(Report::of(&*self.named(name)?, &context.session).details())),
            ([_, name], Some((_, decision))) => self.decide(decision, name, context).await,
            _ => Err(error!(
                "Write /plugins, /plugins NAME, or /plugins enable|disable|revoke NAME."
            )),
        }
    }

    async fn complete(&self, args: &str, _: &Session) -> Vec<String> {
        let names = self.0.services.roster.all().into_iter().map(|plugin| plugin.name().to_owned());
        let candidates: Vec<_> = match args.split_once(' ') {
            Some((word, _)) => names.map(|name| format!("{word} {name}")).collect(),
            None => DECISIONS.iter().map(|(word, _)| format!("{word} ")).chain(names).collect(),
        };
        candidates.into_iter().filter(|candidate| candidate.starts_with(args)).collect()
    }
}

struct Reload(PluginHost);

#[async_trait]
impl Command for Reload {
    fn spec(&self) -> CommandSpec {
        let description = "Load every plugin again".into();
        CommandSpec { name: "reload".into(), description, ..CommandSpec::default() }
    }

    async fn run(&self, _: &str, context: &CommandContext) -> CommandResult {
        let loads = self.0.rescan(true).await;
        context.cancel.run_until_cancelled(loads).await.ok_or("Cancelled.")?;
        let mut reports = self.0.reports(&context.session);
        reports.retain(|report| report.state != State::Idle);
        let running = reports.iter().filter(|report| report.state == State::Running).count();
        Ok(Some(Card::Text(format!(
            "Reloaded. {running} of {} plugins are running.",
            reports.len()
        ))))
    }
}
