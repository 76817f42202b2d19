//! The choices that an editor shows beside the prompt: mode, model and effort.

use agent_client_protocol_schema::v1::{self as acp, SessionConfigOptionCategory as Category};
use tellin_agent::Session;
use tellin_events::Mode;

pub(crate) const MODE: &str = "mode";
pub(crate) const MODEL: &str = "model";
pub(crate) const EFFORT: &str = "effort";
/// Leaves the effort to the provider.
pub(crate) const DEFAULT_EFFORT: &str = "default";

/// The mode alone, for editors that predate options.
pub(crate) fn modes(session: &Session) -> acp::SessionModeState {
    let modes = Mode::ALL.map(|mode| acp::SessionMode::new(mode.name(), mode.name()));
    acp::SessionModeState::new(session.mode().name(), modes.into())
}

pub(crate) fn all(session: &Session, models: &[String]) -> Vec<acp::SessionConfigOption> {
    let modes = Mode::ALL.map(|mode| mode.name().to_owned());
    let mut options = vec![select(MODE, "Mode", Category::Mode, session.mode().name(), &modes)];
    let Some(model) = session.model() else { return options };
    options.push(select(MODEL, "Model", Category::Model, &model.name, models));
    if !model.efforts.is_empty() {
        let efforts = [&[DEFAULT_EFFORT.to_owned()], &model.efforts[..]].concat();
        let current = session.effort().unwrap_or(DEFAULT_EFFORT.to_owned());
        options.push(select(EFFORT, "Effort", Category::ThoughtLevel, &current, &efforts));
    }
    options
}

/// The current value is always among those offered.
fn select(
    id: &'static str,
    name: &str,
    category: Category,
    current: &str,
    values: &[String],
) -> acp::SessionConfigOption {
    let unlisted = (!values.iter().any(|value| value == current)).then_some(current);
    let values = unlisted.into_iter().chain(values.iter().map(String::as_str));
    let values: Vec<_> =
        values.map(|value| acp::SessionConfigSelectOption::new(value.to_owned(), value)).collect();
    acp::SessionConfigOption::select(id, name, current.to_owned(), values).category(category)
}
