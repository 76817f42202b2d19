//! `task` hands work to a subagent with a fresh context, and `/agents` shows what each has done.

mod kinds;
mod listing;

use serde::Deserialize;
use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::children::{self, Assignment, Report};
use tellin_sdk::{
    Card, Command, Content, Plugin, Result, Tool, ToolKind, ToolOutput, later, permissions,
    session, task,
};

tellin_sdk::plugin!(init);

const DESCRIPTION: &str = "Hand a self-contained job to a subagent, and get only its final answer. \
    It sees nothing of this conversation, so say all that it needs, and what to report. Use it for \
    broad searches and independent work; calls in one reply run at once.";
const SCHEMA: &str = r#"{"type":"object","properties":{"prompt":{"type":"string"},
    "agent":{"type":"string","description":"explorer (read-only), or worker (the default)"},
    "background":{"type":"boolean","description":"Return now; its answer comes as a message"}},
    "required":["prompt"]}"#;

#[derive(Deserialize)]
struct Input {
    prompt: String,
    agent: Option<String>,
    #[serde(default)]
    background: bool,
}

/// `[plugins.task.settings]`, for each subagent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Budget {
    max_steps: Option<u32>,
    max_cost: Option<f64>,
}

fn init(plugin: &mut Plugin) {
    permissions::agent();
    // To list what each subagent was asked.
    permissions::session();
    let tool = Tool::new("task", DESCRIPTION).delegates(true).subject(ToolKind::Other, &["prompt"]);
    plugin.async_tool(tool, SCHEMA, run);
    let command = Command::new("agents", "Open a subagent's transcript").hint("[number]");
    plugin.async_command(command, listing::agents);
}

async fn run(Input { prompt, agent, background }: Input) -> Result<ToolOutput> {
    let Budget { max_steps, max_cost } = tellin_sdk::settings()?;
    // A subagent ends with its answer, so it could not hear of its own.
    let background = background && children::depth() == 0;
    let kind = kinds::named(agent.as_deref().unwrap_or_default())?;
    let assignment = Assignment { prompt, max_steps, max_cost, background, ..kind };
    if !background {
        return Ok(output(later::child(&assignment).await?));
    }
    let started = children::start_child(&assignment)?;
    let child = task::Task::new(Ok(started), children::finish_child);
    let session = session::info()?.id;
    task::spawn(async move {
        let report = child.await?;
        // It ends with its session, and the next one has not heard of it.
        if session::info()?.id == session { announce(&assignment, report) } else { Ok(()) }
    });
    let text = "It runs in the background. Its answer will come as a message: go on with other \
        work, or end your turn.";
    let card = Some(Card::Text(String::new()));
    Ok(ToolOutput { card, status: Some("in the background".into()), ..String::from(text).into() })
}

fn output(report: Report) -> ToolOutput {
    let is_error = report.outcome != "completed";
    let text = words_of(report);
    let card = (!is_error).then(|| Card::Markdown(text.clone()));
    ToolOutput { is_error, card, ..text.into() }
}

fn words_of(Report { text, error, outcome, .. }: Report) -> String {
    match (&*outcome, text.is_empty()) {
        ("completed", false) => text,
        ("completed", true) => "The subagent finished, and said nothing.".into(),
        (_, is_silent) => {
            let cause = error.unwrap_or_else(|| format!("It was {outcome}."));
            let last = if is_silent { String::new() } else { format!("\nIts last words: {text}") };
            format!("The subagent did not finish. {cause} What it changed stays changed.{last}")
        }
    }
}

/// One that the user stopped must not set the agent to work again.
fn announce(assignment: &Assignment, report: Report) -> Result {
    let was_stopped = report.outcome == "cancelled";
    let job = assignment.prompt.lines().next().unwrap_or_default();
    let job = &job[..job.floor_char_boundary(100)];
    let text =
        format!("The background task \"{job}\" has ended.\n{}", later::quoted(&words_of(report)));
    // As context it waits for the model even if the running turn is cancelled or fails.
    agent::send(&[Content::Text(text)], Delivery::Context)?;
    if !was_stopped {
        agent::send(&[Content::Text("Go on, with that report.".into())], Delivery::Steer)?;
    }
    Ok(())
}
