//! `/status`.

use tellin_agent::Session;
use tellin_events::Card;
use tellin_tools::Toolbox;

use crate::launch::Launch;

pub(super) fn card(
    session: &Session,
    launch: &Launch,
    toolbox: &Toolbox,
    instructions: &[String],
) -> Card {
    let (state, folders) = (session.snapshot(), &launch.folders);
    let (model, usage) = (session.model(), state.usage);
    let or = |text: Option<String>, otherwise: &str| {
        text.filter(|text| !text.is_empty()).unwrap_or(otherwise.into())
    };
    let window = model.as_ref().and_then(|model| model.window).filter(|window| *window > 0);
    let context = match window {
        Some(window) => format!(
            "about {} of {window} tokens ({}%)",
            state.context,
            state.context.saturating_mul(100) / window
        ),
        None => format!("about {} tokens; the window is unknown", state.context),
    };
    let log = match (&state.unsaved, &state.path) {
        (Some(error), _) => format!("not saved: {error}"),
        (None, Some(path)) => folders.short(path),
        (None, None) => "written from the first prompt on".into(),
    };
    let settings: Vec<_> =
        launch.settings.sources.iter().map(|(path, _)| folders.short(path)).collect();
    let tools: Vec<_> =
        session.tools().into_iter().filter(|tool| tool.active).map(|tool| tool.spec.name).collect();
    let rows = [
        ("Session", format!("{} {}", session.id(), state.name.unwrap_or_default())),
        ("Log", log),
        ("Folder", folders.short(&folders.workspace)),
        ("Model", or(model.map(|model| model.name), "none: choose one with /model")),
        ("Effort", or(session.effort(), "the provider's default")),
        ("Context", context),
        (
            "Tokens",
            format!("{} in ({} cached), {} out", usage.input, usage.cache_read, usage.output),
        ),
        ("Cost", or(usage.cost.map(|dollars| format!("${dollars:.4}")), "unknown")),
        ("Mode", session.mode().name().into()),
        ("Sandbox", toolbox.sandbox.state().to_string()),
        ("Tools", tools.join(", ")),
        ("Instructions", or(Some(instructions.join(", ")), "none")),
        ("Settings", or(Some(settings.join(", ")), "the defaults")),
    ];
    let rows = rows.map(|(name, value)| vec![name.to_owned(), value.trim_end().to_owned()]);
    Card::Table { header: Vec::new(), rows: rows.into() }
}
