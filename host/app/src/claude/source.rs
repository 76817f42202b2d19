//! One settings file, and the record of what has been in force from it. The agent can edit the file
//! and not the record, so a rule that leaves the file, or a change to its hooks, waits for the user.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tellin_base::stored;
use tellin_session::Blobs;

use super::terms::Terms;
use crate::folders::Folders;
use crate::text_file;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Record {
    in_force: Terms,
    /// The digest of the terms that the user has said no to.
    refused: Option<String>,
    /// The user's own file has been where the agent can write, so it counts as a project's.
    is_exposed: bool,
}

pub(super) struct Source {
    pub path: PathBuf,
    /// As a person would write it.
    pub name: String,
    /// The folder of the project that it is in. The user's own has none.
    pub project: Option<PathBuf>,
    pub written: Terms,
    pub in_force: Terms,
    pub unused: Vec<String>,
    pub faults: Vec<String>,
    record: Record,
    record_path: PathBuf,
}

impl Source {
    pub(super) fn read(
        path: PathBuf,
        project: Option<PathBuf>,
        folders: &Folders,
        is_trusted: bool,
    ) -> Self {
        let name = folders.short(&path);
        let (mut unused, mut faults) = (Vec::new(), Vec::new());
        let (written, fault) = match text_file::read(&path) {
            Ok(text) => {
                let (terms, fault) = Terms::parse(&text.unwrap_or_default(), &mut unused);
                (terms, fault.map(|fault| format!("{name}: {fault}. Correct it.")))
            }
            Err(error) => (Terms::default(), Some(format!("{error:#}"))),
        };
        faults.extend(fault.map(|fault| {
            format!("{fault} Until then, its earlier rules and hooks hold, and the rules that can be made out.")
        }));
        let digest = Blobs::hash(path.as_os_str().as_encoded_bytes());
        let record_path = folders.data.join("claude-settings").join(digest + ".json");
        let record: Record = stored::read(&record_path).unwrap_or_else(|error| {
            faults.push(error.into());
            Record::default()
        });
        let mut in_force = record.in_force.clone();
        in_force.add_rules_of(&written);
        let mut source =
            Self { path, name, project, written, in_force, unused, faults, record, record_path };
        if source.is_vouched_for() || is_trusted && source.faults.is_empty() {
            source.in_force = source.written.clone();
        }
        source
    }

    /// Only the user can have written it.
    fn is_vouched_for(&self) -> bool {
        self.project.is_none() && !self.record.is_exposed && self.faults.is_empty()
    }

    /// Whether it asks for something that only the user can agree to.
    pub(super) fn differs(&self) -> bool {
        self.faults.is_empty() && self.in_force != self.written
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.differs() && self.record.refused != Some(self.digest())
    }

    fn digest(&self) -> String {
        Blobs::hash(serde_json::json!(self.written).to_string().as_bytes())
    }

    /// Records what holds, before the agent can change the file.
    pub(super) fn remember(&self, is_exposed: bool) -> tellin_base::Result<()> {
        let change = |record: &mut Record| {
            if self.is_vouched_for() {
                record.in_force = self.written.clone();
            }
            record.in_force.add_rules_of(&self.written);
            record.is_exposed |= is_exposed;
        };
        let mut changed = self.record.clone();
        change(&mut changed);
        if changed == self.record { Ok(()) } else { stored::update(&self.record_path, change) }
    }

    pub(super) fn decide(&self, agrees: bool) -> tellin_base::Result<()> {
        stored::update(&self.record_path, |record: &mut Record| {
            record.refused = (!agrees).then(|| self.digest());
            if agrees {
                record.in_force = self.written.clone();
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/claude-settings-v1.json");
        let Record { in_force, refused, is_exposed } = stored::read(path.as_ref()).unwrap();
        assert!(
            in_force.deny.contains("Read(./.env)") && in_force.ask.contains("Bash(git push:*)")
        );
        assert_eq!(in_force.hooks["Stop"][0]["hooks"][0]["command"], "make check");
        assert!(refused.is_some() && is_exposed && in_force.disable_all_hooks == Some(false));
    }
}
