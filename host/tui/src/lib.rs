//! tellin's terminal front end: the only crate that knows ratatui and crossterm.
//!
//! Events become `transcript` cells and `status`; cells lay their text out as a `document` of
//! sanitised `text` rows; `app` routes keys and puts frames together; `display` and `terminal`
//! send what changed; and `run` is the one loop that joins them to the agent.

mod app;
mod backlog;
mod commands;
mod completion;
mod dialog;
mod display;
mod document;
mod editor;
mod external;
mod footer;
mod images;
mod keys;
mod list;
mod mailbox;
mod run;
mod screen;
mod settings;
mod status;
mod terminal;
mod text;
mod theme;
mod transcript;

use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::time::SystemTime;

use tellin_agent::{Registrar, Seat, Session};

pub use editor::SessionPrompts;
pub use keys::{Action, Chord};
pub use screen::Screen;
pub use settings::{Notify, Settings, StatusLine, Theme, ToolOutput};
pub use theme::{Colour, Role};

/// Work that may ask the user something.
pub type Errand = Pin<Box<dyn Future<Output = ()> + Send>>;

/// What the start screen tells besides the model and the sandbox.
#[derive(Default)]
pub struct Overview {
    /// Such as `AGENTS.md` and `2 skills`.
    pub loaded: Vec<String>,
    /// The latest sessions of this folder: when each was last used, and its title.
    pub recent: Vec<(SystemTime, String)>,
}

pub type Survey = Box<dyn Fn(Session) -> Pin<Box<dyn Future<Output = Overview> + Send>>>;

#[derive(Default)]
pub struct Options {
    /// Runs when the user asks to leave. The screen stays until it ends, or they ask again.
    pub before_leaving: Option<Errand>,
    /// Awaited in the background for each session that shows the start screen.
    pub survey: Option<Survey>,
}

/// Why the front end returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    /// By Ctrl+C, a signal or a hang-up.
    Interrupted,
}

impl Exit {
    /// The process's exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Interrupted => 130,
        }
    }
}

/// Fails with [`io::ErrorKind::Unsupported`], and what to run instead, where [`run`] cannot draw.
pub fn check_terminal() -> io::Result<()> {
    let problem = if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        "tellin's screen needs a terminal."
    } else if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        "tellin's screen cannot be drawn with TERM=dumb."
    } else {
        return Ok(());
    };
    let advice = "Run tellin -p \"PROMPT\" for plain output, and add -c to carry on a session.";
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("{problem} {advice}")))
}

/// Runs the front end on this thread until the user leaves. The terminal is restored on every way
/// out. Its commands are registered with `registrar`. The host is left running, for the caller
/// to shut down.
pub fn run(
    screen: Screen,
    seat: Seat,
    registrar: &Registrar,
    runtime: tokio::runtime::Handle,
    options: Options,
) -> io::Result<Exit> {
    run::Frontend::run(screen, seat, registrar, runtime, options)
}

/// Property tests that try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
