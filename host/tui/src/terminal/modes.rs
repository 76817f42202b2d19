//! Puts the terminal in the modes that the screen needs, and takes it out again on every way out.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::mailbox::{Mailbox, Message};

pub(crate) const PROGRESS_ON: &str = "\x1b]9;4;3\x1b\\";
pub(crate) const PROGRESS_OFF: &str = "\x1b]9;4;0\x1b\\";

/// Each mode's way in and way out.
type Mode = (&'static str, &'static str);

const ALTERNATE_SCREEN: Mode = ("\x1b[?1049h\x1b[?7l", "\x1b[?7h\x1b[?1049l");
const MOUSE: Mode = ("\x1b[?1002h\x1b[?1006h", "\x1b[?1006l\x1b[?1002l");
const SAVED_TITLE: Mode = ("\x1b[22;0t", "\x1b]2;\x1b\\\x1b[23;0t");
/// Unambiguous keys with their alternates. Releases are never asked for.
const ENHANCED_KEYS: Mode = ("\x1b[>5u", "\x1b[<u");
const FOCUS: Mode = ("\x1b[?1004h", "\x1b[?1004l");
/// Reports of a change between light and dark.
const SCHEME: Mode = ("\x1b[?2031h", "\x1b[?2031l");
const PASTE: Mode = ("\x1b[?2004h", "\x1b[?2004l");

/// Dropping it restores the terminal.
pub(crate) struct Modes {
    modes: Vec<Mode>,
    /// What undoes the modes, while they are set. The panic hook shares it.
    undo: Arc<Mutex<Option<String>>>,
}

impl Modes {
    /// Also routes panics: the screen's own restores the terminal first, and another thread's is
    /// posted to `mailbox`, as it would otherwise be scribbled over the screen.
    pub(crate) fn new(full_screen: bool, mouse: bool, title: bool, mailbox: Mailbox) -> Self {
        let optional = [(full_screen, ALTERNATE_SCREEN), (mouse, MOUSE), (title, SAVED_TITLE)];
        let optional = optional.into_iter().filter_map(|(wanted, mode)| wanted.then_some(mode));
        let modes = optional.chain([ENHANCED_KEYS, FOCUS, SCHEME, PASTE]).collect();

        let undo = Arc::new(Mutex::new(None));
        let (shared, screen) = (undo.clone(), std::thread::current().id());
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == screen {
                restore(&shared);
            }
            let is_on_screen = shared.lock().is_some();
            if is_on_screen {
                mailbox.post(Message::Panic(tellin_base::diagnostics::report(panic)))
            } else {
                report(panic)
            }
        }));
        Self { modes, undo }
    }

    /// Keys typed before this are kept. Tells whether there are any.
    pub(crate) fn enter(&self) -> io::Result<bool> {
        let undo: String = self.modes.iter().rev().map(|mode| mode.1).collect();
        crossterm::terminal::enable_raw_mode()?;
        *self.undo.lock() = Some(format!("\x1b[?2026l\x1b[0m{PROGRESS_OFF}{undo}\x1b[?25h"));
        let [typed_ahead] = super::wait([rustix::stdio::stdin()], Some(Default::default()))?;
        write(&self.modes.iter().map(|mode| mode.0).collect::<String>())?;
        Ok(typed_ahead)
    }

    pub(crate) fn leave(&self) {
        restore(&self.undo);
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        self.leave();
    }
}

fn restore(undo: &Mutex<Option<String>>) {
    // Either fails only if the terminal is gone.
    if let Some(undo) = undo.lock().take() {
        let _ = write(&undo);
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

/// Sends `output` in one write where the terminal takes it, which `Stdout`'s line buffer would not.
pub(crate) fn write(output: &str) -> io::Result<()> {
    let mut rest = output.as_bytes();
    while !rest.is_empty() {
        let write = || rustix::io::write(rustix::stdio::stdout(), rest);
        rest = &rest[rustix::io::retry_on_intr(write)?..];
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tellin_testkit::Home;

    use super::*;

    #[test]
    fn a_panic_restores_the_terminal_before_it_is_reported() {
        const IN_CHILD: &str = "TELLIN_TEST_PANIC";
        if std::env::var_os(IN_CHILD).is_some() {
            let modes = Modes::new(true, true, true, Mailbox::new().unwrap());
            modes.enter().unwrap();
            // As in an abort, no destructor helps.
            std::mem::forget(modes);
            panic!("on purpose");
        }
        let mut home = Home::new();
        let args = ["a_panic_restores_the_terminal", "--nocapture"];
        let mut pty = home.set(IN_CHILD, "1").spawn(std::env::current_exe().unwrap(), &args);
        assert!(!pty.wait_exit().success());
        pty.wait_bytes("\x1b[?1049h", 0);
        assert!(pty.screen().contains("on purpose") && pty.is_cooked());
        assert!(!pty.terminal().alternate_screen() && !pty.terminal().bracketed_paste());
    }
}
