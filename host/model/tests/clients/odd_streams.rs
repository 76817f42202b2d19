//! Streams that number, name or cut their calls and text oddly, on all three protocols.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply};

use crate::conversation::*;

/// The reply to a stream of these events, and the deltas that it gave. `<hi>` and `<lo>` become
/// the escaped halves of 😀, which no `Value` can hold.
async fn decode(api: Api, events: Vec<Value>) -> (AssistantMessage, Conversation) {
    let end = match api {
        Api::Chat => json!({ "choices": [{ "finish_reason": "stop" }] }),
        Api::Responses => json!({ "type": "response.completed" }),
        Api::Anthropic => json!({ "type": "message_stop" }),
    };
    let stream: String = events.iter().chain([&end]).map(|e| format!("data: {e}\n\n")).collect();
    let stream = stream.replace("<hi>", r"\ud83d").replace("<lo>", r"\uDE00");
    let server = ModelServer::start([Reply::raw(stream)]);
    let mut conversation = Conversation::new("Go");
    let tools = &mut Arc::make_mut(&mut conversation.prefix).tools;
    for name in ["grep", "read_all"] {
        tools.push(ToolSpec { name: name.into(), ..tools[0].clone() });
    }
    (conversation.ask(&open(&server, api)).await.unwrap(), conversation)
}

/// The events for pieces of calls, each of an index, an id, a name and arguments.
fn call_events(api: Api, pieces: &Value) -> Vec<Value> {
    let mut events = Vec::new();
    for piece in pieces.as_array().unwrap() {
        let [index, id, name, arguments] = [0, 1, 2, 3].map(|field| &piece[field]);
        let (start, delta) = match api {
            Api::Chat => {
                let function = json!({ "name": name, "arguments": arguments });
                let call = json!({ "index": index, "id": id, "function": function });
                events.push(json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }));
                continue;
            }
            Api::Anthropic => (
                json!({ "type": "content_block_start", "index": index,
                    "content_block": { "type": "tool_use", "id": id, "name": name, "input": {} } }),
                json!({ "type": "content_block_delta", "index": index,
                    "delta": { "type": "input_json_delta", "partial_json": arguments } }),
            ),
            Api::Responses => (
                json!({ "type": "response.output_item.added", "output_index": index,
                    "item": { "type": "function_call", "call_id": id, "name": name } }),
                json!({ "type": "response.function_call_arguments.delta", "output_index": index,
                    "item_id": id, "delta": arguments }),
            ),
        };
        if name.is_string() || !id.is_null() && api == Api::Anthropic {
            events.push(start);
        }
        events.push(delta);
    }
    events
}

fn calls_of(reply: &AssistantMessage) -> Vec<String> {
    let ids: HashSet<_> = reply.calls().map(|(id, ..)| id).collect();
    assert!(ids.len() == reply.calls().count() && !ids.contains(""));
    reply.calls().map(|(_, name, arguments)| format!("{name}{arguments}")).collect()
}

async fn check(pieces: Value, expected: &[&str]) {
    for api in Api::ALL {
        let (reply, _) = decode(api, call_events(api, &pieces)).await;
        assert_eq!(calls_of(&reply), expected, "{api:?} {pieces}");
    }
}

const A: &str = r#"{"p":1}"#;
const B: &str = r#"{"p":2}"#;
const OPEN: &str = r#"{"p":"#;

#[tokio::test]
async fn every_call_that_can_be_told_apart_is_kept() {
    let n = Value::Null;
    for (x, y) in [(json!("0"), json!("1")), (json!(-1), json!(-2)), (json!(0.5), json!(1e30))] {
        let woven =
            json!([[x, n, "read", OPEN], [y, n, "read", OPEN], [x, n, n, "1}"], [y, n, n, "2}"]]);
        check(woven, &[r#"read{"p":1}"#, r#"read{"p":2}"#]).await;
    }
    for second in ["read", "grep"] {
        let ways = [
            json!([[0, 7, "read", A], [0, 8, second, B]]),
            json!([[0, n, "read", A], [0, n, second, OPEN], [0, n, n, "2}"]]),
            json!([[0, "x", "read", A], [0, "x", second, B]]),
            json!([[n, "x", "read", A], [n, "x", second, B]]),
            json!([[n, n, "read", A], [n, n, second, B]]),
            json!([[0, "x", "read", OPEN], [1, "x", second, B], [0, "x", n, "1}"]]),
            json!([[0, "x", "read", A], [1, "y", second, B], [0, "x", "read", A]]),
            json!([[0, "x", "read", ""], [1, n, n, OPEN], [2, n, n, "1}"], [3, "y", second, B]]),
            json!([[0, "x", "read", OPEN], [0, "z", "read", "1}"], [1, "y", second, B]]),
        ];
        for (number, way) in ways.into_iter().enumerate() {
            // Only Chat has a fresh id and more arguments in one event.
            let apis = if number == 8 { &[Api::Chat][..] } else { &Api::ALL };
            for &api in apis {
                let calls = calls_of(&decode(api, call_events(api, &way)).await.0);
                assert_eq!(calls, [format!("read{A}"), format!("{second}{B}")], "{api:?} {way}");
            }
        }
    }
    for index in [json!(0), n.clone()] {
        let i = &index;
        let woven = json!([
            [i, "x", "read", OPEN],
            [i, "y", "grep", OPEN],
            [i, "x", n, "1}"],
            [i, "y", n, "2}"]
        ]);
        check(woven, &[r#"read{"p":1}"#, r#"grep{"p":2}"#]).await;
    }
    check(json!([[0, n, "read", ""], [0, n, "grep", ""]]), &["read{}", "grep{}"]).await;
    check(json!([[0, "x", "read", A], [1, "x", "read", A]]), &[r#"read{"p":1}"#; 2]).await;
}

#[tokio::test]
async fn a_name_may_come_in_pieces_again_or_late() {
    let n = Value::Null;
    let ways = [
        json!([[0, "x", "re", ""], [0, n, "ad", ""], [0, n, "_all", A]]),
        json!([[0, "x", "re", ""], [0, "x", "read", ""], [0, "x", "read_all", A]]),
        json!([[0, "x", "read_", OPEN], [0, n, "all", "1}"]]),
        json!([[0, "x", "read_all", OPEN], [0, "x", "read_all", "1}"], [0, "x", "read_all", ""]]),
        json!([[n, n, "read_all", OPEN], [n, n, "read_all", "1}"]]),
        json!([[0, "x", "", A], [0, n, "read_all", ""]]),
    ];
    for way in ways {
        check(way, &[r#"read_all{"p":1}"#]).await;
    }
    let unknown = json!([[0, "x", "my_", ""], [0, n, "read", A]]);
    check(unknown, &[r#"my_read{"p":1}"#]).await;
}

#[tokio::test]
async fn objects_that_were_run_together_are_parted_where_that_is_certain() {
    let whole = |arguments: &str| json!([[0, "x", "read", arguments]]);
    check(whole(&format!("{A}\n{B}")), &[r#"read{"p":1}"#, r#"read{"p":2}"#]).await;
    check(whole(&format!("{{}}{A}{A}")), &[r#"read{"p":1}"#]).await;
    for doubtful in [r#"{"p":1}{"q":2}"#, r#"{"p":1}{"p""#, r#"{"p":1}}"#, r#"{"p":"}{"}"#] {
        check(whole(doubtful), &[&format!("read{doubtful}")]).await;
    }
    let so_far =
        ["{", OPEN, r#"{"p":{"#, r#"{"p":{"p":1}}"#].map(|all| json!([0, "x", "read", all]));
    check(json!(so_far), &[r#"read{"p":{"p":1}}"#]).await;
}

#[tokio::test]
async fn a_finished_item_replaces_only_its_own_pieces() {
    let event = |kind: &str, index: Value, item: &str, id: &str, arguments: Value| {
        let item = json!({
            "type": "function_call", "id": item, "call_id": id, "name": "read", "arguments": arguments,
        });
        json!({ "type": format!("response.output_item.{kind}"), "output_index": index, "item": item })
    };
    let added = |index: Value, item, id| event("added", index, item, id, json!(""));
    let done =
        |index: Value, item, id, arguments: &str| event("done", index, item, id, json!(arguments));
    let [n, zero, one] = [Value::Null, json!(0), json!(1)].map(|index| move || index.clone());
    let ways = [
        vec![done(zero(), "i", "x", A), done(zero(), "j", "y", B)],
        vec![done(n(), "", "", A), done(n(), "", "", B), done(n(), "", "", B)],
        vec![
            added(zero(), "i", "x"),
            added(zero(), "j", "y"),
            done(zero(), "i", "x", A),
            done(zero(), "j", "y", B),
        ],
        vec![
            added(n(), "i", "x"),
            added(n(), "j", "x"),
            done(n(), "j", "x", B),
            done(n(), "i", "x", A),
        ],
        vec![
            added(zero(), "i", "x"),
            done(zero(), "j", "y", A),
            added(one(), "k", "x"),
            done(one(), "l", "y", B),
        ],
        vec![
            event("added", zero(), "i", "x", json!(A)),
            event("done", one(), "j", "y", json!({ "p": 2 })),
        ],
    ];
    for way in ways {
        let calls = calls_of(&decode(Api::Responses, way.clone()).await.0);
        assert_eq!(calls, [format!("read{A}"), format!("read{B}")], "{}", json!(way));
    }
}

/// Deltas of one kind, under an index that nothing announced.
fn speech_events(api: Api, kind: ChunkKind, deltas: &[&str]) -> Vec<Value> {
    let is_text = kind == ChunkKind::Text;
    let event = |delta: &&str| match api {
        Api::Chat => {
            let field = if is_text { "content" } else { "reasoning" };
            json!({ "choices": [{ "delta": { field: delta } }] })
        }
        Api::Responses => {
            let name = if is_text { "output_text" } else { "reasoning_text" };
            json!({ "type": format!("response.{name}.delta"), "output_index": "-1", "delta": delta })
        }
        Api::Anthropic => {
            let field = if is_text { "text" } else { "thinking" };
            json!({ "type": "content_block_delta", "index": "-1", "delta": { field: delta } })
        }
    };
    deltas.iter().map(event).collect()
}

#[tokio::test]
async fn halves_of_a_pair_are_joined_and_a_lone_one_is_replaced() {
    let cases: [(&[&str], &str); 5] = [
        (&["a<hi>", "<lo>b"], "a😀b"),
        (&["<hi>", "", "<lo><hi>", "<lo>"], "😀😀"),
        (&["<hi><lo><hi>", "b<lo>"], "😀\u{fffd}b\u{fffd}"),
        (&["<lo><hi><hi><lo>", "a<hi>"], "\u{fffd}\u{fffd}😀a\u{fffd}"),
        (&["C:\\\\", "\u{10f83d}"], "C:\\\\\u{10f83d}"),
    ];
    for api in Api::ALL {
        for (deltas, expected) in cases {
            let mut events = speech_events(api, ChunkKind::Reasoning, deltas);
            events.extend(speech_events(api, ChunkKind::Text, deltas));
            let pieces = [r#"{"p":""#].iter().chain(deltas).chain(&[r#""}"#]);
            events.extend(call_events(api, &pieces.map(|p| json!([0, "x", "read", p])).collect()));
            let (reply, conversation) = decode(api, events).await;
            assert!(matches!(&reply.blocks[0], Block::Reasoning { text, .. } if text == expected));
            assert_eq!(reply.text(), expected, "{api:?}");
            assert_eq!(calls_of(&reply), [format!(r#"read{{"p":"{expected}"}}"#)], "{api:?}");
            let streamed = conversation.streamed(ChunkKind::Text);
            assert_eq!(
                streamed,
                expected.trim_end_matches(|c| deltas[1] == "a<hi>" && c == '\u{fffd}')
            );
        }
    }
}

#[tokio::test]
async fn a_half_that_the_arguments_themselves_escape_is_replaced() {
    let pieces =
        json!([[0, "x", "read", r#"{"p":"\ud83d"#], [0, "x", "read", r#"\ude00\ud83d\\ud83d"}"#]]);
    check(pieces, &["read{\"p\":\"\\ud83d\\ude00\u{fffd}\\\\ud83d\"}"]).await;
}

#[tokio::test]
async fn halves_are_joined_in_the_reasoning_that_goes_back() {
    let delta = |text| {
        let details = json!([{ "type": "reasoning.text", "text": text }]);
        json!({ "choices": [{ "delta": { "reasoning": text, "reasoning_details": details } }] })
    };
    let mut events = vec![delta("<hi>"), delta("<lo>")];
    events.extend(speech_events(Api::Chat, ChunkKind::Text, &["Hi"]));
    let opaque = Some(json!({ "details": [{ "type": "reasoning.text", "text": "😀" }] }));
    assert_eq!(
        decode(Api::Chat, events).await.0.blocks[0],
        Block::Reasoning { text: "😀".into(), opaque }
    );
}

#[tokio::test]
async fn bytes_that_are_not_utf8_cost_only_themselves() {
    let stream = b"data: {\"choices\":[{\"delta\":{\"content\":\"a\xf0\x9f\"}}]}\n\ndata: [DONE]";
    let server = ModelServer::start([Reply::raw(stream)]);
    let reply = Conversation::new("Go").ask(&open(&server, Api::Chat)).await.unwrap();
    assert_eq!(reply.text(), "a\u{fffd}");
}
