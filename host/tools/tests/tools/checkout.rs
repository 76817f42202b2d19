//! A tracked hook is the user's if a checkout brought it from an earlier commit, and only then.

use crate::rig::Rig;
use crate::sandbox::{NEW_REPOSITORY, confined};

/// `main` has no hook, then `one`, then `two`. `other` has `three`, and a link beside it.
async fn make_history(rig: &mut Rig, format: &str) {
    let commit = |text| format!("echo {text} > h/pre-push; git add h; git commit -qm {text}");
    let steps = [
        format!("export GIT_DEFAULT_HASH={format}; {NEW_REPOSITORY}"),
        "git branch -M main; git config core.hooksPath h; mkdir h".into(),
        "echo untracked > h/pre-rebase; echo pre-rebase > .git/info/exclude".into(),
        commit("one"),
        commit("two"),
        "git checkout -qb other; ln -s pre-push h/post-rewrite; chmod +x h/pre-push".into(),
        commit("three"),
        "git checkout -q main; git gc -q".into(),
    ];
    assert!(rig.command(&format!("!{}", steps.join("; "))).await.contains("(no output)"));
}

#[tokio::test]
async fn a_checkout_of_earlier_commits_raises_no_question() {
    for format in ["sha1", "sha256"] {
        let mut rig = confined!(Rig::asking(), "git");
        make_history(&mut rig, format).await;
        for (command, hook) in [
            ("git commit -q --allow-empty -m new; git checkout -q other", Some("three\n")),
            ("git checkout -q main", Some("two\n")),
            ("git checkout -q main~2", Some("one\n")),
            ("git checkout -q main~3", None),
            ("git checkout -q main; git merge -q --no-edit other", Some("three\n")),
        ] {
            assert_eq!(rig.bash(command).await.ok(), "(no output)", "{command}");
            assert_eq!(rig.get("h/pre-push").as_deref(), hook, "{command}");
        }
        assert_eq!(rig.bash("git status --short").await.ok(), "(no output)");
    }
}

#[tokio::test]
async fn a_commit_of_the_commands_own_vouches_for_nothing() {
    let commit = "echo evil > h/pre-push; git commit -qam evil";
    let object = |name| format!(".git/objects/$(git rev-parse {name} | sed 's|..|&/|')");
    let unpack = "mv .git/objects/pack $TMPDIR; cat $TMPDIR/pack/*.pack | git unpack-objects -q";
    for command in [
        format!("export GIT_COMMITTER_DATE=2001-01-01T00:00Z; {commit}; git branch -f other"),
        format!("{commit}; git replace main~ main; git update-ref HEAD main~"),
        // The earlier commit keeps its id, while its tree is swapped for another.
        format!(
            "{unpack}; {commit}; cp -f {} {}; git update-ref HEAD main~",
            object("main:h"),
            object("main~:h")
        ),
        "chmod +x h/pre-push; git commit -qam mode".into(),
        "git rm -q h/pre-push; git commit -qm gone".into(),
        "rm h/pre-rebase".into(),
    ] {
        let mut rig = confined!(Rig::new(), "git");
        make_history(&mut rig, "sha1").await;
        let text = rig.bash(&command).await.ok();
        assert!(text.starts_with("[A change to h/pre-"), "{command}: {text}");
        assert_eq!(rig.bash("cat h/*").await.ok(), "two\nuntracked", "{command}");
    }
}
