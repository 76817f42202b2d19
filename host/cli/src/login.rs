//! `tellin login` and `tellin logout`, which ask line by line.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::bail;
use async_trait::async_trait;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tellin_app::setup::{self, Dialogue};
use tellin_app::{AgentOptions, Folders, Launch, forget_key, sign_in, with_runtime};
use tellin_base::Error;
use tellin_events::{Answer, Level, Question};
use tellin_model::{ChatGpt, SignedOut, hosted_providers};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::sync::Mutex;

use crate::output;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Login {
    /// `chatgpt`, `mcp`, or a provider whose key to enter. Without one, choose from a list
    provider: Option<String>,

    /// With mcp, the server's name
    #[arg(conflicts_with = "new_account")]
    server: Option<String>,

    /// With chatgpt, use another account or workspace than last time
    #[arg(long, requires = "provider")]
    new_account: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Logout {
    /// `chatgpt`, `mcp`, or a provider whose stored key to delete
    #[arg(default_value = ChatGpt::PROVIDER)]
    provider: String,

    /// With mcp, the server's name
    server: Option<String>,
}

/// The MCP server that the arguments name, if they are about one.
fn mcp_server<'a>(provider: &str, server: Option<&'a str>) -> Result<Option<&'a str>, Error> {
    match (provider, server) {
        ("mcp", None) => Err(Error::usage("Add the server's name. `tellin doctor` lists them.")),
        ("mcp", _) | (_, None) => Ok(server),
        (_, Some(extra)) => {
            Err(Error::usage(format!("Only mcp takes a name. Leave out \"{extra}\".")))
        }
    }
}

impl Login {
    /// Editors go by the status: it is 0 only if something was set up.
    pub(crate) fn run(&self, options: &AgentOptions) -> anyhow::Result<ExitCode> {
        let launch = Launch::read::<tellin_tui::Settings>(Folders::find()?, options)?;
        with_runtime(|runtime| {
            let user = LineByLine(Mutex::new(BufReader::new(tokio::io::stdin()).lines()));
            runtime.block_on(async {
                // Caught, so that the terminal gets its echo back.
                let is_done = tokio::select! {
                    biased;
                    _ = tokio::signal::ctrl_c() => return Ok(ExitCode::from(130)),
                    is_done = self.set_up(&user, &launch) => is_done?,
                };
                if !is_done {
                    bail!("Nothing was set up. Run `tellin login` to try again.");
                }
                Ok(ExitCode::SUCCESS)
            })
        })
    }

    async fn set_up(&self, user: &LineByLine, launch: &Launch) -> anyhow::Result<bool> {
        let Some(provider) = self.provider.as_deref().map(str::to_lowercase) else {
            return setup::choose_default(user, launch).await;
        };
        if let Some(name) = mcp_server(&provider, self.server.as_deref())? {
            return Ok(sign_in::to_mcp_server(user, launch, name).await?);
        }
        let mut takers: Vec<&str> = hosted_providers().iter().map(|hosted| hosted.name).collect();
        takers.extend(launch.settings.providers.keys().map(String::as_str));
        let is_done = if provider == ChatGpt::PROVIDER {
            sign_in::with_chatgpt(user, launch, self.new_account).await?.is_some()
        } else if self.new_account {
            bail!(Error::usage("--new-account is for chatgpt alone."));
        } else if takers.iter().any(|name| name.eq_ignore_ascii_case(&provider)) {
            setup::enter_key(user, launch, &provider).await?
        } else {
            let names = takers.join(", ");
            bail!(Error::usage(format!(
                "{provider} takes no sign-in or key. Use one of chatgpt, {names}."
            )));
        };
        if is_done {
            let default =
                launch.settings.model.clone().or_else(|| launch.providers.default_model());
            output::print(match names(default.as_deref(), &provider) {
                true => format!("`tellin` now starts with {provider}."),
                false => format!(
                    "Use it with `tellin -m {provider}`, or choose one of its models with /model."
                ),
            })?;
        }
        Ok(is_done)
    }
}

impl Logout {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        let folders = Folders::find()?;
        let provider = self.provider.to_lowercase();
        // Faulty settings must not keep anyone from signing out.
        let read =
            || Launch::read::<tellin_tui::Settings>(folders.clone(), &AgentOptions::default());
        with_runtime(|runtime| {
            if let Some(name) = mcp_server(&provider, self.server.as_deref())? {
                let launch = read().ok();
                let signing_out = sign_in::out_of_mcp_server(&folders, launch.as_ref(), name);
                output::print(runtime.block_on(signing_out)?)?;
                return Ok(ExitCode::SUCCESS);
            }
            output::print(match provider.as_str() {
                ChatGpt::PROVIDER => match runtime.block_on(folders.chatgpt().sign_out())? {
                    SignedOut::Already => "You were not signed in to ChatGPT.".to_owned(),
                    SignedOut::Revoked => "Signed out of ChatGPT.".to_owned(),
                    SignedOut::OnlyHere(why) => format!(
                        "Signed out on this machine, but OpenAI did not confirm it: {why}. To be \
                         sure, disconnect tellin in ChatGPT's settings, under Security and login."
                    ),
                },
                _ if forget_key(&folders, &provider)? => {
                    format!("The key for {provider} is deleted.")
                }
                _ => format!("No key for {provider} is stored."),
            })?;
            if read().is_ok_and(|it| {
                names(it.settings.model.as_deref(), &provider) && it.model().is_err()
            }) {
                output::print("Your default model needs it. Choose another with `tellin login`.")?;
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

fn names(model: Option<&str>, provider: &str) -> bool {
    model
        .and_then(|name| name.split('/').next())
        .is_some_and(|own| own.eq_ignore_ascii_case(provider))
}

/// The user at stdin. Questions go to stderr.
struct LineByLine(Mutex<Lines<BufReader<Stdin>>>);

impl LineByLine {
    async fn line(&self) -> Option<String> {
        self.0.lock().await.next_line().await.ok()?
    }

    async fn choose(&self, count: usize) -> Option<usize> {
        loop {
            output::warn(format_args!("Enter a number from 1 to {count}:"));
            if let Ok(number) = self.line().await?.trim().parse::<usize>()
                && (1..=count).contains(&number)
            {
                return Some(number - 1);
            }
        }
    }
}

#[async_trait]
impl Dialogue for LineByLine {
    async fn ask(&self, question: Question) -> Answer {
        let answer = match question {
            Question::Input { title, secret, .. } => {
                let _hidden = secret.then(NoEcho::new);
                output::warn(format_args!("{title}:"));
                self.line().await.map(Answer::Text)
            }
            Question::Select { title, choices, .. } => {
                let numbered = choices.into_iter().zip(1..);
                let rows =
                    numbered.map(|(it, number)| vec![format!("{number:3}"), it.label, it.detail]);
                let rows: Vec<_> = rows.collect();
                output::warn(format_args!("{title}\n{}", output::table(rows.iter())));
                self.choose(rows.len()).await.map(Answer::Choice)
            }
            _ => None,
        };
        answer.unwrap_or(Answer::No(None))
    }

    fn notice(&self, level: Level, text: String) {
        match level {
            // A closed pipe must not undo a sign-in.
            Level::Info => drop(output::print(text)),
            _ => output::warn(text),
        }
    }

    fn can_cancel(&self) -> bool {
        io::stdin().is_terminal()
    }
}

/// Keeps what is typed off the screen, until it is dropped.
struct NoEcho(Termios);

impl NoEcho {
    /// `None` where stdin is no terminal.
    fn new() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut quiet = before.clone();
        quiet.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &quiet).ok()?;
        Some(Self(before))
    }
}

impl Drop for NoEcho {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }
}
