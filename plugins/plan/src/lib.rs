//! `/plan` keeps the agent read-only until the user accepts its plan.
//!
//! The model is told in messages, not in the system prompt or the tool list, so that entering and
//! leaving plan mode keeps the provider's prompt cache.

use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::events::{Outcome, TurnEnd};
use tellin_sdk::state::{self, Scope};
use tellin_sdk::{Command, Content, Level, Plugin, Result, Verdict, permissions, ui};

tellin_sdk::plugin!(init);

const KEY: &str = "planning";
const RULES: &str = "Plan mode is on. Investigate, then reply with a short numbered plan and stop. \
    Until the user accepts the plan, commands run as in read-only mode and changes are refused.";
const WAYS_OUT: &str = "/plan accept carries the plan out; /plan off leaves without.";

fn init(plugin: &mut Plugin) {
    permissions::agent();
    let command = Command::new("plan", "Keep the agent read-only until you accept its plan")
        .hint("[task | accept | off]")
        .choices(&[("accept", "Carry the plan out"), ("off", "Leave plan mode")]);
    plugin.command(command, plan);

    plugin.guard(|call, read_only| match read_only || !is_planning()? {
        true => Ok(Verdict::Pass),
        false => {
            Ok(Verdict::Deny(format!("[unless read-only] {} is not read-only. {RULES}", call.name)))
        }
    });
    plugin.on("turn/end", |event| {
        if is_planning()? && event.data::<TurnEnd>()?.outcome == Outcome::Completed {
            ui::notice(Level::Info, WAYS_OUT)?;
        }
        Ok(())
    });
    plugin.on_start(|| show(is_planning()?));
}

/// Speaks before it starts a turn: a returned text would land in the middle of the model's reply.
fn plan(args: &str) -> Result {
    match (&*args.trim().to_ascii_lowercase(), is_planning()?) {
        ("accept" | "off", false) => Err("Plan mode is not on. Start it with /plan.".into()),
        ("accept", true) => {
            set_planning(false)?;
            ui::notice(Level::Info, "Plan accepted.")?;
            tell("I accept the plan, and plan mode is off. Carry it out.", Delivery::Steer)
        }
        ("off", true) => {
            set_planning(false)?;
            tell("Plan mode is off. I have not accepted a plan.", Delivery::Context)?;
            Ok(ui::notice(Level::Info, "Plan mode is off.")?)
        }
        (task, planning) => {
            if !planning {
                set_planning(true)?;
                tell(RULES, Delivery::Context)?;
            }
            ui::notice(
                Level::Info,
                &format!("Plan mode is on: the agent can only read. {WAYS_OUT}"),
            )?;
            if !task.is_empty() {
                tell(args.trim(), Delivery::Steer)?;
            }
            Ok(())
        }
    }
}

fn tell(text: &str, delivery: Delivery) -> Result {
    Ok(agent::send(&[Content::Text(text.into())], delivery)?)
}

fn is_planning() -> Result<bool> {
    Ok(state::get(Scope::Session, KEY)?.unwrap_or(false))
}

fn set_planning(planning: bool) -> Result {
    state::set(Scope::Session, KEY, &planning)?;
    show(planning)
}

fn show(planning: bool) -> Result {
    Ok(ui::footer(KEY, planning.then_some("read-only until accepted"))?)
}
