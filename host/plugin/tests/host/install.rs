//! Installing, upgrading and removing.

use std::fs;
use std::process::Command;

use tellin_plugin::{Candidate, State, list, remove};

use crate::assert_has;
use crate::grants::versioned;
use crate::rig::{FROZEN, Setup};
use crate::site::Site;

pub(crate) async fn fetch(
    setup: &Setup,
    source: impl AsRef<std::ffi::OsStr>,
) -> tellin_base::Result<Candidate> {
    let holding = Candidate::fetch(&setup.options, source.as_ref().to_str().unwrap(), None).await;
    holding.map(|holding| holding.plugin().unwrap())
}

#[tokio::test]
async fn what_is_installed_is_what_was_inspected_and_stays_pinned() {
    let setup = Setup::new();
    let source = setup.write("from/x.ts", versioned("model: true", 1));
    let candidate = fetch(&setup, &source).await.unwrap();
    fs::write(&source, versioned("model: true", 2)).unwrap();
    assert!(!setup.path("tellin/plugins").exists());
    candidate.install(&setup.options).unwrap();
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");

    setup.user_plugin("x.ts", versioned("model: true, agent: true", 1));
    let rig = setup.run().await;
    assert_eq!(rig.report("x").state, State::Unapproved);
    assert_has!(rig.notices(), "+ NEW agent");
    assert_eq!(list(&setup.options).unwrap().0.pop().unwrap().state, "changed");
}

#[tokio::test]
async fn an_upgrade_shows_what_changed_and_may_change_the_form() {
    let setup = Setup::new();
    let first = setup.write("from/x.ts", versioned("model: true", 1));
    fetch(&setup, first).await.unwrap().install(&setup.options).unwrap();
    setup.write("from/x/index.ts", versioned("exec: ['git']", 2));
    let upgrade = fetch(&setup, setup.path("from/x")).await.unwrap();
    let (_, grant) = upgrade.replaces.as_ref().unwrap();
    assert_has!(upgrade.plugin.permissions(grant), "+ NEW exec: run git", "- no longer model");
    upgrade.install(&setup.options).unwrap();
    let rig = setup.launch();
    assert_eq!(
        (rig.command("/version").await.unwrap(), rig.notices()),
        ("2".into(), String::new())
    );
}

#[tokio::test]
async fn nothing_but_an_installed_plugin_is_replaced_or_deleted() {
    let setup = Setup::new();
    let own = setup.user_plugin("x.ts", versioned("", 1));
    for name in ["x", "compact"] {
        let source = setup.write(&format!("from/{name}.ts"), versioned("", 2));
        assert_has!(fetch(&setup, source).await.err().unwrap(), "already", "--name");
    }
    let source = setup.path("from/x.ts").display().to_string();
    assert!(Candidate::fetch(&setup.options, &source, Some("../y")).await.is_err());
    let renamed = Candidate::fetch(&setup.options, &source, Some("y")).await.unwrap();
    renamed.plugin().unwrap().install(&setup.options).unwrap();
    assert_eq!(setup.run().await.report("y").state, State::Running);
    assert_eq!(remove(&setup.options, "y"), Ok(None));
    assert_has!(remove(&setup.options, "compact").unwrap_err(), "tellin plugin disable");
    let kept = remove(&setup.options, "x").unwrap().unwrap();
    assert_eq!(fs::read_to_string(kept).unwrap(), versioned("", 1));
    assert!(!own.exists() && !setup.path("tellin/plugins/y.ts").exists());
}

#[tokio::test]
async fn a_component_is_installed_from_a_url() {
    let site = Site::start(|request| match request.starts_with("GET /v1/frozen.wasm") {
        true => ("200 OK".into(), FROZEN.into()),
        false => ("404 Not Found".into(), Vec::new()),
    });
    let setup = Setup::new();
    assert_has!(fetch(&setup, site.url() + "no.wasm").await.err().unwrap(), "404");
    let candidate = fetch(&setup, site.url() + "v1/frozen.wasm?token=abc").await.unwrap();
    assert!(!candidate.source.contains("abc"));
    candidate.install(&setup.options).unwrap();
    assert_eq!(setup.launch().command("/misbehave").await.unwrap(), "fine");
}

#[tokio::test]
async fn a_folder_is_installed_from_git_with_its_assets_and_without_the_repository() {
    let setup = Setup::new();
    setup.write("pack.git/index.ts", versioned("", 1));
    setup.write("pack.git/build.sh", "exit 1");
    for args in ["init -q", "add .", "-c user.name=a -c user.email=a@a.test commit -qm a", "tag v1"]
    {
        let mut git = Command::new("git");
        git.args(args.split(' '))
            .current_dir(setup.path("pack.git"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let Ok(status) = git.status() else { return tellin_testkit::skip("there is no git") };
        assert!(status.success());
    }
    let url = format!("file://{}", setup.path("pack.git").display());
    assert_has!(fetch(&setup, format!("{url}#v2")).await.err().unwrap(), "git could not clone");
    fetch(&setup, format!("{url}#v1")).await.unwrap().install(&setup.options).unwrap();
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");
    assert!(setup.path("tellin/plugins/pack/build.sh").exists());
    assert_eq!(fs::read_dir(setup.path("tellin/plugins/pack")).unwrap().count(), 2);
}
