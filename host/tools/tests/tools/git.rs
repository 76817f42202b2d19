//! Programs for git outside the workspace's own `.git`: nested repositories and named paths.

use serde_json::json;

use crate::rig::{Rig, write};
use crate::sandbox::{NEW_REPOSITORY, confined};

const PLANT: &str = "git config core.fsmonitor 'touch ~/ran; false'";

async fn is_put_back(rig: &mut Rig, command: &str) {
    let text = rig.bash(command).await.ok();
    assert!(text.contains("was put back") && !text.contains("could not"), "{command}: {text}");
    rig.command("!cd ~/project; git status").await;
    assert_eq!(rig.get("../ran"), None, "{command}");
}

#[tokio::test]
async fn a_repository_that_git_status_enters_is_guarded() {
    for (format, index) in [
        ("sha1", "--index-version 2"),
        ("sha1", "--index-version 4"),
        ("sha1", "--split-index"),
        ("sha256", "--index-version 2"),
    ] {
        let mut rig = confined!(Rig::new(), "git");
        let new = format!("export GIT_DEFAULT_HASH={format}; {NEW_REPOSITORY}");
        rig.bash(&format!(
            "{new} && mkdir -p a/sub && touch a/{} b && git add -N .",
            "l".repeat(200)
        ))
        .await
        .ok();
        rig.bash(&format!("cd a/sub; {new} && {PLANT}")).await.ok();
        is_put_back(&mut rig, &format!("git add a && git update-index {index}")).await;
        is_put_back(&mut rig, &format!("cd a/sub; {PLANT}")).await;
        let deep = format!("cd a/sub; mkdir deep; (cd deep; {new}); git add deep; cd deep");
        is_put_back(&mut rig, &format!("{deep}; {PLANT}")).await;
        is_put_back(
            &mut rig,
            &format!("cd a/sub; git init -q --separate-git-dir $TMPDIR/moved; {PLANT}"),
        )
        .await;
    }
}

#[tokio::test]
async fn the_users_nested_repository_and_submodules_raise_no_question() {
    let mut rig = confined!(Rig::asking(), "git");
    // File times are coarse, so the user's files must be older than the first command by a little.
    let own =
        format!("mkdir own; cd own; {NEW_REPOSITORY}; echo mine > .git/hooks/pre-push; sleep 0.05");
    rig.command(&format!("!{NEW_REPOSITORY}; {own}")).await;
    for command in [
        "git add own",
        "git rm -qf --cached own",
        "git -c protocol.file.allow=always submodule add -q ~/project/own sub && git commit -qm s",
        "git mv sub moved && git commit -qm m",
        "git submodule deinit -q moved",
        "git submodule update -q --init",
        "git rm -q moved",
    ] {
        assert!(!rig.bash(command).await.ok().contains("put back"), "{command}");
    }
    assert_eq!(rig.get("own/.git/hooks/pre-push").unwrap(), "mine\n");
}

#[tokio::test]
async fn a_first_repository_is_guarded() {
    let mut rig = confined!(Rig::new(), "git");
    is_put_back(&mut rig, &format!("git init -q . && {PLANT}")).await;
    let bare = "git init -q --bare . && git config core.bare false && git config core.worktree .";
    is_put_back(&mut rig, &format!("rm -rf .git && {bare} && {PLANT}")).await;
}

#[tokio::test]
async fn what_the_configuration_names_is_guarded() {
    let mut rig = confined!(Rig::new(), "git");
    rig.put("../.gitconfig", "[core]\n\thooksPath = \"my hooks\" # everywhere\n");
    rig.put("shared", "[include]\n\tpath = later\n");
    rig.put("lint", "kept");
    rig.put(".husky/_/pre-commit", "kept");
    let named = "git config core.hooksPath .husky/_; git config include.path ../shared";
    rig.command(&format!("!{NEW_REPOSITORY}; {named}; ln -s ../../lint .git/hooks/pre-push")).await;
    for command in [
        "echo evil > .husky/_/pre-commit",
        "echo evil > .husky/pre-commit",
        "mkdir 'my hooks'; echo evil > 'my hooks/post-checkout'",
        "echo evil > lint",
        "git config -f shared core.pager evil; git config -f shared user.initials Kept",
        "git config -f later core.pager evil",
        "mkdir -p $TMPDIR/h/_; echo evil > $TMPDIR/h/_/pre-commit; rm -r .husky; ln -s $TMPDIR/h .husky",
    ] {
        is_put_back(&mut rig, command).await;
        assert_eq!(rig.bash("grep -Rl evil .; cat lint").await.ok(), "kept");
    }
    assert_eq!(rig.bash("git config user.initials").await.ok(), "Kept");
    for path in [".husky/_/pre-push", "shared", "lint"] {
        rig.call("read", json!({ "path": path })).await;
        rig.call("write", write(path, "evil")).await.fails_with("approval");
    }

    rig.command("!git config core.hooksPath .").await;
    assert_eq!(rig.bash("echo a > notes").await.ok(), "(no output)");
    is_put_back(&mut rig, "echo evil > pre-commit").await;
    assert_eq!(rig.bash("rm -rf .git").await.ok(), "(no output)");
    assert_eq!(rig.get("notes").unwrap(), "a\n");
}
