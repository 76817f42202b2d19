//! The hooks that a session waits for, and the rewrites. Only a rewrite of a call can be there to
//! confine something, so a failure of any other is a warning, unless it is a configured safeguard.

use serde_json::Value;
use tellin_agent::{Reception, Session, Switch};
use tellin_base::{Error, Result, error};
use tellin_events::{AssistantMessage, Content, Level, Source, ToolCall, UserMessage};

use super::extension::PluginHooks;
use crate::contract::limits::{CLOSING_HOOK, MESSAGE_BYTES, PROMPT_BYTES, TRANSFER_BYTES, clip};
use crate::contract::manifest::Hook;
use crate::contract::{Call, Reply, hooks};
use crate::live::plugin::Failure;

impl PluginHooks {
    fn blame(&self, hook: Hook, fault: String) -> Error {
        Failure::Said(fault).naming(&self.plugin, hook)
    }

    /// The answer of a hook that is for the user's own sessions.
    async fn hear(&self, hook: Hook, session: &Session, call: impl FnOnce() -> Call) -> Reply {
        if session.parent().is_some() {
            return Reply::Nothing;
        }
        match self.bounded(hook, session, PROMPT_BYTES, call).await {
            Ok(Reply::Text(text)) if text.trim().is_empty() => Reply::Nothing,
            Ok(reply) => reply,
            Err(error) => {
                session.notice(Level::Warning, error);
                let is_safeguard = self.plugin.status.lock().safeguards.contains(&hook);
                if is_safeguard { Reply::Handled } else { Reply::Nothing }
            }
        }
    }

    pub(super) async fn receive(
        &self,
        prompt: &UserMessage,
        steering: bool,
        session: &Session,
    ) -> Reception {
        let call = || {
            let plugin = match &prompt.source {
                Source::Plugin(name) => Some(name.clone()),
                _ => None,
            };
            let text = Content::text_of(&prompt.content);
            Call::BeforePrompt(hooks::Prompt { text, plugin, steering })
        };
        match self.hear(Hook::BeforePrompt, session, call).await {
            Reply::Handled => Reception::Handled,
            Reply::Text(text) => {
                let name = self.plugin.name();
                Reception::Context(format!("[From the plugin {name}]\n{}", session.mask(&text)))
            }
            _ => Reception::Pass,
        }
    }

    pub(super) async fn send_on(
        &self,
        answer: &AssistantMessage,
        rounds: u32,
        session: &Session,
    ) -> Option<UserMessage> {
        let call = || Call::BeforeStop { answer: answer.text(), rounds };
        let Reply::Text(text) = self.hear(Hook::BeforeStop, session, call).await else {
            return None;
        };
        let source = Source::Plugin(self.plugin.name().into());
        Some(UserMessage { source, ..UserMessage::text(text) })
    }

    pub(super) async fn allow_switch(&self, switch: Switch, session: &Session) -> Result<()> {
        let (kind, seq) = match switch {
            Switch::New => (hooks::SwitchKind::New, None),
            Switch::Resume => (hooks::SwitchKind::Resume, None),
            Switch::Fork => (hooks::SwitchKind::Fork, None),
            Switch::Rewind(seq) => (hooks::SwitchKind::Rewind, Some(seq)),
        };
        let call = || Call::BeforeSwitch(hooks::Switch { kind, seq });
        let Reply::Text(reason) = self.hear(Hook::BeforeSwitch, session, call).await else {
            return Ok(());
        };
        let name = self.plugin.name();
        Err(error!("The plugin {name} keeps you in this session: {}", clip(reason, MESSAGE_BYTES)))
    }

    /// Nobody can cancel this, so no wait of the plugin's is excused.
    pub(super) async fn see_off(&self, exit: bool, session: &Session) {
        let deadline = CLOSING_HOOK.min(self.plugin.settings.timeout());
        let heard = self.hear(Hook::BeforeClose, session, || Call::BeforeClose { exit });
        if tokio::time::timeout(deadline, heard).await.is_err() {
            let fault = format!("it had not finished after {deadline:?}, and was cancelled.");
            session.notice(Level::Warning, self.blame(Hook::BeforeClose, fault));
        }
    }

    pub(super) async fn new_input(
        &self,
        call: &ToolCall,
        session: &Session,
    ) -> Result<Option<Value>> {
        let hook = Hook::CallTransform;
        let text =
            self.text(hook, session, TRANSFER_BYTES, || Call::TransformArguments(call.into()));
        let parse = |text: String| {
            text.parse().map_err(|error| self.blame(hook, format!("it gave no JSON ({error}).")))
        };
        let input = text.await.and_then(|text| text.map(parse).transpose());
        input.map_err(|error| error.during("Not run: a transform of the call did not answer."))
    }

    pub(super) async fn prepare_step(&self, session: &Session) {
        if let Err(error) = self.call(Hook::BeforeStep, session, || Call::BeforeStep).await {
            session.notice(Level::Warning, error);
        }
    }
}
