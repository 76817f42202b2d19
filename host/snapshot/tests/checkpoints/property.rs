//! Random commands, user edits, undos, redos and kills always get back the exact tree.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tellin_snapshot::{Checkpoint, Moment, Span};

use crate::rig::{Rig, Tree};

const ROUNDS: usize = 30;
/// The user's own files. Commands leave them alone, and no undo may touch them.
const USERS: &str = "users";

/// A turn or an undo, and the trees on either side of it.
struct Happening {
    spans: Vec<Span>,
    before: Tree,
    after: Tree,
}

struct Run {
    rig: Rig,
    random: Rng,
    done: Vec<Happening>,
    undone: Vec<Happening>,
    log: Vec<String>,
}

impl Run {
    fn path(&mut self) -> PathBuf {
        let mut path = self.rig.root.clone();
        for _ in 0..self.random.usize(1..4) {
            // Nothing is done through a link, which could lead to the user's files.
            if path.is_symlink() {
                break;
            }
            path.push(self.random.choice(["a", "b", "c d", "é\n", ".env", ".gitignore"]).unwrap());
        }
        path
    }

    fn bytes(&mut self) -> Vec<u8> {
        match self.random.u8(..10) {
            0 => Vec::new(),
            1 => (0..self.random.usize(30_000..90_000)).map(|_| self.random.u8(..)).collect(),
            2 => self.random.choice(["*\n", "a\n", ".env\nb/\n", "!a\n"]).unwrap().into(),
            _ => format!("line {}\n", self.random.u32(..)).into(),
        }
    }

    /// It may fail, as a command may.
    fn command(&mut self) -> io::Result<()> {
        let path = self.path();
        let kind = self.random.u8(..13);
        self.log.push(format!("command {kind} on {path:?}"));
        if !matches!(kind, 4..=6) && path.is_symlink() {
            return Ok(());
        }
        match kind {
            0..=2 => {
                fs::create_dir_all(path.parent().unwrap())?;
                fs::write(path, self.bytes())
            }
            3 => File::options().append(true).open(path)?.write_all(&self.bytes()),
            4 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            5 => fs::rename(path, self.path()),
            6 => fs::remove_file(&path).and_then(|()| fs::create_dir(&path)),
            7 => symlink(self.random.choice(["a", "..", "/nowhere"]).unwrap(), path),
            8 => fs::create_dir_all(path),
            9 => {
                let modes =
                    if path.is_dir() { [0o755, 0o700, 0o1777] } else { [0o755, 0o600, 0o444] };
                fs::set_permissions(
                    path,
                    Permissions::from_mode(self.random.choice(modes).unwrap()),
                )
            }
            10 => {
                // The same size, and the same time.
                let file = File::options().write(true).open(path)?;
                let metadata = file.metadata()?;
                file.write_all_at(&[self.random.u8(..)], metadata.len().saturating_sub(1) / 2)?;
                file.set_modified(metadata.modified()?)
            }
            11 => fs::remove_dir_all(&path).and_then(|()| fs::write(&path, "was a folder")),
            _ => fs::hard_link(path, self.path()),
        }
    }

    fn tree(&self) -> Tree {
        let mut tree = self.rig.tree();
        tree.retain(|path, _| !path.starts_with(USERS));
        tree
    }

    fn checkpoint(&mut self, moment: Moment) -> Checkpoint {
        self.rig.workspace.checkpoint(moment).unwrap()
    }

    /// The process dies, perhaps in the middle of writing to the store.
    fn kill(&mut self) {
        self.log.push("kill".into());
        let pack = File::options().append(true).open(self.rig.options.store.join("pack"));
        pack.unwrap().write_all(&self.bytes()).unwrap();
        self.rig.reopen();
    }

    fn turn(&mut self) {
        self.log.push("turn".into());
        let before = self.tree();
        let start = self.checkpoint(Moment::Start);
        for _ in 0..self.random.usize(1..15) {
            self.command().ok();
            if self.random.bool() {
                self.checkpoint(Moment::Step);
            }
        }
        if self.random.u8(..5) == 0 {
            self.kill();
        }
        let span = Span { before: start, after: self.checkpoint(Moment::End) };
        self.done.push(Happening { spans: vec![span], before, after: self.tree() });
        self.undone.clear();
    }

    fn take_back(&mut self, happening: Happening) -> Happening {
        assert!(self.tree() == happening.after);
        let mut expected = self.rig.tree();
        expected.retain(|path, _| path.starts_with(USERS));
        expected.extend(happening.before.clone());
        let mut spans = Vec::new();
        loop {
            let plan = self.rig.workspace.plan(&happening.spans).unwrap();
            let context = format!("{plan:#?} after {:#?}", self.log);
            assert!(plan.steps.iter().all(|step| step.conflict.is_none()), "{context}");
            let mut changes = plan.changes(|_| false);
            let after = self.rig.workspace.foresee(plan.now, &changes).unwrap();
            spans.insert(0, Span { before: plan.now, after });
            let is_killed = self.random.u8(..4) == 0;
            if is_killed {
                changes.truncate(self.random.usize(..=changes.len()));
            }
            let failures = self.rig.workspace.restore(&changes).unwrap();
            if !is_killed {
                assert!(failures.is_empty(), "{failures:?} with {context}");
                self.rig.assert_tree(&expected, &context);
                return Happening { spans, before: happening.after, after: happening.before };
            }
            self.kill();
        }
    }

    /// The user changes the turn's own files. Whatever an undo then does, a redo takes it back.
    fn meddle(&mut self) {
        self.log.push("meddle".into());
        let before = self.tree();
        let start = self.checkpoint(Moment::Start);
        for _ in 0..self.random.usize(1..10) {
            self.command().ok();
        }
        let meddled = self.rig.tree();
        let span = Span { before: start, after: self.checkpoint(Moment::End) };
        if let Some(turn) = self.done.last() {
            let (undo, _) = self.rig.restore(turn.spans[0], self.random.bool());
            self.rig.restore(undo, false);
            self.rig.assert_tree(&meddled, &format!("{:#?}", self.log));
        }
        self.take_back(Happening { spans: vec![span], before, after: self.tree() });
    }

    fn round(&mut self) {
        match self.random.u8(..12) {
            10 | 11 => self.meddle(),
            0..=3 => self.turn(),
            4..=6 => {
                self.log.push("undo".into());
                if let Some(turn) = self.done.pop() {
                    let undo = self.take_back(turn);
                    self.undone.push(undo);
                }
            }
            7 | 8 => {
                self.log.push("redo".into());
                if let Some(undo) = self.undone.pop() {
                    let redo = self.take_back(undo);
                    self.done.push(redo);
                }
            }
            _ => {
                let path = Path::new(USERS).join(self.random.u8(..3).to_string());
                let bytes = self.bytes();
                self.rig.put(path.to_str().unwrap(), bytes);
            }
        }
    }
}

/// `SEEDS=1000` runs it for longer.
fn run_seeds(usual: u64, rig: fn() -> Rig) {
    let seeds = std::env::var("SEEDS").map_or(usual, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let log = vec![format!("seed {seed}")];
        let random = Rng::with_seed(seed);
        let mut run = Run { rig: rig(), random, done: Vec::new(), undone: Vec::new(), log };
        for _ in 0..ROUNDS {
            run.round();
        }
        while let Some(turn) = run.done.pop() {
            run.take_back(turn);
        }
    }
}

#[test]
fn a_walked_workspace_always_gets_its_exact_tree_back() {
    run_seeds(20, Rig::new);
}

#[test]
fn a_watched_workspace_always_gets_its_exact_tree_back() {
    run_seeds(3, || Rig::new().watched());
}
