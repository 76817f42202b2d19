//! The file of earlier prompts, in JSON lines. Every running tellin appends to the same one.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tellin_base::private::{self, Survives};
use tellin_events::{Body, Event};

const VERSION: u32 = 1;
/// Only this much of the file's end is recalled.
const READ_BYTES: u64 = 2 << 20;

#[derive(Deserialize, Serialize)]
struct Record {
    version: u32,
    /// Where it was entered. Release 0.1 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session: Option<String>,
    #[serde(default)]
    text: String,
}

pub(super) fn append(path: &Path, session: Option<&str>, text: &str) -> io::Result<()> {
    path.parent().map(private::create_folder).transpose()?;
    let record = Record { version: VERSION, session: session.map(Into::into), text: text.into() };
    let line = serde_json::to_string(&record)? + "\n";
    lock(path, OpenOptions::new().create(true).append(true).mode(0o600))?.write_all(line.as_bytes())
}

/// The latest prompts, oldest first.
pub(super) fn read(path: &Path) -> io::Result<Vec<String>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(READ_BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let records = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Record>);
    Ok(records.filter(|record| record.version == VERSION).map(|record| record.text).collect())
}

/// What was entered in a session, by which its lines of the editor's history are known.
pub struct SessionPrompts {
    session: String,
    /// Without white space, which the log does not keep around a command's name.
    texts: HashSet<String>,
}

impl SessionPrompts {
    pub fn new(session: &str) -> Self {
        Self { session: session.to_owned(), texts: HashSet::new() }
    }

    /// Takes an event of the session's log.
    pub fn note(&mut self, event: &Event) {
        let text = match &event.body {
            Body::UserQueued(queued) => queued.message.shown(),
            Body::UserMessage(message) => message.shown(),
            Body::CommandRun(run) => format!("{}{}", run.name, run.args),
            _ => return,
        };
        self.texts.insert(squeezed(&text));
    }

    /// Removes them from the history file. So go damaged lines, which may hold part of one.
    pub fn forget(&self, path: &Path) -> io::Result<()> {
        let mut file = match lock(path, OpenOptions::new().read(true).write(true)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let stays = |line: &&[u8]| serde_json::from_slice(line).is_ok_and(|it| !self.holds(&it));
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let kept = lines.filter(stays).collect::<Vec<_>>().concat();
        if kept.len() < bytes.len() {
            private::replace(&fs::canonicalize(path)?, &kept, Survives::PowerCut)?;
        }
        Ok(())
    }

    fn holds(&self, record: &Record) -> bool {
        match &record.session {
            Some(session) => *session == self.session,
            None => self.texts.contains(&squeezed(&record.text)),
        }
    }
}

fn squeezed(text: &str) -> String {
    text.trim_start().trim_start_matches('/').split_whitespace().collect()
}

/// Opens and locks the file that is at `path` once the lock is had: its holder may replace it.
fn lock(path: &Path, options: &OpenOptions) -> io::Result<File> {
    loop {
        let file = options.open(path)?;
        file.lock()?;
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            return Ok(file);
        }
    }
}

#[cfg(test)]
mod tests {
    use tellin_events::{CommandRun, UserMessage};

    use super::*;

    #[test]
    fn a_sessions_prompts_go_by_its_id_or_else_by_their_text() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.jsonl");
        let old = ["my secret", " /plan  the\\nsecret", "!cat secret", "another's"];
        let old = old.map(|text| format!("{{\"version\":1,\"text\":\"{text}\"}}\n")).concat();
        fs::write(&path, old + "{\"version\":1,\"text\":\"my sec\n{\"version\":2}\n").unwrap();
        append(&path, Some("gone"), "handed back").unwrap();
        append(&path, Some("kept"), "my secret").unwrap();

        let run = |name: &str, args: &str| {
            CommandRun { id: 1, name: name.into(), args: args.into(), plugin: None }.into()
        };
        let mut prompts = SessionPrompts::new("gone");
        for body in [
            UserMessage::text("my secret").into(),
            run("plan", "the\nsecret"),
            run("!", "cat secret"),
        ] {
            prompts.note(&Event { seq: 1, time: 0, body });
        }
        prompts.forget(&path).unwrap();
        assert_eq!(read(&path).unwrap(), ["another's", "my secret"]);
        assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 3);
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
    }

    #[test]
    fn nothing_that_is_appended_meanwhile_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.jsonl");
        let prompts = SessionPrompts::new("gone");
        let numbers: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for number in &numbers {
                    append(&path, Some("gone"), "secret").unwrap();
                    append(&path, Some("kept"), number).unwrap();
                }
            });
            for _ in (0..50).take_while(|_| !writer.is_finished()) {
                prompts.forget(&path).unwrap();
                std::thread::yield_now();
            }
        });
        prompts.forget(&path).unwrap();
        assert_eq!(read(&path).unwrap(), numbers);
    }
}
