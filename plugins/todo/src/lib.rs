//! A task list that the model keeps and the user sees above the editor. It lives in the session's
//! state, so it follows resume, fork and rewind.

use serde::{Deserialize, Serialize};
use tellin_sdk::state::{self, Scope};
use tellin_sdk::{Card, Command, Plugin, Result, Tool, ToolOutput, ui};

tellin_sdk::plugin!(init);

const KEY: &str = "items";
const PANEL_ROWS: usize = 6;

/// Written out because it is sent with every request, where each byte counts.
const SCHEMA: &str = r#"{"type":"object","properties":{"items":{"type":"array","items":{
    "type":"object","properties":{"text":{"type":"string"},
    "status":{"type":"string","enum":["pending","doing","done"]}},"required":["text","status"]}}},
    "required":["items"]}"#;

#[derive(Deserialize)]
struct Input {
    items: Vec<Item>,
}

#[derive(Deserialize, Serialize)]
struct Item {
    text: String,
    status: Status,
}

#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pending,
    Doing,
    Done,
}

fn init(plugin: &mut Plugin) {
    let tool =
        Tool::new("todo", "Replace your task list, which the user sees. For multi-step work.");
    plugin.tool_with_schema(tool.read_only(), SCHEMA, |Input { items }| {
        save(&items)?;
        let status = progress(&items);
        let card = Some(Card::Text(checklist(&items)));
        Ok(ToolOutput { card, status: Some(status.clone()), ..status.into() })
    });

    let command = Command::new("todo", "Show the agent's task list").hint("[clear]");
    plugin.command(command.choices(&[("clear", "Empty the list")]), |args| match args.trim() {
        "" => Ok(checklist(&load()?)),
        "clear" => save(&[]).map(|()| checklist(&[])),
        _ => Err("Use /todo or /todo clear.".into()),
    });

    plugin.on_start(|| show(&load()?));
}

fn load() -> Result<Vec<Item>> {
    Ok(state::get(Scope::Session, KEY)?.unwrap_or_default())
}

fn save(items: &[Item]) -> Result {
    state::set(Scope::Session, KEY, &items)?;
    show(items)
}

/// The panel holds what comes next, and goes away when all is done.
fn show(items: &[Item]) -> Result {
    let panel = items.iter().position(|item| item.status != Status::Done).map(|next| {
        let first = next.min(items.len().saturating_sub(PANEL_ROWS));
        let rows = &items[first..items.len().min(first + PANEL_ROWS)];
        Card::Text(format!("{}\n{}", progress(items), checklist(rows)))
    });
    Ok(ui::panel(KEY, panel.as_ref())?)
}

fn progress(items: &[Item]) -> String {
    let done = items.iter().filter(|item| item.status == Status::Done).count();
    format!("{done} of {} done", items.len())
}

fn checklist(items: &[Item]) -> String {
    if items.is_empty() {
        return "The task list is empty.".into();
    }
    let line = |item: &Item| {
        let mark = match item.status {
            Status::Pending => ' ',
            Status::Doing => '>',
            Status::Done => 'x',
        };
        format!("[{mark}] {}", item.text.replace('\n', " "))
    };
    items.iter().map(line).collect::<Vec<_>>().join("\n")
}
