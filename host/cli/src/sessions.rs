//! `tellin sessions`.

use std::process::ExitCode;

use tellin_events::{Body, Content, Event};
use tellin_session::Place;
use tellin_tools::Collector;
use tellin_tui::SessionPrompts;

use crate::output;
use tellin_app::Folders;
use tellin_app::commands::sessions::date;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List this folder's sessions, newest first
    List {
        /// Of every folder
        #[arg(long)]
        all: bool,
    },
    /// Print a session's conversation
    Show {
        /// The start of its id
        id: String,
        /// Print its events as lines of JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete sessions, with their images, undo data and recalled prompts
    Delete {
        /// The start of each one's id
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    let folders = Folders::find()?;
    let store = folders.sessions();
    match command {
        Command::List { all } => {
            let here = Place::of(&folders.workspace);
            let listed = store.list()?.filter(|listing| *all || listing.place.is(&here));
            let rows = listed.map(|listing| {
                let cells = [
                    Some(listing.id),
                    Some(date(listing.modified)),
                    all.then_some(listing.place.path),
                    Some(listing.title),
                ];
                cells.into_iter().flatten().collect()
            });
            match rows.collect::<Vec<_>>() {
                rows if !rows.is_empty() => output::print(output::table(rows.iter()))?,
                _ if *all => output::warn("There are no sessions yet."),
                _ => output::warn(
                    "There are no sessions in this folder. Add --all for every folder.",
                ),
            }
        }
        Command::Show { id, json } => {
            let mut records = store.read(&store.resolve(id)?)?;
            for event in &mut records {
                let event = &event?;
                let text =
                    if *json { Some(serde_json::to_string(event)?) } else { describe(event) };
                text.map_or(Ok(()), output::print)?;
            }
            records.damaged().iter().for_each(|line| {
                output::warn(format_args!("Line {line} is damaged, and was skipped."))
            });
        }
        Command::Delete { ids } => {
            let ids: Vec<_> = ids.iter().map(|id| store.resolve(id)).collect::<Result<_, _>>()?;
            let mut collector = Collector::new(store.clone());
            let deleted = ids.iter().try_for_each(|id| {
                collector.release(id);
                delete(&folders, id)?;
                anyhow::Ok(output::print(format_args!("Deleted {id}."))?)
            });
            let checkpoints = folders.checkpoints();
            let collected = collector.collect(&checkpoints);
            deleted?;
            collected.map_err(|error| {
                let path = checkpoints.display();
                anyhow::anyhow!("Their checkpoints stay in {path}: {error}. Deleting that folder removes every session's.")
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn delete(folders: &Folders, id: &str) -> anyhow::Result<()> {
    let store = folders.sessions();
    let mut prompts = SessionPrompts::new(id);
    // A log that cannot be read can still be deleted, with the prompts that bear its id.
    for event in store.read(id).into_iter().flatten().map_while(Result::ok) {
        prompts.note(&event);
    }
    store.delete(id)?;
    let history = folders.history_file();
    prompts.forget(&history).map_err(|error| {
        let path = history.display();
        anyhow::anyhow!("Deleted {id}, but its prompts stay in {path}: {error}. Delete that file.")
    })
}

fn describe(event: &Event) -> Option<String> {
    Some(match &event.body {
        Body::UserMessage(message) => format!("You\n{}\n", message.shown()),
        Body::AssistantMessage(reply) => {
            format!("{}\n", format!("Assistant\n{}", reply.text()).trim_end())
        }
        Body::ToolCall(call) => format!("● {}  {}", call.name, call.input),
        Body::ToolResult(result) => format!("{}\n", Content::text_of(&result.content).trim_end()),
        Body::InnerCall(inner) => format!("  ● {}  {}", inner.call.name, inner.call.input),
        Body::ChildStart(child) => format!("  ↳ subagent {} ({})", child.name, child.id),
        Body::ContextRewrite(rewrite) => rewrite.summary() + "\n",
        Body::CompactSummary(_) => "… earlier context was compacted …\n".into(),
        Body::TurnEnd(end) => format!("{}\n", end.error.as_ref()?),
        _ => return None,
    })
}
