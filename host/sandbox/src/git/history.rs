//! Tells a hook that a checkout brought from one that a command planted. The first is the user's
//! own, if its commit existed before any confined command could write.
//!
//! Such a command can forge dates, refs and even objects. So only the commit ids noted beforehand
//! are trusted, and every object on the way from them to a file is checked against its id.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use tellin_base::git::{TreeEntry, object_id, tree_entry};
use tellin_events::Mode;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::guard::{Node, Reverted};
use crate::process::{Process, input_pipe, output_pipe};
use crate::{Sandbox, Trust};

/// Past any of these limits, the user is asked instead.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_EARLIER_COMMITS: usize = 20_000;
const MAX_NEW_COMMITS: usize = 200;
const MAX_OBJECT: usize = 32 << 20;

/// An object's id, in hexadecimal.
type Id = String;

#[derive(Default)]
pub(crate) struct History(OnceCell<Mutex<Earlier>>);

/// The commits from before the first confined command, found as far as they have been needed.
struct Earlier {
    known: HashSet<Id>,
    /// Those whose parents have yet to be read.
    unread: VecDeque<Id>,
}

impl Sandbox {
    /// Notes where the refs point, once. It runs git only if a commit could hold a hook.
    pub(crate) async fn note_earlier_commits(&self) {
        let note = async || {
            let sandbox = self.clone();
            let is_needed = spawn_blocking(move || sandbox.git().guards_working_tree()).await;
            let mut listed = String::new();
            if is_needed.unwrap_or(false)
                && let Some(mut git) = Git::start(self, &["show-ref", "--head", "--hash"])
            {
                timeout(PATIENCE, git.output.read_to_string(&mut listed)).await.ok();
            }
            let known: HashSet<Id> = listed.lines().map(Id::from).collect();
            Mutex::new(Earlier { unread: known.iter().cloned().collect(), known })
        };
        self.0.history.0.get_or_init(note).await;
    }

    /// Makes those changes again that a checkout of an earlier commit explains, and returns the rest.
    pub async fn keep_checked_out(&self, reverted: Vec<Reverted>) -> Vec<Reverted> {
        let found = timeout(PATIENCE, self.find_checked_out(&reverted)).await;
        let found = found.ok().flatten().unwrap_or_default();
        let (kept, rest): (Vec<_>, _) =
            reverted.iter().cloned().partition(|change| found.contains(&&*change.path));
        if kept.is_empty() || self.reapply_git_changes(kept).await.is_ok() {
            rest
        } else {
            reverted
        }
    }

    async fn find_checked_out<'a>(&self, reverted: &'a [Reverted]) -> Option<Vec<&'a Path>> {
        let mut earlier = self.0.history.0.get().filter(|_| !reverted.is_empty())?.lock().await;
        if earlier.known.is_empty() {
            return None;
        }
        let top = self.policy().workspace.ancestors().find(|top| top.join(".git").exists())?;
        let mut git = Git::start(self, &["--no-replace-objects", "cat-file", "--batch"])?;
        let head = git.ask("HEAD").await?.0;
        let mut found = Vec::new();
        for change in reverted {
            if let Ok(path) = change.path.strip_prefix(top)
                && earlier.explains(&mut git, &head, path, change).await == Some(true)
            {
                found.push(&*change.path);
            }
        }
        Some(found)
    }
}

impl Earlier {
    /// Whether `head` has the file as the change wants it, and has it from an earlier commit.
    async fn explains(
        &mut self,
        git: &mut Git,
        head: &Id,
        path: &Path,
        change: &Reverted,
    ) -> Option<bool> {
        let wanted = match &change.wanted {
            Some(node) => Some(version_of(node, head)?),
            None => None,
        };
        let mut commit = head.clone();
        for _ in 0..MAX_NEW_COMMITS {
            if git.version(&commit, path).await? != wanted {
                return Some(false);
            }
            if self.includes(git, &commit).await {
                // No commit has an untracked hook, yet no checkout removes one.
                return Some(wanted.is_some() || self.has_tracked(git, path).await);
            }
            let mut heir = None;
            for parent in git.fields(&commit, "parent ").await? {
                if git.version(&parent, path).await? == wanted {
                    heir = Some(parent);
                    break;
                }
            }
            commit = heir?;
        }
        None
    }

    async fn includes(&mut self, git: &mut Git, commit: &Id) -> bool {
        while !self.known.contains(commit) && self.known.len() < MAX_EARLIER_COMMITS {
            let Some(next) = self.unread.pop_front() else { break };
            // A tag leads to its object as a commit does to its parents.
            for field in ["parent ", "object "] {
                for id in git.fields(&next, field).await.unwrap_or_default() {
                    if self.known.insert(id.clone()) {
                        self.unread.push_back(id);
                    }
                }
            }
        }
        self.known.contains(commit)
    }

    async fn has_tracked(&self, git: &mut Git, path: &Path) -> bool {
        for commit in &self.known {
            if git.version(commit, path).await.flatten().is_some() {
                return true;
            }
        }
        false
    }
}

/// A file as a tree would list it. `like` is any id from the same repository.
fn version_of(node: &Node, like: &str) -> Option<TreeEntry> {
    let (mode, bytes) = match node {
        Node::File { bytes, mode } if mode & 0o100 == 0 => ("100644", &bytes[..]),
        Node::File { bytes, .. } => ("100755", &bytes[..]),
        Node::Link(target) => ("120000", target.as_os_str().as_bytes()),
        Node::Opaque { .. } => return None,
    };
    Some(TreeEntry { mode: mode.into(), id: object_id("blob", bytes, like.len() / 2) })
}

/// A confined git that can write nothing.
struct Git {
    input: pipe::Sender,
    output: BufReader<pipe::Receiver>,
    checked: HashMap<Id, Vec<u8>>,
    _ends_on_drop: Process,
}

impl Git {
    fn start(sandbox: &Sandbox, args: &[&str]) -> Option<Self> {
        let (input, stdin) = input_pipe().ok()?;
        let (output, stdout) = output_pipe().ok()?;
        let stderr = File::options().write(true).open("/dev/null").ok()?.into();
        let argv = [&["git"], args].concat();
        let cwd = &sandbox.policy().workspace;
        let trust = Trust::Confined(Mode::ReadOnly);
        let process =
            sandbox.start(&argv, cwd, [stdin, stdout, stderr], trust, <_>::default()).ok()?;
        let output = BufReader::new(output);
        Some(Self { input, output, checked: HashMap::new(), _ends_on_drop: process })
    }

    /// The object that git has under a name, with the id that its content really has.
    async fn ask(&mut self, name: &str) -> Option<(Id, Vec<u8>)> {
        self.input.write_all(format!("{name}\n").as_bytes()).await.ok()?;
        let mut header = String::new();
        (&mut self.output).take(256).read_line(&mut header).await.ok()?;
        let [claimed, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let size = size.parse().ok().filter(|size: &usize| *size <= MAX_OBJECT)?;
        let mut content = vec![0; size + 1];
        self.output.read_exact(&mut content).await.ok()?;
        content.truncate(size);
        Some((object_id(kind, &content, claimed.len() / 2), content))
    }

    async fn read(&mut self, id: &Id) -> Option<&[u8]> {
        if !self.checked.contains_key(id) {
            let (real, content) = self.ask(id).await?;
            self.checked.insert(real, content);
        }
        self.checked.get(id).map(Vec::as_slice)
    }

    /// The values of one field of a commit or a tag.
    async fn fields(&mut self, id: &Id, field: &str) -> Option<Vec<Id>> {
        let text = String::from_utf8_lossy(self.read(id).await?);
        let header = text.lines().take_while(|line| !line.is_empty());
        Some(header.filter_map(|line| line.strip_prefix(field)).map(Id::from).collect())
    }

    /// What a commit has at `path`, if anything. The outer `None` means that it cannot be told.
    async fn version(&mut self, commit: &Id, path: &Path) -> Option<Option<TreeEntry>> {
        let id = self.fields(commit, "tree ").await?.into_iter().next()?;
        let mut version = TreeEntry { mode: "40000".into(), id };
        for name in path {
            if version.mode != "40000" {
                return None;
            }
            match tree_entry(self.read(&version.id).await?, name.as_bytes(), commit.len() / 2) {
                Some(inner) => version = inner,
                None => return Some(None),
            }
        }
        Some(Some(version))
    }
}
