//! What a plugin can learn of the commands, of other plugins and of the provider's wire.

use tellin_testkit::Reply;

use crate::rig::{Setup, evaluator, script};
use crate::{assert_has, kind};

#[tokio::test]
async fn the_commands_are_listed_with_their_plugins() {
    let rig = Setup::granted(&evaluator("session: true")).launch();
    let listed = rig.eval("t.session.commands().map((it) => `${it.name}:${it.plugin}`)").await;
    assert_has!(listed.unwrap(), "compact:compact", "eval:x", "plugins:undefined");
}

#[tokio::test]
async fn a_message_reaches_the_plugins_that_may_read_the_conversation() {
    let mut setup = Setup::granted(&evaluator(""));
    let listen =
        "t.on('plugin/message', ({ data }) => t.ui.notice(`${t.name} ${JSON.stringify(data)}`))";
    setup.user_plugin("hearing.ts", script("session: true", listen));
    setup.user_plugin("deaf.ts", script("", listen));
    setup.options.grant.push("hearing".into());
    let rig = setup.launch();
    rig.eval("t.session.publish('built', { ok: true })").await.unwrap();
    rig.plugins.flush().await;
    assert_eq!(
        rig.notices(),
        "hearing {\"plugin\":\"x\",\"topic\":\"built\",\"data\":{\"ok\":true}}\n"
    );

    rig.command("/plugins disable hearing").await.unwrap();
    let flood = "for (let i = 0; i < 100; i++) t.session.publish('big', 'x'.repeat(200000))";
    assert_has!(rig.eval(flood).await.unwrap_err(), "must slow down");
}

#[tokio::test]
async fn the_wire_is_published_only_for_a_plugin_that_asks_for_it() {
    let body = "const seen = [];
        t.on('wire/*', ({ data }) => void seen.push(data.body ?? data.data ?? `${data.status} ${data.headers['content-type']}`));
        command('seen', () => seen.join('\\n'));";
    let rig = Setup::granted(&script("", body)).launch();
    rig.turn("go", [Reply::new().text("Hello")]).await;
    let seen = rig.command("/seen").await.unwrap();
    assert_has!(seen, rig.server.requests()[0].text(), "200 text/event-stream", "Hello", "[DONE]");

    let rig = Setup::granted(&script("session: true", "t.on('*', () => {})")).launch();
    rig.turn("go", [Reply::new().text("Hello")]).await;
    assert!(rig.all(kind!(WireRequest)).is_empty());
}
