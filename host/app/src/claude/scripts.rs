//! Keeps the agent from disarming a `PreToolUse` hook by changing a script that it runs.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tellin_agent::{CallContext, Hooks, Verdict};
use tellin_base::disk::read_resolved;
use tellin_base::{Result, Stamp, error, stored};
use tellin_events::{Approval, Card, Mode, ToolCall};
use tellin_session::Blobs;

use crate::Folders;

const ENDINGS: [&str; 12] =
    ["bash", "cjs", "js", "mjs", "mts", "php", "pl", "py", "rb", "sh", "ts", "zsh"];
const INSTALLED: [&str; 4] = [".git", ".venv", "__pycache__", "node_modules"];
/// A larger file is a program, and is known by its stamp.
const LARGEST_READ: u64 = 1 << 20;
const MOST_FOLDERS: usize = 200;

/// A file that a hook's command names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Script {
    pub path: PathBuf,
    /// The scripts below this folder count with it, since it may load them.
    folder: Option<PathBuf>,
}

impl Script {
    /// Those among the words of a shell line that starts in `cwd`.
    pub(super) fn named_in(
        line: &str,
        variables: &[(String, String)],
        cwd: &Path,
        pack: Option<&Path>,
    ) -> Vec<Self> {
        let words = shlex::split(line).into_iter().flatten();
        let pieces = line.split(|it: char| it.is_whitespace() || ";&|()<>`".contains(it));
        let script = |word: String| {
            let word = variables.iter().fold(word, |word, (name, value)| {
                word.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
            });
            let path = Some(cwd.join(word)).filter(|path| is_script(path))?;
            let of_hooks = || path.ancestors().find(|folder| folder.ends_with(".claude/hooks"));
            let folder = pack.filter(|pack| path.starts_with(pack)).or_else(of_hooks);
            Some(Self { folder: folder.map(Into::into), path })
        };
        words.chain(pieces.map(|piece| piece.replace(['"', '\''], ""))).filter_map(script).collect()
    }

    fn key(&self) -> String {
        self.path.to_string_lossy().into()
    }

    fn digest(&self) -> String {
        let mut files = vec![self.path.clone()];
        let mut folders = Vec::from_iter(self.folder.clone());
        for index in 0..MOST_FOLDERS {
            let Some(folder) = folders.get(index) else { break };
            let mut entries = Vec::from_iter(folder.read_dir().into_iter().flatten().flatten());
            entries.retain(|entry| INSTALLED.iter().all(|name| entry.file_name() != *name));
            entries.sort_by_key(std::fs::DirEntry::file_name);
            let paths = entries.iter().map(std::fs::DirEntry::path);
            folders.extend(paths.clone().filter(|path| path.is_dir()));
            files.extend(paths.filter(|path| is_script(path)));
        }
        let line = |file: &PathBuf| {
            let bytes = file.canonicalize().and_then(|real| read_resolved(&real, LARGEST_READ));
            let stamp = |_| format!("{:?}", Stamp::of(file).map(|(stamp, _)| stamp));
            format!("{file:?} {}\n", bytes.map_or_else(stamp, |bytes| Blobs::hash(&bytes)))
        };
        Blobs::hash(String::from_iter(files.iter().map(line)).as_bytes())
    }
}

fn is_script(path: &Path) -> bool {
    let has_ending =
        path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending));
    path.metadata()
        .is_ok_and(|it| it.is_file() && (has_ending || it.permissions().mode() & 0o100 != 0))
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Record {
    /// The digest of each script, from when its hook first ran or the user agreed to a change.
    scripts: BTreeMap<String, String>,
}

/// The scripts that the agent could change, and the digest that each should have.
pub(super) struct Scripts {
    record: PathBuf,
    /// They count as they are at the start, for this run.
    is_trusted: bool,
    pinned: Mutex<BTreeMap<Script, String>>,
    /// Calls side by side share one question.
    asking: tokio::sync::Mutex<()>,
}

impl Scripts {
    pub(super) fn new(folders: &Folders, is_trusted: bool) -> Arc<Self> {
        let record = folders.data.join("claude-settings/scripts.json");
        Arc::new(Self { record, is_trusted, pinned: Mutex::default(), asking: <_>::default() })
    }

    /// Guards these too, for the rest of the run. One that is removed must not be forgotten.
    pub(super) fn pin(&self, scripts: Vec<Script>) -> Result<()> {
        let mut pinned = self.pinned.lock();
        let new: Vec<_> = scripts.into_iter().filter(|it| !pinned.contains_key(it)).collect();
        pinned.extend(new.iter().map(|script| (script.clone(), script.digest())));
        if self.is_trusted || new.is_empty() {
            return Ok(());
        }
        let record: Record = stored::read(&self.record)?;
        let mut unrecorded = Vec::new();
        for script in new {
            match record.scripts.get(&script.key()) {
                Some(digest) => drop(pinned.insert(script, digest.clone())),
                None => unrecorded.push((script.key(), pinned[&script].clone())),
            }
        }
        drop(pinned);
        if unrecorded.is_empty() { Ok(()) } else { self.save(unrecorded) }
    }

    fn save(&self, digests: Vec<(String, String)>) -> Result<()> {
        stored::update(&self.record, |record: &mut Record| record.scripts.extend(digests))
    }

    /// Each with its new digest.
    async fn changed(&self) -> Result<Vec<(Script, String)>> {
        let pinned = self.pinned.lock().clone();
        let compare = |(script, pinned): (Script, String)| {
            Some(script.digest()).filter(|now| *now != pinned).map(|now| (script, now))
        };
        let changed =
            tokio::task::spawn_blocking(move || pinned.into_iter().filter_map(compare).collect());
        changed.await.map_err(|bug| error!("A hook's script cannot be checked: {bug}."))
    }

    async fn clear(&self, call: &ToolCall, context: &CallContext) -> Result<()> {
        let _turn = self.asking.lock().await;
        let changed = self.changed().await?;
        if changed.is_empty() {
            return Ok(());
        }
        let places =
            changed.iter().map(|(script, _)| script.folder.as_ref().unwrap_or(&script.path));
        let mut places = Vec::from_iter(places.map(|place| place.display().to_string()));
        places.dedup();
        let approval = Approval {
            title: "Trust this change to a hook's script?".into(),
            reason: "The hook judges the agent's calls, and the agent can write there. Until you agree or put it back, every call is denied.".into(),
            detail: vec![Card::Text(places.join("\n"))],
            call: Some(call.id.clone()),
            ..Approval::default()
        };
        context.session.approve(approval).await.map_err(|_| {
            error!(
                "Not run: the script of a PreToolUse hook has changed, at {}.", places.join(" and ");
                "The user can put it back, agree to it in `tellin`, or give --trust-project."
            )
        })?;
        self.pinned.lock().extend(changed.clone());
        self.save(changed.into_iter().map(|(script, digest)| (script.key(), digest)).collect())
    }
}

#[async_trait]
impl Hooks for Scripts {
    /// In `full` mode the agent could change the record too.
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        if context.session.root().mode() == Mode::Full {
            return Verdict::Pass;
        }
        self.clear(call, context).await.map_or_else(Verdict::Deny, |()| Verdict::Pass)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hook-scripts-v1.json");
        let record: Record = stored::read(path.as_ref()).unwrap();
        assert_eq!(Vec::from_iter(record.scripts.keys()), ["/p/.claude/hooks/guard.sh"]);
    }

    #[test]
    fn a_script_is_found_however_the_line_names_it() {
        let project = tempfile::tempdir().unwrap();
        for name in ["a b.sh", "c.py", "hook.log"] {
            std::fs::write(project.path().join(name), "").unwrap();
        }
        let variables = [("DIR".into(), project.path().display().to_string())];
        for (line, name) in [
            (r#"sh "$DIR"/'a b.sh' >> hook.log"#, "a b.sh"),
            ("python3 ${DIR}/c.py", "c.py"),
            ("cat|(python3 c.py);true", "c.py"),
        ] {
            let found = Script::named_in(line, &variables, project.path(), None);
            assert!(!found.is_empty() && found.iter().all(|it| it.path.ends_with(name)), "{line}");
        }
    }
}
