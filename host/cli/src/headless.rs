//! `-p`: one prompt or command, with the answer or every event on stdout.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tellin_agent::{CancellationToken, Outbox, Outgoing, Seat, Session, Subscriber};
use tellin_base::Error;
use tellin_events::{Body, Card, Delivery, Event, Level, Line, Outcome, UiCard, UserMessage};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Args;
use crate::schema::AnswerSchema;
use crate::{leaving, output};
use tellin_app::Folders;
use tellin_app::Trust;
use tellin_app::commands;
use tellin_app::{Launch, with_runtime};

/// Several times the largest context window.
const MAX_STDIN_BYTES: u64 = 32 << 20;

/// How long stdin may be silent before the user is told.
const SILENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// How long the last output waits for its reader after a signal.
const READER_GRACE: Duration = Duration::from_secs(2);

const FAILED: u8 = 1;
const INTERRUPTED: u8 = 130;

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if args.resume == Some(None) {
        return Err(Error::usage("With -p, -r needs an id. See `tellin sessions list`.").into());
    }
    let mut launch = Launch::read::<tellin_tui::Settings>(Folders::find()?, &args.agent)?;
    launch.lists_commands = args.json;
    let schema = args.schema.as_deref().map(AnswerSchema::read).transpose()?;
    let is_for_a_program = args.json || schema.is_some();
    let (prompt, piped) = (args.prompt.join(" "), read_piped()?);
    if prompt.trim().is_empty() && piped.trim().is_empty() {
        return Err(Error::usage(
            "There is no prompt. Run `tellin -p \"PROMPT\"`, or pipe one in.",
        )
        .into());
    }
    let model = launch.model()?;
    if model.is_none() && Line::parse(&prompt) == Line::Prompt {
        let message = "No model is set. Put a provider's key in the environment, give --base-url URL or --demo, or run `tellin` to choose one.";
        return Err(Error::usage(message).into());
    }
    if let Some(files) =
        launch.project.file_names().filter(|_| launch.project.trust == Trust::Undecided)
    {
        output::warn(format_args!(
            "Not using this project's {files}. Trust it in `tellin`, or give --trust-project."
        ));
    }
    if let Some(changes) = launch.claude.undecided() {
        output::warn(format_args!("{changes} Agree in `tellin`, or give --trust-project."));
    }
    let files = launch.session(args.session_id(&launch.folders)?.as_deref(), args.fork)?;

    with_runtime(|runtime| {
        // The server answers while the host starts.
        if let Some(model) = model.clone() {
            runtime.spawn(async move { model.discover().await });
        }
        let signals =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let app = launch.start(false);
        commands::help::install(&app.host);
        if let Some(schema) = &schema {
            schema.install(&app);
        }
        let seat = Seat::new(launch.open(&app.host, files, model)?);
        let forward = Arc::new(Forward { outbox: Outbox::default(), json: args.json });
        seat.subscribe(forward.clone());
        let finished = CancellationToken::new();
        // Nobody reads the output any more.
        let unread = CancellationToken::new();
        for signal in signals {
            let finished = finished.clone();
            let (mut signal, forward) = (signal?, forward.clone());
            let (host, plugins) = (app.host.clone(), app.plugins.clone());
            runtime.spawn(async move {
                signal.recv().await;
                forward.outbox.note(Ending::Interrupted);
                leaving::stop(&host).await;
                plugins.shutdown().await;
                // A reader that takes no more output must not keep us from ending.
                if finished.run_until_cancelled(signal.recv()).await.is_none() {
                    tokio::time::timeout(READER_GRACE, signal.recv()).await.ok();
                }
                std::process::exit(INTERRUPTED.into());
            });
        }
        runtime.spawn({
            let (forward, unread) = (forward.clone(), unread.clone());
            async move {
                let work = async {
                    launch.check_choices(&seat.session()).await?;
                    submit(&seat, prompt, &piped)?;
                    app.plugins.idle(&seat).await;
                    if let Some(schema) = schema
                        && let Some(answer) = schema.answer(&app, &seat).await?
                    {
                        let card = Card::Text(answer.clone());
                        seat.session().emit(UiCard { plugin: None, title: "answer".into(), card });
                        forward.outbox.note(Ending::Answered(answer));
                    }
                    Ok(())
                };
                if let Some(Err(error)) = unread.run_until_cancelled(work).await {
                    forward.outbox.note(Ending::Failed(error));
                }
                leaving::stop(&app.host).await;
                app.shutdown().await;
                forward.outbox.note(Ending::Finished);
                finished.cancel();
            }
        });

        let mut report = Report { json: args.json, is_for_a_program, ..Report::default() };
        let mut printed = Ok(());
        let mut failure = None;
        for item in std::iter::repeat_with(|| runtime.block_on(forward.outbox.take())).flatten() {
            match item {
                Outgoing::Event(event) if printed.is_ok() => {
                    printed = report.take(&event).inspect_err(|_| unread.cancel());
                }
                Outgoing::Note(Ending::Answered(answer)) if report.status == 0 && !args.json => {
                    printed = output::print(answer);
                }
                Outgoing::Event(_) | Outgoing::Note(Ending::Answered(_)) => {}
                Outgoing::Note(Ending::Failed(error)) => failure = Some(error),
                Outgoing::Note(Ending::Interrupted) => report.status = INTERRUPTED,
                Outgoing::Note(Ending::Finished) => break,
            }
        }
        // Ctrl+C ends the rest of a pipeline too, which closes the pipe.
        if report.status != INTERRUPTED {
            printed?;
            failure.map_or(Ok(()), Err)?;
        }
        Ok(ExitCode::from(report.status))
    })
}

fn read_piped() -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        let mut stdin = Patient { has_told: false }.take(MAX_STDIN_BYTES + 1);
        stdin.read_to_end(&mut bytes).context("Cannot read stdin")?;
    }
    if bytes.len() as u64 > MAX_STDIN_BYTES {
        let limit = MAX_STDIN_BYTES >> 20;
        return Err(Error::usage(format!(
            "stdin is over {limit} MB. Save it to a file, and name that in the prompt."
        ))
        .into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Standard input, which says so when it keeps us waiting.
struct Patient {
    has_told: bool,
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = rustix::stdio::stdin();
        if !self.has_told && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&SILENCE))? == 0 {
            self.has_told = true;
            output::warn(
                "Waiting for stdin to end, to add it to the prompt. If there is none, add </dev/null.",
            );
        }
        Ok(rustix::io::read(stdin, buffer)?)
    }
}

/// Piped text is data: it never names a command, joins a shell line or attaches a file.
fn submit(seat: &Seat, prompt: String, piped: &str) -> Result<(), Error> {
    // Alone, it is the user's prompt.
    let is_data = !prompt.trim().is_empty() && !piped.is_empty();
    let piped = if is_data { seat.session().mask(piped) } else { piped.into() };
    let whole = format!("{prompt}\n\n{piped}").trim().to_owned();
    match Line::parse(&prompt) {
        _ if piped.trim().is_empty() => seat.enter(prompt, Delivery::Steer),
        Line::Shell(_) => seat.enter(prompt, Delivery::Steer),
        Line::Command { .. } => seat.enter(whole, Delivery::Steer),
        Line::Prompt => {
            let (session, mut message) = (seat.session(), UserMessage::text(whole));
            message.content.extend(session.attachments(&prompt)?);
            session.send(message, Delivery::Steer);
        }
    }
    Ok(())
}

enum Ending {
    /// With what `--schema` asked for.
    Answered(String),
    Failed(Error),
    Interrupted,
    Finished,
}

struct Forward {
    outbox: Outbox<Ending>,
    json: bool,
}

#[async_trait::async_trait]
impl Subscriber for Forward {
    fn opened(&self, session: &Session, so_far: &[Event]) {
        so_far.iter().for_each(|event| self.event(session, event));
    }

    fn event(&self, _: &Session, event: &Event) {
        let is_unredacted = matches!(&event.body, Body::ToolOutput(output) if output.screen_only);
        // Waking the main thread for an event that it will not print costs each step time.
        if self.json && !is_unredacted || Report::concerns(&event.body) {
            self.outbox.push(event);
        }
    }

    async fn ready(&self) {
        self.outbox.has_room().await;
    }
}

/// Prints events, and derives the exit status from them.
#[derive(Default)]
struct Report {
    json: bool,
    /// Nothing but events, or the answer that fits the schema, goes to stdout.
    is_for_a_program: bool,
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
            | Body::TurnChanges(_)
            | Body::UiNotice(_)
            | Body::UiNotify(_)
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
            Body::TurnChanges(changes) if !self.json => output::warn(changes.summary()),
            Body::UiCard(shown) => self.show(&output::plain(&shown.card))?,
            Body::UiNotice(notice) => match &notice.plugin {
                Some(plugin) => output::warn(format_args!("[{plugin}] {}", notice.text)),
                None if notice.level == Level::Error => self.fail(&notice.text),
                None => output::warn(&notice.text),
            },
            Body::UiNotify(notice) => {
                output::warn(format_args!("[{}] {}", notice.plugin, notice.text))
            }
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
        if self.is_for_a_program || text.is_empty() { Ok(()) } else { output::print(text) }
    }

    fn fail(&mut self, message: &str) {
        output::warn(message);
        self.status = self.status.max(FAILED);
    }
}
