//! The one loop. It sleeps until a key, a signal, a message or a frame that the app asked for.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Signal, kill_current_process_group};
use rustix::stdio::stdin;
use tellin_agent::{Registrar, Seat};
use tellin_session::Clock;
use tokio::runtime::Handle;

use crate::app::{App, Effect};
use crate::completion::Request;
use crate::display::Display;
use crate::mailbox::{Mailbox, Message, Visited, Visitor};
use crate::settings::{Notify, Settings};
use crate::terminal::modes::{self, Modes};
use crate::terminal::{self, Input, Signals, Size};
use crate::text::Row;
use crate::{Errand, Exit, Options, Screen, Survey, commands, external, images, theme};

/// Messages are gathered for this long after a frame that showed some.
const GATHERING: Duration = Duration::from_millis(16);
/// An inline screen is redrawn once a resize has rested for this long. tmux reports a new size up
/// to 250 ms after rewrapping to it, and a frame drawn meanwhile would land on the wrong rows.
const RESIZE_REST: Duration = Duration::from_millis(300);
/// Whether keys are enhanced, and what the terminal is. Nothing waits for the answers.
const QUERIES: &str = "\x1b[?u\x1b[c";

pub(crate) struct Frontend {
    seat: Seat,
    clock: Arc<dyn Clock>,
    runtime: Handle,
    settings: Settings,
    mailbox: Mailbox,
    signals: Signals,
    modes: Modes,
    display: Display,
    app: App,
    /// No message is read before this.
    gather_until: Instant,
    /// Nothing is drawn before this.
    resize_until: Option<Instant>,
    before_leaving: Option<Errand>,
    survey: Option<Survey>,
    visits: Arc<AtomicU64>,
}

impl Frontend {
    pub(crate) fn run(
        screen: Screen,
        seat: Seat,
        registrar: &Registrar,
        runtime: Handle,
        Options { before_leaving, survey }: Options,
    ) -> io::Result<Exit> {
        let Screen { settings, mailbox, signals, modes, display, app, held } = screen;
        let frontend = Self {
            clock: seat.session().clock().clone(),
            seat,
            runtime,
            settings,
            mailbox,
            signals,
            modes,
            display,
            app,
            gather_until: Instant::now(),
            resize_until: None,
            before_leaving,
            survey,
            visits: Arc::default(),
        };
        frontend.attend(registrar, held)
    }

    fn attend(mut self, registrar: &Registrar, held: Vec<Input>) -> io::Result<Exit> {
        commands::register(registrar, &self.mailbox);
        self.seat.subscribe(Arc::new(self.mailbox.clone()));
        self.read_messages();
        self.take_input(held);
        self.display.ask_background();
        self.display.painter.output.push_str(QUERIES);
        let exit = self.serve();
        self.finish();
        match exit {
            // Writing to a terminal that has hung up fails so.
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => {
                Ok(Exit::Interrupted)
            }
            exit => exit,
        }
    }

    fn serve(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.perform_effects()? {
                return Ok(exit);
            }
            let timeout = self.draw()?;
            let gathering = self.gather_until.checked_duration_since(Instant::now());
            let (signal, message) = (self.signals.bell().as_fd(), self.mailbox.bell().as_fd());
            let [key, signalled, posted] = match gathering {
                None => terminal::wait([stdin(), signal, message], timeout)?,
                Some(left) => {
                    let timeout = timeout.map_or(left, |timeout| timeout.min(left));
                    let [key, signalled] = terminal::wait([stdin(), signal], Some(timeout))?;
                    [key, signalled, Instant::now() >= self.gather_until]
                }
            };
            if signalled && !self.read_signals()? || key && !self.read_keys()? {
                return Ok(Exit::Interrupted);
            }
            // A key's echo never waits for a stream's layout, unless keys come without pause.
            let is_overdue = || self.gather_until.elapsed() > GATHERING;
            if posted && (!key || is_overdue()) {
                self.read_messages();
            }
        }
    }

    /// Draws a frame, and tells how soon the next is due if nothing happens.
    fn draw(&mut self) -> io::Result<Option<Duration>> {
        if let Some(until) = self.resize_until {
            if let Some(left) = until.checked_duration_since(Instant::now()) {
                return Ok(Some(left));
            }
            self.resize_until = None;
            self.display.reset(&mut self.app, Size::of_terminal());
        }
        // The signal may lag behind a resize, and an inline frame for the old size does harm.
        if self.settings.inline && Size::of_terminal() != self.display.size {
            self.resize_until = Some(Instant::now() + RESIZE_REST);
            return Ok(Some(RESIZE_REST));
        }
        let now = self.clock.now();
        let backlog = self.display.draw(&mut self.app, now);
        modes::write(&self.display.take_output())?;
        let next = if backlog { Some(now) } else { self.app.next_frame(now) };
        Ok(next.map(|at| Duration::from_millis((at - now).unsigned_abs())))
    }

    fn read_messages(&mut self) {
        let messages = self.mailbox.take();
        if !messages.is_empty() {
            self.gather_until = Instant::now() + GATHERING;
        }
        for mut message in messages {
            let is_opening = matches!(message, Message::Replay(_));
            if let Message::Replay(opening) = &mut message {
                opening.name = self.seat.session().snapshot().name;
            }
            self.app.receive(message);
            if is_opening
                && !self.app.has_conversation()
                && let Some(survey) = &self.survey
            {
                let overview = survey(self.seat.session());
                self.post_later(async move { Message::Overview(overview.await) });
            }
        }
    }

    /// False if the terminal has hung up.
    fn read_keys(&mut self) -> io::Result<bool> {
        let burst = terminal::read_burst()?;
        self.take_input(terminal::decode(&burst));
        Ok(!burst.is_empty())
    }

    fn take_input(&mut self, inputs: Vec<Input>) {
        for input in inputs {
            // Of the terminals that answer, xterm and the Linux console cut lines instead.
            if input == Input::Identified {
                let is_console = std::env::var_os("TERM").is_some_and(|name| name == "linux");
                let is_xterm = std::env::var_os("XTERM_VERSION").is_some();
                self.display.reflows =
                    std::env::var_os("TMUX").is_some() || !is_console && !is_xterm;
            }
            self.display.hear(&input, &mut self.app);
            self.app.input(input, self.clock.now());
        }
    }

    /// False if one of them ends the program.
    fn read_signals(&mut self) -> io::Result<bool> {
        let received = self.signals.take();
        if received.suspend {
            self.app.effects.push(Effect::Suspend);
        } else if received.resumed {
            // Something stopped the process behind its back, and the shell has had the terminal.
            self.away(|| ())?;
        }
        if received.resize {
            let rest = if self.settings.inline { RESIZE_REST } else { Duration::ZERO };
            self.resize_until = Some(Instant::now() + rest);
        }
        Ok(!received.end)
    }

    fn perform_effects(&mut self) -> io::Result<Option<Exit>> {
        for effect in std::mem::take(&mut self.app.effects) {
            let painter = &mut self.display.painter;
            match effect {
                Effect::Enter(line, delivery) => self.seat.enter(line, delivery),
                Effect::Cancel => self.seat.cancel(),
                Effect::Withdraw => self.seat.withdraw(),
                Effect::Answer(id, answer) => self.seat.session().answer(id, answer),
                Effect::Visit(child) => self.visit(&child),
                Effect::CycleEffort => self.seat.session().cycle_effort(),
                Effect::Complete(request) => self.complete(request),
                Effect::Copy(text) => {
                    painter.control(format_args!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)));
                }
                Effect::PasteImage => {
                    self.post_later(async { Message::Image(images::from_clipboard().await) })
                }
                Effect::Notify(text) => match self.settings.notify {
                    Notify::Bell => painter.output.push('\x07'),
                    Notify::Desktop => painter.control(format_args!("\x1b]9;tellin: {text}\x1b\\")),
                    Notify::Off => {}
                },
                Effect::Announce(_) if self.settings.notify == Notify::Off => {}
                Effect::Announce(text) => {
                    let row = Row::new(&text, theme::PLAIN);
                    painter.control(format_args!("\x1b]9;tellin: {}\x1b\\", row.text()));
                    if self.settings.notify == Notify::Bell {
                        painter.output.push('\x07');
                    }
                }
                Effect::EditExternally => self.edit_externally()?,
                Effect::Suspend => self.away(|| kill_current_process_group(Signal::TSTP))??,
                Effect::Redraw => self.resize_until = Some(Instant::now()),
                Effect::Clear => self.display.clear(),
                Effect::Exit(exit) => {
                    let Some(errand) = self.before_leaving.take() else { return Ok(Some(exit)) };
                    self.post_later(async move {
                        errand.await;
                        Message::Exit(exit)
                    });
                }
            }
        }
        Ok(None)
    }

    fn visit(&mut self, child: &str) {
        let number = self.visits.fetch_add(1, Ordering::Relaxed) + 1;
        match self.seat.session().child_log(child) {
            Ok((_, Some(running))) if !self.settings.inline => {
                let visitor =
                    Visitor { mailbox: self.mailbox.clone(), number, latest: self.visits.clone() };
                running.subscribe(Arc::new(visitor));
            }
            Ok((pages, _)) => {
                self.app.receive(Message::Visited(number, Visited::Opened(pages, u64::MAX)))
            }
            Err(error) => self.app.notice(error.into()),
        }
    }

    fn post_later(&self, message: impl Future<Output = Message> + Send + 'static) {
        let mailbox = self.mailbox.clone();
        self.runtime.spawn(async move { mailbox.post(message.await) });
    }

    fn complete(&self, request: Request) {
        let (session, mailbox) = (self.seat.session(), self.mailbox.clone());
        self.runtime.spawn(async move {
            if let Request::Arguments { command, typed } | Request::Word { command, typed } =
                &request
            {
                let candidates = session.complete(command, typed).await;
                mailbox.post(Message::Candidates(request, candidates));
            }
        });
    }

    fn edit_externally(&mut self) -> io::Result<()> {
        let draft = self.app.text_to_edit().expanded();
        match self.away(|| external::edit(&draft))? {
            Ok(edited) if edited == draft => {}
            Ok(edited) => self.app.text_to_edit().set(&edited),
            Err(error) => self.app.notice(format!(
                "The draft is unchanged: {error}. Set EDITOR to the editor that you want."
            )),
        }
        Ok(())
    }

    /// Gives the terminal back for as long as `work` takes.
    fn away<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.display.reset(&mut self.app, Size::of_terminal());
        modes::write(&self.display.take_output())?;
        self.modes.leave();
        self.display.forget_modes();
        let result = self.signals.while_away(work)?;
        self.modes.enter()?;
        self.display.size = Size::of_terminal();
        Ok(result)
    }

    /// Restores the terminal, and leaves on it the last answer and the way back.
    fn finish(mut self) {
        self.read_messages();
        self.display.close(&mut self.app);
        // After a hang-up there is nobody to write to.
        let _ = modes::write(&self.display.take_output());
        self.modes.leave();

        let width = self.display.size.columns;
        let answer = if self.settings.inline { Vec::new() } else { self.app.last_answer(width) };
        self.display.painter.print(answer.iter().map(|row| &**row), width);
        let session = self.seat.session();
        if session.snapshot().path.is_some() && self.app.has_conversation() {
            let command = format!("tellin -r {}", session.id());
            let hint = Row::new("To resume: ", theme::DIM).with(&command, theme::PLAIN);
            self.display.painter.print(&[Row::default(), hint], usize::MAX);
        }
        let _ = modes::write(&self.display.painter.output);
    }
}
