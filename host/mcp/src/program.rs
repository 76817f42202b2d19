//! Starts a server's program, in the sandbox or outside it, and tells of what the sandbox denies it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tellin_base::hosts::HostPattern;
use tellin_base::{Result, error};
use tellin_events::Level;
use tellin_sandbox::{Denial, Process, Right, input_pipe, output_pipe};
use tellin_tools::{ConfinedServer, Pipes, Program, tells_of_refused_path};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::server::Server;
use crate::settings::table_of;

/// A program that is refused tends to try many more, and the first few tell the story.
const MAX_DENIALS: usize = 6;

pub(crate) struct Running {
    pub process: Process,
    /// `None` outside the sandbox.
    pub can_write: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Denials {
    pub all: Vec<String>,
    /// Those that the running call's result is to tell of.
    pub recent: Vec<String>,
}

impl Server {
    pub(crate) async fn start_program(
        self: &Arc<Self>,
        command: &str,
    ) -> Result<(Running, (pipe::Receiver, pipe::Sender))> {
        let words = [command].into_iter().chain(self.settings.args.iter().map(String::as_str));
        let mut program = Program {
            argv: words.map(|word| self.expand(word)).collect::<Result<_>>()?,
            cwd: Some(self.folder()?),
            variables: self.settings.places(self.sandbox()),
            ..Program::default()
        };
        for (variable, value) in &self.settings.env {
            program.variables.push((variable.clone(), self.expand(value)?));
        }
        let hint = if program.argv[0].contains(' ') { ". Put its arguments in args" } else { "" };
        let mut can_write = None;
        let (process, pipes) = if self.settings.is_confined() {
            program.read_only = !*can_write.insert(self.settle_mode().await);
            let started = self.start_confined(program).await;
            started.map_err(|error| error!("{}{hint}", error.to_string().trim_end_matches('.')))?
        } else {
            let started = self.start_unconfined(program);
            started.map_err(|error| error!("cannot start {command}: {error}{hint}"))?
        };
        *self.log_keeper.lock() = Some(tokio::spawn(self.clone().keep_log(pipes.stderr)));
        Ok((Running { process, can_write }, (pipes.stdout, pipes.stdin)))
    }

    pub(crate) async fn end_program(&self, running: Option<Running>) {
        if let Some(Running { process, .. }) = running {
            let session = self.registrar.sessions().pop();
            self.common.options.toolbox.end_server(process, session).await;
        }
    }

    /// The program's own folder.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        self.resolve(self.expand(self.settings.cwd.as_deref().unwrap_or("."))?.as_ref())
    }

    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf> {
        self.sandbox().resolve(path).map_err(|error| error!("{}: {error}", path.display()))
    }

    /// Whether the program may write. Any later change of that restarts it.
    async fn settle_mode(&self) -> bool {
        let mut may_write = self.common.may_write.subscribe();
        may_write.wait_for(Option::is_some).await.ok();
        let mut can_write = self.can_write.lock();
        *can_write = *may_write.borrow();
        *can_write == Some(true)
    }

    async fn start_confined(self: &Arc<Self>, mut program: Program) -> Result<(Process, Pipes)> {
        let settings = &self.settings;
        program.hosts =
            settings.hosts.iter().map(|host| HostPattern::parse(host)).collect::<Result<_>>()?;
        program.data = settings.pack.as_ref().map(|pack| self.resolve(&pack.data)).transpose()?;
        let server = Arc::downgrade(self);
        let confined = ConfinedServer {
            name: self.name.clone(),
            program,
            writable: settings.writable.iter().map(|it| self.resolve(it)).collect::<Result<_>>()?,
            on_denial: Box::new(move |denial| {
                server.upgrade().inspect(|server| server.denied(&denial));
            }),
        };
        self.common.options.toolbox.start_server(confined).await
    }

    fn start_unconfined(&self, program: Program) -> io::Result<(Process, Pipes)> {
        let mut env = self.sandbox().child_environment();
        env.extend(program.variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        let (stdin, stdout, stderr) = (input_pipe()?, output_pipe()?, output_pipe()?);
        let argv: Vec<_> = program.argv.iter().map(String::as_str).collect();
        let cwd = program.cwd.unwrap_or_default();
        let stdio = [stdin.1, stdout.1, stderr.1];
        let process = self.sandbox().start_server(argv[0], &argv[1..], &env, &cwd, stdio)?;
        Ok((process, Pipes { stdin: stdin.0, stdout: stdout.0, stderr: stderr.0 }))
    }

    async fn keep_log(self: Arc<Self>, mut stderr: pipe::Receiver) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            self.record(&buffer[..length]);
            // A flood should slow the server down, not us.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// The user hears once of each host that a setting would allow.
    fn denied(&self, denial: &Denial) {
        let mut note = format!("The sandbox denied the MCP server {} this: {denial}.", self.name);
        if let Denial::Refused(connection) = denial {
            let (host, table) = (Right::to_reach(connection).name(), table_of(&self.name));
            note += &format!(" hosts = [\"{host}\"] under {table} in the settings allows it.");
        }
        let add = |notes: &mut Vec<String>| {
            let is_new = notes.len() < MAX_DENIALS && !notes.contains(&note);
            notes.extend(is_new.then(|| note.clone()));
            is_new
        };
        let mut denials = self.denials.lock();
        add(&mut denials.recent);
        let is_new = add(&mut denials.all);
        drop(denials);
        if is_new && matches!(denial, Denial::Refused(_)) {
            self.registrar.notice(Level::Warning, note);
        }
    }

    /// The kernel tells only the program of a refused path, so this goes by the program's words.
    pub(crate) fn hint_at_refused_path(&self, complaint: &str) -> Option<String> {
        if !self.settings.is_confined() || !tells_of_refused_path(complaint) {
            return None;
        }
        let remedy = match *self.common.may_write.borrow() {
            Some(false) => "The mode is read-only; the user can change it with /mode.".into(),
            _ => format!(
                "writable = [\"FOLDER\"] under {} in the settings lets it write in another folder.",
                table_of(&self.name)
            ),
        };
        Some(format!("The sandbox may have denied it a path. {remedy}"))
    }
}
