//! Checks the hooks of files and packs, and prepares them for the plugin that runs them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tellin_plugin::{Configuration, Hook as Safeguard, Pack, PluginSettings};
use tellin_sandbox::Sandbox;

use super::condition::{Matcher, condition, matcher};
use super::rule::{Anchors, Rule};
use super::scripts::Suspects;
use crate::folders::Folders;
use crate::unused::Unused;

pub(super) const PLUGIN: &str = "claude-hooks";

const EVENTS: [&str; 14] = [
    "Notification",
    "PostCompact",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "PreToolUse",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "UserPromptExpansion",
    "UserPromptSubmit",
];
/// The keys of a hook that are used, or that mean nothing in Claude Code either.
const KEYS: [&str; 14] = [
    "allowedenvvars",
    "args",
    "async",
    "asyncrewake",
    "command",
    "description",
    "headers",
    "if",
    "once",
    "prompt",
    "shell",
    "timeout",
    "type",
    "url",
];
/// Those that bear on how it runs, and that its label does not show.
const DETAILS: [&str; 7] =
    ["allowedenvvars", "args", "async", "asyncrewake", "headers", "shell", "timeout"];
const LONGEST_SECONDS: u32 = 3600;

/// Hooks have time limits of their own, and the plugin's must not come first.
pub(crate) fn make_time_for_hooks(settings: &mut BTreeMap<String, PluginSettings>) {
    let time = const { NonZeroU32::new(3 * LONGEST_SECONDS * 1000).unwrap() };
    settings.entry(PLUGIN.into()).or_default().timeout_ms = time;
}

/// Where hooks are from.
pub(super) struct Origin {
    name: String,
    /// The file, or the files, that they are written in.
    file: String,
    project: PathBuf,
    /// A pack's folder, and its data folder.
    pack: Option<(PathBuf, PathBuf)>,
}

impl Origin {
    pub(super) fn of_file(name: &str, project: &Path) -> Self {
        Self { name: name.into(), file: name.into(), project: project.into(), pack: None }
    }

    pub(super) fn of_pack(pack: &Pack, folders: &Folders) -> Self {
        let files = Vec::from_iter(pack.hook_files.iter().map(|file| folders.short(file)));
        Self {
            name: format!("the plugin {}", pack.name),
            file: files.join(" or "),
            project: folders.workspace.clone(),
            pack: Some((pack.folder.clone(), pack.data.clone())),
        }
    }

    fn variables(&self) -> Vec<(String, String)> {
        let of_pack = self
            .pack
            .iter()
            .flat_map(|(root, data)| [("CLAUDE_PLUGIN_ROOT", root), ("CLAUDE_PLUGIN_DATA", data)]);
        let all = of_pack.chain([("CLAUDE_PROJECT_DIR", &self.project)]);
        all.map(|(name, path)| (name.into(), path.to_string_lossy().into())).collect()
    }
}

/// As the plugin reads it.
#[derive(Serialize)]
struct Hook {
    event: &'static str,
    origin: String,
    label: String,
    matcher: Option<String>,
    tool: Option<String>,
    subject: Option<String>,
    action: Action,
    timeout_ms: u32,
    background: bool,
    wakes: bool,
    /// Its matcher and its `if`, as they are written.
    #[serde(skip)]
    when: String,
    #[serde(skip)]
    details: Map<String, Value>,
    /// The folder of the pack that it is from.
    #[serde(skip)]
    pack: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    /// The program is a shell, which is looked up last.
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
    Unusable(String),
}

#[derive(Default)]
pub(super) struct Found {
    hooks: Vec<Hook>,
    data: BTreeSet<PathBuf>,
    pub unused: BTreeSet<Unused>,
}

impl Found {
    pub(super) fn add(&mut self, events: &Map<String, Value>, origin: &Origin) {
        let mut unused = Vec::new();
        for (name, groups) in events {
            let Some(event) = EVENTS.into_iter().find(|event| event.eq_ignore_ascii_case(name))
            else {
                if groups.as_array().is_none_or(|groups| !groups.is_empty()) {
                    unused.push(format!("`{name}` hooks are not run: tellin has no such event"));
                }
                continue;
            };
            for group in each(groups) {
                let handlers = match field(group, "hooks") {
                    Value::Null if keys(group).all(|key| key == "matcher") => &[],
                    Value::Null => std::slice::from_ref(group),
                    handlers => each(handlers),
                };
                for handler in handlers {
                    match Hook::new(event, field(group, "matcher"), handler, origin, &mut unused) {
                        Ok(hook) => self.hooks.push(hook),
                        Err(why) => unused.push(format!("a {event} hook is not run: {why}")),
                    }
                }
            }
        }
        self.data.extend(origin.pack.iter().filter_map(|(_, data)| data.parent().map(Into::into)));
        self.unused
            .extend(unused.into_iter().map(|what| Unused { file: origin.file.clone(), what }));
    }

    /// Whole, for the user to agree to.
    pub(super) fn descriptions(&self) -> impl Iterator<Item = String> {
        self.hooks.iter().map(|hook| match hook.details.is_empty() {
            true => hook.title(),
            false => format!("{} with {}", hook.title(), json!(hook.details)),
        })
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.hooks.iter().map(|hook| format!("hook {}  ({})", hook.title(), hook.origin))
    }

    /// What the hooks that can deny a call may run.
    pub(super) fn guarding_scripts(&self, folders: &Folders) -> Suspects {
        let mut scripts = Suspects::default();
        for hook in self.hooks.iter().filter(|it| it.event == "PreToolUse" && !it.background) {
            let Action::Command { args, env, .. } = &hook.action else { continue };
            let line = match &args[..] {
                [_, line] => line.clone(),
                words => shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
            };
            scripts.add(&line, env, folders);
            scripts.packs.extend(hook.pack.clone());
        }
        scripts
    }

    pub(super) fn faults(&self, sandbox: &Sandbox) -> Option<String> {
        let runs_programs = self.hooks.iter().any(|it| matches!(it.action, Action::Command { .. }));
        (runs_programs && !sandbox.state().is_active()).then(|| {
            format!(
                "Hooks run only in the sandbox, and there is none, so those that can block deny. \
                 `tellin plugin disable {PLUGIN}` turns all hooks off."
            )
        })
    }

    pub(super) fn configuration(mut self, sandbox: &Sandbox) -> Configuration {
        let mut configuration = Configuration::default();
        if self.hooks.is_empty() {
            return configuration;
        }
        let shell = sandbox.standard_shell();
        for hook in &mut self.hooks {
            if let Action::Command { program, .. } = &mut hook.action {
                *program = shell.to_string_lossy().into();
            }
            configuration.safeguards.extend(safeguard(hook.event).filter(|_| !hook.background));
        }
        let data: Vec<_> = self.data.iter().map(|folder| folder.to_string_lossy()).collect();
        configuration.settings =
            Map::from_iter([("hooks".into(), json!(self.hooks)), ("data".into(), json!(data))]);
        configuration
    }
}

/// What stands for an event's hooks while the plugin does not answer.
fn safeguard(event: &str) -> Option<Safeguard> {
    match event {
        "PreToolUse" => Some(Safeguard::Guard),
        "UserPromptSubmit" | "UserPromptExpansion" => Some(Safeguard::BeforePrompt),
        "PreCompact" => Some(Safeguard::Summarizer),
        _ => None,
    }
}

impl Hook {
    fn title(&self) -> String {
        format!("{}{}: {}", self.event, self.when, self.label)
    }

    fn new(
        event: &'static str,
        names: &Value,
        handler: &Value,
        origin: &Origin,
        unused: &mut Vec<String>,
    ) -> Result<Self, String> {
        let wakes = *field(handler, "asyncRewake") == true;
        let background = wakes || *field(handler, "async") == true;
        let (label, mut action) = action(handler, origin)
            .unwrap_or_else(|why| (handler.to_string(), Action::Unusable(why)));
        let names = if names.is_null() { Some("") } else { names.as_str() };
        let matcher = names.ok_or_else(|| "its matcher is no string".into()).and_then(matcher);
        let matcher = matcher.unwrap_or_else(|why| {
            action = Action::Unusable(why);
            Matcher::All
        });
        if let Action::Unusable(why) = &action {
            if safeguard(event).is_none() || background {
                return Err(why.clone());
            }
            unused.push(format!("a {event} hook cannot run, so it denies: {why}"));
        }
        let is_among = |keys: &[&str], key: &str| keys.contains(&&*key.to_lowercase());
        let others = keys(handler).filter(|key| *key != "matcher" && !is_among(&KEYS, key));
        unused.extend(others.map(|key| format!("`{key}` of a hook is not used")));
        let mut details = handler.as_object().cloned().unwrap_or_default();
        details.retain(|key, _| is_among(&DETAILS, key));

        let names = names.unwrap_or_default();
        let mut when = if names.is_empty() { String::new() } else { format!(" {names}") };
        let matcher = match matcher {
            Matcher::Pattern(pattern) => Some(pattern),
            Matcher::All => None,
            Matcher::Beyond => {
                unused.push(format!("the matcher `{names}` looks around or back, which tellin cannot, so its hooks always run"));
                None
            }
        };
        let (mut tool, mut subject) = (None, None);
        if let Some(text) = field(handler, "if").as_str() {
            if !event.contains("ToolUse") {
                return Err("only a tool's hooks can have an `if`".into());
            }
            when += &format!(" if {text}");
            let home = std::env::home_dir().unwrap_or_default();
            let anchors =
                Anchors { current: &origin.project, source: &origin.project, home: &home };
            match Rule::parse(text, anchors).map(|rule| condition(&rule)) {
                Ok((name, about)) => (tool, subject) = (Some(name), about),
                Err(why) => {
                    unused.push(format!("`if: {text}` is not used, so its hook always runs: {why}"))
                }
            }
        }
        let is_quick = event.starts_with("UserPrompt") || matches!(action, Action::Prompt(_));
        let seconds = field(handler, "timeout").as_f64().filter(|seconds| *seconds > 0.0);
        let seconds = seconds.unwrap_or(if is_quick { 30.0 } else { 600.0 });
        let timeout_ms = (seconds.min(LONGEST_SECONDS.into()) * 1000.0) as u32;
        let pack = origin.pack.as_ref().map(|(folder, _)| folder.clone());
        let origin = origin.name.clone();
        Ok(Self {
            pack,
            event,
            origin,
            label,
            matcher,
            tool,
            subject,
            action,
            timeout_ms,
            background,
            wakes,
            when,
            details,
        })
    }
}

/// What a hook does, and that in words.
fn action(handler: &Value, origin: &Origin) -> Result<(String, Action), String> {
    let text = |key: &str| field(handler, key).as_str().ok_or_else(|| format!("it has no `{key}`"));
    let unusable = |label: &str, why: &str| Ok((label.into(), Action::Unusable(why.into())));
    match &*text("type").unwrap_or("command").trim().to_lowercase() {
        "command" => {
            let (command, env) = (text("command")?, origin.variables());
            let args: Option<Vec<String>> = serde_json::from_value(field(handler, "args").clone())
                .map_err(|_| "its `args` are not a list of strings")?;
            let words: Vec<_> =
                [command].into_iter().chain(args.iter().flatten().map(String::as_str)).collect();
            let label = words.join(" ");
            if label.contains("${user_config.") {
                return unusable(&label, "tellin has no `user_config`");
            }
            let args = match args {
                Some(_) => {
                    let filled = words.iter().map(|word| filled(word, &env, |_| true));
                    ["-c", "exec \"$@\"", "hook"]
                        .map(String::from)
                        .into_iter()
                        .chain(filled)
                        .collect()
                }
                None if text("shell").is_ok_and(|shell| shell != "bash") => {
                    return unusable(&label, "only bash can be its `shell`");
                }
                // Any other path is left to the shell, which gets it as a variable.
                None => vec!["-c".into(), filled(command, &env, is_one_plain_word)],
            };
            Ok((label, Action::Command { program: String::new(), args, env }))
        }
        "prompt" => Ok((
            format!("ask the model: {}", text("prompt")?),
            Action::Prompt(text("prompt")?.into()),
        )),
        "http" => {
            let (url, headers) = (text("url")?, field(handler, "headers").as_object());
            let label = format!("POST {url}");
            if !each(field(handler, "allowedEnvVars")).is_empty() {
                return unusable(&label, "no hook is given variables for its headers");
            }
            let headers = headers.into_iter().flatten();
            let headers =
                headers.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())));
            Ok((label, Action::Http { url: url.into(), headers: headers.collect() }))
        }
        other => unusable(other, &format!("tellin has no hooks of the type `{other}`")),
    }
}

fn filled(text: &str, variables: &[(String, String)], is_safe: fn(&str) -> bool) -> String {
    let safe = variables.iter().filter(|(_, value)| is_safe(value));
    safe.fold(text.into(), |text: String, (name, value)| {
        text.replace(&format!("${{{name}}}"), value)
    })
}

fn is_one_plain_word(text: &str) -> bool {
    text.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter))
}

fn keys(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flat_map(Map::keys)
}

/// In any letter case. It is `null` where there is none.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or(&Value::Null, |(_, value)| value)
}

/// A list's items, where one item may stand for a list of it.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}
