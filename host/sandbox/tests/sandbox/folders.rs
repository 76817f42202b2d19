//! Writable folders, and what is protected in them.

use std::fs;

use tellin_events::Mode;
use tellin_sandbox::SandboxSettings;

use crate::rig::{Options, rigs, rigs_with};

#[tokio::test]
async fn a_workspace_is_granted_around_its_secrets() {
    let secrets = vec![".env".into(), "conf/key".into(), "later".into()];
    let settings = SandboxSettings { secrets, ..<_>::default() };
    for rig in rigs_with(&Options { settings, ..<_>::default() }) {
        for path in [".env", "conf/key", "conf/other", "src/a"] {
            rig.put(path, "made-up");
        }
        let work = "set -e; echo a > new; sed -i s/a/b/ new conf/other src/a; mkdir -p d/e
            mv new d/e/; mv src d/; rm conf/other; chmod +x d/e/new; cat d/e/new";
        assert_eq!(rig.bash(work).await, "b");
        for command in [
            "cat .env",
            "ln -s .env link; cat link",
            "echo x > .env",
            "echo x > later",
            "chmod 644 .env",
            "rm .env",
            "mv .env open",
            "mv conf open",
            "ln conf/key open",
            "touch a; mv a conf/key",
        ] {
            rig.denies(command).await;
        }
        assert_eq!(fs::read_to_string(rig.workspace.join("conf/key")).unwrap(), "made-up");
    }
}

#[tokio::test]
async fn a_granted_folder_is_for_that_command_and_spares_what_is_protected() {
    for mut rig in rigs() {
        for path in ["../extra/a", "../.config/gh/hosts", "../tellin/plugins/a"] {
            rig.put(path, "");
        }
        let folders = ["extra", ".config", "tellin/plugins", ""];
        rig.granted = folders.map(|name| rig.home.join(name)).into();
        rig.granted.extend(["/".into(), rig.home.parent().unwrap().to_owned()]);
        rig.bash("touch ~/extra/b ~/.config/new").await;
        for path in [".config/gh/new", ".config/op", "tellin/plugins/b", ".profile"] {
            rig.denies(&format!("touch ~/{path}")).await;
        }
        rig.mode = Mode::ReadOnly;
        rig.denies("touch ~/extra/c").await;
        rig.mode = Mode::Workspace;
        rig.granted.clear();
        rig.denies("touch ~/extra/c").await;
    }
}

#[tokio::test]
async fn a_subfolder_reaches_its_whole_working_tree_unless_that_holds_the_home_folder() {
    for rig in rigs() {
        let commit = "git add . && git -c user.name=A -c user.email=a@example.com commit -qm";
        rig.bash(&format!(
            "git init -q -b one && mkdir api web && echo one | tee api/a web/a && {commit} 1 &&
            git checkout -qb two && echo two | tee api/a web/a && {commit} 2"
        ))
        .await;
        let web = rig.beside(Options { workspace: Some("project/web"), ..<_>::default() });
        assert_eq!(web.bash("git checkout -q one && cat a ../api/a").await, "one\none");
        web.denies("touch ../../outside").await;

        web.bash("cd ..; echo evil > .git/hooks/pre-commit").await;
        assert!(!rig.workspace.join(".git/hooks/pre-commit").exists());
        web.bash("cd ..; mv .git moved; echo gitdir: moved > .git; echo evil > moved/hooks/a")
            .await;
        assert!(!rig.workspace.join(".git").is_file());

        fs::create_dir(rig.home.join(".git")).unwrap();
        let loose = rig.beside(Options { workspace: Some("loose"), ..<_>::default() });
        loose.denies("touch ../outside").await;
        loose.denies("touch ../.git/config").await;
    }
}
