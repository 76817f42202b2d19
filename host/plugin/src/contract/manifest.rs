//! What a plugin says of itself during `init`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tellin_agent::Delegation;
use tellin_events::{CommandSpec, KINDS, ToolSpec};
use tellin_model::ProviderSettings;

use crate::contract::permission::{Permission, Permissions};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub commands: Vec<CommandSpec>,
    pub tools: Vec<PluginTool>,
    /// Patterns of event kinds.
    pub subscriptions: BTreeSet<String>,
    /// Patterns that it subscribed to, and that match no kind.
    pub unknown_events: BTreeSet<String>,
    pub hooks: BTreeSet<Hook>,
    pub permissions: Permissions,
    pub providers: Vec<ProviderSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProviderSpec {
    pub name: String,
    pub settings: ProviderSettings,
    /// Their ids, in the plugin's order.
    pub models: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PluginTool {
    pub spec: ToolSpec,
    pub read_only: bool,
    pub needs_user: bool,
    pub delegation: Option<Delegation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    Guard,
    InputTransform,
    ResultTransform,
    PromptSection,
    Summarizer,
    BeforePrompt,
    BeforeStop,
    BeforeSwitch,
    BeforeClose,
    CallTransform,
    BeforeStep,
    /// It subscribes to `wire/*` events, which nobody else causes.
    WireTap,
    /// Stored by a later release.
    #[serde(other)]
    Other,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Hook::Guard => "guard",
            Hook::InputTransform => "input transform",
            Hook::ResultTransform => "result transform",
            Hook::PromptSection => "prompt section",
            Hook::Summarizer => "summarizer",
            Hook::BeforePrompt => "prompt hook",
            Hook::BeforeStop => "stop hook",
            Hook::BeforeSwitch => "switch hook",
            Hook::BeforeClose => "closing hook",
            Hook::CallTransform => "call transform",
            Hook::BeforeStep => "step hook",
            Hook::WireTap => "wire tap",
            Hook::Other => "hook",
        }
    }

    /// What a plugin asks for by registering it.
    pub(crate) fn needs(self) -> &'static [Permission] {
        match self {
            Hook::BeforeClose => &[],
            // Either can have the agent run any command.
            Hook::BeforeStop | Hook::CallTransform => &[Permission::Session, Permission::Agent],
            _ => &[Permission::Session],
        }
    }
}

impl Manifest {
    pub fn guards(&self) -> bool {
        self.hooks.contains(&Hook::Guard)
    }

    /// The hooks whose absence would let something through. While the plugin is not running,
    /// a guard denies every call, and a transform holds back every call, prompt or result.
    pub fn safeguards(&self) -> BTreeSet<Hook> {
        let all = [Hook::Guard, Hook::CallTransform, Hook::InputTransform, Hook::ResultTransform];
        let mut safeguards = &self.hooks & &all.into();
        // A pack's hook runs in another plugin, but is just as much missed.
        let checks_calls = |permission: &Permission| matches!(permission, Permission::Hook(line) if line.to_lowercase().starts_with("pretooluse"));
        safeguards.extend(self.permissions.iter().any(checks_calls).then_some(Hook::Guard));
        safeguards
    }

    /// What the user must hear of a plugin that runs, but will not do what its author meant.
    pub(crate) fn warning(&self, plugin: &str) -> Option<String> {
        let patterns = Vec::from_iter(self.unknown_events.iter().map(String::as_str)).join(", ");
        (!self.unknown_events.is_empty()).then(|| {
            format!(
                "Plugin {plugin} listens for events that tellin does not have, so those handlers \
                 never run: {patterns}. docs/events.md lists the events. No subscriber can block a \
                 tool call; that takes a guard."
            )
        })
    }

    /// The commands, tools, subscriptions and hooks, one to a line.
    pub fn offers(&self) -> String {
        let commands = self.commands.iter().map(|command| {
            let hint = command.hint.as_ref().map(|hint| format!(" {hint}")).unwrap_or_default();
            let key = command.key.as_ref().map(|key| format!(" ({key})")).unwrap_or_default();
            format!("command /{}{hint}{key}: {}", command.name, command.description)
        });
        let tools = self.tools.iter().map(|PluginTool { spec, read_only, delegation, .. }| {
            let mark = if *read_only && delegation.is_none() { " (read-only)" } else { "" };
            format!("tool {}{mark}: {}", spec.name, spec.description.lines().next().unwrap_or(""))
        });
        let events = self.subscriptions.iter().map(|pattern| format!("subscription {pattern}"));
        let hooks = self.hooks.iter().map(|hook| format!("hook {}", hook.name()));
        let events = events.chain(self.unknown_events.iter().map(|pattern| {
            format!("subscription {pattern}: there is no such event, so it never runs")
        }));
        let providers = self.providers.iter().map(|provider| format!("provider {}", provider.name));
        commands
            .chain(tools)
            .chain(providers)
            .chain(events)
            .chain(hooks)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// A set of event kinds, cheap enough to test for every plugin on every event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct KindSet(u128);

const _: () = assert!(KINDS.len() <= u128::BITS as usize);

impl KindSet {
    pub(crate) const ALL: KindSet = KindSet(u128::MAX);

    pub(crate) fn of(kind: &str) -> Self {
        Self(KINDS.iter().position(|known| known.name == kind).map_or(0, |index| 1 << index))
    }

    /// The kinds that match any of `turn/end`, `turn/*` or `*`.
    pub(crate) fn matching<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Self {
        let mut set = 0;
        for pattern in patterns {
            for (index, kind) in KINDS.iter().enumerate() {
                let family = pattern.strip_suffix('*');
                if family.map_or(kind.name == pattern, |start| kind.name.starts_with(start)) {
                    set |= 1 << index;
                }
            }
        }
        Self(set)
    }

    pub(crate) fn meets(self, other: KindSet) -> bool {
        self.0 & other.0 != 0
    }
}
