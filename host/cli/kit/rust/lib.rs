use schemars::JsonSchema;
use serde::Deserialize;
use tellin_sdk::{Command, Plugin, Tool};

tellin_sdk::plugin!(init);

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The numbers to add.
    numbers: Vec<f64>,
}

fn init(plugin: &mut Plugin) {
    // Ask here for what the plugin needs, as in `tellin_sdk::permissions::exec("git")`.
    let command = Command::new("{{name}}", "Greet someone");
    plugin.command(command, |args| Ok(format!("Hello, {args}")));

    let tool = Tool::new("{{identifier}}_add", "Add numbers").read_only();
    plugin.tool(tool, |Add { numbers }| Ok(numbers.iter().sum::<f64>().to_string()));
}
