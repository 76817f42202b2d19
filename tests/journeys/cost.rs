//! Pruning, by the bundled plugin.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply};

use crate::guest::{assert_has, data_of, last_said};
use crate::run::{Ran, run, say, with_model};

const FILES: usize = 40;

fn text_of(file: usize) -> String {
    format!("file {file:02} {}\n", ".".repeat(91)).repeat(200)
}

/// The model reads a skill, then files of 5,000 tokens each.
fn long_session(settings: &str) -> (Home, ModelServer, Ran) {
    let (home, server) = with_model([]);
    let window = "[providers.local.models.mock]\ncontext_window = 1000000\n";
    home.configure(&format!("{settings}\n{}{window}", server.config()));
    home.write("tidy/SKILL.md", "Always tidy up.\n".repeat(200));
    for file in 0..FILES {
        home.write(format!("{file}.txt"), text_of(file));
    }
    let step = AtomicUsize::new(0);
    server.respond_with(move |request| {
        let read = |path: &str| Reply::new().call("read", json!({ "path": path }));
        let reply = match step.fetch_add(1, Ordering::Relaxed) {
            0 => read("tidy/SKILL.md"),
            step @ 1..=FILES => read(&format!("{}.txt", step - 1)),
            _ => say("Done."),
        };
        reply.usage(request.body.len() as u64 / 4, 10, 0)
    });
    let ran = run(&home, &["-p", "--json", "read it all"]);
    assert_eq!(data_of(&ran, "turn/end")[0]["outcome"], "completed");
    (home, server, ran)
}

#[test]
fn old_output_is_dropped_in_rare_batches_and_can_be_read_again() {
    let (home, server, ran) = long_session("");
    let batches = data_of(&ran, "context/rewrite");
    assert_eq!(batches.len(), 2);
    let requests = server.requests();
    let histories: Vec<_> = requests.iter().map(|request| request.messages()).collect();
    let misses = histories.windows(2).filter(|pair| !pair[1].starts_with(&pair[0]));
    assert_eq!(misses.count(), 2);
    for (step, request) in requests.iter().enumerate().skip(1) {
        assert!(request.holds("Always tidy up."));
        for file in step.saturating_sub(9)..step - 1 {
            assert!(request.holds(&format!("file {file:02}")), "step {step} lacks file {file}");
        }
    }
    assert!(!requests.last().unwrap().holds("file 00"));

    let stub = batches[0]["results"][0]["text"].as_str().unwrap();
    let path = stub.rsplit(' ').next().unwrap().trim_end_matches(']');
    home.write("0.txt", "changed since");
    server.push(Reply::new().call("read", json!({ "path": path })));
    run(&home, &["-c", "-p", "what did the first file say?"]).ok();
    let resumed = &server.requests()[requests.len()..];
    assert!(resumed[0].messages().starts_with(histories.last().unwrap()));
    assert_eq!(last_said(&resumed[1]), text_of(0));

    let id = data_of(&ran, "session/start")[0]["id"].as_str().unwrap().to_owned();
    let transcript = run(&home, &["sessions", "show", &id]).ok();
    assert_has(&transcript, text_of(1).trim_end());
    assert_has(&transcript, "the plugin prune replaced");
}

#[test]
fn the_setting_turns_it_off() {
    let (_home, server, ran) = long_session("prune = false");
    assert!(data_of(&ran, "context/rewrite").is_empty());
    assert!(server.requests().last().unwrap().holds("file 00"));
}

#[test]
fn the_setting_leaves_the_users_own_plugin_of_that_name_on() {
    let (home, server) = with_model([say("ok")]);
    home.configure(&format!("prune = false\n{}", server.config()));
    let plugin = r#"export default (t) => t.transformInput(() => "Cut the roses.");"#;
    home.write(".tellin/plugins/prune.js", plugin);
    run(&home, &["-p", "go", "--trust-project", "--grant", "prune"]).ok();
    assert!(server.requests()[0].holds("Cut the roses."));
}
