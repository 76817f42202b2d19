//! The real binary against each API, a proxy, and the examples of `docs/providers.md`.

use serde_json::json;
use tellin_testkit::{Habit, Home, ModelServer, Reply, ServerOptions, Vendor};

use crate::run::{TELLIN, run};

const KEY: &str = "sk-test-0123456789";

fn reading(thought: &str) -> Reply {
    Reply::new().reasoning(thought).call("read", json!({ "path": "notes.txt" }))
}

#[test]
fn each_api_carries_a_turn_a_compaction_and_resumes() {
    for api in ["chat", "responses", "anthropic"] {
        let (home, server) = (Home::new(), ModelServer::start([]));
        home.write("notes.txt", "A line of the notes.\n".repeat(200));
        let enter = |line, resume: &[&str]| {
            run(&home, &[&["--base-url", &server.url(), "--api", api, "-p", line], resume].concat())
                .ok()
        };
        for (round, resume) in [&[][..], &["-c"], &["-c"]].into_iter().enumerate() {
            server.push(reading(&format!("Thought {round}")));
            server.push(Reply::new().reasoning("More").text("Read it"));
            assert!(enter("Read the notes", resume).ends_with("Read it\n"));
        }
        server.push(
            Reply::new().text("The user had the notes read several times. Nothing is left to do."),
        );
        enter("/compact", &["-c"]);
        server.push(Reply::new().text("Still here"));
        assert_eq!(enter("And now?", &["-c"]), "Still here\n");

        assert_eq!(server.rejections(), [""; 0], "{api}");
        let requests = server.requests();
        for pair in requests[..7].windows(2).take(5) {
            assert!(
                pair[1].text().starts_with(pair[0].text().strip_suffix("]}").unwrap()),
                "{api}"
            );
        }
        assert!(
            requests[5].text().contains("Thought 0")
                && requests[7].text().contains("several times")
        );
    }
}

#[test]
fn switching_provider_leaves_out_what_the_new_one_cannot_take() {
    let first = ModelServer::start([reading("Signed thought"), Reply::new().text("A shell")]);
    let second = ModelServer::with(ServerOptions {
        vendor: Vendor::Mistral,
        images: false,
        ..Default::default()
    });
    second.push(Reply::new().text("No idea"));
    let home = Home::new();
    home.configure(&format!(
        "model = 'anthropic/mock'\nproviders.anthropic.base_url = '{}'\nproviders.mistral.base_url = '{}'",
        first.url(),
        second.url()
    ));
    home.write("notes.txt", "Notes");
    home.write("shot.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let mut pty = home.spawn(TELLIN, &[]);
    pty.enter("What is in @shot.png ?");
    pty.wait_for("A shell");
    pty.enter("/model mistral/mock");
    pty.enter("And you?");
    pty.wait_for("No idea");

    assert!(first.requests()[1].text().contains("iVBORw0K") && first.rejections().is_empty());
    let accepted = second.requests().pop().unwrap();
    assert!(
        accepted.text().contains("An image was left out")
            && !accepted.text().contains("Signed thought")
    );
}

#[test]
fn broken_and_silent_streams_are_retried_and_a_long_wait_is_not() {
    let now = |reply: Reply| reply.header("retry-after", "0");
    let home = Home::new();
    let server = ModelServer::start([
        Reply::new().text("Lost").hold(),
        Reply::new().text("Lost").drop_connection(),
        now(Reply::error(429, "Slow down")),
        Reply::new().text("At last"),
        Reply::error(429, "Daily limit").header("retry-after", "30000"),
    ]);
    home.configure(&format!("{}idle_timeout = 2", server.config()));
    let events = run(&home, &["--json", "-p", "Go"]).events();
    let retries = events.iter().filter(|event| event["type"] == "llm/retry");
    let retries: Vec<_> =
        retries.map(|retry| json!([retry["data"]["reason"], retry["data"]["delay_ms"]])).collect();
    assert_eq!(
        json!(retries),
        json!([["timed out", 500], ["connection lost", 1000], ["rate limited", 0]])
    );

    let stopped = run(&home, &["-c", "-p", "Again"]);
    stopped.fails(1, "Daily limit");
    stopped.fails(1, "wait until");
    assert!(!server.requests()[4].text().contains("Lost"));
}

#[test]
fn a_refused_key_is_in_no_output_and_no_log() {
    let server =
        ModelServer::with(ServerOptions { key: Some("another".into()), ..Default::default() });
    let mut home = Home::new();
    home.set("TELLIN_API_KEY", KEY);
    run(&home, &["--base-url", &server.url(), "-m", "mock", "-p", "Go"])
        .fails(1, "Incorrect API key provided: [key]. Set TELLIN_API_KEY");
    let log = std::fs::read_dir(home.tellin().join("sessions")).unwrap().next().unwrap().unwrap();
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("[key]") && !log.contains(KEY));
}

#[test]
fn a_proxy_carries_remote_requests_but_not_local_ones() {
    let (proxy, local) = (
        ModelServer::start([Reply::new().text("By proxy")]),
        ModelServer::start([Reply::new().text("Direct")]),
    );
    let mut home = Home::new();
    home.set("HTTP_PROXY", proxy.url().trim_end_matches("/v1"));
    assert_eq!(
        run(&home, &["--base-url", "http://model.invalid/v1", "-p", "Go"]).ok(),
        "By proxy\n"
    );
    assert_eq!(proxy.requests()[0].path, "http://model.invalid/v1/chat/completions");
    assert_eq!(run(&home, &["--base-url", &local.url(), "-p", "Go"]).ok(), "Direct\n");
}

#[test]
fn the_manuals_settings_work_and_the_cost_is_shown() {
    let server = ModelServer::with(ServerOptions { key: Some(KEY.into()), ..Default::default() });
    server.push(Reply::new().text("Hi").usage(10_000, 1_000_000, 0));
    let example = include_str!("../../docs/providers.md")
        .split("```toml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let mut home = Home::new();
    home.set("LOCAL_KEY", KEY)
        .configure(&example.replace("http://127.0.0.1:8080/v1", &server.url()));
    run(&home, &["-p", "Go"]).ok();
    assert_eq!(server.requests()[0].json()["max_tokens"], 8192);
    let status = run(&home, &["-c", "-p", "/status"]).ok();
    assert!(status.contains("$0.60"), "{status}");
}

#[test]
fn the_demo_reports_on_the_real_folder_and_compacts() {
    let home = Home::new();
    home.write("README.md", format!("# Tide tables\n{}", "High water at noon.\n".repeat(40)));
    home.write("src/moon.rs", "fn barnacle() {}\n");
    let report = run(&home, &["--demo", "-p", "Where is the barnacle?"]).ok();
    for words in ["shows 2", "Tide tables", "fn barnacle", "I am a script"] {
        assert!(report.contains(words), "{report}");
    }
    assert!(
        run(&home, &["--demo", "-c", "--json", "-p", "/compact"])
            .ok()
            .contains("A scripted summary")
    );
}

#[test]
fn a_template_that_demands_turns_carries_nested_instructions_and_a_compaction() {
    let server =
        ModelServer::with(ServerOptions { habits: vec![Habit::Alternates], ..Default::default() });
    server.push(Reply::new().call("read", json!({ "path": "deep/notes.txt" })));
    server.respond_with(|_| Reply::new().text("The notes were read, and nothing is left to do."));
    let home = Home::new();
    home.configure(&server.config());
    home.write("deep/AGENTS.md", "Mind the tide.");
    home.write("deep/notes.txt", "A line of the notes.\n".repeat(200));
    run(&home, &["-p", "Read the notes"]).ok();
    assert!(server.requests().pop().unwrap().holds("Mind the tide."));
    for line in ["Again", "/compact", "And now?"] {
        assert!(!run(&home, &["-c", "--json", "-p", line]).ok().contains("llm/retry"), "{line}");
    }
}

#[test]
fn an_effort_that_the_next_model_lacks_is_not_dropped_in_silence() {
    let (home, server) = (Home::new(), ModelServer::start([]));
    home.configure(&format!("effort = 'max'\n{}models.small.efforts = ['low']", server.config()));
    let switched = run(&home, &["-p", "/model local/small"]);
    assert!(switched.stderr.contains(r#"local/small has no effort "max""#), "{switched:?}");
}
