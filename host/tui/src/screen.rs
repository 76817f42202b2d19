//! The screen before it has a session. The user can type, and sees the end of a long log, while the
//! host starts and the session opens.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::stdio::stdin;
use tellin_session::{Clock, Pages, SystemClock};
use tokio::runtime::Handle;
use tokio::task::JoinError;

use crate::app::{App, Effect, Surroundings};
use crate::display::Display;
use crate::mailbox::{Mailbox, Message};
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
    /// Without a session only text is taken, and none after another key.
    pub(crate) held: Vec<Input>,
}

impl Screen {
    /// Takes the terminal over. `history` is the file that keeps earlier prompts across runs, and
    /// `log` that of the session that is about to open.
    pub fn open(
        settings: Settings,
        cwd: PathBuf,
        history: Option<PathBuf>,
        log: &Pages,
    ) -> io::Result<Self> {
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
        // What an inline screen has written cannot be taken back.
        let ending = full.then(|| log.ending()).flatten();
        if ending.inspect(|ending| screen.app.glimpse(ending)).is_some()
            || !screen.app.editor.is_empty()
        {
            screen.draw()?;
        }
        Ok(screen)
    }

    /// Echoes what is typed while `opening` runs. There is no result if the user interrupts.
    pub fn wait_for<T: Send + 'static>(
        &mut self,
        runtime: &Handle,
        opening: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<Option<T>> {
        let (finished, unfinished) = io::pipe()?;
        let opened = runtime.spawn(async move {
            let _unfinished = unfinished;
            opening.await
        });
        loop {
            let sources = [stdin(), self.signals.bell().as_fd(), finished.as_fd()];
            let [key, signalled, is_finished] = terminal::wait(sources, None)?;
            if is_finished {
                return runtime.block_on(opened).map(Some).map_err(|bug| self.report(bug));
            }
            if signalled && !self.read_signals() || key && !self.read_keys()? {
                return Ok(None);
            }
            self.draw()?;
        }
    }

    fn draw(&mut self) -> io::Result<()> {
        self.display.draw(&mut self.app, SystemClock::default().now());
        modes::write(&self.display.take_output())
    }

    /// False if one of them ends the program.
    fn read_signals(&mut self) -> bool {
        let received = self.signals.take();
        self.app.effects.extend(received.suspend.then_some(Effect::Suspend));
        if received.resize {
            self.display.reset(&mut self.app, Size::of_terminal());
        }
        !received.end
    }

    /// False after an interrupt or a hang-up.
    fn read_keys(&mut self) -> io::Result<bool> {
        let burst = terminal::read_burst()?;
        self.take_text(&burst);
        Ok(!burst.is_empty() && !self.held.iter().any(|input| self.app.is_interrupt(input)))
    }

    fn take_text(&mut self, burst: &[u8]) {
        for input in terminal::decode(burst) {
            match input {
                Input::Text(_) if !self.held.iter().any(Input::is_typed) => {
                    self.app.input(input, 0)
                }
                input => self.held.push(input),
            }
        }
    }

    /// While the screen is up, a panic's report is posted to it.
    fn report(&self, bug: JoinError) -> io::Error {
        let posted = self.mailbox.take().into_iter().find_map(|message| match message {
            Message::Panic(report) => Some(report),
            _ => None,
        });
        posted.map_or_else(|| bug.into(), io::Error::other)
    }
}
