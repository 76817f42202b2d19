//! Taking a turn back around what the user has done since.

use std::fs;

use tellin_snapshot::{Conflict, Limits, Omission};

use crate::rig::Rig;

#[test]
fn later_edits_merge_in_any_encoding_and_redo_brings_all_back() {
    let mut rig = Rig::new();
    rig.put("a", b"one\r\ncaf\xe9\r\nthree\r\nfour\r\nfive");
    let turn = rig.turn("sed -i s/one/ONE/ a; chmod +x a; mkdir new; echo > new/theirs");
    rig.sh("sed -i s/five/FIVE/ a; echo mine > new/mine");
    let before_undo = rig.tree();

    assert!(rig.plan(turn).steps[0].is_merged);
    let (undo, failures) = rig.restore(turn, false);
    assert_eq!(failures, ["new: it still holds other files"]);
    assert_eq!(fs::read(rig.root.join("a")).unwrap(), b"one\r\ncaf\xe9\r\nthree\r\nfour\r\nFIVE");
    assert_eq!(rig.sh("test ! -x a; ls new"), "mine\n");
    rig.undo(undo);
    rig.assert_tree(&before_undo, "redone");
}

#[test]
fn a_conflict_stays_unless_it_is_overruled_and_then_redo_brings_it_back() {
    let mut rig = Rig::new();
    for path in ["both", "gone", "folder/inner"] {
        rig.put(path, "0\n");
    }
    let original = rig.tree();
    let turn = rig.turn("echo 1 > both; echo 1 > gone; rm folder/inner; echo 1 > new");
    rig.sh("echo 2 > both; rm gone; rmdir folder; echo 2 > new");
    let users = rig.tree();

    let conflicts: Vec<_> =
        rig.plan(turn).steps.iter().map(|step| step.conflict.unwrap()).collect();
    assert_eq!(
        conflicts,
        [Conflict::Changed, Conflict::Removed, Conflict::Removed, Conflict::Changed]
    );
    rig.undo(turn);
    rig.assert_tree(&users, "kept");
    let (undo, _) = rig.restore(turn, true);
    rig.assert_tree(&original, "overruled");
    rig.undo(undo);
    rig.assert_tree(&users, "redone");
}

#[test]
fn what_changes_after_the_preview_is_left_alone() {
    let mut rig = Rig::new();
    let turn = rig.turn("echo 1 > a; echo 1 > b");
    let changes = rig.plan(turn).changes(|_| false);
    rig.put("a", "mine");
    assert_eq!(rig.workspace.restore(&changes).unwrap().len(), 1);
    assert_eq!([rig.get("a"), rig.get("b")], [Some("mine".into()), None]);
}

#[test]
fn no_link_leads_a_restore_out_of_the_workspace() {
    let mut rig = Rig::new();
    for path in ["../outside/file", "folder/file", "soft", "hard", "later/file"] {
        rig.put(path, path);
    }
    let turn = rig.turn(
        "rm -r folder soft hard later/file; ln -s ../outside folder; ln -s ../outside/file soft
         ln ../outside/file hard",
    );
    rig.sh("rmdir later; ln -s ../outside later");
    let (_, failures) = rig.restore(turn, true);
    assert_eq!(failures, ["later/file: its folder is now a file or a link"]);
    for path in ["../outside/file", "folder/file", "soft", "hard"] {
        assert_eq!(rig.get(path).unwrap(), path);
    }
}

#[test]
fn what_a_turn_has_locked_comes_back() {
    let mut rig = Rig::new();
    for path in ["file", "closed/file", "kept/file"] {
        rig.put(path, "0");
    }
    rig.sh("chmod 555 kept");
    let original = rig.tree();
    let turn = rig.turn(
        "echo 1 | tee file closed/file kept/file; mkdir -p new/in; chmod 0 file closed new/in new",
    );
    assert_eq!(rig.sh("stat -c %a file closed | xargs"), "0 0\n");
    let (_, failures) = rig.restore(turn, false);
    assert_eq!(failures, [""; 0]);
    rig.assert_tree(&original, "undone");
    rig.sh("chmod 755 kept");
}

#[test]
fn what_has_no_copy_is_never_replaced_unasked() {
    let mut rig = Rig::with(Limits { file: 10, ..Limits::default() });
    rig.put("grown", "small");
    let turn = rig.turn("seq 100 > grown; seq 100 > new");
    let plan = rig.plan(turn);
    assert_eq!(plan.steps[0].conflict, Some(Conflict::NoCopy(Omission::TooLarge)));
    assert_eq!(rig.show(&plan.uncovered[0].path), "new");
    rig.restore(turn, true);
    assert_eq!(rig.get("grown").unwrap(), "small");
    assert!(rig.get("new").is_some());
}

#[test]
fn in_a_copy_of_the_workspace_only_the_copy_changes() {
    let mut rig = Rig::new();
    rig.put("a", "0\n");
    let turn = rig.turn("echo 1 > a; echo 1 > b");
    rig.sh("cp -a . ../copy");
    rig.options.roots = vec![rig.root.with_file_name("copy")];
    rig.reopen();
    rig.undo(turn);
    assert_eq!(rig.sh("cat a b ../copy/*"), "1\n1\n0\n");
}
