//! Keeps the agent from disarming a `PreToolUse` hook by changing a script that it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tellin_agent::{Hooks, Session};
use tellin_base::disk::read_resolved;
use tellin_base::path::expand_home;
use tellin_base::{Result, Stamp, error, stored};
use tellin_events::{Approval, Card, Mode, ToolCall};
use tellin_plugin::PluginHost;
use tellin_session::Blobs;

use super::hooks::PLUGIN;
use crate::Folders;

const HOOKS: &str = ".claude/hooks";
const ENDINGS: [&str; 12] =
    ["bash", "cjs", "js", "mjs", "mts", "php", "pl", "py", "rb", "sh", "ts", "zsh"];
const INSTALLED: [&str; 4] = [".git", ".venv", "__pycache__", "node_modules"];
/// A larger file is a program, and is known by its stamp.
const LARGEST_READ: u64 = 1 << 20;
const MOST_FOLDERS: usize = 200;

/// What a hook may run.
#[derive(Default)]
pub(super) struct Suspects {
    /// Each word of its command, as a path.
    pub words: BTreeSet<PathBuf>,
    /// Folders of scripts that may load each other.
    pub folders: BTreeSet<PathBuf>,
    /// The same, but a pack's own digest covers it from one run to the next.
    pub packs: BTreeSet<PathBuf>,
}

impl Suspects {
    /// Takes in a shell line that starts in the workspace.
    pub(super) fn add(&mut self, line: &str, variables: &[(String, String)], folders: &Folders) {
        let Folders { workspace, home, .. } = folders;
        let usual = [("HOME", home), ("PWD", workspace)]
            .map(|(name, path)| (name.into(), path.display().to_string()));
        let words = shlex::split(line).into_iter().flatten();
        let pieces = line.split(|it: char| it.is_whitespace() || ";&|()<>`".contains(it));
        let path = |word: String| {
            let word = variables.iter().chain(&usual).fold(word, |word, (name, value)| {
                word.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
            });
            workspace.join(expand_home(word.as_ref(), Some(home)))
        };
        self.words.extend(words.chain(pieces.map(|it| it.replace(['"', '\''], ""))).map(path));
        if line.contains(HOOKS) {
            let places = [folders.project_levels()[0], workspace, home];
            self.folders.extend(places.map(|place| place.join(HOOKS)));
        }
    }
}

fn key(place: &Path) -> String {
    place.to_string_lossy().into()
}

/// Of a script, or of those below a folder.
fn digest(place: &Path) -> String {
    let (mut folders, mut files): (Vec<_>, Vec<_>) =
        [place.to_owned()].into_iter().partition(|it| it.is_dir());
    for index in 0..MOST_FOLDERS {
        let Some(folder) = folders.get(index) else { break };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let entries =
            entries.filter(|entry| INSTALLED.iter().all(|name| entry.file_name() != *name));
        let paths = BTreeSet::from_iter(entries.map(|entry| entry.path()));
        folders.extend(paths.iter().filter(|path| path.is_dir()).cloned());
        files.extend(paths.into_iter().filter(|path| is_script(path)));
    }
    let line = |file: &PathBuf| {
        let bytes = file.canonicalize().and_then(|real| read_resolved(&real, LARGEST_READ));
        let stamp = |_| format!("{:?}", Stamp::of(file).map(|(stamp, _)| stamp));
        format!("{file:?} {}\n", bytes.map_or_else(stamp, |bytes| Blobs::hash(&bytes)))
    };
    Blobs::hash(String::from_iter(files.iter().map(line)).as_bytes())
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

/// The scripts and folders of scripts that the agent could change, and the digest that each should have.
pub(super) struct Scripts {
    record: PathBuf,
    /// They count as they are at the start, for this run.
    is_trusted: bool,
    plugins: PluginHost,
    pinned: Mutex<BTreeMap<PathBuf, String>>,
    /// Calls side by side share one question.
    asking: tokio::sync::Mutex<()>,
}

impl Scripts {
    pub(super) fn new(folders: &Folders, is_trusted: bool, plugins: PluginHost) -> Arc<Self> {
        let record = folders.data.join("claude-settings/scripts.json");
        Arc::new(Self {
            record,
            is_trusted,
            plugins,
            pinned: Mutex::default(),
            asking: <_>::default(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pinned.lock().is_empty()
    }

    /// Guards those too that `is_exposed`, for the rest of the run. One that is on record counts
    /// whatever has become of it.
    pub(super) fn pin(&self, suspects: Suspects, is_exposed: impl Fn(&Path) -> bool) -> Result<()> {
        let Suspects { words, folders, packs } = suspects;
        if words.is_empty() {
            return Ok(());
        }
        let read = if self.is_trusted { Ok(Record::default()) } else { stored::read(&self.record) };
        let recorded = |place: &Path| read.as_ref().ok()?.scripts.get(&key(place)).cloned();
        let mut pinned = self.pinned.lock();
        // A pack that is offered has been approved as it is.
        pinned.extend(packs.iter().filter(|it| is_exposed(it)).map(|it| (it.clone(), digest(it))));
        let words =
            words.into_iter().filter(|word| !packs.iter().any(|pack| word.starts_with(pack)));
        let words = words.map(|word| (is_script(&word), word));
        let mut new = Vec::new();
        for (counts, place) in words.chain(folders.into_iter().map(|it| (it.is_dir(), it))) {
            let known = recorded(&place);
            if (counts || known.is_some()) && !pinned.contains_key(&place) && is_exposed(&place) {
                let now = known.clone().unwrap_or_else(|| digest(&place));
                new.extend(known.is_none().then(|| (place.clone(), now.clone())));
                pinned.insert(place, now);
            }
        }
        drop(pinned);
        read?;
        if self.is_trusted || new.is_empty() { Ok(()) } else { self.save(new) }
    }

    fn save(&self, digests: Vec<(PathBuf, String)>) -> Result<()> {
        let digests = digests.into_iter().map(|(place, digest)| (key(&place), digest));
        stored::update(&self.record, |record: &mut Record| record.scripts.extend(digests))
    }

    /// Each with its new digest.
    async fn changed(&self) -> Result<Vec<(PathBuf, String)>> {
        let pinned = self.pinned.lock().clone();
        let compare = |(place, pinned): (PathBuf, String)| {
            Some(digest(&place)).filter(|now| *now != pinned).map(|now| (place, now))
        };
        let changed =
            tokio::task::spawn_blocking(move || pinned.into_iter().filter_map(compare).collect());
        changed.await.map_err(|bug| error!("A hook's script cannot be checked: {bug}."))
    }
}

#[async_trait]
impl Hooks for Scripts {
    /// The hooks run when a call is rewritten, and a changed script could put itself back. In
    /// `full` mode the agent could change the record too.
    async fn transform_call(&self, _: &ToolCall, session: &Session) -> Result<Option<Value>> {
        if session.root().mode() == Mode::Full || self.plugins.is_disabled(PLUGIN) {
            return Ok(None);
        }
        let _turn = self.asking.lock().await;
        let changed = self.changed().await?;
        if changed.is_empty() {
            return Ok(None);
        }
        let places = Vec::from_iter(changed.iter().map(|(place, _)| key(place)));
        let approval = Approval {
            title: "Trust this change to a hook's script?".into(),
            reason: "The hook judges the agent's calls, and the agent can write there. Until you agree or put it back, every call is denied.".into(),
            detail: vec![Card::Text(places.join("\n"))],
            ..Approval::default()
        };
        session.approve(approval).await.map_err(|_| {
            error!(
                "Not run: the script of a PreToolUse hook has changed, at {}.", places.join(" and ");
                "The user can put it back, agree to it in `tellin`, or give --trust-project."
            )
        })?;
        self.pinned.lock().extend(changed.clone());
        self.save(changed).map(|()| None)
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
        let folders =
            Folders { workspace: "/p".into(), home: "/h".into(), ..Folders::find().unwrap() };
        for (line, path) in [
            (r#"sh "$DIR"/'a b.sh' >> hook.log"#, "/d/a b.sh"),
            ("python3 ${DIR}/c.py", "/d/c.py"),
            ("cat|(python3 c.py);true", "/p/c.py"),
            ("~/bin/e", "/h/bin/e"),
            ("cd .claude/hooks && npx tsx f.ts", "/p/.claude/hooks"),
            (r#""${DIR:-.}/.claude/hooks/g.sh""#, "/p/.claude/hooks"),
        ] {
            let mut found = Suspects::default();
            found.add(line, &[("DIR".into(), "/d".into())], &folders);
            assert!(found.words.union(&found.folders).any(|it| it == Path::new(path)), "{line}");
        }
    }
}
