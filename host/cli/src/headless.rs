//! `-p`: one prompt or command, with the answer or every event on stdout.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use anyhow::Context;
use tellin_agent::{Agent, Subscriber};
use tellin_events::{Body, Delivery, Event, Level, Outcome, UserMessage};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Args;
use crate::output;
use tellin_app::Folders;
use tellin_app::Trust;
use tellin_app::{Launch, with_runtime};
use tellin_app::{UsageError, commands};

/// Several times the largest context window.
const MAX_STDIN_BYTES: u64 = 32 << 20;

const FAILED: u8 = 1;
const INTERRUPTED: u8 = 130;

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.resume == Some(None) {
        return Err(
            UsageError("With -p, -r needs an id. See `tellin sessions list`.".into()).into()
        );
    }
    let launch = Launch::read::<tellin_tui::Settings>(Folders::find()?, &args.agent)?;
    let (prompt, piped) = (args.prompt.join(" "), read_piped()?);
    if prompt.trim().is_empty() && piped.trim().is_empty() {
        return Err(UsageError(
            "There is no prompt. Run `tellin -p \"PROMPT\"`, or pipe one in.".into(),
        )
        .into());
    }
    let model = launch.model()?;
    if model.is_none() && !prompt.starts_with(['/', '!']) {
        let message = "No model is set. Put a provider's key in the environment, give --base-url URL or --demo, or run `tellin` to choose one.";
        return Err(UsageError(message.into()).into());
    }
    if let Some(files) =
        launch.project.file_names().filter(|_| launch.project.trust == Trust::Undecided)
    {
        output::warn(format_args!(
            "Not using this project's {files}. Trust it in `tellin`, or give --trust-project."
        ));
    }
    let session = launch.session(args.session_id(&launch.folders)?.as_deref(), args.fork)?;

    with_runtime(|runtime| {
        let (sender, updates) = mpsc::channel();
        let signals =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let app = launch.start(session, model, false);
        let agent = app.agent.clone();
        commands::help::install(&agent);
        agent.subscribe(Arc::new(Forward { sender: sender.clone(), json: args.json }));
        for signal in signals {
            let (mut signal, sender, agent) = (signal?, sender.clone(), agent.clone());
            let plugins = app.plugins.clone();
            runtime.spawn(async move {
                signal.recv().await;
                drop(sender.send(Update::Interrupted));
                agent.stop().await;
                plugins.shutdown().await;
                // A reader that takes no more output must not keep us from ending.
                signal.recv().await;
                std::process::exit(INTERRUPTED.into());
            });
        }
        submit(&agent, prompt, &piped)?;
        runtime.spawn(async move {
            app.plugins.idle().await;
            app.shutdown().await;
            drop(sender.send(Update::Finished));
        });

        let mut report = Report { json: args.json, ..Report::default() };
        let mut printed = Ok(());
        for update in updates {
            match update {
                Update::Event(event) if printed.is_ok() => {
                    printed = report.take(&event).inspect_err(|_| agent.cancel());
                }
                Update::Event(_) => {}
                Update::Interrupted => report.status = INTERRUPTED,
                Update::Finished => break,
            }
        }
        // Ctrl+C ends the rest of a pipeline too, which closes the pipe.
        if report.status != INTERRUPTED {
            printed?;
        }
        Ok(ExitCode::from(report.status))
    })
}

fn read_piped() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(MAX_STDIN_BYTES + 1)
            .read_to_end(&mut bytes)
            .context("Cannot read stdin")?;
    }
    if bytes.len() as u64 > MAX_STDIN_BYTES {
        let limit = MAX_STDIN_BYTES >> 20;
        return Err(UsageError(format!(
            "stdin is over {limit} MB. Save it to a file, and name that in the prompt."
        ))
        .into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Piped text is data: it never names a command, joins a shell line or attaches a file.
fn submit(agent: &Agent, prompt: String, piped: &str) -> anyhow::Result<()> {
    let whole = format!("{prompt}\n\n{piped}").trim().to_owned();
    match prompt.trim_start().chars().next() {
        _ if piped.trim().is_empty() => agent.enter(prompt, Delivery::Steer),
        Some('!') => agent.enter(prompt, Delivery::Steer),
        Some('/') => agent.enter(whole, Delivery::Steer),
        _ => {
            let mut message = UserMessage::text(whole);
            message.content.extend(agent.attachments(&prompt).map_err(anyhow::Error::msg)?);
            agent.send(message, Delivery::Steer);
        }
    }
    Ok(())
}

enum Update {
    Event(Event),
    Interrupted,
    Finished,
}

struct Forward {
    sender: mpsc::Sender<Update>,
    json: bool,
}

impl Subscriber for Forward {
    /// Passes on what this run added to the log before we subscribed.
    fn replay(&self, events: &[Event]) {
        let opens =
            |event: &Event| matches!(event.body, Body::SessionStart(_) | Body::SessionResume(_));
        events[events.iter().rposition(opens).unwrap_or(0)..]
            .iter()
            .for_each(|event| self.live(event));
    }

    fn live(&self, event: &Event) {
        // Waking the main thread for an event that it will not print costs each step time.
        if self.json || Report::concerns(&event.body) {
            drop(self.sender.send(Update::Event(event.clone())));
        }
    }
}

/// Prints events, and derives the exit status from them.
#[derive(Default)]
struct Report {
    json: bool,
    status: u8,
    answer: String,
}

impl Report {
    fn concerns(body: &Body) -> bool {
        match body {
            Body::AssistantMessage(reply) => reply.calls().next().is_none(),
            Body::TurnEnd(_)
            | Body::LlmRetry(_)
            | Body::CompactEnd(_)
            | Body::CommandDone(_)
            | Body::SessionSaving(_)
            | Body::UiNotice(_)
            | Body::UiCard(_) => true,
            _ => false,
        }
    }

    fn take(&mut self, event: &Event) -> io::Result<()> {
        if self.json {
            output::print(serde_json::to_string(event)?)?;
        }
        match &event.body {
            Body::AssistantMessage(reply)
                if Self::concerns(&event.body) && reply.stop != tellin_events::Stop::Failed =>
            {
                self.answer = reply.text();
            }
            Body::TurnEnd(end) => {
                let answer = std::mem::take(&mut self.answer);
                self.show(answer.trim_end())?;
                match end.outcome {
                    Outcome::Cancelled => self.fail("The turn was cancelled."),
                    _ => end.error.iter().for_each(|error| self.fail(error)),
                }
            }
            Body::CompactEnd(end) => match &end.error {
                Some(error) if end.turn.is_none() => {
                    self.fail(&format!("Compaction failed: {error}"))
                }
                Some(error) => output::warn(format_args!("Compaction failed: {error}")),
                None => {}
            },
            Body::CommandDone(done) => {
                self.show(&done.output.as_ref().map(output::plain).unwrap_or_default())?;
                done.error.iter().for_each(|error| self.fail(error));
            }
            Body::UiCard(shown) => self.show(&output::plain(&shown.card))?,
            Body::UiNotice(notice) => match &notice.plugin {
                Some(plugin) => output::warn(format_args!("[{plugin}] {}", notice.text)),
                None if notice.level == Level::Error => self.fail(&notice.text),
                None => output::warn(&notice.text),
            },
            Body::LlmRetry(retry) => {
                output::warn(format_args!(
                    "Retry {}/{}: {}",
                    retry.attempt, retry.max, retry.error
                ));
            }
            Body::SessionSaving(saving) => {
                saving
                    .error
                    .iter()
                    .for_each(|error| output::warn(format_args!("Not saved: {error}")));
            }
            _ => {}
        }
        Ok(())
    }

    fn show(&self, text: &str) -> io::Result<()> {
        if self.json || text.is_empty() { Ok(()) } else { output::print(text) }
    }

    fn fail(&mut self, message: &str) {
        output::warn(message);
        self.status = self.status.max(FAILED);
    }
}
