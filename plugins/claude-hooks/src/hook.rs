//! The hooks, as the host has prepared them, and which of them an event is for.

use std::sync::{LazyLock, OnceLock};

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub hooks: Vec<Hook>,
    /// The folders that hold the packs' data folders.
    pub data: Vec<String>,
}

#[derive(Deserialize)]
pub struct Hook {
    pub event: String,
    /// The file or the pack that it is from.
    pub origin: String,
    /// What it runs, for people.
    pub label: String,
    matcher: Option<Pattern>,
    /// Its `if`: for our name of the tool, and for what the call is about.
    tool: Option<Pattern>,
    subject: Option<Pattern>,
    pub action: Action,
    pub timeout_ms: u32,
    pub background: bool,
    /// From the background, a block sets the model to work.
    pub wakes: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Command {
        program: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
    },
    Prompt(String),
    Http {
        url: String,
        headers: Vec<(String, String)>,
    },
    /// Why tellin cannot run it.
    Unusable(String),
}

/// A regular expression over bytes.
#[derive(Deserialize)]
#[serde(transparent)]
struct Pattern {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// One that cannot be compiled matches all, so that its hook is not lost.
    fn matches(&self, text: &str) -> bool {
        let compiled = self.compiled.get_or_init(|| Regex::new(&self.source).ok());
        let bytes: String = text.bytes().map(char::from).collect();
        compiled.as_ref().is_none_or(|regex| regex.is_match(&bytes))
    }
}

pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
        tellin_sdk::settings().unwrap_or_else(|error| panic!("{}", error.message))
    });
    &SETTINGS
}

pub fn has(events: &[&str]) -> bool {
    settings().hooks.iter().any(|hook| events.contains(&&*hook.event))
}

/// Something that hooks may be for.
pub struct Occasion {
    pub event: &'static str,
    /// What a matcher is held against. Without any, matchers do not count.
    pub names: Vec<String>,
    /// Our name of the tool that is called, if one is.
    pub tool: String,
    /// The event's own part of the input.
    pub fields: Value,
}

impl Occasion {
    pub fn new(event: &'static str, name: Option<&str>, fields: Value) -> Self {
        Self { event, names: Vec::from_iter(name.map(Into::into)), tool: String::new(), fields }
    }

    /// One that is written twice runs once.
    pub fn hooks(&self) -> Vec<&'static Hook> {
        let input = &self.fields["tool_input"];
        let subjects = ["command", "file_path", "url", "subagent_type", "path"];
        let subject = subjects.iter().find_map(|name| input[name].as_str()).unwrap_or_default();
        let is_named = |matcher: &Pattern| {
            self.names.is_empty() || self.names.iter().any(|name| matcher.matches(name))
        };
        let mut hooks: Vec<&Hook> = Vec::new();
        for hook in settings().hooks.iter().filter(|hook| hook.event == self.event) {
            if hook.matcher.iter().all(is_named)
                && hook.tool.iter().all(|tool| tool.matches(&self.tool))
                && hook.subject.iter().all(|pattern| pattern.matches(subject))
                && !hooks
                    .iter()
                    .any(|it| it.action == hook.action && it.background == hook.background)
            {
                hooks.push(hook);
            }
        }
        hooks
    }
}
