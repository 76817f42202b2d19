//! The clients' own cost, over loopback: `cargo bench -p tellin-model`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/clients/conversation.rs"]
mod conversation;

use std::time::{Duration, Instant};

use conversation::{Conversation, open};
use serde_json::json;
use tellin_events::ToolResult;
use tellin_model::Api;
use tellin_testkit::{ModelServer, Reply, ServerOptions};

/// The time that this thread, which runs the whole client, has spent on a CPU. Elsewhere than on
/// Linux it is zero.
fn cpu_time() -> Duration {
    std::thread::sleep(Duration::from_micros(1));
    let counts = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(counts.split(' ').next().and_then(|ns| ns.parse().ok()).unwrap_or(0))
}

/// The least CPU and wall time of nine runs.
async fn best(mut work: impl AsyncFnMut()) -> String {
    let (mut cpu, mut wall) = (Duration::MAX, Duration::MAX);
    for _ in 0..9 {
        let (before, started) = (cpu_time(), Instant::now());
        work().await;
        wall = wall.min(started.elapsed());
        cpu = cpu.min(cpu_time() - before);
    }
    format!("{cpu:.1?} CPU, {wall:.1?} wall")
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for api in Api::ALL {
        let server = ModelServer::with(ServerOptions::fast());
        let (model, mut conversation) = (open(&server, api), Conversation::new("Go"));
        let long = Reply::new().text_in_deltas(&"word".repeat(50_000), 4);
        server.respond_with(move |_| long.clone());
        let time = best(async || drop(conversation.ask(&model).await.unwrap())).await;
        println!("{api:?}: 50,000 deltas: {time}");

        let begun = Reply::new().begin_call("read").arguments(r#"{"path":""#);
        let long = (0..50_000).fold(begun, |call, _| call.arguments(r"a\n{")).arguments(r#""}"#);
        server.respond_with(move |_| long.clone());
        let time = best(async || drop(conversation.ask(&model).await.unwrap())).await;
        println!("{api:?}: 50,000 pieces of a call: {time}");

        server.respond_with(|_| Reply::new().text("Reading").call("read", json!({ "path": "a" })));
        let output = "a line of \"output\" text\n".repeat(85);
        conversation.step_with(&model, |_, _| ToolResult::text(&output)).await;
        let step = conversation.messages[1..].to_vec();
        conversation.messages.extend(step.iter().cycle().take(2000).cloned());
        let time = best(async || drop(conversation.ask(&open(&server, api)).await.unwrap())).await;
        let size = server.requests().pop().unwrap().body.len() as f64 / 1e6;
        println!("{api:?}: a request of {size:.1} MB, first: {time}");
        let time = best(async || drop(conversation.step(&model).await)).await;
        println!("{api:?}: a request of {size:.1} MB, later: {time}");
    }
}
