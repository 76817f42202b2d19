//! One tool never fails a request.

use std::sync::Arc;

use serde_json::{Value, json};
use tellin_events::ToolSpec;
use tellin_model::*;
use tellin_testkit::{Habit, Vendor};

use crate::conversation::*;

/// A conversation whose tools are these, after `read`.
fn with_tools(tools: impl IntoIterator<Item = (String, Value)>) -> Conversation {
    let mut conversation = Conversation::new("Go");
    let specs = tools.into_iter().map(|(name, properties)| {
        let parameters = json!({ "type": "object", "properties": properties });
        ToolSpec { name, parameters, ..ToolSpec::default() }
    });
    Arc::make_mut(&mut conversation.prefix).tools.extend(specs);
    conversation
}

fn careless() -> Conversation {
    let properties = json!({
        "point": { "type": "array", "items": [{ "type": "number" }, { "type": "number" }] },
        "tags": { "type": "array" },
        "$filter": { "type": "string" },
    });
    with_tools([("odata__query".into(), properties)])
}

#[tokio::test]
async fn what_vendors_are_known_to_refuse_is_repaired_beforehand() {
    for name in ["anthropic/claude-opus-5-6", "openai/gpt-6.2-sol", "gemini/gemini-4-neon"] {
        let server = server_with(Vendor::Plain, &[]);
        careless().step(&open_with(&server, name, json!({}))).await;
        let requests = server.requests();
        assert!(requests.len() == 1 && requests[0].holds("$filter"), "{name}");
    }
}

#[tokio::test]
async fn a_tool_that_an_error_gives_by_its_place_gets_a_simpler_schema() {
    let server = server_with(Vendor::Plain, &[]);
    let mut conversation = careless();
    conversation.step(&open(&server, Api::Anthropic)).await;
    assert!(server.requests().len() == 2 && server.requests()[1].holds("$filter"));
    assert!(conversation.told().contains("the tool odata__query, so it gets a simpler one"));
}

#[tokio::test]
async fn a_tool_that_no_form_helps_is_found_left_out_and_named() {
    for (api, names_tool) in Api::ALL.into_iter().flat_map(|api| [(api, true), (api, false)]) {
        let server =
            server_with(Vendor::Plain, &[Habit::RefusesProperty { name: "odd", names_tool }]);
        let tools = [("bad", "odd"), ("good", "even"), ("fine", "even")];
        let mut conversation =
            with_tools(tools.map(|(tool, name)| (tool.into(), json!({ name: {} }))));
        let model = open(&server, api);
        conversation.ask(&model).await.unwrap();
        let searched = server.requests().len();
        conversation.ask(&model).await.unwrap();

        let last = server.requests().pop().unwrap();
        let sent =
            ["read", "bad", "good", "fine"].map(|name| last.holds(&format!(r#""name":"{name}""#)));
        assert_eq!((sent, server.requests().len()), ([true, false, true, true], searched + 1));
        assert_eq!(conversation.told().matches("the tool bad, which is left out").count(), 1);
    }
}

#[tokio::test]
async fn past_the_most_tools_those_of_mcp_servers_give_way() {
    for (name, requests) in [("groq/mock", 1), ("gateway/mock", 2)] {
        let server = server_with(Vendor::Groq, &[]);
        let names = (0..128).map(|number| format!("mcp__t{number}")).chain(["task".into()]);
        let mut conversation = with_tools(names.map(|name| (name, json!({}))));
        conversation.step(&open_with(&server, name, json!({}))).await;
        assert_eq!(server.requests().len(), requests);
        assert_eq!(last_sent(&server)["tools"][127]["function"]["name"], "task");
        assert!(
            conversation.told().ends_with("room for mcp__t126, mcp__t127."),
            "{}",
            conversation.told()
        );
    }
}
