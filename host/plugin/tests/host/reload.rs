//! Saving a plugin in a running shell.

use std::fs;

use tellin_events::Answer;

use crate::grants::versioned;
use crate::rig::{Setup, script};
use crate::{assert_has, kind};

#[tokio::test]
async fn a_save_reloads_and_keeps_state_and_a_broken_one_changes_nothing() {
    let counter = |step| {
        let body = format!(
            "command('count', () => {{ t.state.set('n', (t.state.get('n') ?? 0) + {step}); return `${{t.state.get('n')}}` }})"
        );
        script("", &body)
    };
    let setup = Setup::granted(&counter(1)).interactive();
    let rig = setup.launch();
    assert_eq!(rig.command("/count").await.unwrap(), "1");

    // As editors save: a new file takes the old one's place.
    let mark = rig.mark();
    fs::rename(setup.user_plugin(".x.ts.new", counter(10)), setup.path("tellin/plugins/x.ts"))
        .unwrap();
    rig.wait_notice(mark, "Plugin x is loaded").await;
    assert_eq!(rig.command("/count").await.unwrap(), "11");

    setup.user_plugin("x.ts", "\nbroken (");
    assert_has!(rig.wait_notice(mark, "x.ts:2").await, "its old version runs on");
    assert_eq!(rig.command("/count").await.unwrap(), "21");

    fs::remove_file(setup.path("tellin/plugins/x.ts")).unwrap();
    rig.wait_notice(mark, "Plugin x was removed").await;
    assert_has!(rig.command("/count").await.unwrap_err(), "There is no command");
}

#[tokio::test]
async fn a_plugin_that_the_agent_writes_works_after_one_approval() {
    let rig = Setup::new().interactive().run().await;
    let input = serde_json::json!({"path": ".tellin/plugins/new.ts", "content": versioned("", 1)});
    let mark = rig.begin_call("write", input);
    assert_has!(rig.answer(mark, Answer::Yes).await, "Allow the plugin new?", "command /version");
    rig.result(mark).await.unwrap();
    assert_eq!(rig.command("/version").await.unwrap(), "1");
}

#[tokio::test]
async fn a_change_deep_in_a_folder_or_behind_a_flag_reloads() {
    let mut setup = Setup::new().interactive();
    let index = format!(
        "import {{ word }} from './lib/word';{}",
        script("", "command('word', () => word)")
    );
    setup.user_plugin("pack/index.ts", index);
    setup.user_plugin("pack/lib/word.ts", "export const word = 'old'");
    setup.options.paths.push(setup.write("elsewhere/x.ts", versioned("", 1)));
    let rig = setup.run().await;
    for round in 2..4 {
        let mark = rig.mark();
        setup.user_plugin("pack/lib/word.ts", format!("export const word = '{round}'"));
        rig.wait_notice(mark, "Plugin pack is loaded").await;
        setup.write("elsewhere/x.ts", versioned("", round));
        rig.wait_notice(mark, "Plugin x is loaded").await;
        for command in ["/word", "/version"] {
            assert_eq!(rig.command(command).await.unwrap(), round.to_string());
        }
    }
}

#[tokio::test]
async fn timers_and_footer_items_go_with_their_instance_and_session() {
    let ticking =
        |word| script("", &format!("setInterval(() => t.ui.footer('{word}', '{word}'), 20)"));
    let setup = Setup::granted(&ticking("old"));
    setup.user_plugin("y.ts", ticking("other"));
    setup.user_plugin("z.ts", script("", "command('once', () => t.ui.footer('once', 'once'))"));
    let rig = setup.launch();
    let set = |key: &'static str, shown: bool| {
        move |body: &tellin_events::Body| {
            (kind!(UiFooter, item => item.key == key && item.text.is_some() == shown))(body)
        }
    };
    rig.command("/once").await.unwrap();
    for key in ["old", "other", "once"] {
        rig.wait(0, set(key, true)).await;
    }
    setup.user_plugin("x.ts", ticking("new"));
    rig.command("/reload").await.unwrap();
    rig.wait(0, set("old", false)).await;
    rig.wait(0, set("new", true)).await;

    let mark = rig.mark();
    rig.command("/once").await.unwrap();
    rig.plugins.flush().await;
    let replaced = rig.mark();
    rig.seat.replace(setup.sessions().create()).unwrap();
    rig.wait(replaced, set("new", true)).await;
    assert!(rig.events()[replaced..].iter().all(|event| set("once", true)(&event.body).is_none()));
    assert!(rig.events()[mark..].iter().all(|event| set("old", true)(&event.body).is_none()));
}
