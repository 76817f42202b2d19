//! What single vendors, gateways and accounts do that would end a first session.

use serde_json::json;
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{Habit, ModelServer, Reply, ServerOptions, Vendor};

use crate::conversation::*;

fn reading() -> Reply {
    Reply::new().reasoning("Hm").call("read", json!({ "path": "a" }))
}

#[tokio::test]
async fn an_unverified_organisation_goes_without_summaries_and_is_told_once() {
    let server = server_with(Vendor::Plain, &[Habit::Unverified]);
    let model = open_with(&server, "openai/gpt-6.2-sol", json!({}));
    let mut conversation = Conversation { effort: Some("high"), ..Conversation::new("Go") };
    for _ in 0..2 {
        conversation.ask(&model).await.unwrap();
    }
    assert_eq!(server.requests().len(), 3);
    assert_eq!(last_sent(&server)["reasoning"], json!({ "effort": "high" }));
    assert_eq!(conversation.told().matches("must be verified").count(), 1);
}

#[tokio::test]
async fn the_field_that_an_error_names_counts_whatever_its_words() {
    let refusal = json!({ "error": { "message": "Nicht erlaubt", "param": "reasoning.summary" } });
    let server = server_with(Vendor::Plain, &[]);
    server.push(Reply::status(400, &refusal.to_string()));
    Conversation::new("Go").step(&open_with(&server, "openai/gpt-6.2-sol", json!({}))).await;
    assert_eq!(last_sent(&server)["reasoning"], json!({}));
}

#[tokio::test]
async fn an_image_that_fails_inside_the_stream_costs_only_itself() {
    let png = |shade: u8| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        let picture = image::GrayImage::from_pixel(4, 4, image::Luma([shade]));
        picture.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
        bytes.into_inner()
    };
    for (after, attempts) in [("", 1), ("I see", 3)] {
        let server = server_with(Vendor::Plain, &[Habit::FailsOnImage { bytes: png(2), after }]);
        let model = open(&server, Api::Responses);
        let mut conversation = Conversation::new("Go");
        let content = vec![conversation.store(png(1)), conversation.store(png(2))];
        conversation
            .messages
            .push(Message::User(UserMessage { content, ..UserMessage::text("") }.into()));
        // Text that has been shown can only be taken back by the caller, which tries again at once.
        for _ in 1..attempts {
            let fault = conversation.ask(&model).await.unwrap_err().fault;
            assert_eq!(retry::decide(1, &fault), retry::Retry::After(Default::default()));
        }
        assert_eq!(conversation.ask(&model).await.unwrap().text(), "Hi");
        let sent = server.requests().pop().unwrap().images();
        assert_eq!(Vec::from_iter(sent.into_iter().map(|image| image.bytes)), [png(1)]);
        assert!(conversation.told().contains("image"), "{}", conversation.told());
    }
}

#[tokio::test]
async fn a_policy_violation_inside_the_stream_is_not_retried() {
    let server = ModelServer::start([Reply::new()
        .text("I")
        .fail_with("misalignment_policy_violation", "It was blocked.")]);
    let error = Conversation::new("Go").ask(&open(&server, Api::Responses)).await.unwrap_err();
    assert_eq!((error.fault, server.requests().len()), (Fault::Permanent, 1));
    assert!(error.message.contains("It was blocked. Use /rewind"), "{error}");
}

#[tokio::test]
async fn a_long_reply_is_not_cut_at_the_vendors_own_limit() {
    let long = "word ".repeat(8000);
    for (vendor, name) in [
        (Vendor::Groq, "groq/openai/gpt-oss-120b"),
        (Vendor::Groq, "groq/unheard-of"),
        (Vendor::Mistral, "mistral/mistral-large-latest"),
        (Vendor::DeepSeek, "deepseek/deepseek-flash"),
        (Vendor::DeepSeek, "plain/mock"),
    ] {
        let server = server_with(vendor, &[]);
        server.push(Reply::new().text(&long));
        let reply = Conversation::new("Go").step(&open_with(&server, name, json!({}))).await;
        assert_eq!(reply.stop == Stop::Length, name == "plain/mock", "{name}");
    }
}

#[tokio::test]
async fn little_credit_or_quota_lowers_the_output_limit() {
    for (vendor, habit, name, words) in [
        (Vendor::OpenRouter, Habit::Credit(5000), "openrouter/mock", "only 5000 tokens"),
        (
            Vendor::OpenRouter,
            Habit::Credit(5000),
            "openrouter/anthropic/claude-opus-5.6",
            "only 5000",
        ),
        (Vendor::Groq, Habit::Quota(8000), "groq/openai/gpt-oss-120b", "only 8000 tokens"),
    ] {
        let server = server_with(vendor, &[habit]);
        let (model, mut conversation) =
            (open_with(&server, name, json!({})), Conversation::new("Go"));
        for _ in 0..2 {
            conversation.ask(&model).await.unwrap();
        }
        assert_eq!(server.requests().len(), 3, "{name}");
        assert!(conversation.told().contains(words), "{}", conversation.told());
    }
}

#[tokio::test]
async fn credit_for_no_useful_reply_stops_the_turn() {
    let server = server_with(Vendor::OpenRouter, &[Habit::Credit(12)]);
    let model = open_with(&server, "openrouter/mock", json!({}));
    let error = Conversation::new("Go").ask(&model).await.unwrap_err();
    assert!(error.fault == Fault::Permanent && error.message.contains("Add credit"), "{error}");
}

#[tokio::test]
async fn a_call_that_groq_finds_invalid_is_worth_another_try() {
    let server = server_with(Vendor::Groq, &[]);
    server.push(Reply::new().call("browse", json!({})));
    let model = open_with(&server, "groq/mock", json!({}));
    let error = Conversation::new("Go").ask(&model).await.unwrap_err();
    assert_eq!(error.fault, Fault::Transient { reason: "invalid tool call", retry_after: None });
}

#[tokio::test]
async fn a_template_that_demands_turns_gets_them() {
    let server = server_with(Vendor::Plain, &[Habit::Alternates]);
    let (model, mut conversation) = (open(&server, Api::Chat), Conversation::new("A summary"));
    conversation.say("Go on");
    server.push(reading());
    conversation.step(&model).await;
    conversation.say("A nested AGENTS.md");
    conversation.step(&model).await;
    let requests = server.requests();
    assert!(requests.len() == 3 && requests[2].holds("A summary") && requests[2].holds("A nested"));
}

#[tokio::test]
async fn claudes_arguments_stream_as_they_are_written() {
    for (id, streamed) in [("claude-opus-5-6", r#"{"path":"#), ("another", "")] {
        let server = server_with(Vendor::Plain, &[Habit::BuffersArguments]);
        server.push(Reply::new().begin_call("read").arguments(r#"{"path":"#).end_early());
        let model = open_with(&server, &format!("anthropic/{id}"), json!({}));
        let mut conversation = Conversation::new("Go");
        conversation.ask(&model).await.unwrap_err();
        assert_eq!(conversation.streamed(ChunkKind::ToolCall), streamed);
    }
}

#[tokio::test]
async fn a_refusals_explanation_reaches_the_user() {
    let why = "It resembles malware.";
    let server = ModelServer::start([
        Reply::new().refuse_because(why),
        Reply::new().text("First,").refuse_because(why),
    ]);
    let (model, mut conversation) = (open(&server, Api::Anthropic), Conversation::new("Go"));
    assert!(conversation.ask(&model).await.unwrap_err().message.contains(why));
    assert_eq!(conversation.ask(&model).await.unwrap().stop, Stop::Refusal);
    assert!(conversation.told().contains(why));
}

#[tokio::test]
async fn claude_behind_a_gateway_is_cached() {
    let old_gateway = [Habit::CachesOnlyMarked, Habit::LacksField("cache_control")];
    for (api, habits) in
        [("chat", &old_gateway[..1]), ("chat", &old_gateway), ("anthropic", &old_gateway)]
    {
        let server = server_with(Vendor::Plain, habits);
        server.push(reading());
        let model = open_with(&server, "gateway/claude-opus-5-6", json!({ "api": api }));
        let mut conversation = Conversation::new("Go");
        for _ in 0..2 {
            assert!(conversation.step(&model).await.usage.unwrap().cache_read > 0, "{api}");
        }
        assert_eq!((server.rejections(), conversation.told()), (Vec::new(), String::new()));
    }
}

#[tokio::test]
async fn openrouter_gives_the_efforts_and_the_whole_cost_and_gets_the_session() {
    let server = server_with(Vendor::OpenRouter, &[Habit::Efforts(&["max", "low"]), Habit::OwnKey]);
    server.push(Reply::new().text("Hi").usage(900_000, 100_000, 0));
    let model = open_with(&server, "openrouter/mock", json!({}));
    let reply = Conversation { effort: Some("max"), ..Conversation::new("Go") }.step(&model).await;
    assert_eq!(model.info().efforts, ["low", "max"]);
    assert_eq!(reply.usage.unwrap().cost, Some(1.05));
    let sent = last_sent(&server);
    assert_eq!(
        json!([sent["session_id"], sent["reasoning"]["effort"]]),
        json!(["conversation-1", "max"])
    );
}

#[tokio::test]
async fn mistrals_thinking_goes_back_with_its_signature() {
    let server = server_with(Vendor::Mistral, &[]);
    server.push(reading());
    let (model, mut conversation) =
        (open_with(&server, "mistral/mock", json!({})), Conversation::new("Go"));
    for _ in 0..2 {
        conversation.step(&model).await;
    }
    assert!(server.rejections().is_empty() && server.requests()[1].holds(r#""signature":"sealed"#));
}

#[tokio::test]
async fn an_overflow_is_one_however_it_is_told() {
    for habit in [
        Habit::OverflowSays("Your request exceeded model token limit: MOST"),
        Habit::OverflowSays("Input length SENT exceeds the maximum allowed input length of MOST"),
        Habit::OverflowSays("入力が上限(MOST)を超えました"),
        Habit::OverflowAsFinish,
    ] {
        for api in Api::ALL {
            let habits = vec![habit.clone()];
            let options =
                ServerOptions { overflow_above: Some(16_384), habits, ..Default::default() };
            let server = ModelServer::with(options);
            let prompt = "four".repeat(20_000);
            let mut conversation =
                Conversation { input_tokens: 20_000, ..Conversation::new(&prompt) };
            let error = conversation.ask(&open(&server, api)).await.unwrap_err();
            assert_eq!(error.fault, Fault::Overflow, "{habit:?} {api:?}: {error}");
        }
    }
}

#[tokio::test]
async fn a_wrong_guess_is_forgotten_and_guessing_ends() {
    let server = ModelServer::start([]);
    server.respond_with(|_| Reply::error(400, "No stream_options, effort, schema or max_tokens."));
    let model = open_with(&server, "deepseek/deepseek-flash", json!({}));
    let mut conversation = Conversation { effort: Some("high"), ..Conversation::new("Go") };
    assert_eq!(conversation.ask(&model).await.unwrap_err().fault, Fault::Permanent);
    assert!((3..10).contains(&server.requests().len()));
    server.push(Reply::new().text("Hi"));
    conversation.ask(&model).await.unwrap();
    assert_eq!(
        (last_sent(&server), conversation.told()),
        (server.requests()[0].json(), String::new())
    );
}
