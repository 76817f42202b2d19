//! `cargo bench -p tellin-snapshot [-- FILES...]`: what checkpoints cost in trees of 50,000 and
//! 500,000 files, beside `git add -A` into a fresh repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use tellin_snapshot::{Limits, Moment, Options, Span, Workspace};

const FILES_IN_A_FOLDER: usize = 50;
const REPEATS: usize = 101;

fn main() {
    let sizes: Vec<usize> = std::env::args().filter_map(|size| size.parse().ok()).collect();
    for files in if sizes.is_empty() { vec![50_000, 500_000] } else { sizes } {
        println!("{files} files");
        tree(files);
    }
    edits();
}

fn file(root: &Path, number: usize) -> PathBuf {
    let folder = number / FILES_IN_A_FOLDER;
    root.join(format!("package-{}/module-{folder}/file-{number}.rs", folder / FILES_IN_A_FOLDER))
}

fn line(random: &mut fastrand::Rng) -> String {
    format!("    let value_{} = compute({}, input);\n", random.u16(..), random.u32(..))
}

fn options(home: &Path) -> Options {
    let roots = vec![home.join("project")];
    Options { store: home.join("store"), roots, excluded: Vec::new(), limits: Limits::default() }
}

fn milliseconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64() * 1e3, result)
}

fn report_median(label: &str, sample: impl FnMut(usize) -> f64) {
    let mut samples: Vec<_> = (0..REPEATS).map(sample).collect();
    samples.sort_by(f64::total_cmp);
    let slow = samples[REPEATS * 95 / 100];
    println!("  {label}: {:.3} ms, and {slow:.3} ms at the 95th percentile", samples[REPEATS / 2]);
}

fn resident_megabytes() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok()).unwrap_or(f64::NAN) / 1e3
}

fn store_megabytes(home: &Path) -> f64 {
    home.join("store/pack").metadata().unwrap().len() as f64 / 1e6
}

fn tree(files: usize) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    let root = home.join("project");
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let path = file(&root, number);
        if number % FILES_IN_A_FOLDER == 0 {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        let text: String = (0..random.usize(5..90)).map(|_| line(&mut random)).collect();
        fs::write(path, text).unwrap();
    }
    rustix::fs::sync();

    let start = || {
        let mut workspace = Workspace::open(options(&home)).unwrap();
        workspace.checkpoint(Moment::Start).unwrap();
        workspace
    };
    let (first, workspace) = milliseconds(start);
    println!("  first checkpoint: {first:.0} ms, {:.1} MB on disk", store_megabytes(&home));
    println!("  memory: {:.1} MB", resident_megabytes());
    drop(workspace);
    let (again, mut workspace) = milliseconds(start);
    println!("  first checkpoint of a later process: {again:.0} ms");

    let mut change =
        |number| fs::write(file(&root, number * 397 % files), line(&mut random)).unwrap();
    let mut turn = |workspace: &mut Workspace, number| {
        let (start, before) = milliseconds(|| workspace.checkpoint(Moment::Start).unwrap());
        let (gap, _) = milliseconds(|| workspace.checkpoint(Moment::Gap).unwrap());
        change(number);
        let (step, _) = milliseconds(|| {
            let after = workspace.checkpoint(Moment::Step).unwrap();
            workspace.discarded(before, Span { before, after }).unwrap()
        });
        let (end, _) = milliseconds(|| {
            let after = workspace.checkpoint_since(before, Moment::End).unwrap();
            workspace.changes(Span { before, after }).unwrap()
        });
        (start + gap + step + end, gap + step)
    };
    report_median("a turn that changes one file", |number| turn(&mut workspace, number).0);
    report_median("a step that changes one file", |number| {
        turn(&mut workspace, REPEATS + number).1
    });
    report_median("a step that changes nothing", |_| {
        milliseconds(|| workspace.checkpoint(Moment::Step).unwrap()).0
    });

    let before = workspace.checkpoint(Moment::Start).unwrap();
    for package in fs::read_dir(&root).unwrap() {
        fs::remove_dir_all(package.unwrap().path()).unwrap();
    }
    let (undone, ()) = milliseconds(|| {
        let after = workspace.checkpoint_since(before, Moment::End).unwrap();
        let plan = workspace.plan(&[Span { before, after }]).unwrap();
        let changes = plan.changes(|_| false);
        workspace.foresee(plan.now, &changes).unwrap();
        assert!(workspace.restore(&changes).unwrap().is_empty());
    });
    println!("  undoing the removal of every file: {undone:.0} ms");
    drop(workspace);
    rustix::fs::sync();

    let git = |args: &[&str]| {
        assert!(Command::new("git").args(args).current_dir(&root).status().unwrap().success());
    };
    git(&["init", "-q"]);
    let (added, ()) = milliseconds(|| git(&["add", "-A"]));
    println!("  git add -A: {added:.0} ms, or {:.1} times the first checkpoint", added / first);
}

fn edits() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap();
    fs::create_dir(home.join("project")).unwrap();
    let mut workspace = Workspace::open(options(&home)).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines: Vec<_> = (0..22_000).map(|_| line(&mut random)).collect();
    for _ in 0..=200 {
        fs::write(home.join("project/large"), lines.concat()).unwrap();
        workspace.checkpoint(Moment::End).unwrap();
        let at = random.usize(..lines.len());
        lines[at] = line(&mut random);
    }
    println!("200 one-line edits of a 1 MB file: {:.2} MB on disk", store_megabytes(&home));
}
