//! The signals that the screen handles, delivered through something that its loop can poll.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::{backend::SignalDelivery, exfiltrator::SignalOnly};

#[derive(Default)]
pub(crate) struct Received {
    pub end: bool,
    pub resize: bool,
    pub suspend: bool,
    pub resumed: bool,
}

pub(crate) struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    /// While the terminal is another program's, a request to stop takes effect at once.
    away: Arc<AtomicBool>,
}

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        let watched = [SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGCONT];
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, watched)?;
        let away = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_default(SIGTSTP, away.clone())?;
        Ok(Self { delivery, away })
    }

    /// What to poll for signals.
    pub(crate) fn bell(&self) -> &UnixStream {
        self.delivery.get_read()
    }

    pub(crate) fn take(&mut self) -> Received {
        let mut received = Received::default();
        for signal in self.delivery.pending() {
            match signal {
                SIGWINCH => received.resize = true,
                SIGTSTP => received.suspend = true,
                SIGCONT => received.resumed = true,
                _ => received.end = true,
            }
        }
        received
    }

    /// Runs `work`, during which the keyboard's signals are meant for another program.
    pub(crate) fn while_away<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.away.store(true, Ordering::SeqCst);
        let result = work();
        self.away.store(false, Ordering::SeqCst);
        let ending = self.delivery.pending().filter(|signal| matches!(*signal, SIGTERM | SIGHUP));
        ending.last().map(signal_hook::low_level::raise).transpose()?;
        Ok(result)
    }
}
