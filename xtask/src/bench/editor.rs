//! The editor's end of `tellin acp`.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use super::rig::{LAST_WORD, Rig, ms};

pub(super) struct Editor(Child, BufReader<ChildStdout>);

impl Editor {
    pub(super) fn start(rig: &Rig) -> Self {
        let mut command = rig.command(&["acp"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        let mut editor = Self(child, output);
        editor.call("initialize", json!({ "protocolVersion": 1 }));
        editor
    }

    /// The milliseconds of a prompt in a new session.
    pub(super) fn prompt(&mut self, rig: &Rig) -> f64 {
        let opened =
            self.call("session/new", json!({ "cwd": rig.home.project(), "mcpServers": [] }));
        let text = json!([{ "type": "text", "text": "go" }]);
        self.call("session/prompt", json!({ "sessionId": opened.1["sessionId"], "prompt": text })).0
    }

    /// The milliseconds until the response, and its result. Only that is parsed.
    pub(super) fn call(&mut self, method: &str, params: Value) -> (f64, Value) {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let (start, mut recent) = (Instant::now(), VecDeque::new());
        self.0.stdin.as_ref().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        for line in (&mut self.1).lines().map_while(Result::ok) {
            let is_update = line[..line.floor_char_boundary(60)].contains(r#""method""#);
            recent.push_front(line);
            recent.truncate(20);
            if !is_update {
                break;
            }
        }
        let took = ms(start, Instant::now());
        let mut response: Value = recent[0].parse().unwrap();
        let has_text = recent.iter().any(|line| line.contains(LAST_WORD));
        let is_silent = matches!(method, "initialize" | "session/new");
        assert!(response.get("result").is_some() && (has_text || is_silent), "{response}");
        (took, response["result"].take())
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.0.wait();
    }
}
