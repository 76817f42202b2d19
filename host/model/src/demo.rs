//! The scripted model behind `--demo`. It looks at the current folder through the real read-only
//! tools, and everything that it reports comes from their results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tellin_events::{
    AssistantMessage, ChunkKind, Content, Message, Source, Stop, ToolResult, Usage,
};
use tokio::time::sleep;

use crate::reply::Reply;
use crate::{Model, ModelError, ModelInfo, OnDelta, Request};

pub(crate) const PROVIDER: &str = "demo";
const NAME: &str = "demo/script";
const WINDOW: u64 = 32_000;

/// Slow enough for each phase to be seen.
const FIRST_WAIT: Duration = Duration::from_millis(500);
const PER_WORD: Duration = Duration::from_millis(18);

const DISCLAIMER: &str = "*I am a script, not a model: the tools and their results are real, but I \
    cannot understand you. Try `/compact`, `/stats` or `/help`; `/model` chooses a real model.*";

/// Words too common to search for.
const COMMON: &str = "about all and any are can code does explain file files find folder for from \
    have hello how look please project read search show tell that the there this what when where \
    which who why with you";

pub fn demo() -> Arc<dyn Model> {
    Arc::new(Demo)
}

struct Demo;

#[derive(Default)]
struct Step {
    thought: String,
    text: String,
    call: Option<(&'static str, Value)>,
}

#[async_trait]
impl Model for Demo {
    fn info(&self) -> ModelInfo {
        ModelInfo {
            name: NAME.into(),
            window: Some(WINDOW),
            scripted: true,
            ..ModelInfo::default()
        }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        let Step { thought, text, call } = next_step(&request);
        let (tool, arguments) = call.map_or(("", String::new()), |(n, a)| (n, a.to_string()));
        let output = (thought.len() + text.len() + arguments.len()).div_ceil(4) as u64;
        let mut reply = Reply::new(&[], on_delta);
        sleep(FIRST_WAIT).await;
        for (kind, whole) in [(ChunkKind::Reasoning, thought), (ChunkKind::Text, text)] {
            for word in whole.split_inclusive(' ') {
                reply.extend(kind, word);
                sleep(PER_WORD).await;
            }
        }
        if !tool.is_empty() {
            let block = reply.open(ChunkKind::ToolCall);
            reply.draft(block).name = tool.to_owned();
            reply.append(block, &arguments);
        }
        reply.stop = Some(Stop::Done);
        let usage =
            Usage { input: request.input_tokens, output, cost: Some(0.0), ..Usage::default() };
        reply.usage = Some(usage);
        reply.finish(NAME).map_err(|failure| failure.explain(PROVIDER, "", ""))
    }
}

/// A call and its result.
struct Seen<'a> {
    tool: &'a str,
    input: Value,
    result: &'a ToolResult,
}

impl Seen<'_> {
    /// The result's lines, without folders and the tool's remarks; none if it failed.
    fn lines(&self) -> Vec<String> {
        let text = Content::text_of(&self.result.content);
        let is_data = |line: &&str| {
            let is_remark = line.starts_with(['[', '(']) || line.starts_with("No ");
            let is_folder = self.tool == "find" && line.ends_with('/');
            !(line.is_empty() || is_remark || is_folder)
        };
        text.lines().filter(is_data).filter(|_| !self.result.is_error).map(str::to_owned).collect()
    }

    fn argument(&self) -> &str {
        self.input.get("pattern").unwrap_or(&self.input["path"]).as_str().unwrap_or_default()
    }
}

fn seen(messages: &[Message]) -> Vec<Seen<'_>> {
    let pairs = messages.windows(2).filter_map(|pair| {
        let [Message::Assistant(reply), Message::Tool(result)] = pair else { return None };
        let (_, tool, arguments) = reply.calls().next()?;
        Some(Seen { tool, input: serde_json::from_str(arguments).ok()?, result })
    });
    pairs.collect()
}

fn prompt_of(message: &Message) -> Option<String> {
    match message {
        Message::User(user) if matches!(user.source, Source::User | Source::Plugin(_)) => {
            Some(user.shown())
        }
        _ => None,
    }
}

fn next_step(request: &Request) -> Step {
    let messages = request.messages;
    if matches!(messages.last(), Some(Message::User(user)) if user.source == Source::Host) {
        return Step { text: summary(messages), ..Step::default() };
    }
    let latest = messages.iter().enumerate().rev().find_map(|(at, m)| Some((at, prompt_of(m)?)));
    let (start, prompt) = latest.unwrap_or_default();
    let done = seen(&messages[start..]);
    let result_of = |tool: &str| done.iter().find(|seen| seen.tool == tool);
    let may_call =
        |name| result_of(name).is_none() && request.prefix.tools.iter().any(|t| t.name == name);
    let files = result_of("find").map(Seen::lines).unwrap_or_default();
    let step = |thought: String, text: String, tool, input| Step {
        thought,
        text,
        call: Some((tool, input)),
    };

    if may_call("find") {
        let thought = "This reasoning is scripted. The plan is always the same: list the files, read \
            the most telling one, then search for a word from the prompt.";
        return step(
            thought.into(),
            "First, what is in this folder?".into(),
            "find",
            json!({ "pattern": "*" }),
        );
    }
    if let Some(path) = file_to_read(&files, &prompt).filter(|_| may_call("read")) {
        let thought =
            format!("The listing has {} files, and {path} is a good place to start.", files.len());
        return step(
            thought,
            format!("Reading `{path}`."),
            "read",
            json!({ "path": path, "limit": 40 }),
        );
    }
    if may_call("grep") && !files.is_empty() {
        let word = word_to_find(&prompt);
        let thought = format!(
            "One search remains. The script picks the prompt's longest uncommon word, or else TODO: {word}."
        );
        return step(
            thought,
            format!("Searching for `{word}`."),
            "grep",
            json!({ "pattern": word }),
        );
    }
    let thought = "That is all the script does. Time to report what the tools returned.".into();
    let findings: String = done.iter().map(|seen| finding(seen) + "\n\n").collect();
    Step { thought, text: format!("{findings}{DISCLAIMER}"), call: None }
}

/// A file that the prompt names, or else the README, a manifest or any file nearest the top.
fn file_to_read<'a>(files: &'a [String], prompt: &str) -> Option<&'a String> {
    let rank = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_named = name.contains('.') && prompt.contains(name);
        let telling = ["readme", "cargo.toml", "package.json", "pyproject.toml", "go.mod"];
        let place = telling.iter().position(|start| name.to_lowercase().starts_with(start));
        (
            !is_named,
            name.starts_with('.'),
            path.matches('/').count(),
            place.unwrap_or(telling.len()),
        )
    };
    files.iter().min_by_key(rank)
}

fn word_to_find(prompt: &str) -> &str {
    let words = prompt.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_common = |word: &str| COMMON.split(' ').any(|common| common.eq_ignore_ascii_case(word));
    let telling = words.filter(|word| (3..=40).contains(&word.len()) && !is_common(word));
    telling.max_by_key(|word| word.len()).unwrap_or("TODO")
}

fn finding(seen: &Seen) -> String {
    let (lines, argument) = (seen.lines(), seen.argument());
    let quoted = |count| {
        let shown: Vec<_> = lines.iter().take(count).map(|line| shorten(line, 100)).collect();
        format!("\n\n````text\n{}\n````", shown.join("\n"))
    };
    match (seen.tool, lines.len()) {
        (tool, _) if seen.result.is_error => {
            format!("`{tool}` failed: {}", shorten(&Content::text_of(&seen.result.content), 200))
        }
        ("find", 0) => "This folder has no files. Start the demo in a project to see more.".into(),
        ("find", count) => format!("**Files.** The listing shows {count}.{}", kinds_table(&lines)),
        ("read", 0) => format!("**`{argument}`** has no text."),
        ("read", _) => format!("**`{argument}`** begins:{}", quoted(4)),
        (_, 0) => format!("**`{argument}`** occurs nowhere."),
        _ => format!("**`{argument}`** occurs here, to begin with:{}", quoted(4)),
    }
}

fn kinds_table(files: &[String]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for extension in
        files.iter().filter_map(|path| std::path::Path::new(path).extension()?.to_str())
    {
        *counts.entry(extension).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let rows: String =
        counts.iter().take(4).map(|(kind, count)| format!("\n| .{kind} | {count} |")).collect();
    if rows.is_empty() { rows } else { format!("\n\n| Kind | Files |\n|---|---|{rows}") }
}

fn summary(messages: &[Message]) -> String {
    const MOST: usize = 6;
    let prompts: Vec<_> = messages.iter().filter_map(prompt_of).collect();
    let asked = prompts.iter().map(|prompt| format!("\n- The user asked: {}", shorten(prompt, 80)));
    let calls = seen(messages);
    let ran = calls.iter().map(|seen| {
        format!("\n- `{}` on `{}` gave {} lines.", seen.tool, seen.argument(), seen.lines().len())
    });
    let asked: String = asked.skip(prompts.len().saturating_sub(MOST)).collect();
    let ran: String = ran.skip(calls.len().saturating_sub(MOST)).collect();
    format!(
        "A scripted summary of the conversation so far. The script changed no file.\n{asked}{ran}"
    )
}

fn shorten(text: &str, most: usize) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.char_indices()
        .nth(most)
        .map_or_else(|| line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}
