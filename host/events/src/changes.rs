//! Events about what turns do to files, and about taking that back.

use crate::{FileChange, is_default};

/// A summary names this many files.
const NAMED: usize = 8;

data! {
    /// A checkpoint of the workspace was stored. Only a turn that may change something has any.
    pub struct CheckpointSave {
        pub moment: CheckpointMoment,
        pub id: String,
        #[serde(default, skip_serializing_if = "is_default")]
        pub beside_jobs: bool,
        /// A confined process was running, so it may hold a git hook that was later put back.
        #[serde(default, skip_serializing_if = "is_default")]
        pub unvetted: bool,
        /// Given at the start of a turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub place: Option<CheckpointPlace>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum CheckpointMoment {
        /// Before the turn changed anything.
        Start,
        End,
        /// After a call that changed something.
        #[serde(other)]
        Step,
    }

    /// Where checkpoints are kept, and what they are of.
    pub struct CheckpointPlace {
        /// A name in the data folder's `checkpoints`. A session has only one.
        pub store: String,
        /// The workspace.
        pub cwd: String,
        /// The working tree, then any git folder outside it.
        pub roots: Vec<String>,
    }

    /// Taking checkpoints failed, so that undo is off, or works again.
    pub struct CheckpointState {
        pub error: Option<String>,
    }

    /// The turn began, or stopped, waiting for a slow checkpoint.
    pub struct CheckpointWait {
        pub waiting: bool,
    }

    /// What a turn has changed, just before its `turn/end`. A turn that changed nothing has none.
    #[derive(Default)]
    pub struct TurnChanges {
        pub turn: u32,
        /// The first 200.
        pub files: Vec<ChangedFile>,
        /// How many more there are.
        #[serde(default, skip_serializing_if = "is_default")]
        pub more: u64,
        /// Git's own data changed too.
        #[serde(default, skip_serializing_if = "is_default")]
        pub repository: bool,
    }

    pub struct ChangedFile {
        /// From the workspace, or absolute if outside it. A folder's ends in `/`.
        pub path: String,
        pub change: ChangeKind,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ChangeKind {
        Added,
        Deleted,
        #[serde(other)]
        Modified,
    }

    /// Changes are about to be taken back, or made again. It holds once `undo/end` follows.
    pub struct UndoStart {
        pub redo: bool,
        /// The `seq` of each `turn/start`, or of the `checkpoint/save` after which a job went on.
        pub of: Vec<u64>,
        /// The workspace as it is, and as it will be.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub checkpoints: Option<[String; 2]>,
        /// What happens to files that no checkpoint covers.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub files: Vec<FileChange>,
        /// As in `checkpoint/save`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub unvetted: bool,
        /// The user let it replace something newer.
        #[serde(default, skip_serializing_if = "is_default")]
        pub forced: bool,
    }

    pub struct UndoEnd {}
}

impl TurnChanges {
    /// Such as `Changed 2 files: a.rs, b.rs (new)`.
    pub fn summary(&self) -> String {
        let count = self.files.len() as u64 + self.more;
        if count == 0 {
            return "Changed the git repository".into();
        }
        let names =
            self.files.iter().take(NAMED).map(|ChangedFile { path, change }| match change {
                ChangeKind::Added => format!("{path} (new)"),
                ChangeKind::Deleted => format!("{path} (deleted)"),
                ChangeKind::Modified => path.clone(),
            });
        let mut names: Vec<_> = names.collect();
        let unnamed = count - names.len() as u64;
        names.extend((unnamed > 0).then(|| format!("and {unnamed} more")));
        let plural = if count == 1 { "" } else { "s" };
        let repository = if self.repository { " and the git repository" } else { "" };
        format!("Changed {count} file{plural}{repository}: {}", names.join(", "))
    }
}
