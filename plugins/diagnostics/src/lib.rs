//! Tells the model of the errors in each file that it changes. A language server starts with the
//! first change to a file of its kind, and stays alive in the sandbox.

mod advice;
mod server;
mod settings;
mod wire;

use std::cell::Cell;
use std::rc::Rc;

use futures_util::lock::Mutex;
use serde::Deserialize;
use tellin_sdk::hooks::put_off;
use tellin_sdk::{Content, Level, Plugin, Result, ToolCall, files, host, permissions, ui};

use crate::server::{Diagnostic, Server, within};
use crate::settings::Setup;

tellin_sdk::plugin!(init);

/// The longest that a call's result is held back. A server that is still busy goes on.
const PATIENCE_MS: u32 = 20_000;
const LARGEST_FILE: u64 = 1024 * 1024;
const MOST_SHOWN: usize = 20;
const MESSAGE_CHARS: usize = 500;

/// A server that may or may not be running.
struct Slot {
    name: String,
    setup: Setup,
    server: Mutex<Option<Server>>,
    /// How often it has ended since a session was last opened. Closing one ends it too.
    endings: Cell<u32>,
    has_warned: Cell<bool>,
}

fn init(plugin: &mut Plugin) {
    let (setups, mut faults) = settings::read();
    permissions::read(".");
    for (_, setup) in &setups {
        permissions::exec(&setup.command);
        setup.env.get("CLAUDE_PLUGIN_DATA").into_iter().for_each(|data| permissions::write(data));
    }
    let slot = |(name, setup)| {
        let server = Mutex::new(None);
        Rc::new(Slot { name, setup, server, endings: Cell::new(0), has_warned: Cell::new(false) })
    };
    let slots: Vec<_> = setups.into_iter().map(slot).collect();

    let all = slots.clone();
    plugin.on_start(move || {
        all.iter().for_each(|slot| slot.endings.set(0));
        faults.drain(..).try_for_each(|fault| Ok(ui::notice(Level::Warning, &fault)?))
    });
    plugin.transform_result(move |call, mut output| {
        let Some(path) = changed_file(call).filter(|_| !output.is_error) else { return Ok(None) };
        let serving = |slot: &Rc<Slot>| Some((slot.clone(), slot.setup.language_of(&path)?));
        let Some((slot, language)) = slots.iter().find_map(serving) else { return Ok(None) };
        put_off(async move {
            // A transform that fails withholds the result, so a failure only goes to the log.
            let checked = within(PATIENCE_MS, slot.check(&path, &language)).await;
            let checked = checked.unwrap_or_else(|| Err("It is still busy.".into()));
            let found = checked.unwrap_or_else(|error| {
                host::log(Level::Warning, &format!("{}: {path}: {}", slot.name, error.message));
                Vec::new()
            });
            Ok(report(&path, found).map(|report| {
                match output.content.last_mut() {
                    Some(Content::Text(text)) => *text += &format!("\n\n{report}"),
                    _ => output.content.push(Content::Text(report)),
                }
                output
            }))
        })
    });
}

fn changed_file(call: &ToolCall) -> Option<String> {
    #[derive(Deserialize)]
    struct Change {
        path: String,
    }
    ["edit", "write"].contains(&&*call.name).then(|| Some(call.input::<Change>().ok()?.path))?
}

impl Slot {
    async fn check(&self, path: &str, language: &str) -> Result<Vec<Diagnostic>> {
        let mut running = self.server.lock().await;
        let file = files::real_path(path)?;
        if files::stat(&file, true)?.size > LARGEST_FILE {
            return Err("The file is too large.".into());
        }
        let text = String::from_utf8(files::read(&file)?)?;
        if running.take_if(|server| server.has_ended()).is_some() {
            self.endings.set(self.endings.get() + 1);
        }
        let server = match &mut *running {
            Some(server) => server,
            None => running.insert(self.start()?),
        };
        let found = server.check(&file, language, text.trim_start_matches('\u{feff}')).await;
        if found.is_err() && server.has_ended() {
            self.warn(&format!("has ended. {}", server.last_words()));
        }
        found
    }

    fn start(&self) -> Result<Server> {
        if self.endings.get() > self.setup.restarts() {
            return Err("It keeps ending, so it is not started again in this session.".into());
        }
        Server::start(&self.setup).inspect_err(|error| {
            let advice = advice::how_to_install(&self.setup.command);
            self.warn(&format!("cannot start. {} {advice}", error.message));
        })
    }

    fn warn(&self, what: &str) {
        if !self.has_warned.replace(true) {
            ui::notice(Level::Warning, &format!("The language server {} {what}", self.name)).ok();
        }
    }
}

/// Errors, then warnings. Hints are left out.
fn report(path: &str, mut found: Vec<Diagnostic>) -> Option<String> {
    found.retain(|one| one.severity() <= 2);
    found.sort_by_key(Diagnostic::severity);
    let line = |one: &Diagnostic| {
        let start = &one.range.start;
        let message: String = one.message.chars().take(MESSAGE_CHARS).collect();
        format!("\n{}:{} {message}", u64::from(start.line) + 1, u64::from(start.character) + 1)
    };
    let lines: String = found.iter().take(MOST_SHOWN).map(line).collect();
    (!found.is_empty()).then(|| format!("Problems in {path} ({}):{lines}", found.len()))
}
