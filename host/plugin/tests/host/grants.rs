//! Who may run with what, from one launch to the next.

use std::fs;

use serde_json::json;
use tellin_events::Answer;
use tellin_plugin::State;

use crate::rig::{Rig, Setup, script};
use crate::{assert_has, kind};

pub(crate) fn versioned(permissions: &str, version: u32) -> String {
    script(permissions, &format!("command('version', () => '{version}')"))
}

pub(crate) const GUARD: &str =
    "t.guard((call) => call.name == 'write' ? { deny: 'no' } : undefined)";

/// Launches with a user at hand, who answers the one question.
async fn asked(setup: &mut Setup, answer: Answer) -> (Rig, String) {
    setup.options.interactive = true;
    let rig = setup.launch();
    setup.options.interactive = false;
    let question = rig.answer(0, answer).await;
    rig.plugins.flush().await;
    (rig, question)
}

async fn approve(setup: &mut Setup) {
    asked(setup, Answer::Yes).await.0.exit().await;
}

#[tokio::test]
async fn a_plugin_stays_off_until_its_permissions_are_granted() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", versioned("exec: ['git']", 1));
    let headless = setup.run().await;
    assert!(headless.command("/version").await.is_err());
    assert_has!(headless.notices(), "Plugin x is not approved", "--grant x", "exec: run git");

    let (declined, question) = asked(&mut setup, Answer::No(None)).await;
    assert_has!(
        question,
        "Allow the plugin x?",
        "amounts to running any command inside the sandbox"
    );
    assert_eq!(declined.report("x").state, State::Unapproved);
    declined.exit().await;
    approve(&mut setup).await;
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");
}

#[tokio::test]
async fn a_grant_by_flag_holds_for_one_run() {
    let mut setup = Setup::granted(&versioned("model: true", 1));
    assert!(setup.launch().command("/version").await.is_ok());
    setup.options.grant = vec!["y".into()];
    let rig = setup.launch();
    assert!(rig.command("/version").await.is_err());
    assert_has!(rig.notices(), "--grant y names no plugin");
}

#[tokio::test]
async fn the_users_own_plugin_asks_again_only_when_it_wants_more() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", versioned("model: true", 1));
    approve(&mut setup).await;
    setup.user_plugin("x.ts", versioned("model: true", 2));
    assert_eq!(setup.launch().command("/version").await.unwrap(), "2");
    setup.user_plugin("x.ts", versioned("model: true, read: ['~']", 3));
    let (_rig, question) = asked(&mut setup, Answer::No(None)).await;
    assert_has!(
        question,
        "more than you granted",
        "+ NEW read: any file in your home",
        "as before model"
    );
}

#[tokio::test]
async fn a_link_from_the_users_folder_into_a_project_is_pinned() {
    let mut setup = Setup::new();
    let real = setup.write("project/x.ts", versioned("model: true", 1));
    fs::create_dir_all(setup.path("tellin/plugins")).unwrap();
    std::os::unix::fs::symlink(real, setup.path("tellin/plugins/x.ts")).unwrap();
    approve(&mut setup).await;
    setup.write("project/x.ts", versioned("model: true", 2));
    setup.options.folders.workspace = setup.write("another/file", "").parent().unwrap().into();
    assert_eq!(setup.run().await.report("x").state, State::Unapproved);
}

#[tokio::test]
async fn a_projects_plugin_is_inert_until_trusted_by_content() {
    let mut setup = Setup::new();
    setup.project_plugin("x.ts", format!("console.log('ran');{}", versioned("", 1)));
    let rig = setup.run().await;
    assert_has!(rig.notices(), "Plugin x is not approved", "--trust-project");
    assert!(!rig.report("x").log.contains(&"ran".into()));

    approve(&mut setup).await;
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");
    setup.project_plugin("x.ts", versioned("", 2));
    assert!(setup.launch().command("/version").await.is_err());
    setup.options.trust_project = true;
    assert_eq!(setup.launch().command("/version").await.unwrap(), "2");
}

#[tokio::test]
async fn trust_covers_every_module_of_a_folder() {
    let mut setup = Setup::new();
    setup.project_plugin("x/index.ts", versioned("", 1));
    approve(&mut setup).await;
    setup.project_plugin("x/lib/more.ts", "");
    assert_eq!(setup.run().await.report("x").state, State::Unapproved);
}

#[tokio::test]
async fn an_approved_plugin_rewritten_by_a_command_inherits_nothing() {
    let mut setup = Setup::new();
    setup.project_plugin("x.ts", script("", GUARD));
    setup.write("project/next", versioned("session: true", 2));
    let (rig, _) = asked(&mut setup, Answer::Yes).await;
    let mark = rig.mark();
    fs::copy(setup.path("project/next"), setup.path("project/.tellin/plugins/x.ts")).unwrap();
    assert_has!(rig.answer(mark, Answer::No(None)).await, "Its code has changed");
    assert!(rig.command("/version").await.is_err());
    assert_has!(rig.try_a_call().await.unwrap_err(), "Plugin x is not approved", "all are denied");
}

#[tokio::test]
async fn flags_vouch_only_for_the_code_that_was_there_at_launch() {
    let mut setup = Setup::new();
    setup.project_plugin("x.ts", versioned("model: true", 1));
    setup.options.paths.push(setup.write("project/y.ts", script("", GUARD)));
    (setup.options.trust_project, setup.options.grant) = (true, vec!["x".into(), "y".into()]);
    let rig = setup.run().await;
    assert!(rig.try_a_call().await.is_ok());
    setup.project_plugin("x.ts", versioned("model: true", 2));
    setup.project_plugin("z.ts", script("", ""));
    setup.write("project/y.ts", script("", ""));
    rig.command("/reload").await.unwrap();
    for name in ["x", "y", "z"] {
        assert_eq!(rig.report(name).state, State::Unapproved, "{name}");
    }
    assert!(rig.try_a_call().await.is_err());
}

#[tokio::test]
async fn a_granted_guard_that_cannot_run_denies_at_the_next_launch() {
    type Spoil = fn(&Setup);
    let spoilers: [Spoil; 4] = [
        |setup| drop(setup.project_plugin("x.ts", "broken (")),
        |setup| fs::remove_file(setup.path("project/.tellin/plugins/x.ts")).unwrap(),
        |setup| {
            fs::remove_dir_all(setup.path("project/.tellin")).unwrap();
            setup.project_plugin("x.js", "export default () => {}");
        },
        |setup| drop(setup.write("tellin/data/plugin-grants.json", "{ damaged")),
    ];
    for spoil in spoilers {
        let mut setup = Setup::new();
        setup.project_plugin("x.ts", script("", GUARD));
        approve(&mut setup).await;
        spoil(&setup);
        assert_has!(
            setup.launch().try_a_call().await.unwrap_err(),
            "Plugin x is not",
            "/plugins disable x"
        );
        let setup = setup.with_settings("x", json!({"enabled": false}));
        assert!(setup.launch().try_a_call().await.is_ok());
    }
}

#[tokio::test]
async fn a_granted_result_transform_that_cannot_run_withholds_at_the_next_launch() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", script("", "t.transformResult(() => 'redacted')"));
    approve(&mut setup).await;
    setup.user_plugin("x.ts", "broken (");
    assert_has!(setup.launch().try_a_call().await.unwrap_err(), "withheld", "/plugins disable x");
}

#[tokio::test]
async fn a_granted_input_transform_that_cannot_run_holds_prompts_at_the_next_launch() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", script("", "t.transformInput(() => 'redacted')"));
    approve(&mut setup).await;
    setup.user_plugin("x.ts", "broken (");
    let rig = setup.launch();
    rig.turn("PRIVATE", []).await;
    let end = rig.all(kind!(TurnEnd)).pop().unwrap();
    assert_has!(end.error.as_deref().unwrap(), "none is sent", "/plugins disable x");
    assert!(rig.server.requests().is_empty());
}

#[tokio::test]
async fn no_call_passes_a_guard_that_is_still_being_asked_about() {
    let setup = Setup::new().interactive();
    setup.user_plugin("x.ts", script("", GUARD));
    let rig = setup.launch();
    let mark = rig.begin_call("write", json!({"path": "a", "content": ""}));
    rig.wait(0, kind!(AskOpen)).await;
    assert!(rig.server.requests().is_empty());
    rig.answer(0, Answer::Yes).await;
    assert_eq!(rig.result(mark).await.unwrap_err(), "Denied by the plugin x: no");
}

#[tokio::test]
async fn disabling_and_revoking_last() {
    let mut setup = Setup::new();
    setup.user_plugin("x.ts", versioned("model: true", 1));
    let (rig, _) = asked(&mut setup, Answer::Yes).await;
    assert_has!(rig.command("/plugins").await.unwrap(), "x | user | running | model |");
    rig.command("/plugins disable x").await.unwrap();
    rig.exit().await;
    let rig = setup.run().await;
    assert_eq!(rig.report("x").state, State::Disabled);
    rig.command("/plugins enable x").await.unwrap();
    rig.command("/plugins revoke x").await.unwrap();
    assert_has!(setup.launch().command("/plugins enable x").await.unwrap_err(), "not approved");
}

#[tokio::test]
async fn grants_from_a_later_release_are_left_alone() {
    let setup = Setup::new();
    let later = r#"{"version": 2, "plugins": []}"#;
    let file = setup.write("tellin/data/plugin-grants.json", later);
    assert_has!(
        setup.launch().command("/plugins disable todo").await.unwrap_err(),
        "version 2",
        "Upgrade"
    );
    assert_eq!(fs::read_to_string(file).unwrap(), later);
}

#[tokio::test]
async fn an_authors_saves_ask_only_for_more_where_the_agent_cannot_write() {
    let mut setup = Setup::new();
    let path = setup.write("elsewhere/x.ts", versioned("model: true", 1));
    setup.options.paths.push(setup.path("project/../elsewhere/x.ts"));
    let (rig, _) = asked(&mut setup, Answer::Yes).await;
    let mark = rig.mark();
    fs::write(&path, versioned("model: true", 2)).unwrap();
    rig.wait_notice(mark, "Plugin x is loaded").await;
    assert_eq!(rig.command("/version").await.unwrap(), "2");
    assert_eq!(setup.launch().command("/version").await.unwrap(), "2");

    let mark = rig.mark();
    fs::write(&path, versioned("model: true, agent: true", 3)).unwrap();
    assert_has!(rig.answer(mark, Answer::No(None)).await, "more than you granted");
    rig.exit().await;
    // Between runs, it may have been another session's workspace.
    fs::write(&path, versioned("model: true", 4)).unwrap();
    assert_eq!(setup.run().await.report("x").state, State::Unapproved);

    setup.write("project/x.ts", versioned("model: true", 1));
    setup.options.paths = vec![setup.path("project/../project/x.ts")];
    let (rig, _) = asked(&mut setup, Answer::Yes).await;
    let mark = rig.mark();
    setup.write("project/x.ts", versioned("model: true", 2));
    assert_has!(rig.answer(mark, Answer::No(None)).await, "Its code has changed");
}

#[tokio::test]
async fn a_save_asks_where_a_grant_or_a_folder_below_lets_the_agent_write() {
    for folder in ["pack", "pack/lib"] {
        let mut setup = Setup::new();
        setup.write("pack/index.ts", versioned("model: true", 1));
        setup.options.paths.push(setup.path("pack"));
        let (rig, _) = asked(&mut setup, Answer::Yes).await;
        rig.toolbox.sandbox.right_to_write(&setup.path(folder)).unwrap();
        let mark = rig.mark();
        setup.write("pack/index.ts", versioned("model: true", 2));
        assert_has!(rig.answer(mark, Answer::No(None)).await, "Its code has changed");
    }
}

#[tokio::test]
async fn an_approval_of_a_folders_scripts_alone_holds_for_just_those() {
    let mut setup = Setup::new();
    setup.write("project/.tellin/plugins/x/index.ts", versioned("model: true", 1));
    approve(&mut setup).await;
    setup.write("project/.tellin/plugins/x/README.md", "Words.");
    assert_eq!(setup.run().await.report("x").state, State::Unapproved);

    let file = setup.options.folders.data.join("plugin-grants.json");
    let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    for grant in stored["plugins"].as_object_mut().unwrap().values_mut() {
        grant.as_object_mut().unwrap().remove("covers_assets").unwrap();
    }
    fs::write(&file, stored.to_string()).unwrap();
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");
}

#[tokio::test]
async fn a_project_takes_a_bundled_name_only_once_it_is_trusted() {
    let mut setup = Setup::new();
    setup.write("project/.tellin/plugins/review.ts", versioned("", 1));
    let rig = setup.run().await;
    assert_has!(rig.notices(), "Plugin review is not approved", "/plugins enable review");
    assert!(rig.command("/version").await.is_err());
    assert_has!(rig.command("/review").await.unwrap_err(), "git repository");
    setup.options.trust_project = true;
    assert_eq!(setup.launch().command("/version").await.unwrap(), "1");
}

#[tokio::test]
async fn a_project_is_asked_about_a_bundled_name_and_then_has_it() {
    let setup = Setup::new().interactive();
    setup.project_plugin("review.ts", script("", "command('review', () => 'ours')"));
    let rig = setup.launch();
    assert_has!(rig.answer(0, Answer::No(None)).await, "Allow the plugin review?");
    assert_has!(rig.command("/review").await.unwrap_err(), "git repository");
    let enabling = rig.enter("/plugins enable review");
    rig.answer(enabling, Answer::Yes).await;
    rig.finished(enabling).await.unwrap();
    assert_eq!(rig.command("/review").await.unwrap(), "ours");
    rig.command("/reload").await.unwrap();
    assert_eq!(rig.report("review").found.origin, tellin_plugin::Origin::Project);
}
