//! A sandbox in a temporary home, with a gate that notes what it hears.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_events::Mode;
use tellin_sandbox::{
    Allowance, Connection, Denial, Exit, Gate, Protected, Running, Sandbox, SandboxSettings,
    SandboxState, ShellLine, Trust,
};
use tempfile::TempDir;
use tokio::sync::{Notify, RwLock};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// What every Python script starts with.
const PRELUDE: &str = r#"
import errno, os, select, socket, subprocess, sys, threading
from socket import *

def fails(name, call, *args):
    try:
        call(*args)
    except OSError as error:
        assert errno.errorcode[error.errno] == name, (name, error, args)
    else:
        raise AssertionError(f"no {name} from {call.__name__}{args}")

def server(family, address, kind=SOCK_STREAM, backlog=8):
    server = socket(family, kind)
    server.bind(address)
    server.listen(backlog)
    return server

def exchange(server, family, address):
    client = socket(family, server.type)
    client.connect(address)
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"

def wait():
    threading.Event().wait()
"#;

#[derive(Default)]
pub(crate) struct Notes {
    /// The `HOST:PORT`s that it allows.
    pub allowed: Mutex<Vec<String>>,
    pub asked: Mutex<Vec<String>>,
    pub denials: Mutex<Vec<String>>,
    pub is_asked: Notify,
    /// No answer is given while this is held for writing.
    pub thinking: RwLock<()>,
}

#[async_trait]
impl Gate for Notes {
    async fn may_reach(&self, connection: &Connection) -> bool {
        self.asked.lock().push(connection.to_string());
        self.is_asked.notify_one();
        let _answering = self.thinking.read().await;
        self.allowed.lock().contains(&connection.to_string())
    }

    fn denied(&self, denial: Denial) {
        self.denials.lock().push(denial.to_string());
    }
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub settings: SandboxSettings,
    pub variables: Vec<(&'static str, String)>,
    /// From the home folder; by default, `project`.
    pub workspace: Option<&'static str>,
}

pub(crate) struct Rig {
    pub sandbox: Sandbox,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub gate: Arc<Notes>,
    pub mode: Mode,
    pub granted: Vec<PathBuf>,
    folder: Arc<TempDir>,
}

/// A rig for this kernel's Landlock and one for the oldest, or none where they cannot work.
pub(crate) fn rigs() -> Vec<Rig> {
    rigs_with(&Options::default())
}

pub(crate) fn rigs_with(options: &Options) -> Vec<Rig> {
    // A home in `/tmp` hides its secrets there, which takes other means than one elsewhere.
    let rigs = [("", "/tmp"), ("3", "/var/tmp")].map(|(abi, around_home)| {
        let mut options = options.clone();
        options.variables.push(("TELLIN_LANDLOCK_ABI", abi.into()));
        Rig::open(Arc::new(tempfile::tempdir_in(around_home).unwrap()), options)
    });
    let state = rigs[0].sandbox.state();
    if !matches!(state, SandboxState::Active { sockets: true, .. }) {
        tellin_testkit::skip(format!("the sandbox is {state}"));
        return Vec::new();
    }
    rigs.into()
}

impl Rig {
    fn open(folder: Arc<TempDir>, options: Options) -> Self {
        let home = folder.path().canonicalize().unwrap();
        let workspace = home.join(options.workspace.unwrap_or("project"));
        fs::create_dir_all(&workspace).unwrap();
        let protected = Protected {
            folders: vec![home.join("tellin")],
            secrets: vec![home.join("tellin/keys")],
            cache: Some(home.join("tellin/cache")),
            ..Protected::default()
        };
        let path = format!("/usr/bin:{}", std::env::var("PATH").unwrap());
        let given = options.variables.iter().map(|(name, value)| (*name, value.as_str()));
        let variables =
            [("HOME", home.to_str().unwrap()), ("PATH", &path)].into_iter().chain(given);
        let sandbox =
            Sandbox::new(&workspace, options.settings, protected).with_environment(variables);
        let gate = Arc::default();
        Self { sandbox, home, workspace, gate, mode: Mode::Workspace, granted: Vec::new(), folder }
    }

    /// Another tellin in the same home folder.
    pub(crate) fn beside(&self, options: Options) -> Self {
        Self::open(self.folder.clone(), options)
    }

    pub(crate) async fn start(&self, command: &str) -> Job {
        let allowance = Allowance {
            gate: self.gate.clone(),
            writable: self.granted.clone(),
            ..Allowance::default()
        };
        let line = ShellLine {
            has_terminal: false,
            shell: Path::new("bash"),
            command,
            cwd: &self.workspace,
            allowance,
        };
        Job(self.sandbox.start_shell(line, Trust::Confined(self.mode)).await.unwrap())
    }

    /// The output of a command that must succeed.
    pub(crate) async fn bash(&self, command: &str) -> String {
        self.start(command).await.finish().await
    }

    pub(crate) async fn start_python(&self, script: &str) -> Job {
        self.start(&format!("exec python3 - <<'END'\n{PRELUDE}{script}\nEND")).await
    }

    pub(crate) async fn python(&self, script: &str) -> String {
        self.start_python(script).await.finish().await
    }

    /// Asserts that a command fails for want of permission.
    pub(crate) async fn denies(&self, command: &str) {
        let output = self.bash(&format!("! ({command}) 2>&1")).await;
        assert!(output.contains("Permission denied"), "{command}: {output}");
    }

    /// Writes a file, with its folders, from the workspace.
    pub(crate) fn put(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn allow(&self, host_and_port: String) {
        self.gate.allowed.lock().push(host_and_port);
    }

    /// What the gate was asked since the last call.
    pub(crate) fn asked(&self) -> Vec<String> {
        std::mem::take(&mut self.gate.asked.lock())
    }

    /// What it was told since the last call, without repeats.
    pub(crate) fn denials(&self) -> Vec<String> {
        let mut denials = std::mem::take(&mut *self.gate.denials.lock());
        denials.dedup();
        denials
    }
}

pub(crate) struct Job(pub Running);

impl Job {
    pub(crate) async fn finish(mut self) -> String {
        let mut output = Vec::new();
        let mut sink = |bytes: &[u8]| output.extend(bytes);
        let exit = tokio::time::timeout(PATIENCE, self.0.until_exit(&mut sink)).await;
        self.0.end(&mut sink).await;
        let output = String::from_utf8_lossy(&output);
        assert_eq!(exit, Ok(Exit::Code(0)), "{output}");
        output.trim_end().to_owned()
    }

    /// Waits for a line of output.
    pub(crate) async fn line(&mut self) -> String {
        let mut output = Vec::new();
        let is_whole = Notify::new();
        let mut sink = |bytes: &[u8]| {
            output.extend(bytes);
            if bytes.ends_with(b"\n") {
                is_whole.notify_one();
            }
        };
        tokio::select! {
            () = is_whole.notified() => {}
            _ = tokio::time::timeout(PATIENCE, self.0.until_exit(&mut sink)) => {}
        }
        String::from_utf8_lossy(&output).trim_end().to_owned()
    }
}
