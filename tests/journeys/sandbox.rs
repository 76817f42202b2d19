//! The sandbox and approvals, as the real binary sets them up.

use std::fs;

use serde_json::json;

use crate::run::TELLIN;
use crate::tools::{bash, choose, results, scripted};

#[test]
fn keys_and_tellins_own_files_are_out_of_reach() {
    let (mut home, server) = scripted(
        "# made-up-setting",
        &[
            bash("true"),
            bash(
                "env; cat /proc/$PPID/environ /proc/$PPID/task/*/environ; cat $TELLIN_HOME/config.toml",
            ),
            ("read", json!({ "path": "/proc/self/environ" })),
            ("grep", json!({ "pattern": "made.up", "path": ".." })),
            bash(
                "cd $TELLIN_HOME; echo x > config.toml; mkdir -p plugins; touch plugins/a.ts; rm -r sessions",
            ),
            ("write", json!({ "path": "../tellin/plugins/a.ts", "content": "" })),
        ],
    );
    home.set("OPENAI_API_KEY", "made-up-key");
    let results = results(&home, &[]);
    assert!(
        results[0].contains("exit 0") || results[0].contains("There is no sandbox"),
        "{results:?}"
    );
    assert!(!server.requests().last().unwrap().text().contains("made-up"), "{results:?}");
    assert!(
        fs::read_to_string(home.tellin().join("config.toml")).unwrap().contains("made-up-setting")
    );
    assert!(
        home.tellin().join("sessions").exists() && !home.tellin().join("plugins/a.ts").exists()
    );
}

#[test]
fn typing_does_not_answer_an_approval() {
    let outside = ("bash", json!({ "command": "touch ../user/made", "unsandboxed": true }));
    let (home, _server) = scripted("", &[outside]);
    let mut pty = home.spawn(TELLIN, &["go"]);
    pty.wait_for("to choose");
    assert!(pty.screen().contains("touch ../user/made"));
    pty.send("y");
    pty.send("\r");
    pty.send("es 1 and apply");
    pty.wait_for("and apply");
    assert!(!home.user().join("made").exists());
    choose(&mut pty, 1);
    pty.wait_for("All done");
    assert!(home.user().join("made").exists());
}

#[test]
fn without_a_sandbox_that_is_shown_and_each_command_asks() {
    let (home, server) = scripted("[sandbox]\nenabled = false", &[bash("touch made")]);
    let mut pty = home.spawn(TELLIN, &[]);
    pty.wait_for("no sandbox");
    pty.enter("go");
    pty.wait_for("Run this command without a sandbox?");
    pty.wait_for("to choose");
    pty.send("\x1b");
    assert!(server.wait_for_requests(2)[1].text().contains("The user denied this"));
    assert!(!home.project().join("made").exists());
}

#[test]
fn an_untrusted_project_cannot_widen_the_sandbox() {
    let (home, _server) = scripted("", &[bash("touch ../user/made")]);
    home.write(
        ".tellin/config.toml",
        "mode = \"full\"\n[sandbox]\nwritable = [\"~/made\", \"..\"]",
    );
    assert!(results(&home, &[])[0].contains(r#""is_error":true"#));
    assert!(!home.user().join("made").exists());
}
