//! The `bash` tool.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_events::{ToolKind, ToolResult, ToolSpec};
use tellin_sandbox::{Exit, Running, ShellLine, Trust};
use tokio::time::sleep;

use super::live::Live;
use super::report::report;
use super::seconds::seconds;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: f64 = 3600.0;

pub(crate) struct Bash(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    command: String,
    workdir: Option<String>,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
    #[serde(default)]
    unsandboxed: bool,
}

/// A call whose parameters have been checked.
pub(super) struct Request {
    pub command: String,
    pub cwd: PathBuf,
    pub timeout: Option<Duration>,
}

enum Stopped {
    Exited(Exit),
    TimedOut,
    Cancelled,
}

#[async_trait]
impl Builtin for Bash {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Execute;
    const SUBJECT: &[&str] = &["command", "workdir"];

    fn spec() -> ToolSpec {
        spec(
            "bash",
            "Run a shell command in the workspace, in a fresh shell with no stdin. Returns stdout and \
             stderr; long output is cut to its head and tail. By default a sandbox allows writing only \
             to the workspace, $TMPDIR and /tmp, and no network but its own servers on localhost.",
            json!({
                "command": { "type": "string" },
                "workdir": { "type": "string", "description": "Folder to run in" },
                "timeout": { "type": "number", "description": "Seconds, default 120, or none for a job" },
                "background": { "type": "boolean", "description": "Start a job, such as a server, and return at once. Use this instead of &" },
                "unsandboxed": { "type": "boolean", "description": "Ask the user to run it outside the sandbox. Only when the sandbox blocks it" },
            }),
            &["command"],
        )
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        match self.request(&input) {
            Ok(Request { command, cwd, .. }) => {
                self.0.judge_command(context.session.mode(), &command, &cwd, input.unsandboxed).1
            }
            Err(reason) => Verdict::Deny(reason.into()),
        }
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let request = self.request(&input)?;
        let mode = context.session.mode();
        let (trust, verdict) =
            self.0.judge_command(mode, &request.command, &request.cwd, input.unsandboxed);
        match verdict {
            Verdict::Deny(reason) => return Err(reason.into()),
            Verdict::Ask(_) if !context.approved => {
                return Err("Not run: the mode changed. Call again.".into());
            }
            _ => {}
        }
        let run = async {
            match input.background {
                true => self.0.start_job(&context.session, &request, trust).await,
                false => self.foreground(&request, trust, context).await,
            }
        };
        match trust {
            Trust::Confined(_) => run.await,
            Trust::Unconfined => self.0.beside_jobs(&context.session, &context.cancel, run).await,
        }
    }
}

impl Toolbox {
    pub(super) async fn start(&self, request: &Request, trust: Trust) -> Result<Running, String> {
        let shell = &self.sandbox.standard_shell();
        let line = ShellLine {
            shell,
            command: &request.command,
            cwd: &request.cwd,
            allowance: <_>::default(),
        };
        self.sandbox.start_shell(line, trust).await
    }
}

impl Bash {
    fn request(&self, input: &Input) -> Result<Request, String> {
        let timeout =
            input.timeout.map(|given| seconds("timeout", given, MAX_TIMEOUT)).transpose()?;
        if timeout == Some(Duration::ZERO) {
            return Err(
                "Not run: a timeout of 0 leaves no time. Leave it out, or give more.".into()
            );
        }
        let cwd = match &input.workdir {
            None => self.0.sandbox.policy().workspace.clone(),
            Some(workdir) => self.0.locate(workdir)?.path,
        };
        if input.workdir.is_some() && !cwd.is_dir() {
            return Err(format!("Not run: the workdir {} is not a folder.", cwd.display()));
        }
        Ok(Request { command: input.command.clone(), cwd, timeout })
    }

    async fn foreground(&self, request: &Request, trust: Trust, context: &CallContext) -> Outcome {
        let timeout = request.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut running = self.0.start(request, trust).await?;
        let mut capture = self.0.sandbox.capture();
        let live = Live::default();
        let mut sink = |bytes: &[u8]| {
            capture.push(bytes);
            live.push(bytes);
        };
        let stopped = tokio::select! {
            exit = running.until_exit(&mut sink) => Stopped::Exited(exit),
            () = sleep(timeout) => Stopped::TimedOut,
            () = context.cancel.cancelled() => Stopped::Cancelled,
            never = live.stream(|text| context.output(text)) => match never {},
        };
        let ended = running.end(&mut sink).await;

        let succeeded = matches!(stopped, Stopped::Exited(Exit::Code(0)));
        let mut notes = Vec::new();
        let status = match stopped {
            Stopped::Exited(exit) => {
                if !succeeded {
                    notes.push(exit.to_string());
                }
                if ended.left_others {
                    notes.push(
                        "Processes that it left running were stopped. Set background to keep one."
                            .into(),
                    );
                }
                exit.to_string()
            }
            Stopped::Cancelled => {
                notes.push("The user cancelled the command.".into());
                "cancelled".into()
            }
            Stopped::TimedOut => {
                notes.push(format!(
                    "Timed out after {} s. Give a longer timeout, or set background.",
                    timeout.as_secs_f64()
                ));
                "timed out".into()
            }
        };
        notes.extend(self.0.explain_denial(trust, &capture.peek(), succeeded));
        notes.extend(
            self.0.review_reverted(&context.session, ended.reverted, &context.cancel).await,
        );

        let if_empty = if notes.is_empty() { "(no output)" } else { "" };
        let text = report(&mut capture, if_empty, &notes, context.room);
        Ok(ToolResult { is_error: !succeeded, status: Some(status), ..ToolResult::text(text) })
    }
}
