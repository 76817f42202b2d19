//! The `bash` tool.

use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tellin_agent::{CallContext, Verdict};
use tellin_events::{ToolResult, ToolSpec};
use tellin_sandbox::Exit;
use tellin_sandbox::Trust;
use tokio::time::sleep;

use super::live::Live;
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, spec};

const DEFAULT_TIMEOUT: f64 = 120.0;
const MAX_TIMEOUT: f64 = 3600.0;

pub(crate) struct Bash(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    command: String,
    timeout: Option<f64>,
    #[serde(default)]
    background: bool,
    #[serde(default)]
    unsandboxed: bool,
}

enum Stopped {
    Exited(Exit),
    TimedOut,
    Cancelled,
}

#[async_trait]
impl Builtin for Bash {
    type Input = Input;

    fn spec() -> ToolSpec {
        spec(
            "bash",
            "Run a shell command in the workspace, in a fresh shell with no stdin. Returns stdout and \
             stderr; long output is cut to its head and tail. By default a sandbox allows writing only \
             to the workspace and $TMPDIR, and no network.",
            json!({
                "command": { "type": "string" },
                "timeout": { "type": "number", "description": "Seconds, default 120" },
                "background": { "type": "boolean", "description": "Start a job, such as a server, and return at once. Use this instead of &" },
                "unsandboxed": { "type": "boolean", "description": "Ask the user to run it outside the sandbox. Only when the sandbox blocks it" },
            }),
            &["command"],
        )
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.judge_command(context.agent.mode(), &input.command, input.unsandboxed).1
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let (trust, verdict) =
            self.0.judge_command(context.agent.mode(), &input.command, input.unsandboxed);
        match verdict {
            Verdict::Deny(reason) => return Err(reason),
            Verdict::Ask(_) if !context.approved => {
                return Err("Not run: the mode changed. Call again.".into());
            }
            _ => {}
        }
        match trust {
            _ if input.background => self.0.start_job(&context.agent, &input.command, trust),
            Trust::Confined(_) => self.foreground(&input, trust, context).await,
            Trust::Unconfined => {
                self.0
                    .beside_jobs(
                        &context.agent,
                        &context.cancel,
                        self.foreground(&input, trust, context),
                    )
                    .await
            }
        }
    }
}

impl Bash {
    async fn foreground(&self, input: &Input, trust: Trust, context: &CallContext) -> Outcome {
        let seconds = input
            .timeout
            .filter(|seconds| *seconds > 0.0)
            .unwrap_or(DEFAULT_TIMEOUT)
            .min(MAX_TIMEOUT);
        let mut running = self.0.sandbox.start_shell(&input.command, trust)?;
        let (mut capture, live) = (self.0.sandbox.capture(), Live::default());
        let mut sink = |bytes: &[u8]| {
            capture.push(bytes);
            live.push(bytes);
        };
        let stopped = tokio::select! {
            exit = running.until_exit(&mut sink) => Stopped::Exited(exit),
            () = sleep(Duration::from_secs_f64(seconds)) => Stopped::TimedOut,
            () = context.cancel.cancelled() => Stopped::Cancelled,
            never = live.stream(|text| context.output(text)) => match never {},
        };
        let ended = running.end(&mut sink).await;

        let output = capture.take();
        let succeeded = matches!(stopped, Stopped::Exited(Exit::Code(0)));
        let (status, note) = match stopped {
            Stopped::Exited(exit) => (exit.to_string(), (!succeeded).then(|| exit.to_string())),
            Stopped::Cancelled => {
                ("cancelled".into(), Some("The user cancelled the command.".into()))
            }
            Stopped::TimedOut => (
                "timed out".into(),
                Some(format!(
                    "Timed out after {seconds} s. Give a longer timeout, or set background."
                )),
            ),
        };
        let left_others = (ended.left_others && matches!(stopped, Stopped::Exited(_))).then(|| {
            "Processes that it left running were stopped. Set background to keep one.".into()
        });
        let denial = self.0.explain_denial(trust, &output, succeeded);
        let git = self.0.review_reverted(&context.agent, &ended.reverted, &context.cancel).await;

        let notes =
            [note, left_others, denial, git].into_iter().flatten().map(|note| format!("[{note}]"));
        let output = Some(output.trim_end().to_owned()).filter(|output| !output.is_empty());
        let text = output.into_iter().chain(notes).reduce(|text, line| text + "\n" + &line);
        let text = text.unwrap_or_else(|| "(no output)".into());
        Ok(ToolResult { is_error: !succeeded, status: Some(status), ..ToolResult::text(text) })
    }
}
