//! Arguments as models really send them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Owner, Tool};
use tellin_events::{Stop, ToolResult, ToolSpec};

use crate::rig::*;

/// Gives back its input.
struct Mirror(ToolSpec);

#[async_trait]
impl Tool for Mirror {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, input: Value, _: &CallContext) -> ToolResult {
        ToolResult::text(input.to_string())
    }
}

/// What the model is told of a call to `name`, where the tool `mirror` has these properties.
async fn told(properties: Value, name: &'static str, arguments: &str) -> String {
    let rig = Rig::new([Step::Calls(vec![(name, arguments.into())], Stop::Done)]);
    let parameters = json!({"type": "object", "properties": properties});
    let spec = ToolSpec { name: "mirror".into(), parameters, ..ToolSpec::default() };
    rig.host.registrar(Owner::Mcp("m".into())).set_tools(vec![Arc::new(Mirror(spec))]);
    rig.run("go").await;
    assert_eq!(rig.field("tool/call", "name"), ["mirror"]);
    rig.last_request().texts().pop().unwrap()
}

#[tokio::test]
async fn no_parameter_is_dropped_in_silence() {
    let properties = json!({"command": {"type": "string"}});
    for (arguments, cause) in [
        (r#"{"command": "rm -r build", "cwd": "sub"}"#, "no parameter \"cwd\", only command"),
        (r#"{"command": "a", "command": "b"}"#, "\"command\" is given twice"),
    ] {
        let told = told(properties.clone(), "mirror", arguments).await;
        assert!(told.starts_with("Invalid arguments") && told.contains(cause), "{told}");
    }
}

#[tokio::test]
async fn what_can_be_mended_without_loss_is() {
    let properties = json!({"line_count": {"type": "integer"}});
    for (name, arguments) in [
        ("mirror", r#"{"line_count": "2"}"#),
        ("Mirror", r#"{"lineCount": 2.0, "other": null}"#),
        ("functions.mirror", r#""{\"line_count\": 2}""#),
    ] {
        assert_eq!(told(properties.clone(), name, arguments).await, r#"{"line_count":2}"#);
    }
}

#[tokio::test]
async fn what_cannot_be_validated_here_goes_to_the_tool() {
    for schema in [
        json!({"type": "string", "pattern": "^[\\w-.]+$"}),
        json!({"type": "string", "format": "uri"}),
        json!({"$ref": "https://example.invalid/name.json"}),
    ] {
        assert_eq!(told(json!({"a": schema}), "mirror", r#"{"a": "x-y"}"#).await, r#"{"a":"x-y"}"#);
    }
}
