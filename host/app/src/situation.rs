//! Tells the model the date and the state of the repository. They go with a prompt, since in the
//! system prompt each change of them would miss the provider's cache.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{Hooks, Reception, Registrar, Session};
use tellin_base::dates;
use tellin_base::text::{counted, shorten};
use tellin_events::{Content, Message, UserMessage};
use tellin_tools::{Exec, Program, Toolbox};
use tokio::task::JoinHandle;

use crate::folders::Folders;

/// A prompt waits this long for `git status`, and then goes without.
const PATIENCE: Duration = Duration::from_millis(300);
const MOST_STATUS_BYTES: usize = 64 << 10;

struct Situation {
    /// `None` outside a repository.
    toolbox: Option<Toolbox>,
}

pub(crate) fn install(registrar: &Registrar, folders: &Folders, toolbox: &Toolbox) {
    let is_repository =
        folders.project_levels().first().is_some_and(|root| root.join(".git").exists());
    let toolbox = is_repository.then(|| toolbox.clone());
    registrar.set_hooks(Some(Arc::new(Situation { toolbox })));
}

/// The note for a session's running turn.
#[derive(Default)]
struct Coming(Mutex<Option<JoinHandle<Option<String>>>>);

#[async_trait]
impl Hooks for Situation {
    /// The note is made while the turn waits for plugins and for the model's server.
    fn turn_started(&self, _: u32, session: &Session) {
        // A child has its task from one who knows the repository's state.
        let toolbox = self.toolbox.clone().filter(|_| session.parent().is_none());
        let making = tokio::spawn(note(toolbox, session.clone()));
        *session.local::<Coming>().0.lock() = Some(making);
    }

    async fn before_prompt(&self, _: &UserMessage, _: bool, session: &Session) -> Reception {
        let making = session.local::<Coming>().0.lock().take();
        let Some(making) = making else { return Reception::Pass };
        making.await.ok().flatten().map_or(Reception::Pass, Reception::Context)
    }
}

/// Once, and again when the day has changed or a compaction has removed it.
async fn note(toolbox: Option<Toolbox>, session: Session) -> Option<String> {
    let today = format!("[Today is {}.", dates::local(SystemTime::now(), "%A %Y-%m-%d"));
    let is_told = session.history().messages().iter().any(|message| {
        let Message::User(message) = message else { return false };
        let mut notes = message.content.iter().skip(1);
        notes.any(|part| matches!(part, Content::Text(note) if note.starts_with(&today)))
    });
    if is_told {
        return None;
    }
    let git = match &toolbox {
        Some(toolbox) => {
            status(toolbox, &session).await.unwrap_or(" This is a git repository.".into())
        }
        None => String::new(),
    };
    Some(format!("{today}{git}]"))
}

/// Confined, since a repository's configuration can name programs for git to run.
async fn status(toolbox: &Toolbox, session: &Session) -> Option<String> {
    let argv = ["git", "--no-optional-locks", "status", "--porcelain", "--branch"];
    let exec = Exec {
        program: Program {
            argv: argv.map(Into::into).into(),
            read_only: true,
            ..Program::default()
        },
        stdin: Vec::new(),
        timeout: PATIENCE,
        max_output: MOST_STATUS_BYTES,
    };
    let output = toolbox.exec(session, exec).await.ok().filter(|output| output.code == 0)?;
    describe(&String::from_utf8_lossy(&output.stdout), output.truncated)
}

fn describe(porcelain: &str, is_cut: bool) -> Option<String> {
    let mut lines = porcelain.lines();
    let branch = shorten(lines.next()?.strip_prefix("## ")?, 200);
    let (mut conflicted, mut changed, mut untracked) = (0, 0, 0);
    for line in lines {
        match line.get(..2)? {
            "??" => untracked += 1,
            code if code.contains('U') || matches!(code, "AA" | "DD") => conflicted += 1,
            _ => changed += 1,
        }
    }
    let counts =
        [(conflicted, "conflicted file"), (changed, "changed file"), (untracked, "untracked path")];
    let counts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun));
    let state = match counts.collect::<Vec<_>>().join(", ") {
        state if state.is_empty() => "clean".into(),
        state if is_cut => format!("at least {state}"),
        state => state,
    };
    Some(format!(" Git branch: {branch}; {state}."))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_state_is_counted() {
        let describe = |text| super::describe(text, false).unwrap();
        assert_eq!(describe("## main\n"), " Git branch: main; clean.");
        assert_eq!(
            describe("## a...origin/a [ahead 1]\nUU x\n M y\nA  z\n?? w\n"),
            " Git branch: a...origin/a [ahead 1]; 1 conflicted file, 2 changed files, 1 untracked path."
        );
    }
}
