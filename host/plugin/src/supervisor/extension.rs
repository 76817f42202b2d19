//! A plugin as the agent sees it: commands, tools and hooks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tellin_agent::{
    CallContext, Command, CommandContext, CommandResult, Delegation, Hooks, Reception, Session,
    Switch, Tool, Verdict,
};
use tellin_base::{Error, Result, error};
use tellin_events::{
    Approval, AssistantMessage, Card, CommandSpec, Content, Level, Message, ToolCall, ToolResult,
    ToolSpec, UserMessage,
};

use super::providers;
use crate::contract::convert::{card_in, messages_out, result_in, result_out};
use crate::contract::limits::{
    CARD_BYTES, CHOICES, MESSAGE_BYTES, PROMPT_BYTES, PROMPT_SECTION_BYTES, clip, label, size,
};
use crate::contract::manifest::{Hook, Manifest, PluginTool};
use crate::contract::{self, Call, Reply, wit};
use crate::live::Services;
use crate::live::plugin::{Cause, Failure, Plugin};

/// A guard's denial that begins so spares a call that can be run as in `read-only` mode.
const UNLESS_READ_ONLY: &str = "[unless read-only]";

/// Tells the agent what differs between two offers. Hooks go first, so that no tool is ever
/// there without the guard that came with it.
pub(super) fn publish(services: &Services, plugin: &Arc<Plugin>, new: Arc<Manifest>) {
    let registrar = &services.registrar.of(plugin.owner());
    let old = std::mem::replace(&mut *plugin.published.lock(), new.clone());
    if old.hooks != new.hooks {
        let hooks = PluginHooks { plugin: plugin.clone(), registered: new.hooks.clone() };
        registrar.set_hooks((!new.hooks.is_empty()).then(|| Arc::new(hooks) as _));
    }
    if old.tools != new.tools {
        let tools =
            new.tools.iter().map(|tool| Arc::new(Offered(plugin.clone(), tool.clone())) as _);
        registrar.set_tools(tools.collect());
    }
    if old.providers != new.providers {
        providers::publish(services, plugin, &new.providers);
    }
    if old.commands != new.commands {
        let commands =
            new.commands.iter().map(|spec| Arc::new(Offered(plugin.clone(), spec.clone())) as _);
        registrar.set_commands(commands.collect());
    }
}

struct Offered<T>(Arc<Plugin>, T);

impl Failure {
    /// For a place that already shows whose command or tool it is.
    fn bare(self) -> Error {
        match self {
            Failure::Said(message) | Failure::Broke(message) => message.into(),
            Failure::Cancelled => "Cancelled.".into(),
        }
    }

    pub(super) fn naming(self, plugin: &Plugin, hook: Hook) -> Error {
        match self {
            Failure::Said(error) => {
                error!("Plugin {} failed in its {}: {error}", plugin.name(), hook.name())
            }
            other => other.bare(),
        }
    }
}

#[async_trait]
impl Command for Offered<CommandSpec> {
    fn spec(&self) -> CommandSpec {
        self.1.clone()
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let call = self.0.call(
            Call::Command { name: self.1.name.clone(), args: args.into() },
            &context.session,
            Some(context),
        );
        let outcome = context.cancel.run_until_cancelled(call).await;
        match outcome.unwrap_or(Err(Failure::Cancelled)).map_err(Failure::bare)? {
            Reply::Card(card) => Ok(Some(card_in(card, CARD_BYTES))),
            _ => Ok(None),
        }
    }

    async fn complete(&self, args: &str, session: &Session) -> Vec<String> {
        match self
            .0
            .call(Call::Complete { name: self.1.name.clone(), args: args.into() }, session, None)
            .await
        {
            Ok(Reply::Choices(choices)) => {
                choices.into_iter().take(CHOICES).map(|choice| label(choice.label)).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[async_trait]
impl Tool for Offered<PluginTool> {
    fn spec(&self) -> &ToolSpec {
        &self.1.spec
    }

    fn read_only(&self) -> bool {
        self.1.read_only
    }

    fn needs_user(&self) -> bool {
        self.1.needs_user
    }

    fn delegation(&self) -> Option<Delegation> {
        self.1.delegation
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let (id, name) = (context.id.clone(), self.1.spec.name.clone());
        let call = self.0.call_for(
            Call::Tool(wit::ToolCall { id, name, input: input.to_string() }),
            &context.session,
            Cause { command: None, tool: Some(context.clone()) },
        );
        match context.cancel.run_until_cancelled(call).await.unwrap_or(Err(Failure::Cancelled)) {
            Ok(Reply::Output(output)) => result_in(output, 0, context.session.blobs())
                .unwrap_or_else(|error| {
                    ToolResult::error(format!(
                        "Plugin {} gave an unusable result. {error}",
                        self.0.name()
                    ))
                }),
            Ok(_) => ToolResult::default(),
            Err(failure) => ToolResult::error(failure.bare()),
        }
    }
}

/// Each plugin's latest prompt section in a session. It stands in after a failure, which spares
/// the prompt cache.
#[derive(Default)]
struct Sections(Mutex<HashMap<String, Option<String>>>);

pub(super) struct PluginHooks {
    pub(super) plugin: Arc<Plugin>,
    registered: BTreeSet<Hook>,
}

impl PluginHooks {
    /// `call` is made only if the plugin has the hook.
    pub(super) async fn call(
        &self,
        hook: Hook,
        session: &Session,
        call: impl FnOnce() -> Call,
    ) -> Result<Reply> {
        if !self.registered.contains(&hook) || self.plugin.sleeps_through(session) {
            return Ok(Reply::Nothing);
        }
        let _waiting = session.waiting_for(self.plugin.name());
        self.plugin
            .call(call(), session, None)
            .await
            .map_err(|failure| failure.naming(&self.plugin, hook))
    }

    /// Text that is cut would mislead the model, so too much of it is an error.
    pub(super) async fn bounded(
        &self,
        hook: Hook,
        session: &Session,
        most: usize,
        call: impl FnOnce() -> Call,
    ) -> Result<Reply> {
        match self.call(hook, session, call).await? {
            Reply::Text(text) if text.len() > most => {
                let error = format!("its text is over the limit of {}", size(most));
                Err(Failure::Said(error).naming(&self.plugin, hook))
            }
            reply => Ok(reply),
        }
    }

    pub(super) async fn text(
        &self,
        hook: Hook,
        session: &Session,
        most: usize,
        call: impl FnOnce() -> Call,
    ) -> Result<Option<String>> {
        Ok(match self.bounded(hook, session, most, call).await? {
            Reply::Text(text) => Some(text),
            _ => None,
        })
    }
}

#[async_trait]
impl Hooks for PluginHooks {
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let check = || Call::Guard { call: call.into(), read_only: context.read_only };
        let name = self.plugin.name();
        match self.call(Hook::Guard, &context.session, check).await {
            Ok(Reply::Verdict(contract::Verdict::Deny(reason))) => {
                let denial = |reason: &str| {
                    error!("Denied by the plugin {name}: {}", clip(reason.into(), MESSAGE_BYTES))
                };
                match reason.strip_prefix(UNLESS_READ_ONLY) {
                    Some(reason) => Verdict::OnlyReading(denial(reason.trim_start())),
                    None => Verdict::Deny(denial(&reason)),
                }
            }
            // The host words the question and shows the call, so a plugin cannot misdescribe it.
            Ok(Reply::Verdict(contract::Verdict::Ask(reason))) => Verdict::Ask(Approval {
                title: format!("Allow this call of {}?", call.name),
                reason: format!("The plugin {name} asks: {}", label(reason)),
                detail: vec![Card::Code {
                    language: "json".into(),
                    text: format!("{:#}", call.input),
                }],
                scope: None,
                ..Approval::default()
            }),
            Ok(_) => Verdict::Pass,
            Err(error) => Verdict::Deny(error!("Denied, because a guard did not answer. {error}")),
        }
    }

    async fn transform_input(&self, text: &str, session: &Session) -> Result<Option<String>> {
        let transform = || Call::TransformInput(text.into());
        self.text(Hook::InputTransform, session, text.len() + PROMPT_BYTES, transform).await
    }

    /// The transform may be there to redact, so a result that it has not handled is withheld.
    async fn transform_result(
        &self,
        call: &ToolCall,
        result: &ToolResult,
        session: &Session,
    ) -> Option<ToolResult> {
        let transform =
            || Call::TransformResult(call.into(), result_out(result, session.blobs()).into());
        let outcome = match self.call(Hook::ResultTransform, session, transform).await {
            Ok(Reply::Output(output)) => {
                result_in(output, Content::text_of(&result.content).len(), session.blobs()).map_err(
                    |error| {
                        Failure::Said(error.to_string()).naming(&self.plugin, Hook::ResultTransform)
                    },
                )
            }
            Ok(_) => return None,
            Err(error) => Err(error),
        };
        Some(outcome.unwrap_or_else(|error| {
            ToolResult::error(format!("The call ran, but its result is withheld. {error}"))
        }))
    }

    async fn before_prompt(
        &self,
        prompt: &UserMessage,
        is_steering: bool,
        session: &Session,
    ) -> Reception {
        self.receive(prompt, is_steering, session).await
    }

    async fn before_step(&self, session: &Session) -> Vec<UserMessage> {
        self.prepare_step(session).await;
        Vec::new()
    }

    async fn transform_call(&self, call: &ToolCall, session: &Session) -> Result<Option<Value>> {
        self.new_input(call, session).await
    }

    async fn before_stop(
        &self,
        answer: &AssistantMessage,
        rounds: u32,
        session: &Session,
    ) -> Option<UserMessage> {
        self.send_on(answer, rounds, session).await
    }

    async fn before_switch(&self, switch: Switch, session: &Session) -> Result<()> {
        self.allow_switch(switch, session).await
    }

    async fn before_close(&self, is_exit: bool, session: &Session) {
        self.see_off(is_exit, session).await;
    }

    fn taps_wire(&self) -> bool {
        self.registered.contains(&Hook::WireTap)
    }

    fn may_redact(&self) -> bool {
        self.registered.contains(&Hook::ResultTransform)
    }

    async fn prompt_section(&self, session: &Session) -> Option<String> {
        let written = self
            .text(Hook::PromptSection, session, PROMPT_SECTION_BYTES, || Call::PromptSection)
            .await;
        let sections = session.local::<Sections>();
        let mut sections = sections.0.lock();
        let latest = sections.entry(self.plugin.name().into()).or_default();
        match written {
            Ok(section) => *latest = section,
            Err(error) => session.notice(Level::Warning, error),
        }
        latest.clone()
    }

    async fn summarize(
        &self,
        messages: &[Message],
        keep: &str,
        session: &Session,
    ) -> Option<Result<String>> {
        let summarize = || Call::Summarize {
            messages: messages_out(messages, session.blobs()),
            keep: Some(keep.to_owned()).filter(|keep| !keep.is_empty()),
        };
        self.text(Hook::Summarizer, session, PROMPT_BYTES, summarize).await.transpose()
    }
}
