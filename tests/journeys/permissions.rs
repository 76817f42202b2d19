//! What the user allows, through the real binary: the dialog, flags, settings and `/plan`.

use std::net::TcpListener;

use serde_json::json;
use tellin_testkit::{Home, Reply, skip};

use crate::run::{TELLIN, run, say};
use crate::tools::{bash, choose, results, scripted};

pub(crate) fn has_sandbox(home: &Home) -> bool {
    let has_one = run(home, &["-p", "/mode"]).stdout.contains("Landlock ABI");
    if !has_one {
        skip("there is no sandbox");
    }
    has_one
}

fn service() -> (TcpListener, String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, format!("localhost:{port}"), format!(": >/dev/tcp/127.0.0.1/{port}"))
}

#[test]
fn a_host_is_asked_for_once_and_not_in_the_next_run() {
    let (_listener, name, connect) = service();
    let (home, server) = scripted("", &[bash(&connect)]);
    if !has_sandbox(&home) {
        return;
    }
    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for(&format!("bash wants {name}"));
    pty.wait_for("always in this project");
    choose(&mut pty, 3);
    pty.wait_for("All done");

    let again = || {
        server.push(Reply::new().call("bash", json!({ "command": connect })));
        server.push(say("Again"));
        results(&home, &[]).remove(0)
    };
    assert!(again().contains("exit 0"));
    pty.enter("/permissions");
    pty.wait_for(&format!("1. connecting to {name} (this project)"));
    pty.enter("/permissions revoke 1");
    pty.wait_for("Revoked");
    assert!(again().contains(&format!("could not reach {name}")));
}

#[test]
fn flags_and_settings_allow_in_advance() {
    let (_one, by_flag, first) = service();
    let (_two, by_setting, second) = service();
    let (home, server) = scripted(
        &format!("[sandbox]\nhosts = [\"{by_setting}\"]\ncommands = [\"touch ../user/made\"]"),
        &[
            bash(&format!("{first} && {second} && touch ../user/shared/a")),
            ("write", json!({ "path": "../user/shared/b", "content": "" })),
            ("bash", json!({ "command": "touch ../user/made", "unsandboxed": true })),
        ],
    );
    if !has_sandbox(&home) {
        return;
    }
    home.write("../user/shared/old", "");
    let results = results(&home, &["--allow-host", &by_flag, "--add-dir", "../user/shared"]);
    assert!(results.iter().all(|result| !result.contains("is_error")), "{results:?}");
    assert!(server.requests()[0].text().contains(&format!("connecting to {by_flag}")));

    let mut pty = home.spawn(TELLIN, &["-c"]);
    pty.wait_for("unsandboxed exit 0");
    assert_eq!(pty.screen().matches("unsandboxed exit 0").count(), 1);
}

#[test]
fn a_wrong_host_folder_or_rule_is_refused_at_the_start() {
    let (home, _server) = scripted("", &[]);
    run(&home, &["-p", "go", "--allow-host", "https://example.com/"]).fails(2, "is not a host");
    run(&home, &["-p", "go", "--add-dir", "missing"]).fails(2, "--add-dir");
    assert!(run(&home, &["-p", "go", "--add-dir", "/"]).stderr.contains("cannot be made writable"));
    home.configure("[sandbox]\ncommands = [\"make && make install\"]");
    run(&home, &["-p", "go"]).fails(2, "config.toml:2: \"make && make install\" is not one plain");
}

#[test]
fn a_plan_runs_commands_that_only_read_even_in_full_mode() {
    let outside = ("bash", json!({ "command": "touch new", "unsandboxed": true }));
    let (home, _server) = scripted("", &[bash("cat old"), bash("touch new"), outside]);
    if !has_sandbox(&home) {
        return;
    }
    home.write("old", "old text");
    let events = run(&home, &["-p", "--json", "--mode", "full", "/plan look"]).events();
    let results: Vec<_> = events.iter().filter(|event| event["type"] == "tool/result").collect();
    assert!(results[0].to_string().contains("old text"), "{results:?}");
    assert!(results[1..].iter().all(|result| result.to_string().contains("Plan mode is on")));
    assert!(results.len() == 3 && !home.project().join("new").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn an_allowed_name_is_reached_through_the_proxy_and_covers_no_other() {
    use std::io::{BufRead, BufReader, Write};

    use tellin_testkit::{has_program, namespace};

    if !has_program("curl") {
        return skip("there is no curl");
    }
    if !namespace::enter() {
        return;
    }
    let registry = TcpListener::bind((namespace::PACKAGES, 80)).unwrap();
    std::thread::spawn(move || {
        for mut stream in registry.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\na package").unwrap();
        }
    });
    let (home, server) = scripted("", &[bash("curl -s packages.test")]);
    if !has_sandbox(&home) {
        return;
    }
    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for("curl wants packages.test");
    pty.wait_for("always in this project");
    choose(&mut pty, 3);
    pty.wait_for("All done");
    pty.wait_for("a package");

    let fetch = |host: &str| {
        server.push(Reply::new().call("bash", json!({ "command": format!("curl -s {host}") })));
        server.push(say("Again"));
        results(&home, &[]).remove(0)
    };
    assert!(fetch("packages.test").contains("a package"));
    assert!(fetch("packages.test:8080").contains("could not reach packages.test:8080"));
    assert!(fetch("other.test").contains("could not reach other.test:80"));
}
