//! A pseudo-terminal for a program that is typed into, such as a REPL or a debugger.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, Winsize};
use tellin_base::{Result, error};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

/// Wide, so that programs seldom wrap a line.
const SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
/// A terminal that gathers lines drops, in silence, whatever is past this.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
const PATIENCE: Duration = Duration::from_secs(5);

/// The way to type into a program's terminal.
pub struct Keyboard(pipe::Sender);

/// What the program prints, the way to type, and the program's own end.
pub(crate) fn open_terminal() -> io::Result<(pipe::Receiver, Keyboard, OwnedFd)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    termios::tcsetwinsize(&theirs, SIZE)?;
    let mut settings = termios::tcgetattr(&theirs)?;
    settings.output_modes.remove(OutputModes::ONLCR);
    termios::tcsetattr(&theirs, OptionalActions::Now, &settings)?;

    rustix::io::ioctl_fionbio(&ours, true)?;
    let keyboard = Keyboard(pipe::Sender::from_owned_fd_unchecked(ours.try_clone()?)?);
    Ok((pipe::Receiver::from_owned_fd_unchecked(ours)?, keyboard, theirs))
}

impl Keyboard {
    pub async fn type_text(&mut self, text: &str) -> Result<()> {
        let settings = termios::tcgetattr(&self.0);
        let gathers_lines = settings.is_ok_and(|now| now.local_modes.contains(LocalModes::ICANON));
        if gathers_lines && text.split('\n').any(|line| line.len() > LONGEST_LINE) {
            return Err(error!(
                "Nothing was typed: this terminal takes lines of up to {LONGEST_LINE} bytes. \
                 Use shorter lines, or a file."
            ));
        }
        match tokio::time::timeout(PATIENCE, self.0.write_all(text.as_bytes())).await {
            Ok(written) => written.map_err(|error| error!("Cannot type into the job: {error}.")),
            Err(_) => Err(error!("Only a part was typed: the job is not reading its input.")),
        }
    }
}
