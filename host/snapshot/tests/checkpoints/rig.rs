//! A project and its store in a temporary folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tellin_snapshot::{Limits, Moment, Options, Plan, Span, Workspace};
use tempfile::TempDir;

/// Each path's mode, with its kind, and its bytes or target.
pub(crate) type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub(crate) struct Rig {
    pub workspace: Workspace,
    pub options: Options,
    pub root: PathBuf,
    _folder: TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Limits::default())
    }

    pub(crate) fn with(limits: Limits) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let root = home.join("project");
        fs::create_dir(&root).unwrap();
        let excluded = vec![root.join("own")];
        let options =
            Options { store: home.join("store"), roots: vec![root.clone()], excluded, limits };
        let workspace = Workspace::open(options.clone()).unwrap();
        Self { workspace, options, root, _folder: folder }
    }

    /// Adds so many files that checkpoints go by the kernel's events, and not by walking.
    pub(crate) fn watched(self) -> Self {
        for number in 0..1100 {
            self.put(&format!("+bulk/{number}"), "");
        }
        self
    }

    /// As a new process would find things.
    pub(crate) fn reopen(&mut self) {
        self.workspace = Workspace::open(self.options.clone()).unwrap();
    }

    pub(crate) fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn get(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    #[track_caller]
    pub(crate) fn sh(&self, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(&self.root).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        for (name, value) in [("NAME", "Ann"), ("EMAIL", "ann@example.com")] {
            shell
                .env(format!("GIT_AUTHOR_{name}"), value)
                .env(format!("GIT_COMMITTER_{name}"), value);
        }
        // Git would otherwise leave a process behind that takes a lock in the repository.
        shell.env("GIT_CONFIG_PARAMETERS", "'maintenance.auto=false' 'init.defaultBranch=main'");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    #[track_caller]
    pub(crate) fn turn(&mut self, line: &str) -> Span {
        let before = self.workspace.checkpoint(Moment::Start).unwrap();
        self.sh(line);
        Span { before, after: self.workspace.checkpoint(Moment::End).unwrap() }
    }

    pub(crate) fn plan(&mut self, span: Span) -> Plan {
        self.workspace.plan(&[span]).unwrap()
    }

    /// Returns the undo's own span, which takes it back.
    #[track_caller]
    pub(crate) fn undo(&mut self, span: Span) -> Span {
        let (undo, failures) = self.restore(span, false);
        assert_eq!(failures, [""; 0]);
        undo
    }

    pub(crate) fn restore(&mut self, span: Span, overrules: bool) -> (Span, Vec<String>) {
        let plan = self.plan(span);
        let changes = plan.changes(|_| overrules);
        let after = self.workspace.foresee(plan.now, &changes).unwrap();
        let failures = self.workspace.restore(&changes).unwrap();
        let failures = failures.iter().map(|(path, error)| format!("{}: {error}", self.show(path)));
        (Span { before: plan.now, after }, failures.collect())
    }

    pub(crate) fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap().display().to_string()
    }

    pub(crate) fn changed(&mut self, span: Span) -> Vec<String> {
        let changes = self.workspace.changes(span).unwrap();
        changes.iter().map(|change| self.show(&change.path)).collect()
    }

    pub(crate) fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        read_tree(&self.root, Path::new(""), &mut tree);
        tree
    }

    #[track_caller]
    pub(crate) fn assert_tree(&self, expected: &Tree, context: &str) {
        let found = self.tree();
        let paths = found.keys().chain(expected.keys());
        let differing: Vec<_> =
            paths.filter(|path| found.get(*path) != expected.get(*path)).collect();
        assert!(differing.is_empty(), "{differing:?} differ: {context}");
    }

    pub(crate) fn store_bytes(&self) -> u64 {
        let files = fs::read_dir(&self.options.store).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
}

fn read_tree(root: &Path, folder: &Path, tree: &mut Tree) {
    for entry in fs::read_dir(root.join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        let metadata = entry.metadata().unwrap();
        let bytes = if metadata.is_symlink() {
            entry.path().read_link().unwrap().into_os_string().into_vec()
        } else if metadata.is_file() && metadata.len() > 0 {
            fs::read(entry.path()).unwrap()
        } else {
            Vec::new()
        };
        if metadata.is_dir() {
            read_tree(root, &path, tree);
        }
        tree.insert(path, (metadata.permissions().mode(), bytes));
    }
}
