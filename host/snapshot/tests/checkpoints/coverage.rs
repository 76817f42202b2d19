//! What a checkpoint sees, and what it leaves out.

use tellin_snapshot::{Limits, Moment, Omission, Span};

use crate::rig::Rig;

fn omitted(rig: &mut Rig) -> Vec<(String, Omission)> {
    let checkpoint = rig.workspace.checkpoint(Moment::Start).unwrap();
    let omitted = rig.workspace.omitted(checkpoint).unwrap();
    omitted.iter().map(|(path, node)| (rig.show(path), node.omission().unwrap())).collect()
}

fn small_limits() -> Limits {
    Limits { file: 1000, ignored_file: 100, ignored_folder_entries: 3, ..Limits::default() }
}

#[test]
fn small_ignored_files_are_in_and_whatever_is_out_is_named() {
    let mut rig = Rig::with(small_limits());
    rig.put(".gitignore", "\u{feff}.env\r\n/build\r\n*.o\r\n*.log\r\ndata/\r\nlocal/\r\n");
    let files = ".env local/key src/build/x.rs build/x x.o kept.a node_modules/x/y own/key \
                 py/pyvenv.cfg t/CACHEDIR.TAG data/1 data/2 data/3 data/4 short.log";
    for path in files.split_whitespace() {
        rig.put(path, "x");
    }
    rig.put("long.log", [0; 101]);
    rig.put("huge", [0; 1001]);
    rig.sh("mkfifo pipe");
    let expected = [
        ("build", Omission::Generated),
        ("data", Omission::LargeAndIgnored),
        ("huge", Omission::TooLarge),
        ("long.log", Omission::LargeAndIgnored),
        ("node_modules", Omission::Generated),
        ("own", Omission::Excluded),
        ("pipe", Omission::Special),
        ("py", Omission::Generated),
        ("t", Omission::Generated),
        ("x.o", Omission::Generated),
    ];
    assert_eq!(omitted(&mut rig), expected.map(|(path, why)| (path.to_owned(), why)));

    let turn = rig.turn("rm -rf .env *");
    assert_eq!(rig.plan(turn).uncovered.len(), expected.len());
    rig.undo(turn);
    let back = rig.sh("find . -type f | LC_ALL=C sort | xargs");
    assert_eq!(back, "./.env ./.gitignore ./kept.a ./local/key ./short.log ./src/build/x.rs\n");
}

#[test]
fn what_git_tracks_is_covered_whatever_it_is_called() {
    let mut rig = Rig::new();
    for path in ["dist/index.js", "node_modules/x/y", "build/z"] {
        rig.put(path, "x");
    }
    rig.sh("git init -q; echo 'dist\nbuild' > .git/info/exclude; git add -f dist node_modules");
    assert_eq!(omitted(&mut rig), [("build".into(), Omission::Generated)]);
}

#[test]
fn a_turn_that_edits_the_ignore_rules_loses_nothing() {
    for mut rig in [Rig::new(), Rig::new().watched()] {
        rig.put(".gitignore", "dist\n");
        rig.put("dist/old", "built");
        rig.put("out/notes", "mine");
        let before = rig.tree();
        let turn = rig.turn("echo out > .gitignore; echo theirs > out/notes; echo new > out/new");
        assert_eq!(omitted(&mut rig), [("out".into(), Omission::Generated)]);
        let after = rig.tree();
        let undo = rig.undo(turn);
        rig.assert_tree(&before, "undone");
        assert_eq!(omitted(&mut rig), [("dist".into(), Omission::Generated)]);
        rig.undo(undo);
        rig.assert_tree(&after, "redone");
    }
}

#[test]
fn a_folder_that_is_removed_and_made_again_as_build_output_comes_back() {
    let mut rig = Rig::new();
    rig.put("dist/out/notes", "mine");
    let original = rig.tree();
    let before = rig.turn("rm -r dist").before;
    rig.sh("echo dist > .gitignore; mkdir -p dist/out; echo built > dist/out/notes");
    let after = rig.workspace.checkpoint_since(before, Moment::End).unwrap();
    rig.undo(Span { before, after });
    rig.assert_tree(&original, "undone");
}

#[test]
fn a_workspace_past_its_limits_is_covered_in_part() {
    let mut rig = Rig::with(Limits { entries: 6, bytes: 10, ..Limits::default() });
    for path in ["a/1", "a/2", "a/3", "b/1"] {
        rig.put(path, "four");
    }
    let expected = [("a/3".to_owned(), Omission::NoRoom), ("b".into(), Omission::NoRoom)];
    assert_eq!(omitted(&mut rig), expected);
    assert_eq!(omitted(&mut rig), expected);
}

#[test]
fn a_change_that_keeps_size_and_time_is_seen_by_a_new_process() {
    let mut rig = Rig::new();
    rig.put("a", "1");
    // A file's stamp is trusted only once the clock has moved on from its last change.
    let changed = rig.root.join("a").metadata().unwrap().modified().unwrap();
    while changed.elapsed().unwrap_or_default().as_millis() < 50 {
        rig.workspace.checkpoint(Moment::Start).unwrap();
    }
    let before = rig.workspace.checkpoint(Moment::End).unwrap();
    rig.sh("cp -p a ../a; printf 2 > a; touch -r ../a a");
    rig.reopen();
    let after = rig.workspace.checkpoint(Moment::End).unwrap();
    assert_eq!(rig.changed(Span { before, after }), ["a"]);
}

#[test]
fn events_tell_of_moved_folders_and_other_names_and_their_own_overflow() {
    let mut rig = Rig::new().watched();
    rig.put("a/b/c", "1");
    rig.turn("mv a z; ln z/b/c link");
    let turn = rig.turn("echo 2 > z/b/c");
    assert_eq!(rig.changed(turn), ["link", "z/b/c"]);
    let turn = rig.turn("mv z ../away; echo 3 > ../away/b/d; mv ../away z");
    assert_eq!(rig.changed(turn), ["z/b/d"]);
    let flood = "i=0; while [ $i -lt 9000 ]; do : > x; : > y; i=$((i+1)); done; rm x y";
    let turn = rig.turn(&format!("{flood}; echo 4 > z/b/d"));
    assert_eq!(rig.changed(turn), ["z/b/d"]);
}

#[test]
fn a_renamed_workspace_is_not_taken_for_a_deleted_one() {
    let mut rig = Rig::new();
    rig.put("a", "1");
    let tree = rig.tree();
    let turn = rig.turn("rm -rf \"$PWD\"");
    rig.undo(turn);
    rig.assert_tree(&tree, "brought back");

    rig.workspace.checkpoint(Moment::Start).unwrap();
    rig.sh("mv \"$PWD\" ../renamed");
    let error = rig.workspace.checkpoint(Moment::End).unwrap_err();
    assert!(error.to_string().contains("no longer there"), "{error}");
}
