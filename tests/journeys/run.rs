//! Starting the binary, as most journeys do.

use std::io::Write;
use std::process::{Child, Output, Stdio};

use serde_json::Value;
use tellin_testkit::{Home, ModelServer, Reply};

pub(crate) const TELLIN: &str = env!("CARGO_BIN_EXE_tellin");

/// A home whose model gives these replies.
pub(crate) fn with_model(replies: impl IntoIterator<Item = Reply>) -> (Home, ModelServer) {
    let (home, server) = (Home::new(), ModelServer::start(replies));
    home.configure(&server.config());
    (home, server)
}

pub(crate) fn say(text: &str) -> Reply {
    Reply::new().text(text)
}

/// A finished run without a terminal.
#[derive(Debug)]
pub(crate) struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub(crate) fn run(home: &Home, args: &[&str]) -> Ran {
    run_piped(home, args, "")
}

pub(crate) fn run_piped(home: &Home, args: &[&str], stdin: &str) -> Ran {
    start(home, args, stdin).wait_with_output().unwrap().into()
}

/// Starts a run whose output is piped.
pub(crate) fn start(home: &Home, args: &[&str], stdin: &str) -> Child {
    let mut command = home.command(TELLIN);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may exit without reading.
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).ok();
    child
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    /// The stdout of a run that succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    /// Checks the exit status, and that stderr says `text`.
    #[track_caller]
    pub(crate) fn fails(&self, status: i32, text: &str) {
        assert!(self.status == Some(status) && self.stderr.contains(text), "{self:?}");
    }

    /// The events of a `--json` run.
    pub(crate) fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
