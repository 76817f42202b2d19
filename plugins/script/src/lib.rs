//! `script` runs JavaScript that the model writes, so that a hundred tool calls cost one step and
//! only their result enters the context.

use serde::Deserialize;
use tellin_sdk::{Plugin, Tool, ToolKind, later, permissions};

tellin_sdk::plugin!(init);

const DESCRIPTION: &str = "Run JavaScript that calls your other tools, for many calls in one step \
    or to filter their output. Only what it returns or logs comes back. `await tools.NAME(input)` \
    gives the text that a direct call would, but unpaged up to 2 MB, or throws. Use Promise.all. It \
    has no files, network or modules of its own.";
const SCHEMA: &str = r#"{"type":"object","properties":{"code":{"type":"string",
    "description":"The body of an async function"}},"required":["code"]}"#;

#[derive(Deserialize)]
struct Input {
    code: String,
}

fn init(plugin: &mut Plugin) {
    permissions::agent();
    let tool =
        Tool::new("script", DESCRIPTION).delegates(false).subject(ToolKind::Other, &["code"]);
    plugin.async_tool(tool, SCHEMA, async |Input { code }| Ok(later::script(&code).await?));
}
