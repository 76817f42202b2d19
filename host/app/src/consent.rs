//! What the user has let Markdown files do beyond giving text: a project's instructions import from
//! outside it, and commands and skills run shell lines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tellin_agent::{Registrar, Session};
use tellin_base::{Result, last_change, stored};
use tellin_events::{Answer, Approval, Card, Level, Question};
use tellin_session::Blobs;

use crate::Folders;

/// One workspace's answers.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct Answers {
    /// Whether each file outside the project may be imported.
    imports: BTreeMap<String, bool>,
    /// The digest of each command or skill as it was trusted.
    files: BTreeMap<String, String>,
}

/// Follows the name of what is left out for want of an answer.
pub(crate) const UNDECIDED: &str = "is outside the project, so it is left out. Allow it in `tellin`, or give \
    --trust-project.";

pub struct Consent {
    record: PathBuf,
    /// When the run began, if `--trust-project` was given.
    trusted_since: Option<SystemTime>,
    /// Read when first needed. An answer that cannot be saved still holds for the run.
    answers: Mutex<Option<Answers>>,
}

impl Consent {
    pub fn new(folders: &Folders, trusts_project: bool) -> Self {
        let name = Blobs::hash(folders.workspace.as_os_str().as_encoded_bytes());
        Self {
            record: folders.data.join("consents").join(name + ".json"),
            trusted_since: trusts_project.then(SystemTime::now),
            answers: Mutex::default(),
        }
    }

    /// Whether `importer` may bring in `file`. `None` if the user has not said.
    pub(crate) fn import(&self, file: &Path, importer: &Path) -> Option<bool> {
        if self.is_trusted_for_run(importer) {
            return Some(true);
        }
        self.with_answers(|answers| answers.imports.get(&key(file)).copied())
    }

    pub(crate) async fn ask_about_imports(&self, files: &BTreeSet<PathBuf>, session: &Session) {
        let question = question_on(
            files,
            "Let this project's instructions bring in files from outside it?",
            "Their text is sent to the model with every request.",
        );
        let answer = session.ask(None, question).await;
        if !session.is_closing() {
            self.record_imports(files, &answer, |text| session.notice(Level::Warning, text));
        }
    }

    /// Whether there was an answer.
    pub(crate) async fn ask_about_links(
        &self,
        files: &BTreeSet<PathBuf>,
        registrar: &Registrar,
    ) -> bool {
        let question = question_on(
            files,
            "Let this project's commands, skills and agents link to files outside it?",
            "The model is sent their text when they are used, and skills' and agents' descriptions with every request.",
        );
        let answer = registrar.ask(question).await;
        let is_answered = registrar.sessions().iter().any(|session| !session.is_closing());
        if is_answered {
            self.record_imports(files, &answer, |text| registrar.notice(Level::Warning, text));
        }
        is_answered
    }

    fn record_imports(&self, files: &BTreeSet<PathBuf>, answer: &Answer, warn: impl Fn(String)) {
        self.change(warn, |answers| {
            answers.imports.extend(files.iter().map(|file| (key(file), *answer == Answer::Yes)));
        });
    }

    /// Whether the user has trusted this very text of a command or skill.
    pub(crate) fn trusts(&self, file: &Path, text: &str) -> bool {
        let digest = Blobs::hash(text.as_bytes());
        self.is_trusted_for_run(file)
            || self.with_answers(|answers| answers.files.get(&key(file)) == Some(&digest))
    }

    /// A no is not remembered: the user asked for this file, and may again.
    pub(crate) async fn ask_to_trust(
        &self,
        (file, text): (&Path, &str),
        approval: Approval,
        session: &Session,
    ) -> Result<()> {
        session.approve(approval).await?;
        self.change(
            |text| session.notice(Level::Warning, text),
            |answers| {
                answers.files.insert(key(file), Blobs::hash(text.as_bytes()));
            },
        );
        Ok(())
    }

    /// Has all of it asked again.
    pub(crate) fn forget(&self, session: &Session) {
        if self.with_answers(|answers| answers.imports.len() + answers.files.len() > 0) {
            self.change(
                |text| session.notice(Level::Warning, text),
                |answers| *answers = Answers::default(),
            );
            let text = "You will be asked again about this project's imports, commands and skills.";
            session.notice(Level::Info, text);
        }
    }

    /// The flag covers what was there when it was given, and not what the agent has written since.
    fn is_trusted_for_run(&self, file: &Path) -> bool {
        let Some(since) = self.trusted_since else { return false };
        file.symlink_metadata().is_ok_and(|status| UNIX_EPOCH + last_change(&status) <= since)
    }

    /// A record that cannot be read allows nothing, and the next answer says why.
    fn with_answers<T>(&self, act: impl FnOnce(&mut Answers) -> T) -> T {
        act(self
            .answers
            .lock()
            .get_or_insert_with(|| stored::read(&self.record).unwrap_or_default()))
    }

    fn change(&self, warn: impl Fn(String), change: impl Fn(&mut Answers)) {
        self.with_answers(&change);
        if let Err(error) = stored::update(&self.record, change) {
            warn(format!("Your answer holds for this run only: {error}"));
        }
    }
}

fn question_on(files: &BTreeSet<PathBuf>, title: &str, effect: &str) -> Question {
    let names: Vec<_> = files.iter().map(|file| key(file)).collect();
    Question::Approval(Approval {
        title: title.into(),
        reason: format!("{effect} Your answer is remembered, and /trust takes it back."),
        detail: vec![Card::Text(names.join("\n"))],
        ..Approval::default()
    })
}

fn key(file: &Path) -> String {
    file.to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_opens() {
        let consent = Consent {
            record: concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/consents-v1.json").into(),
            trusted_since: None,
            answers: Mutex::default(),
        };
        let import = |file: &str| consent.import(file.as_ref(), "/p/CLAUDE.md".as_ref());
        assert_eq!(["/a.md", "/b.md", "/c.md"].map(import), [Some(true), Some(false), None]);
        let command = Path::new("/p/.claude/commands/a.md");
        assert!(consent.trusts(command, "") && !consent.trusts(command, "changed"));
    }
}
