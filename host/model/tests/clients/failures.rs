//! Errors, broken streams and silence.

use std::time::Duration;

use serde_json::json;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions};

use crate::conversation::*;

async fn failure(api: Api, reply: Reply) -> ModelError {
    let server = ModelServer::start([reply]);
    Conversation::new("Go").ask(&open(&server, api)).await.unwrap_err()
}

fn reason(error: &ModelError) -> &str {
    match error.fault {
        Fault::Transient { reason, .. } => reason,
        Fault::Overflow => "overflow",
        Fault::Permanent => "permanent",
    }
}

#[tokio::test]
async fn a_successful_response_can_still_fail() {
    let begun = || Reply::new().text("Half").begin_call("read").arguments("{}");
    for api in Api::ALL {
        let cases = [
            (begun().fail("The GPU fell over"), "server error", "The GPU fell over"),
            (begun().fail("Overloaded"), "overloaded", "Overloaded"),
            (begun().fail("Your input exceeds the context window"), "overflow", "/compact"),
            (begun().end_early(), "connection lost", "ended early"),
            (begun().drop_connection(), "connection lost", "broke off"),
            (Reply::new().drop_connection(), "connection lost", "broke off"),
            (Reply::new().keep_alive().end_early(), "connection lost", "ended"),
            (Reply::raw("data: {\"ty"), "connection lost", "malformed"),
            (Reply::new(), "empty reply", "empty"),
            (Reply::new().reasoning("Hm").text(" \n"), "empty reply", "empty"),
            (Reply::new().reasoning("Hm").cut_by_length(), "permanent", "output limit"),
            (Reply::new().refuse(), "permanent", "declined"),
            (
                Reply::status(200, "<html><title>Sign in</title>"),
                "permanent",
                "Sign in. Check base_url",
            ),
            (
                Reply::status(200, r#"{"error":{"message":"Busy","code":503}}"#),
                "overloaded",
                "Busy",
            ),
        ];
        for (reply, expected, words) in cases {
            let error = failure(api, reply).await;
            assert!(
                reason(&error) == expected && error.message.contains(words),
                "{api:?}: {error:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_rate_limit_tells_its_wait() {
    for api in Api::ALL {
        let in_header = Reply::error(429, "Slow down").header("retry-after", "7");
        for reply in [in_header, Reply::new().fail("Rate limit reached. Try again in 7s.")] {
            let retry_after = Some(Duration::from_secs(7));
            assert_eq!(
                failure(api, reply).await.fault,
                Fault::Transient { reason: "rate limited", retry_after }
            );
        }
    }
}

#[tokio::test]
async fn each_kind_of_silence_has_its_own_deadline() {
    let beat = |reply: Reply, _| reply.keep_alive().pause(Duration::from_millis(10));
    for api in Api::ALL {
        let cases = [
            ("response_timeout", Reply::new().hold()),
            ("idle_timeout", Reply::new().text("a").text("b").hold()),
            ("content_timeout", (0..6000).fold(Reply::new().text("a"), beat)),
        ];
        for (setting, reply) in cases {
            let server = ModelServer::start([reply]);
            let model =
                open_with(&server, "local/mock", json!({ "api": api.name(), setting: 0.05 }));
            let error = Conversation::new("Go").ask(&model).await.unwrap_err();
            assert!(reason(&error) == "timed out" && error.message.contains(setting), "{error:?}");
        }
    }
}

#[tokio::test]
async fn a_reply_that_is_complete_survives_a_server_that_then_hangs() {
    let finished = r#"data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}"#;
    for rest in ["\n\n", "\n\ndata: [DONE]\n\n"] {
        let server = ModelServer::start([Reply::raw(format!("{finished}{rest}")).hold()]);
        let model = open_with(&server, "local/mock", json!({ "idle_timeout": 1 }));
        assert_eq!(Conversation::new("Go").step(&model).await.text(), "Hi");
    }
}

#[tokio::test]
async fn an_endless_event_is_refused() {
    let server = ModelServer::with(ServerOptions::fast());
    server.push(Reply::raw([b"data: ", &vec![b'x'; 34 << 20][..]].concat()).hold());
    let error = Conversation::new("Go").ask(&open(&server, Api::Chat)).await.unwrap_err();
    assert!(error.message.contains("larger than 32 MB"), "{error}");
}

#[tokio::test]
async fn a_server_that_was_never_started_is_not_retried() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:hunter2@{address}/v1?key=hunter2");
    let model = providers(json!({}), &[]).open_url(&url, None, None).unwrap();
    let error = Conversation::new("Go").ask(&model).await.unwrap_err();
    assert_eq!(error.fault, Fault::Permanent);
    assert!(
        error.message.starts_with(&format!("Cannot reach custom at http://{address}/v1: ")),
        "{error}"
    );
    assert!(!error.message.contains("hunter2"));
}
