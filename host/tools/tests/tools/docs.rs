//! The manual agrees with the code.

use std::collections::BTreeMap;

use tellin_mcp::{McpServer, parse_mcp_json};
use tellin_sandbox::{HOME_SECRETS, SandboxSettings};

use crate::rig::Rig;

fn example<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[tokio::test]
async fn the_table_of_parameters_is_current() {
    let mut table = String::new();
    for spec in Rig::new().session().tools().into_iter().map(|tool| tool.spec) {
        let required = spec.parameters["required"].as_array().cloned().unwrap_or_default();
        for (name, schema) in spec.parameters["properties"].as_object().unwrap() {
            let optional = if required.contains(&name.as_str().into()) { "" } else { "?" };
            let [kind, meaning] =
                ["type", "description"].map(|key| schema[key].as_str().unwrap_or_default());
            let meaning = meaning.replace('*', r"\*");
            table += &format!("| `{}` | `{name}{optional}` | {kind} | {meaning} |\n", spec.name);
        }
    }
    assert!(
        include_str!("tools.md").contains(&format!("|---|\n{table}\n")),
        "docs/tools.md should have:\n{table}"
    );
}

#[test]
fn the_list_of_secrets_is_current() {
    let listed: Vec<_> = example(include_str!("security.md"), "text").split_whitespace().collect();
    assert_eq!(listed, HOME_SECRETS);
}

#[test]
fn the_examples_of_settings_are_read() {
    let settings: BTreeMap<String, SandboxSettings> =
        toml::from_str(example(include_str!("security.md"), "toml")).unwrap();
    assert!(settings["sandbox"].network);

    let page = include_str!("mcp.md");
    let settings: BTreeMap<String, BTreeMap<String, McpServer>> =
        toml::from_str(example(page, "toml")).unwrap();
    assert_eq!(
        parse_mcp_json(example(page, "json")).servers["files"].args,
        settings["mcp"]["files"].args
    );
}
