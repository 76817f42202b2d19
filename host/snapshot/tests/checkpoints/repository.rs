//! Git's own data: the index, refs, the stash and history.

use tellin_snapshot::{Conflict, Discarded};

use crate::rig::Rig;

/// Two commits, a stash, and changes that are staged, unstaged, untracked and ignored.
fn repository(setup: &str) -> Rig {
    let rig = Rig::new();
    rig.sh(&format!(
        "git init -q --template= {setup}; mkdir src; echo .env > .gitignore
         for file in clean staged edited; do seq 50 > src/$file; echo $file >> src/$file; done
         for more in $(seq 20); do echo $more > src/more-$more; done
         git add .; git commit -qm one; echo two >> src/clean; git commit -qam two
         echo stashed >> src/clean; git stash -q
         echo new >> src/staged; git add src/staged; echo new >> src/edited
         echo untracked > notes; echo secret > .env"
    ));
    rig
}

#[test]
fn every_way_to_destroy_work_is_undone_and_redone_exactly() {
    let mut rig = repository("");
    let original = rig.tree();
    for command in [
        "git reset -q --hard HEAD~1",
        "git clean -qfdx",
        "sed -i s/1/one/ src/*",
        "rm -rf .git *",
        "git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git checkout -qb other; git add -A; git commit -qm all; git branch -qD main",
        "rm -rf .git; git init -q; git add -A; git commit -qm anew",
    ] {
        let turn = rig.turn(command);
        let after = rig.tree();
        let undo = rig.undo(turn);
        rig.assert_tree(&original, command);
        let redo = rig.undo(undo);
        rig.assert_tree(&after, command);
        rig.undo(redo);
    }
    rig.sh("git fsck --strict");
}

#[test]
fn a_look_at_the_status_is_no_conflict() {
    let mut rig = repository("");
    let status = rig.sh("git status --short");
    let turn = rig.turn("git reset -q --hard");
    rig.sh("touch -d 2001-01-01 src/clean; git status");
    assert!(rig.plan(turn).steps.iter().all(|step| step.conflict.is_none()));
    rig.undo(turn);
    assert_eq!(rig.sh("git status --short"), status);

    let turn = rig.turn("touch -d 2002-01-01 src/clean; git status");
    let changes = rig.workspace.changes(turn).unwrap();
    assert!(changes.len() == 1 && rig.workspace.is_housekeeping(&changes[0]));
}

#[test]
fn a_lock_that_a_checkpoint_caught_does_not_come_back() {
    let mut rig = repository("");
    rig.put(".git/index.lock", "");
    let turn = rig.turn("rm -rf .git");
    rig.undo(turn);
    rig.sh("git commit -qam works");
}

#[test]
fn a_commit_that_the_user_made_since_stays_whole() {
    let mut rig = repository("");
    let turn = rig.turn("echo theirs > new; git add new");
    rig.sh("git commit -qam mine");
    let plan = rig.plan(turn);
    assert!(plan.steps.iter().any(|step| step.conflict == Some(Conflict::Repository)));
    rig.undo(turn);
    assert_eq!(rig.sh("git fsck --strict >&2; git show HEAD:new"), "theirs\n");
    rig.restore(turn, true);
    assert_eq!(rig.sh("git fsck --strict >&2; git show HEAD:new"), "theirs\n");

    let mut rig = Rig::new();
    let turn = rig.turn("git init -q; git commit -q --allow-empty -m first");
    rig.sh("git branch mine");
    rig.undo(turn);
    assert_eq!(rig.sh("git log --format=%s mine"), "first\n");
}

#[test]
fn a_linked_working_tree_has_its_repository_covered() {
    let mut rig = repository("");
    rig.sh("git worktree add -q ../linked; echo work > ../linked/new");
    rig.options.roots = vec![rig.root.with_file_name("linked"), rig.root.join(".git")];
    rig.reopen();
    let turn = rig.turn("cd ../linked; git add new; git commit -qm new; rm .git");
    rig.undo(turn);
    assert_eq!(rig.sh("git -C ../linked status --short"), "?? new\n");
}

#[test]
fn what_other_working_trees_commit_meanwhile_stays() {
    for (ours, theirs) in [("linked", "project"), ("project", "linked")] {
        let mut rig = repository("");
        rig.sh("git worktree add -q ../linked; git worktree add -q ../third");
        if ours == "linked" {
            rig.options.roots = vec![rig.root.with_file_name("linked"), rig.root.join(".git")];
            rig.reopen();
        }
        let commit =
            |tree| format!("cd ../{tree}; echo {tree} > new; git add new; git commit -qm new");
        let turn = rig.turn(&[commit(theirs), commit("third")].join(";"));
        assert_eq!(rig.workspace.changes(turn).unwrap(), []);

        let again = |tree| format!("cd ../{tree}; git commit -q --allow-empty -m again");
        let turn = rig.turn(&[commit(ours), again(theirs), again("third")].join(";"));
        rig.undo(turn);
        let last = |tree| rig.sh(&format!("cd ../{tree}; git fsck >&2; git log -1 --format=%s"));
        assert_eq!([ours, theirs, "third"].map(last), ["two\n", "again\n", "again\n"]);
    }
}

#[test]
fn discarded_work_is_told_from_work_that_is_kept() {
    let cases = [
        ("git reset -q --hard", "src/edited src/staged"),
        ("git reset -q --hard HEAD~1", "src/edited src/staged"),
        ("git checkout -q -- .", "src/edited"),
        ("git clean -qfdx", ".env notes"),
        ("rm -r src", "src/edited src/staged"),
        (": > notes", "notes"),
        ("git stash -qu", ""),
        ("git checkout -qb wip; git add -A; git commit -qm wip; git checkout -q main", ""),
        ("echo more >> src/edited; git commit -qam more", ""),
        ("sed -i s/1/one/ src/*", ""),
        ("mv notes src/edited ..; mv ../notes ../edited .git/..; mv notes renamed", ""),
        ("git rm -q src/clean", ""),
    ];
    for (setup, packs) in [("", false), ("", true), ("--object-format=sha256", true)] {
        let mut rig = repository(setup);
        if packs {
            rig.sh("git gc -q --aggressive");
        }
        for (command, expected) in cases {
            let turn = rig.turn(command);
            let Discarded { files, .. } = rig.workspace.discarded(turn.before, turn).unwrap();
            let files: Vec<_> = files.iter().map(|path| rig.show(path)).collect();
            assert_eq!(files.join(" "), expected, "{command}, {setup}, {packs}");
            rig.undo(turn);
        }
    }

    let mut rig = repository("");
    let turn = rig.turn("git stash drop -q");
    assert!(rig.workspace.discarded(turn.before, turn).unwrap().stash);
    let turn = rig.turn("rm -rf .git");
    let discarded = rig.workspace.discarded(turn.before, turn).unwrap();
    assert_eq!(discarded.repositories, [rig.root.join(".git")]);
}
