//! `/status`.

use tellin_agent::Agent;
use tellin_events::Card;
use tellin_tools::Toolbox;

use crate::instructions::Instructions;
use crate::launch::Launch;

pub fn card(
    agent: &Agent,
    launch: &Launch,
    toolbox: &Toolbox,
    instructions: &Instructions,
) -> Card {
    let (session, folders) = (agent.snapshot(), &launch.folders);
    let (model, usage) = (agent.model(), session.usage);
    let or = |text: Option<String>, otherwise: &str| {
        text.filter(|text| !text.is_empty()).unwrap_or(otherwise.into())
    };
    let window = model.as_ref().and_then(|model| model.window).filter(|window| *window > 0);
    let context = match window {
        Some(window) => format!(
            "about {} of {window} tokens ({}%)",
            session.context,
            session.context.saturating_mul(100) / window
        ),
        None => format!("about {} tokens; the window is unknown", session.context),
    };
    let log = match (&session.unsaved, &session.path) {
        (Some(error), _) => format!("not saved: {error}"),
        (None, Some(path)) => folders.short(path),
        (None, None) => "written from the first prompt on".into(),
    };
    let settings: Vec<_> =
        launch.settings.sources.iter().map(|(path, _)| folders.short(path)).collect();
    let tools: Vec<_> = agent.tools().into_iter().map(|tool| tool.name).collect();
    let rows = [
        ("Session", format!("{} {}", session.id, session.name.unwrap_or_default())),
        ("Log", log),
        ("Folder", folders.short(&folders.workspace)),
        ("Model", or(model.map(|model| model.name), "none: choose one with /model")),
        ("Effort", or(agent.effort(), "the provider's default")),
        ("Context", context),
        (
            "Tokens",
            format!("{} in ({} cached), {} out", usage.input, usage.cache_read, usage.output),
        ),
        ("Cost", or(usage.cost.map(|dollars| format!("${dollars:.4}")), "unknown")),
        ("Mode", agent.mode().name().into()),
        ("Sandbox", toolbox.sandbox.state().to_string()),
        ("Tools", tools.join(", ")),
        ("Instructions", or(Some(instructions.in_force(agent).join(", ")), "none")),
        ("Settings", or(Some(settings.join(", ")), "the defaults")),
    ];
    let rows = rows.map(|(name, value)| vec![name.to_owned(), value.trim_end().to_owned()]);
    Card::Table { header: Vec::new(), rows: rows.into() }
}
