//! The screen before it has a session. The user can type, and sees the end of a long log, while the
//! host starts and the session opens.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::stdio::stdin;
use tellin_session::{Clock, Pages, SystemClock};
use tokio::runtime::Handle;

use crate::app::{App, Surroundings};
use crate::display::Display;
use crate::mailbox::Mailbox;
use crate::settings::Settings;
use crate::terminal::modes::{self, Modes};
use crate::terminal::{self, Input, Signals, Size};
use crate::theme::Colours;

/// Dropping it restores the terminal.
pub struct Screen {
    pub(crate) settings: Settings,
    pub(crate) mailbox: Mailbox,
    pub(crate) signals: Signals,
    pub(crate) modes: Modes,
    pub(crate) display: Display,
    pub(crate) app: App,
    /// Only text is taken without a session. This begins with the first input that was not.
    pub(crate) held: Vec<Input>,
}

impl Screen {
    /// Takes the terminal over. `history` is the file that keeps earlier prompts across runs.
    pub fn open(settings: Settings, cwd: PathBuf, history: Option<PathBuf>) -> io::Result<Self> {
        crate::check_terminal()?;
        let (mailbox, colours) = (Mailbox::new()?, Colours::from_environment());
        let around = Surroundings { cwd, home: std::env::home_dir(), history, colours };
        let full = !settings.inline;
        let mut screen = Self {
            signals: Signals::watch()?,
            modes: Modes::new(full, full && settings.mouse, settings.title, mailbox.clone()),
            display: Display::new(&settings, &around, Size::of_terminal()),
            app: App::new(&settings, around, &mailbox),
            settings,
            mailbox,
            held: Vec::new(),
        };
        if screen.modes.enter()? {
            // Until now the line discipline turned each Enter into a line feed.
            let as_typed = |byte| if byte == b'\n' { b'\r' } else { byte };
            screen.take_text(&Vec::from_iter(terminal::read_burst()?.into_iter().map(as_typed)));
        }
        Ok(screen)
    }

    /// Echoes what is typed while `opening` runs. `ending` is of the log that it opens.
    pub fn wait_for<T: Send + 'static>(
        &mut self,
        runtime: &Handle,
        ending: Option<Pages>,
        opening: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let (finished, unfinished) = io::pipe()?;
        let opened = runtime.spawn(async move {
            let _unfinished = unfinished;
            opening.await
        });
        // What an inline screen has written cannot be taken back.
        let ending = ending.filter(|_| !self.settings.inline);
        let mut is_worth_drawing = ending.is_some() || !self.app.editor.is_empty();
        ending.inspect(|ending| self.app.glimpse(ending));
        loop {
            if is_worth_drawing {
                self.display.draw(&mut self.app, SystemClock::default().now());
                modes::write(&self.display.take_output())?;
            }
            let [key, is_finished] = terminal::wait([stdin(), finished.as_fd()], None)?;
            let burst = if key && !is_finished { terminal::read_burst()? } else { Vec::new() };
            if burst.is_empty() {
                return Ok(runtime.block_on(opened)?);
            }
            self.take_text(&burst);
            is_worth_drawing = true;
        }
    }

    fn take_text(&mut self, burst: &[u8]) {
        for input in terminal::decode(burst) {
            match input {
                Input::Text(_) if self.held.is_empty() => self.app.input(input, 0),
                input => self.held.push(input),
            }
        }
    }
}
