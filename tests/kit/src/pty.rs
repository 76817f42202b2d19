//! Runs a program on a pseudo-terminal, as a user's terminal would.
//!
//! A reader thread only timestamps the output. Emulation happens in the caller's thread, and a
//! wait returns when the deciding bytes *arrived*, so it stays out of a benchmark's figures.
//! No query is answered, unless the terminal is [`Pty::answering`].

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

/// How long a wait lasts before the test fails. Generous, for loaded machines.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a dark terminal with the kitty keyboard protocol says at a program's start.
const ANSWERS: [(&str, &str); 8] = [
    ("\x1b[6n", "\x1b[1;1R"),
    ("\x1b[?u", "\x1b[?0u"),
    ("\x1b[c", "\x1b[?62;22c"),
    ("\x1b[0c", "\x1b[?62;22c"),
    ("\x1b[16t", "\x1b[6;16;8t"),
    ("\x1b[?996n", "\x1b[?997;1n"),
    ("\x1b]10;?", "\x1b]10;rgb:dddd/dddd/dddd\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
];

/// A temporary `TELLIN_HOME`, `HOME` and project folder, and the whole environment to run in.
pub struct Home {
    root: TempDir,
    env: Vec<(OsString, OsString)>,
}

impl Default for Home {
    fn default() -> Self {
        Self::new()
    }
}

impl Home {
    pub fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    /// A home inside `folder`, for tests to which the system's temporary folder is special.
    pub fn under(folder: &Path) -> Self {
        let root = TempDir::new_in(folder.canonicalize().unwrap()).unwrap();
        let mut home = Self { root, env: Vec::new() };
        for folder in [home.tellin(), home.user(), home.project()] {
            std::fs::create_dir(folder).unwrap();
        }
        home.set("TELLIN_HOME", home.tellin()).set("PATH", "/usr/local/bin:/usr/bin:/bin");
        home.set("HOME", home.user()).set("SHELL", "/bin/sh").set("LANG", "C.UTF-8");
        home.set("TERM", "xterm-256color").set("COLORTERM", "truecolor").set("TZ", "UTC");
        home.share_compiled_plugins();
        home
    }

    /// Compiling the bundled plugins afresh would take each test a second or more.
    fn share_compiled_plugins(&self) {
        let shared = std::env::current_exe().unwrap().with_file_name("compiled-plugins");
        let cache = self.tellin().join("cache");
        for folder in [&shared, &cache] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(shared, cache.join("plugins")).unwrap();
    }

    /// Leaves this home with no compiled plugins.
    pub fn empty_cache(&self) {
        let cache = self.tellin().join("cache");
        if cache.exists() {
            std::fs::remove_dir_all(cache).unwrap();
        }
    }

    /// `TELLIN_HOME`.
    pub fn tellin(&self) -> PathBuf {
        self.root.path().join("tellin")
    }

    /// `HOME`.
    pub fn user(&self) -> PathBuf {
        self.root.path().join("user")
    }

    /// The folder that programs start in.
    pub fn project(&self) -> PathBuf {
        self.root.path().join("project")
    }

    /// Sets an environment variable for every later run.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Writes `config.toml`.
    pub fn configure(&self, toml: &str) {
        std::fs::write(self.tellin().join("config.toml"), toml).unwrap();
    }

    /// Writes a file, and its folders, at a path relative to the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// `program` in this home's project and environment, without a terminal.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned()).current_dir(self.project());
        command
    }

    /// Starts `program` on a terminal of 100 columns and 30 rows.
    pub fn spawn(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Pty {
        Pty::spawn(self.command(program).args(args), 100, 30)
    }
}

#[derive(Default)]
struct Output {
    raw: Vec<u8>,
    /// For each read, its time and the length of `raw` after it.
    arrivals: Vec<(Instant, usize)>,
    closed: bool,
}

type Keyboard = Arc<Mutex<Box<dyn Write + Send>>>;

/// A program on a terminal. Dropping it kills the program. Waits panic with the screen's text.
pub struct Pty {
    /// When the program was started.
    pub started: Instant,
    child: Box<dyn Child + Send + Sync>,
    status: Option<ExitStatus>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Keyboard,
    output: Arc<(Mutex<Output>, Condvar)>,
    emulator: vt100::Parser,
    /// How many arrivals the emulator has seen.
    emulated: usize,
}

fn nonzero(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).expect("a terminal has at least one row and column")
}

impl Pty {
    /// Runs `command` with only the environment that was set on it.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Self {
        Self::open(command, columns, rows, false)
    }

    /// For benchmarks: no program waits in vain for the answer to a query, and the kernel's echo
    /// is off from the start, so that it cannot pass for the program's.
    pub fn answering(command: &Command, columns: u16, rows: u16) -> Self {
        Self::open(command, columns, rows, true)
    }

    fn open(command: &Command, columns: u16, rows: u16, answers: bool) -> Self {
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        for (name, value) in command.get_envs() {
            value.inspect(|value| builder.env(name, value));
        }
        builder.cwd(command.get_current_dir().unwrap_or(Path::new("/")));

        let output = Arc::new((Mutex::new(Output::default()), Condvar::new()));
        let (reader, shared) = (pair.master.try_clone_reader().unwrap(), Arc::clone(&output));
        let keyboard = Arc::new(Mutex::new(pair.master.take_writer().unwrap()));
        let answerer = answers.then(|| Arc::clone(&keyboard));
        std::thread::spawn(move || record(reader, &shared, answerer));
        if answers {
            turn_echo_off(&pair.master.tty_name().unwrap());
        }
        Self {
            started: Instant::now(),
            child: pair.slave.spawn_command(builder).unwrap(),
            status: None,
            keyboard,
            master: pair.master,
            output,
            emulator: vt100::Parser::new(nonzero(rows), nonzero(columns), 100_000),
            emulated: 0,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Types `keys` in one burst, and returns when that was.
    pub fn send(&mut self, keys: impl AsRef<[u8]>) -> Instant {
        let now = Instant::now();
        self.keyboard.lock().write_all(keys.as_ref()).unwrap();
        now
    }

    /// Types a line and Enter, once the program has taken over the terminal.
    pub fn enter(&mut self, line: &str) -> Instant {
        self.wait_bytes("\x1b[?2004h", 0);
        let before = self.raw_len();
        let sent = self.send(format!("{line}\r"));
        // Were another line to follow in the same burst, the two would count as one paste.
        while self.has_unread_keys() && sent.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.await_output(before);
        sent
    }

    fn has_unread_keys(&self) -> bool {
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(self.master.tty_name().unwrap(), flags, Mode::empty());
        terminal.is_ok_and(|terminal| {
            let mut waiting = [PollFd::new(&terminal, PollFlags::IN)];
            poll(&mut waiting, Some(&Timespec::default())).is_ok()
                && waiting[0].revents() == PollFlags::IN
        }) && !self.output.0.lock().closed
    }

    /// Pastes `text` between paste markers.
    pub fn paste(&mut self, text: &str) -> Instant {
        self.send(format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.catch_up();
        self.emulator.set_size(nonzero(rows), nonzero(columns));
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Waits until the screen shows `text`, and returns when those bytes arrived.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> Instant {
        self.wait_until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_gone(&mut self, text: &str) -> Instant {
        self.wait_until(&format!("no {text}"), |screen| !screen.contains(text))
    }

    /// Replays the output, from where the last look at the screen stopped, until `shows` holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, shows: impl Fn(&str) -> bool) -> Instant {
        let deadline = Instant::now() + PATIENCE;
        while !shows(&self.text()) {
            let mut output = self.output.0.lock();
            let pending = |o: &mut Output| o.arrivals.len() == self.emulated && !o.closed;
            self.output.1.wait_while_until(&mut output, pending, deadline);
            let stuck = output.arrivals.len() == self.emulated || Instant::now() > deadline;
            drop(output);
            assert!(!stuck, "The screen never showed {what:?}:\n{}", self.text());
            self.emulate_until(self.emulated + 1);
        }
        self.emulated_at()
    }

    /// As [`Self::wait_until`], but only over the output that has arrived.
    pub fn has_shown(&mut self, shows: impl Fn(&str) -> bool) -> Option<Instant> {
        let arrived = self.output.0.lock().arrivals.len();
        while !shows(&self.text()) {
            self.emulate_until(Some(self.emulated + 1).filter(|next| *next <= arrived)?);
        }
        Some(self.emulated_at())
    }

    fn emulated_at(&self) -> Instant {
        let last = self.emulated.checked_sub(1);
        last.map_or(self.started, |last| self.output.0.lock().arrivals[last].0)
    }

    /// Waits for `needle` in the raw output from offset `from` on, and returns when it arrived.
    #[track_caller]
    pub fn wait_bytes(&mut self, needle: impl AsRef<[u8]>, mut from: usize) -> Instant {
        let (needle, deadline) = (needle.as_ref(), Instant::now() + PATIENCE);
        loop {
            let output = self.output.0.lock();
            let seen = output.raw.len();
            if let Some(at) = output.raw[from..].windows(needle.len()).position(|w| w == needle) {
                let end = from + at + needle.len();
                return output.arrivals[output.arrivals.partition_point(|a| a.1 < end)].0;
            }
            drop(output);
            from = from.max(seen.saturating_sub(needle.len()));
            let more = Instant::now() < deadline && self.await_output(seen);
            assert!(more, "\"{}\" was never written:\n{}", needle.escape_ascii(), self.screen());
        }
    }

    /// Waits for the program to end.
    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        let mut output = self.output.0.lock();
        self.output.1.wait_while_for(&mut output, |output| !output.closed, PATIENCE);
        let closed = output.closed;
        drop(output);
        assert!(closed, "The program did not end:\n{}", self.screen());
        self.status.insert(self.child.wait().unwrap()).clone()
    }

    /// The visible rows now, without trailing blanks.
    pub fn screen(&mut self) -> String {
        self.catch_up();
        self.text()
    }

    /// The rows that have scrolled off the main screen, then the visible ones.
    pub fn history(&mut self) -> Vec<String> {
        self.catch_up();
        let mut rows = Vec::new();
        let screen = self.emulator.screen_mut();
        for back in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, u16::MAX).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, u16::MAX));
        rows.iter().map(|row| row.trim_end().to_owned()).collect()
    }

    /// The emulated terminal now: cursor, colours and modes.
    pub fn terminal(&mut self) -> &vt100::Screen {
        self.catch_up();
        self.emulator.screen()
    }

    /// Every byte that the program has written.
    pub fn raw(&self) -> Vec<u8> {
        self.output.0.lock().raw.clone()
    }

    pub fn raw_len(&self) -> usize {
        self.output.0.lock().raw.len()
    }

    /// Whether the terminal is in its usual line-by-line mode, with echo.
    pub fn is_cooked(&self) -> bool {
        use rustix::termios::LocalModes;
        let cooked = (LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG).bits();
        self.master.get_termios().is_some_and(|modes| modes.local_flags.bits() & cooked == cooked)
    }

    /// Whether the output grew beyond `length` in time.
    fn await_output(&self, length: usize) -> bool {
        let mut output = self.output.0.lock();
        self.output.1.wait_while_for(&mut output, |o| o.raw.len() <= length && !o.closed, PATIENCE);
        output.raw.len() > length
    }

    fn catch_up(&mut self) {
        let arrived = self.output.0.lock().arrivals.len();
        self.emulate_until(arrived);
    }

    fn emulate_until(&mut self, arrivals: usize) {
        let output = self.output.0.lock();
        let end_of = |count: usize| count.checked_sub(1).map_or(0, |last| output.arrivals[last].1);
        let bytes = output.raw[end_of(self.emulated)..end_of(arrivals)].to_vec();
        drop(output);
        self.emulator.process(&bytes);
        self.emulated = arrivals;
    }

    fn text(&self) -> String {
        let rows = self.emulator.screen().rows(0, u16::MAX);
        rows.map(|row| row.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.status.is_none() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn turn_echo_off(terminal: &Path) {
    use rustix::fs::{Mode, OFlags};
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    let terminal =
        rustix::fs::open(terminal, OFlags::RDWR | OFlags::NOCTTY, Mode::empty()).unwrap();
    let mut modes = tcgetattr(&terminal).unwrap();
    modes.local_modes -= LocalModes::ECHO;
    tcsetattr(&terminal, OptionalActions::Now, &modes).unwrap();
}

fn answers_to(output: &[u8]) -> String {
    let answer = |at| ANSWERS.iter().find(|(query, _)| output[at..].starts_with(query.as_bytes()));
    let escapes = (0..output.len()).filter(|&at| output[at] == 0x1b);
    escapes.filter_map(answer).map(|(_, answer)| *answer).collect()
}

fn record(
    mut reader: Box<dyn Read + Send>,
    (output, changed): &(Mutex<Output>, Condvar),
    answerer: Option<Keyboard>,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        let now = Instant::now();
        let mut output = output.lock();
        output.raw.extend_from_slice(&buffer[..count]);
        let length = output.raw.len();
        output.arrivals.push((now, length));
        changed.notify_all();
        drop(output);
        if let Some(keyboard) = &answerer
            && let answers = answers_to(&buffer[..count])
            && !answers.is_empty()
        {
            // The program may have ended.
            let _ = keyboard.lock().write_all(answers.as_bytes());
        }
    }
    output.lock().closed = true;
    changed.notify_all();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_gets_keys_and_only_the_homes_environment() {
        let home = Home::new();
        let script = r#"read name; echo "hello $name [$CARGO_PKG_NAME] $TZ"; exit 3"#;
        let mut pty = home.spawn("sh", &["-c", script]);
        let sent = pty.send("you\r");
        assert!(pty.wait_for("hello you [] UTC") > sent);
        assert!(pty.is_cooked());
        assert_eq!(pty.wait_exit().exit_code(), 3);
    }

    #[test]
    fn history_holds_what_scrolled_off() {
        let home = Home::new();
        let mut pty = home.spawn("seq", &["100"]);
        pty.wait_exit();
        let numbers: Vec<_> = (1..=100).map(|n| n.to_string()).collect();
        assert_eq!(pty.history()[..100], numbers);
    }
}
