//! The human's transcript, read from the log: all of it, whatever was compacted.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tellin_sdk::events::{Phase, Progress, Source, tenths};
use tellin_sdk::steps::{self, Step, Steps};
use tellin_sdk::{Event, Result, clock, session};

pub enum Entry {
    /// A message in the user's role, under its author's name.
    Prompt {
        author: String,
        text: String,
    },
    Step(Header),
    Reasoning(String),
    Answer(String),
    Call {
        name: String,
        input: String,
    },
    Output {
        title: &'static str,
        text: String,
    },
    Note(String),
}

pub struct Header {
    /// Such as `Model wait 0.8s · Response 0.4s`.
    pub timing: String,
    /// Milliseconds in each of `Phase::ALL`.
    pub spent: [u64; 4],
}

/// The fields that are read, of all the kinds below. One reader keeps the component small.
#[derive(Deserialize)]
struct Data {
    #[serde(default)]
    content: Vec<Part>,
    #[serde(default)]
    blocks: Vec<Block>,
    #[serde(default)]
    source: Source,
    #[serde(default)]
    is_error: bool,
    display: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    error: Option<String>,
    task: Option<String>,
    call: Option<Box<Data>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Text(String),
    Image(IgnoredAny),
    #[serde(untagged)]
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Block {
    Reasoning {
        text: String,
    },
    Text {
        text: String,
    },
    #[serde(untagged)]
    Other(IgnoredAny),
}

const KINDS: &[&str] = &[
    "user/message",
    "assistant/message",
    "tool/call",
    "tool/result",
    "inner/call",
    "child/start",
    "turn/end",
    "compact/end",
];

/// Gives `take` each entry in order. Only one step's are held, until its header's times are known.
pub fn read(mut take: impl FnMut(Entry) -> Result) -> Result {
    let mut steps = Steps::default();
    let mut held = Vec::new();
    session::replay(&[KINDS, steps::PATTERNS].concat(), 0, |event| {
        steps.apply(event)?;
        for step in steps.take_finished() {
            take(header(&step))?;
            held.drain(..).try_for_each(&mut take)?;
        }
        if KINDS.contains(&&*event.kind) {
            add_entries(event, &mut held)?;
        }
        if steps.all.is_empty() {
            held.drain(..).try_for_each(&mut take)?;
        }
        Ok(())
    })?;
    steps.all.iter().map(header).chain(held).try_for_each(take)
}

fn add_entries(event: &Event, entries: &mut Vec<Entry>) -> Result {
    let data: Data = event.data()?;
    match (&*event.kind, data.error) {
        ("user/message", _) => {
            // For a `!command`, what was typed leaves the output out.
            let typed = data.display.filter(|_| data.source != Source::Shell);
            let text = typed.unwrap_or_else(|| text_of(data.content));
            entries.extend(author(data.source).map(|author| Entry::Prompt { author, text }));
        }
        ("assistant/message", _) => entries.extend(data.blocks.into_iter().filter_map(block)),
        ("tool/call", _) => entries.push(call(data.name, data.input)),
        ("inner/call", _) => entries.extend(data.call.map(|it| call(it.name, it.input))),
        ("child/start", _) => {
            let title = "Given to a subagent";
            entries.push(Entry::Output { title, text: data.task.unwrap_or_default() });
        }
        ("tool/result", _) => {
            let title = if data.is_error { "Error" } else { "Result" };
            entries.push(Entry::Output { title, text: text_of(data.content) });
        }
        ("turn/end", Some(text)) => entries.push(Entry::Output { title: "Error", text }),
        ("compact/end", None) => {
            entries.push(Entry::Note("… earlier context was compacted …".into()));
        }
        _ => {}
    }
    Ok(())
}

fn call(name: Option<String>, input: Option<Box<RawValue>>) -> Entry {
    let input = input.map(|input| input.get().to_owned()).unwrap_or_default();
    Entry::Call { name: name.unwrap_or_default(), input }
}

/// Nobody, for what only the model was meant to read.
fn author(source: Source) -> Option<String> {
    match source {
        Source::User | Source::Shell => Some("You".into()),
        Source::Plugin(name) => Some(format!("Plugin {name}")),
        Source::Instructions(_) | Source::Host | Source::Other(_) => None,
    }
}

fn block(block: Block) -> Option<Entry> {
    match block {
        Block::Reasoning { text } if !text.trim().is_empty() => Some(Entry::Reasoning(text)),
        Block::Text { text } if !text.trim().is_empty() => Some(Entry::Answer(text)),
        _ => None,
    }
}

fn header(step: &Step) -> Entry {
    let now = clock::now() / 1000;
    let bucket = |(phase, ms): (Phase, u64)| format!("{} {}", phase.bucket(), tenths(ms));
    let mut parts: Vec<_> = step.timing.buckets(now).map(bucket).collect();
    parts.extend((step.timing.progress() == Progress::Interrupted).then(|| "Interrupted".into()));
    Entry::Step(Header { timing: parts.join(" · "), spent: step.spent(now) })
}

fn text_of(content: Vec<Part>) -> String {
    let text = |part| match part {
        Part::Text(text) => text,
        Part::Image(_) => "[image]".into(),
        Part::Other(_) => "[content of an unknown kind]".into(),
    };
    content.into_iter().map(text).collect::<Vec<_>>().join("\n\n")
}
