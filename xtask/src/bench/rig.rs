//! One agent in a fresh home with its own model server, and the ways to drive it.
//!
//! Like the test kit, these panic when the agent does not do its job, so that no failure is timed.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use tellin_testkit::{Home, ModelServer, Pty, Reply, ServerOptions};

use super::agents::Agent;
use super::processes::{cpu_ms, settle};
use super::{Figures, figures, median, quantile};

/// The key that is typed. No screen has a word of it alone.
const KEY: &str = "Z";
/// Ends every answer. Its last letter can be found in the raw output, with no emulation.
pub(super) const LAST_WORD: &str = "endΩ";
/// So large that no agent compacts a long session.
const ENDLESS_WINDOW: u64 = 100_000_000;
pub(super) const COLUMNS: u16 = 200;
pub(super) const ROWS: u16 = 50;

pub(super) struct Rig {
    pub agent: Agent,
    pub home: Home,
    pub server: ModelServer,
    /// How many times its usual size a workload is.
    pub scale: usize,
}

/// When each of the agent's requests arrived, and its size.
#[derive(Clone, Default)]
pub(super) struct Requests(Arc<Mutex<Vec<(Instant, usize)>>>);

impl Requests {
    pub(super) fn first(&self) -> (Instant, usize) {
        let first = || self.0.lock().unwrap().first().copied();
        let waits = std::iter::repeat_with(|| first().ok_or_else(|| pause(20)).ok());
        waits.take(3000).flatten().next().expect("the prompt reaches the model")
    }

    /// The milliseconds from each request to the next.
    pub(super) fn steps(&self) -> Vec<f64> {
        self.0.lock().unwrap().windows(2).map(|pair| ms(pair[0].0, pair[1].0)).collect()
    }
}

pub(super) fn ms(from: Instant, to: Instant) -> f64 {
    (to - from).as_secs_f64() * 1e3
}

pub(super) fn pause(ms: u64) {
    sleep(Duration::from_millis(ms));
}

pub(super) fn answer() -> Reply {
    Reply::new().text(LAST_WORD)
}

impl Rig {
    pub(super) fn new(agent: Agent, scale: usize) -> Result<Self> {
        Self::with_window(agent, scale, ENDLESS_WINDOW)
    }

    pub(super) fn with_window(agent: Agent, scale: usize, window: u64) -> Result<Self> {
        // On a disk, as sessions are. Codex also objects to a home in the temporary folder.
        let mut home = Home::under("/var/tmp".as_ref());
        home.empty_cache();
        let server = ModelServer::with(ServerOptions { forgetful: true, ..ServerOptions::fast() });
        agent.configure(&mut home, &server.url(), window);
        Ok(Self { agent, home, server, scale })
    }

    /// Gives these replies, and then plain answers. A request that does not offer the shell tool
    /// is for something aside, such as a title, and is not counted.
    pub(super) fn play(&self, replies: impl IntoIterator<Item = Reply>) -> Requests {
        let replies = Mutex::new(Vec::from_iter(replies).into_iter());
        let requests = Requests::default();
        let offer = self.agent.offer_of_shell();
        let seen = requests.clone();
        self.server.respond_with(move |request| {
            if !request.holds(&offer) {
                return Reply::new().text("A title");
            }
            seen.0.lock().unwrap().push((request.at, request.body.len()));
            // Few tokens, or Codex would compact a long session, and tellin prune it.
            replies.lock().unwrap().next().unwrap_or_else(answer).usage(100, 10, 0)
        });
        requests
    }

    #[track_caller]
    pub(super) fn assert_sent(&self, text: &str) {
        let requests = self.server.requests();
        let last = requests.last().expect("a request");
        assert!(last.holds(text), "The model was not sent {text:?}.");
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(&self.agent.start[0]);
        command.args(&self.agent.start[1..]).args(args);
        command
    }

    /// The milliseconds that the agent takes to print `expected` and end.
    pub(super) fn time(&self, args: &[&str], expected: &str) -> f64 {
        time(&mut self.command(args), expected)
    }

    pub(super) fn headless(&self, args: &[&str]) -> f64 {
        self.time(&[self.agent.headless, args, &["go"]].concat(), LAST_WORD)
    }

    /// The median of several one-shots, after one that fills the caches.
    pub(super) fn one_shot(&self) -> f64 {
        self.headless(&[]);
        median((0..9).map(|_| self.headless(&[])))
    }

    /// The milliseconds of each step of a headless run, from request to request.
    pub(super) fn steps(&self, args: &[&str], calls: impl IntoIterator<Item = Reply>) -> Vec<f64> {
        let requests = self.play([self.agent.run("echo sum-$((20+22))")].into_iter().chain(calls));
        self.headless(args);
        self.assert_sent("sum-42");
        requests.steps().split_off(1)
    }

    pub(super) fn terminal(&self, args: &[&str]) -> Pty {
        Pty::answering(&self.command(&[self.agent.interactive, args].concat()), COLUMNS, ROWS)
    }

    /// The agent on a terminal, quiet and with an empty editor, at its second start in this home.
    pub(super) fn ready(&self, args: &[&str]) -> Pty {
        drop(self.start(args));
        self.start(args)
    }

    pub(super) fn start(&self, args: &[&str]) -> Pty {
        let mut pty = self.terminal(args);
        first_echo(&mut pty);
        clear(&mut pty);
        pty
    }

    /// The median time from launch to the first echo, after a start that fills the caches.
    pub(super) fn launch(&self) -> f64 {
        let launch = |_| {
            let mut pty = self.terminal(&[]);
            let echo = first_echo(&mut pty);
            settle();
            echo
        };
        launch(0);
        median((0..5).map(launch))
    }

    /// Streams `text` in deltas of four characters, from the request to its last word on screen.
    pub(super) fn stream(&self, pty: &mut Pty, what: &str, text: &str) -> Figures {
        let requests = self.play([in_deltas(text)]);
        submit(pty, "go");
        let cpu = cpu_ms();
        let shown = last_word(pty, 0);
        let cpu = cpu_ms() - cpu;
        settle();
        assert!(pty.screen().contains(LAST_WORD), "The answer's end is not on the screen.");
        let wall = ms(requests.first().0, shown);
        figures([(&format!("{what}, ms"), wall), (&format!("{what}, CPU ms"), cpu)])
    }

    /// Opens the latest session several times. Returns the last, and the median time to its history.
    pub(super) fn resume(&self) -> (Pty, f64) {
        let open = || {
            let mut pty = self.terminal(self.agent.resume);
            let shown = ms(pty.started, last_word(&mut pty, 0));
            settle();
            (pty, shown)
        };
        let earlier = [(); 2].map(|()| open().1);
        let (mut pty, shown) = open();
        assert!(pty.screen().contains(LAST_WORD), "The history is not on the screen.");
        (pty, median(earlier.into_iter().chain([shown])))
    }
}

pub(super) fn time(command: &mut Command, expected: &str) -> f64 {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().expect("the program starts");
    let wall = ms(start, Instant::now());
    let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && out.contains(expected),
        "{}: {error}{out:.500}",
        output.status
    );
    wall
}

pub(super) fn in_deltas(text: &str) -> Reply {
    Reply::new().text_in_deltas(text, 4).text(format!("\n\n{LAST_WORD}\n"))
}

pub(super) fn last_word(pty: &mut Pty, from: usize) -> Instant {
    pty.wait_bytes(LAST_WORD.trim_start_matches(|letter: char| letter.is_ascii()), from)
}

fn typed(screen: &str) -> usize {
    let words = screen.split(|letter: char| !letter.is_alphanumeric() && letter != '+');
    words.filter(|word| word.trim_start_matches(KEY).is_empty()).map(str::len).sum()
}

/// Types from launch on, and returns the milliseconds until a key showed. That is up to 20 ms
/// late for an agent that throws type-ahead away.
pub(super) fn first_echo(pty: &mut Pty) -> f64 {
    let mut attempt = || {
        pty.send(KEY);
        pause(20);
        pty.has_shown(|screen| typed(screen) > 0)
    };
    let shown = (0..3000).find_map(|_| attempt());
    ms(pty.started, shown.unwrap_or_else(|| panic!("No key was echoed:\n{}", pty.screen())))
}

/// Waits for quiet, and empties the editor.
pub(super) fn clear(pty: &mut Pty) {
    settle();
    pty.screen();
    pty.send("\x15");
    pty.wait_until("an empty editor", |screen| typed(screen) == 0);
}

/// Types a line, and returns when Enter was pressed.
pub(super) fn submit(pty: &mut Pty, line: &str) -> Instant {
    pty.send(line);
    // An Enter that follows other keys at once may count as part of a paste.
    pause(500);
    pty.send("\r")
}

/// Types 150 keys at 25 a second without looking, then finds each one's echo in the output.
/// Returns the median and the 99th percentile.
pub(super) fn typing(pty: &mut Pty) -> [f64; 2] {
    let (before, mut pace) = (typed(&pty.screen()), fastrand::Rng::with_seed(1));
    let mut press = |_| (pty.send(KEY), pause(pace.u64(30..50))).0;
    let pressed: Vec<_> = (0..150).map(&mut press).collect();
    let echo =
        |(index, at)| ms(at, pty.wait_until("the key", |screen| typed(screen) > before + index));
    let delays: Vec<_> = pressed.into_iter().enumerate().map(echo).collect();
    [0.5, 0.99].map(|share| quantile(delays.iter().copied(), share))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_of_the_key_count_as_typed() {
        assert_eq!(typed("/var/tmp/.tmpaZ3 Ctrl+Z\n› ZZZ│\nZ"), 4);
    }
}
