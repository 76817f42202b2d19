//! Seeded fuzzing of the decoders: whatever a server sends, the outcome is an error or a reply
//! that keeps the contract and can be sent back. `TELLIN_FUZZ_ROUNDS` sets a longer run.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};
use tellin_base::http;
use tellin_model::*;
use tellin_testkit::{ModelServer, Reply, ServerOptions, Vendor};

use crate::conversation::*;

/// The events of a valid stream.
async fn sample(api: Api, vendor: Vendor) -> Vec<String> {
    let server = ModelServer::with(ServerOptions { vendor, ..ServerOptions::fast() });
    let reply = Reply::new().reasoning("ré").reasoning("ason").text("<think>山").text("</think>ok");
    server.push(reply.call("read", json!({ "path": "a" })).call("read", json!({})));
    let path = ["chat/completions", "responses", "messages"][api as usize];
    let url = format!("{}/{path}", server.url()).parse().unwrap();
    let response = http::client(&url).unwrap().post(url).send().await.unwrap();
    let stream = response.text().await.unwrap();
    stream.lines().filter_map(|line| line.strip_prefix("data: ")).map(str::to_owned).collect()
}

fn mutate_value(value: &mut Value, random: &mut Rng) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(children).filter(|_| random.u8(..8) > 0) {
        Some(child) => mutate_value(child, random),
        None => {
            let odd = json!([
                null,
                "",
                " ",
                "é",
                "[",
                0,
                1,
                -1,
                u64::MAX,
                0.5,
                true,
                [],
                {},
                [null],
                [[]],
                [{}]
            ]);
            *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn mutate(mut events: Vec<String>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..5) {
        let (a, b) = (random.usize(..events.len()), random.usize(..events.len()));
        match random.u8(..6) {
            0 => events.swap(a, b),
            1 => events.insert(a, events[b].clone()),
            2 => drop(events.remove(a)),
            _ => {
                let mut value = events[a].parse().unwrap_or_default();
                mutate_value(&mut value, random);
                events[a] = value.to_string();
            }
        }
    }
    let mut bytes: Vec<u8> =
        events.iter().flat_map(|data| format!("data: {data}\n\n").into_bytes()).collect();
    let at = random.usize(..bytes.len());
    match random.u8(..10) {
        0 => bytes.truncate(at),
        1 => bytes[at] = random.u8(..),
        _ => {}
    }
    bytes
}

#[tokio::test]
async fn damaged_streams_give_an_error_or_a_sound_reply() {
    let rounds = std::env::var("TELLIN_FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let chat = [Vendor::Plain, Vendor::Gemini, Vendor::Mistral, Vendor::OpenRouter]
        .map(|v| (Api::Chat, v));
    for (api, vendor) in
        chat.into_iter().chain([Api::Responses, Api::Anthropic].map(|api| (api, Vendor::Plain)))
    {
        let events = sample(api, vendor).await;
        let (server, strict) = (
            ModelServer::with(ServerOptions { strict: false, ..Default::default() }),
            ModelServer::start([]),
        );
        strict.respond_with(|_| Reply::new().text("Hi"));
        let (model, other) = (open(&server, api), open_with(&strict, "anthropic/mock", json!({})));
        let mut replies = 0;
        for seed in 0..rounds {
            server.push(Reply::raw(mutate(events.clone(), &mut Rng::with_seed(seed))));
            let mut conversation = Conversation::new("Go");
            let Ok(reply) = conversation.ask(&model).await else { continue };
            replies += 1;
            let ids: HashSet<_> = reply.calls().map(|(id, ..)| id).collect();
            assert!(ids.len() == reply.calls().count() && !ids.contains(""), "{api:?} seed {seed}");
            assert!(!ids.is_empty() || !reply.text().trim().is_empty(), "{api:?} seed {seed}");

            conversation.messages.push(tellin_events::Message::Assistant(reply.into()));
            conversation.say("More");
            server.push(Reply::new().text("Hi"));
            conversation.ask(&model).await.unwrap();
            conversation.ask(&other).await.unwrap();
        }
        assert!(replies > rounds / 10 && replies < rounds, "{api:?} gave {replies} replies");
    }
}
