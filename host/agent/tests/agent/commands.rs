//! The command registry, and what counts as a command.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{Command, CommandContext, CommandResult, Owner};
use tellin_events::{Card, CommandSpec};

use crate::rig::*;

struct Greet(&'static str);

#[async_trait]
impl Command for Greet {
    fn spec(&self) -> CommandSpec {
        CommandSpec { name: "hello".into(), ..CommandSpec::default() }
    }

    async fn run(&self, args: &str, _: &CommandContext) -> CommandResult {
        Ok(Some(Card::Text(format!("{} {args}", self.0))))
    }
}

#[tokio::test]
async fn a_command_never_reaches_the_model_and_a_path_does() {
    let rig = Rig::new([]);
    rig.host.registrar(Owner::Files).set_commands(vec![Arc::new(Greet("Hi"))]);
    for line in ["/HELLO you", "/helo", "/usr/bin is full", "/tmp is full"] {
        rig.run(line).await;
    }
    assert_eq!(rig.field("command/done", "output")[0], json!({"text": "Hi you"}));
    assert_eq!(
        rig.field("command/done", "error")[1],
        "There is no command /helo. Did you mean /hello?"
    );
    assert_eq!(rig.last_request().texts(), ["/usr/bin is full", "ok", "/tmp is full"]);
}

#[tokio::test]
async fn a_plugin_cannot_shadow_the_host_whichever_loads_first() {
    let rig = Rig::new([]);
    rig.host.registrar(Owner::Plugin("rival".into())).set_commands(vec![Arc::new(Greet("Plugin"))]);
    rig.host.registrar(Owner::Host("test")).set_commands(vec![Arc::new(Greet("Host"))]);
    rig.run("/hello x").await;
    assert_eq!(rig.field("command/done", "output"), [json!({"text": "Host x"})]);
    assert!(
        rig.field("ui/notice", "text")[0]
            .as_str()
            .unwrap()
            .contains("/hello of the plugin rival is left out")
    );
}

#[tokio::test]
async fn a_command_waits_for_its_plugin_to_load() {
    let rig = Rig::new([]);
    let loading = rig.host.registrar(tellin_agent::Owner::Files).loading("greeter");
    rig.enter("/hello you");
    rig.until("plugin/wait", 1).await;
    rig.host.registrar(Owner::Plugin("greeter".into())).set_commands(vec![Arc::new(Greet("Hi"))]);
    drop(loading);
    rig.seat.idle().await;
    assert_eq!(rig.field("command/done", "output"), [json!({"text": "Hi you"})]);
}
