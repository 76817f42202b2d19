//! The `bash` tool.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_base::{Result, error};
use tellin_events::{Mode, ToolKind, ToolResult, ToolSpec};
use tellin_sandbox::{Allowance, Exit, Right, Running, ShellLine, Trust};

use super::gate::CommandGate;
use super::judge::Judgement;
use super::live::Live;
use super::report::report;
use super::request::{Input, Request};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Bash(pub Toolbox);

/// What the user was asked about.
struct Proposal {
    request: Request,
    trust: Trust,
    right: Option<Right>,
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
             stderr; long output is cut to its head and tail.",
            json!({
                "command": { "type": "string" },
                "workdir": { "type": "string", "description": "Folder to run in" },
                "timeout": { "type": "number", "description": "Seconds, default 120, or none for a job" },
                "background": { "type": "boolean", "description": "Start a job, such as a server. Use this instead of &" },
                "terminal": { "type": "boolean", "description": "Start a job that takes input, such as a REPL" },
                "writable": { "type": "string", "description": "Ask the user to let it write in this folder too" },
                "unsandboxed": { "type": "boolean", "description": "Ask the user to run it outside the sandbox. A last resort" },
                "reason": { "type": "string", "description": "Why, for the user who is asked" },
            }),
            &["command"],
        )
    }

    fn can_only_read(&self) -> bool {
        true
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        let judge = || {
            let request = Request::new(input, &self.0)?;
            let Judgement { trust, question } = self.0.judge(&request, context)?;
            Ok(question.map_or(Verdict::Pass, |(approval, right)| {
                Verdict::Propose(approval, Arc::new(Proposal { request, trust, right }))
            }))
        };
        judge().unwrap_or_else(|reason: String| Verdict::Deny(reason.into()))
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let request = Request::new(input, &self.0)?;
        let Judgement { trust, question } = self.0.judge(&request, context)?;
        let approved = context.prepared::<Proposal>();
        if let Some(right) = approved.as_ref().and_then(|approved| approved.right.as_ref()) {
            self.0.remember(&context.session, right, context.answer.as_ref()).await;
        }
        let is_as_shown =
            approved.is_some_and(|shown| shown.request == request && shown.trust == trust);
        if question.is_some() && !is_as_shown {
            return Err(error!("Not run: the mode or a folder changed meanwhile."; "Call again."));
        }
        let run = async {
            match request.is_job {
                true => self.0.start_job(&request, trust, context).await,
                false => self.foreground(&request, trust, context).await,
            }
        };
        if trust != Trust::Unconfined {
            return run.await;
        }
        let result = self.0.beside_jobs(&context.session, &context.cancel, run).await?;
        Ok(ToolResult { unconfined: true, ..result })
    }
}

impl Toolbox {
    /// Starts a request that has been allowed.
    pub(super) async fn start(
        &self,
        request: &Request,
        trust: Trust,
        context: &CallContext,
    ) -> Result<(Running, Arc<CommandGate>)> {
        let mut writable = self.allowed(&context.session).folders();
        if let Some(folder) = &request.writable
            && trust == Trust::Confined(Mode::Workspace)
            && !self.sandbox.is_writable(folder)
        {
            // The kernel can open only a folder that exists.
            std::fs::create_dir_all(folder)
                .map_err(|error| error!("Not run: cannot make {}: {error}.", folder.display()))?;
            writable.push(folder.clone());
        }
        let call = (!request.is_job).then(|| context.id.clone());
        let gate = Arc::new(CommandGate::new(self, &context.session, request.detail(self), call));
        let line = ShellLine {
            shell: &self.sandbox.standard_shell(),
            command: &request.command,
            cwd: &request.cwd,
            has_terminal: request.has_terminal,
            allowance: Allowance { gate: gate.clone(), writable, ..Allowance::default() },
        };
        Ok((self.sandbox.start_shell(line, trust).await?, gate))
    }
}

impl Bash {
    async fn foreground(&self, request: &Request, trust: Trust, context: &CallContext) -> Outcome {
        let timeout = request.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let began = SystemTime::now();
        let in_foreground = self.0.vigil.in_foreground.token();
        let (mut running, gate) = self.0.start(request, trust, context).await?;
        let mut capture = self.0.sandbox.capture();
        let live = Live::default();
        let mut sink = |bytes: &[u8]| {
            capture.push(bytes);
            live.push(bytes);
        };
        let stopped = tokio::select! {
            exit = running.until_exit(&mut sink) => Stopped::Exited(exit),
            () = gate.out_of_time(timeout) => Stopped::TimedOut,
            () = context.cancel.cancelled() => Stopped::Cancelled,
            never = live.stream(|text| context.output(text)) => match never {},
        };
        drop(in_foreground);
        let ended = running.end(&mut sink).await;
        if trust == Trust::Confined(Mode::Workspace) {
            self.0.sandbox.policy().clone().note_command(began).await;
        }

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
        notes.extend(self.0.explain_denials(&gate, trust, &capture.peek(), succeeded, context));
        notes.extend(
            self.0.review_reverted(&context.session, ended.reverted, &context.cancel).await,
        );

        let if_empty = if notes.is_empty() { "(no output)" } else { "" };
        let text = report(&mut capture, if_empty, &notes, context.room);
        Ok(ToolResult { is_error: !succeeded, status: Some(status), ..ToolResult::text(text) })
    }
}
