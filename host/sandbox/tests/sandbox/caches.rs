//! Tools' caches and settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tellin_events::Mode;
use tellin_sandbox::SandboxSettings;

use crate::rig::{Options, rigs};

#[tokio::test]
async fn caches_last_for_one_project_and_the_users_own_stay_shut() {
    for mut rig in rigs() {
        rig.put("../.cache/go-build/a", "");
        let file = rig.bash("mkdir -p $GOCACHE; echo kept > $GOCACHE/a; echo $GOCACHE/a").await;
        rig.denies("touch ~/.cache/go-build/b").await;
        rig.denies("touch $TELLIN_CACHES/../entries/a").await;
        assert_eq!(rig.beside(Options::default()).bash("cat $GOCACHE/a").await, "kept");

        let other = rig.beside(Options { workspace: Some("other"), ..<_>::default() });
        other.bash("test ! -e $GOCACHE/a").await;
        other.denies(&format!("touch {file}")).await;
        rig.mode = Mode::ReadOnly;
        rig.denies(&format!("touch {file}")).await;
        rig.bash("mkdir -p $GOCACHE && touch $GOCACHE/a").await;

        let settings = SandboxSettings { writable: vec!["~/.cache".into()], ..<_>::default() };
        let opened = rig.beside(Options { settings, ..<_>::default() });
        opened.bash(r#"test -z "$GOCACHE" && touch ~/.cache/go-build/b"#).await;
    }
}

#[tokio::test]
async fn npm_gets_the_users_settings_as_they_change_and_no_token() {
    for rig in rigs() {
        for host in ["a.test", "b.test"] {
            rig.put(
                "../.npmrc",
                &format!("registry=https://{host}/\n//{host}/:_authToken=made-up"),
            );
            let copy = rig.bash("cat $npm_config_userconfig").await;
            assert_eq!(copy, format!("registry=https://{host}/"));
        }
        rig.denies("cat ~/.npmrc").await;
        let settings = SandboxSettings { secrets: vec!["~/.npmrc".into()], ..<_>::default() };
        let hidden = rig.beside(Options { settings, ..<_>::default() });
        hidden.bash(r#"test -z "$npm_config_userconfig""#).await;
    }
}

#[tokio::test]
async fn cargo_keeps_the_users_downloads_for_as_long_as_they_suffice() {
    for rig in rigs() {
        let fake = "#!/bin/sh\n[ $1 = tree ] && exec test -e enough\necho \"$* ${CARGO_HOME##*/}\"";
        rig.put("../bin/cargo", fake);
        fs::set_permissions(rig.home.join("bin/cargo"), PermissionsExt::from_mode(0o755)).unwrap();
        rig.put("../.cargo/config.toml", "# the user's");
        let variables = vec![("PATH", format!("{}/bin:/usr/bin:/bin", rig.home.display()))];
        let rig = rig.beside(Options { variables, ..<_>::default() });
        let script = "cargo test -p 'a b'; cargo fmt; touch enough; cargo test; cargo add x
            cat $TELLIN_CACHES/cargo/config.toml";
        let said = "test -p a b cargo\nfmt \ntest \nadd x cargo\n# the user's";
        assert_eq!(rig.bash(script).await, said);
    }
}
