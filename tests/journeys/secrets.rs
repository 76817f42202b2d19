//! No secret leaves through the real binary. Every value here is made up.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::run::{run, run_piped};
use crate::tools::{bash, scripted};

fn logs_in(folder: &Path) -> String {
    let texts = folder.read_dir().unwrap().map(|entry| match entry.unwrap().path() {
        path if path.is_dir() => logs_in(&path),
        path if path.extension().is_some_and(|end| end == "jsonl") => {
            fs::read_to_string(path).unwrap()
        }
        _ => String::new(),
    });
    texts.collect()
}

#[test]
fn secrets_reach_programs_but_not_the_model_the_log_or_stdout() {
    let calls = [
        ("read", json!({ "path": "web/.env" })),
        ("edit", json!({ "path": "web/.env", "old_string": "PORT=1", "new_string": "PORT=2" })),
        bash(
            "echo $STRIPE_KEY $DATABASE_URL | tee seen; head -c 13 web/.env; sleep 0.2; tail -c +14 web/.env",
        ),
    ];
    let (mut home, server) = scripted("", &calls);
    home.set("STRIPE_KEY", "from-the-shell-77");
    home.set("DATABASE_URL", "postgres://app:hunter2@db/app");
    fs::create_dir(home.project().join("web")).unwrap();
    fs::write(home.project().join("web/.env"), "A_KEY=from-the-file-42\nPORT=1\n").unwrap();

    let mut everything = String::new();
    for prompt in ["go", "!cat seen web/.env", "/diff"] {
        let resume: &[&str] = if prompt == "go" { &[] } else { &["-c"] };
        let ran = run(&home, &[&["--mode", "full", "--json", "-p", prompt], resume].concat());
        assert!(ran.stdout.contains("[secret:A_KEY:"), "{ran:?}");
        everything += &(ran.stdout + &ran.stderr);
    }
    let log = logs_in(home.user().parent().unwrap());
    let sent = server.requests().last().unwrap().text().to_owned();
    assert!(log.contains("[secret:STRIPE_KEY:") && sent.contains("is a mask for a value"));
    everything += &(log + &sent);
    for part in ["from-th", "file-42", "shell-77", "hunter2"] {
        assert!(!everything.contains(part), "{part} in {everything}");
    }
    let seen = fs::read_to_string(home.project().join("seen")).unwrap();
    assert_eq!(seen, "from-the-shell-77 postgres://app:hunter2@db/app\n");
}

#[test]
fn piped_data_is_masked_and_what_the_user_typed_is_not() {
    let (home, server) = scripted("", &[]);
    let ran = run_piped(&home, &["-p", "use a://me:typed1@host"], "a://me:piped1@host");
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let sent = server.requests()[0].text().to_owned();
    assert!(sent.contains("typed1") && !sent.contains("piped1"), "{sent}");
}
