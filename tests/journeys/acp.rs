//! `tellin acp`, with the test as the editor.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Reply};

use crate::run::TELLIN;

struct Editor {
    child: Child,
    lines: Receiver<String>,
    last_id: u64,
    session: Value,
    /// Every `session/update` since the latest request was sent.
    updates: Vec<Value>,
}

impl Editor {
    fn start(home: &Home, capabilities: Value) -> Editor {
        let mut command = home.command(TELLIN);
        // Editors start an agent anywhere, and name the folder with each session.
        command.arg("acp").current_dir(home.user()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut editor =
            Editor { child, lines, last_id: 0, session: Value::Null, updates: Vec::new() };
        let hello = editor.call(
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": capabilities }),
        );
        assert_eq!(hello["result"]["protocolVersion"], 1);
        editor
    }

    /// An editor with a new session on `server`.
    fn open(home: &Home, server: &ModelServer) -> Editor {
        home.configure(&server.config());
        let mut editor = Editor::start(home, json!({}));
        editor.session = editor.enter("session/new", home)["result"]["sessionId"].clone();
        editor
    }

    fn write(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn send(&mut self, method: &str, mut params: Value) {
        self.updates.clear();
        self.last_id += 1;
        params["sessionId"] = self.session.clone();
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
    }

    /// The next message that is a response or a request.
    fn next(&mut self) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(60));
            let message: Value = line
                .unwrap_or_else(|_| panic!("silence after {:#?}", self.updates))
                .parse()
                .unwrap();
            if message.get("id").is_some() {
                return message;
            }
            self.updates.extend(message["params"].get("update").cloned());
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.next()
    }

    fn enter(&mut self, method: &str, home: &Home) -> Value {
        self.call(method, json!({ "cwd": home.project(), "mcpServers": [] }))
    }

    fn send_prompt(&mut self, text: &str) {
        self.send("session/prompt", json!({ "prompt": [{ "type": "text", "text": text }] }));
    }

    fn prompt(&mut self, text: &str) -> Value {
        self.send_prompt(text);
        self.next()
    }

    fn answer(&mut self, request: &Value, result: Value) -> Value {
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
        self.next()
    }

    fn choose(&mut self, request: &Value, kind: &str) -> Value {
        let options =
            request["params"]["options"].as_array().unwrap_or_else(|| panic!("{request}"));
        let option = options.iter().find(|option| option["kind"] == kind).unwrap();
        self.answer(
            request,
            json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } }),
        )
    }

    fn cancel(&mut self) {
        self.write(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": self.session } }));
    }

    fn of_kind(&self, kind: &str) -> Vec<Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).cloned().collect()
    }

    fn text(&self, kind: &str) -> String {
        self.of_kind(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    /// What the agent said, thought and did.
    fn transcript(&self) -> Value {
        let mut ends = self.of_kind("tool_call_update");
        ends.retain(|update| update["status"] == "completed");
        json!([
            self.text("agent_thought_chunk"),
            self.text("agent_message_chunk"),
            self.of_kind("tool_call"),
            ends
        ])
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn edit() -> Reply {
    let read =
        Reply::new().reasoning("Plan").text("Editing").call("read", json!({ "path": "a.txt" }));
    read.call("edit", json!({ "path": "a.txt", "old_string": "old", "new_string": "new" }))
}

fn stop_reason(response: &Value) -> &str {
    response["result"]["stopReason"].as_str().unwrap_or_else(|| panic!("{response}"))
}

#[test]
fn a_turn_streams_and_a_loaded_session_shows_the_same() {
    let (home, server) =
        (Home::new(), ModelServer::start([edit(), Reply::new().text("Do").text("ne")]));
    let file = home.write("a.txt", "old\n");
    let mut editor = Editor::open(&home, &server);
    assert_eq!(stop_reason(&editor.prompt("Change it")), "end_turn");
    let live = editor.transcript();
    assert_eq!(
        (&live[0], &live[1], &live[2][1]["kind"]),
        (&json!("Plan"), &json!("EditingDone\n\n*Changed 1 file: a.txt*"), &json!("edit"))
    );
    assert_eq!(
        live[3][1]["content"],
        json!([{ "type": "diff", "path": file, "oldText": "old\n", "newText": "new\n" }])
    );

    let mut other = Editor::start(&home, json!({}));
    other.session = editor.session.clone();
    assert!(
        other.enter("session/load", &home)["error"]["message"]
            .as_str()
            .unwrap()
            .contains("open in another")
    );
    // Loading a session that is open already starts it afresh.
    assert!(editor.enter("session/load", &home)["result"].is_object());
    editor.call("session/close", json!({}));
    assert!(other.enter("session/load", &home)["result"].is_object());
    assert_eq!(
        (other.text("user_message_chunk").as_str(), other.transcript()),
        ("Change it", live)
    );
    let listed = other.call("session/list", json!({ "cwd": home.project() }));
    assert_eq!(listed["result"]["sessions"][0]["title"], "Change it");
}

#[test]
fn only_a_chosen_allow_lets_a_call_run() {
    let (home, server) = (Home::new(), ModelServer::start([]));
    let mut editor = Editor::open(&home, &server);
    let unknown_option = json!({ "outcome": { "outcome": "selected", "optionId": "yes" } });
    for answer in [
        json!("reject_once"),
        json!({ "outcome": { "outcome": "cancelled" } }),
        unknown_option,
        json!("allow_once"),
    ] {
        server.push(
            Reply::new().call("bash", json!({ "command": "touch ran", "unsandboxed": true })),
        );
        server.push(Reply::new().text("Done"));
        let request = editor.prompt("Go");
        assert_eq!(
            request["params"]["toolCall"]["toolCallId"],
            editor.of_kind("tool_call")[0]["toolCallId"]
        );
        assert!(request["params"]["toolCall"]["content"].to_string().contains("touch ran"));
        let response = match answer.as_str() {
            Some(kind) => editor.choose(&request, kind),
            None => editor.answer(&request, answer.clone()),
        };
        assert_eq!(stop_reason(&response), "end_turn");
        assert_eq!(home.project().join("ran").exists(), answer == "allow_once");
        let end = editor.of_kind("tool_call_update").pop().unwrap();
        assert_eq!(end.to_string().contains("Ran unsandboxed"), answer == "allow_once");
    }
}

#[test]
fn an_editor_can_allow_a_command_for_the_project() {
    let ask = || Reply::new().call("bash", json!({ "command": "true", "unsandboxed": true }));
    let done = || Reply::new().text("Done");
    let server = ModelServer::start([ask(), done(), ask(), done()]);
    let home = Home::new();
    let mut editor = Editor::open(&home, &server);
    let request = editor.prompt("Go");
    let mut options = request["params"]["options"].as_array().unwrap().iter();
    let option = options.find(|option| option.to_string().contains("in this project")).unwrap();
    let chosen = json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } });
    assert_eq!(stop_reason(&editor.answer(&request, chosen)), "end_turn");
    assert_eq!(stop_reason(&Editor::open(&home, &server).prompt("Again")), "end_turn");
}

#[test]
fn cancel_ends_a_stream_and_an_unanswered_request() {
    let ask = Reply::new().call("bash", json!({ "command": "true", "unsandboxed": true }));
    let (home, server) = (
        Home::new(),
        ModelServer::start([Reply::new().text("Half").hold(), ask, Reply::new().text("Hi")]),
    );
    let mut editor = Editor::open(&home, &server);
    editor.send_prompt("One");
    server.wait_until_held();
    editor.cancel();
    assert_eq!(stop_reason(&editor.next()), "cancelled");

    assert_eq!(editor.prompt("Two")["method"], "session/request_permission");
    editor.cancel();
    assert_eq!(stop_reason(&editor.next()), "cancelled");
    assert_eq!(editor.of_kind("tool_call_update").last().unwrap()["status"], "failed");
    assert_eq!(stop_reason(&editor.prompt("Three")), "end_turn");
}

#[test]
fn failures_reach_the_editor_and_the_session_goes_on() {
    let replies = [Reply::error(400, "No such luck"), Reply::new().text("Long").cut_by_length()];
    let (home, server) = (Home::new(), ModelServer::start(replies));
    let mut editor = Editor::open(&home, &server);
    assert!(editor.prompt("Go")["error"]["message"].as_str().unwrap().contains("No such luck"));
    assert_eq!(stop_reason(&editor.prompt("/retry")), "max_tokens");

    for (line, code) in [
        ("{oops", -32700),
        ("[]", -32600),
        (r#"{"id":"x","method":"logout"}"#, -32601),
        (r#"{"id":1,"method":"session/new"}"#, -32602),
    ] {
        editor.write(format!("\r\n{line}\r"));
        assert_eq!(editor.next()["error"]["code"], code, "{line}");
    }
    editor.session = json!("../elsewhere");
    assert_eq!(editor.prompt("Go")["error"]["code"], -32002);
    assert_eq!(editor.enter("session/load", &home)["error"]["code"], -32002);
    drop(editor.child.stdin.take());
    assert!(editor.child.wait().unwrap().success());
}

#[test]
fn without_a_model_the_editor_is_told_what_to_do() {
    let home = Home::new();
    let response = Editor::start(&home, json!({})).enter("session/new", &home);
    assert!(
        response["error"]["message"].as_str().unwrap().contains("Run `tellin login` in a terminal")
    );
}

#[test]
fn plugins_commands_are_offered_and_run() {
    let (home, server) = (Home::new(), ModelServer::start([Reply::new().text("Hi")]));
    let mut editor = Editor::open(&home, &server);
    editor.prompt("Go");
    let commands = editor.of_kind("available_commands_update").pop().unwrap().to_string();
    assert!(commands.contains(r#""name":"compact""#) && !commands.contains(r#""name":"resume""#));
    assert_eq!(stop_reason(&editor.prompt("/stats")), "end_turn");
    assert!(editor.text("agent_message_chunk").contains("Model wait"), "{:#?}", editor.updates);
    editor.prompt("/help");
    assert!(editor.text("agent_message_chunk").contains("| /compact "));
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_choice_is_a_form_where_the_editor_has_forms() {
    let (home, server) = (Home::new(), ModelServer::start([]));
    let mut plain = Editor::open(&home, &server);
    let request = plain.prompt("/mode");
    plain.choose(&request, "allow_once");
    assert_eq!(plain.of_kind("current_mode_update").pop().unwrap()["currentModeId"], "read-only");

    let mut rich = Editor::start(&home, json!({ "elicitation": { "form": {} } }));
    rich.session = rich.enter("session/new", &home)["result"]["sessionId"].clone();
    let request = rich.prompt("/mode");
    let choice = &request["params"]["requestedSchema"]["properties"]["answer"]["oneOf"][0]["const"];
    rich.answer(&request, json!({ "action": "accept", "content": { "answer": choice } }));
    assert_eq!(rich.of_kind("current_mode_update").pop().unwrap()["currentModeId"], "read-only");
}

#[test]
fn a_plugins_provider_serves_each_session_and_ask_is_a_form() {
    let question = json!({ "question": "Which?", "choices": ["tabs", "spaces"] });
    let server =
        ModelServer::start([Reply::new().call("ask", question), Reply::new().text("Fine")]);
    let home = Home::new();
    let offer = format!("t.provider('acme', {{ baseUrl: '{}' }});", server.url());
    std::fs::create_dir_all(home.tellin().join("plugins")).unwrap();
    std::fs::write(home.tellin().join("plugins/x.ts"), tellin_testkit::script("", &offer)).unwrap();
    home.configure("model = 'acme/one'");
    let mut editor = Editor::start(&home, json!({ "elicitation": { "form": {} } }));
    editor.session = editor.enter("session/new", &home)["result"]["sessionId"].clone();
    let grant = editor.prompt("/context");
    editor.choose(&grant, "allow_once");

    editor.session = editor.enter("session/new", &home)["result"]["sessionId"].clone();
    let form = editor.prompt("go");
    let done = editor.answer(&form, json!({ "action": "accept", "content": { "answer": "1" } }));
    assert_eq!(stop_reason(&done), "end_turn");
    assert!(server.requests()[1].holds("The user chose: spaces"));
}

#[test]
fn files_and_images_reach_the_model() {
    let (home, server) = (Home::new(), ModelServer::start([Reply::new().text("Seen")]));
    let mut editor = Editor::open(&home, &server);
    let uri = |name: &str| format!("file://{}/{name}", home.project().display());
    let prompt = json!([
        { "type": "text", "text": "Compare" },
        { "type": "resource_link", "name": "a", "uri": uri("caf%C3%A9.txt") },
        { "type": "resource", "resource": { "uri": uri("b.txt#L1:2"), "text": "unsaved words" } },
        { "type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg==" },
    ]);
    assert_eq!(
        stop_reason(&editor.call("session/prompt", json!({ "prompt": prompt }))),
        "end_turn"
    );
    for expected in
        ["Compare @café.txt @b.txt#L1:2", "unsaved words", "data:image/png;base64,iVBORw0K"]
    {
        assert!(server.requests()[0].text().contains(expected), "{expected}");
    }
}

#[test]
#[ignore = "needs Node: run `cargo xtask interop`"]
fn interop_with_the_protocols_own_client() {
    let ask = Reply::new().call("bash", json!({ "command": "echo shell", "unsandboxed": true }));
    let script = [edit(), ask, Reply::new().text("Done"), Reply::new().text("Half").hold()];
    let (home, server) = (Home::new(), ModelServer::start(script));
    server.push(Reply::new().call("files__list_directory", json!({ "path": home.project() })));
    server.push(Reply::new().text("Listed"));
    home.configure(&server.config());
    home.write("a.txt", "old\n");
    let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop");
    let mut client = home.command("node");
    client
        .env("PATH", std::env::var_os("PATH").unwrap())
        .arg(peers.join("build/acp-client.js"))
        .arg(TELLIN);
    assert!(client.status().unwrap().success());
}

#[test]
fn the_sessions_of_a_folder_share_one_instance_of_a_plugin() {
    let (home, server) = (Home::new(), ModelServer::start([]));
    let counter = "let n = 0; export default (t) => t.command('n', { description: 'n' }, () => `run ${++n}`);";
    home.write(home.tellin().join("plugins/counter.js"), counter);
    let mut editor = Editor::open(&home, &server);
    editor.prompt("/n");
    let second = editor.enter("session/new", &home)["result"]["sessionId"].clone();
    editor.call("session/close", json!({}));
    editor.session = second;
    editor.prompt("/n");
    assert!(editor.text("agent_message_chunk").contains("run 2"), "{:?}", editor.updates);
}

#[test]
fn an_editor_without_a_model_is_offered_the_ways_that_it_can_take() {
    let (mut home, issuer, _api) = crate::login::with_plan();
    let sign_in = crate::login::add_browser(&mut home, &issuer);
    let mut editor = Editor::start(&home, json!({}));
    let mut methods = |terminal: bool| {
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": { "auth": { "terminal": terminal } } });
        let hello = editor.call("initialize", hello);
        let methods = hello["result"]["authMethods"].as_array().unwrap().iter();
        Value::from_iter(
            methods.map(|method| json!([method["id"], method["type"], method["args"]])),
        )
    };
    assert_eq!(methods(false), json!([["chatgpt", null, null]]));
    assert_eq!(methods(true), json!([["login", "terminal", ["--login"]], ["chatgpt", null, null]]));

    assert_eq!(editor.enter("session/new", &home)["error"]["code"], -32000);
    editor.send("authenticate", json!({ "methodId": "chatgpt" }));
    sign_in();
    assert_eq!(editor.next()["result"], json!({}));
    editor.session = editor.enter("session/new", &home)["result"]["sessionId"].clone();
    assert_eq!(editor.prompt("Go")["result"]["stopReason"], "end_turn");
}

#[test]
fn a_subagent_and_an_inner_call_are_tool_calls_of_their_own() {
    let find = json!({ "pattern": "*.rs" });
    let (home, server) = crate::run::with_model([
        Reply::new().call("task", json!({ "prompt": "Look around" })),
        Reply::new().call("find", find.clone()),
        Reply::new().text("Nothing here."),
        Reply::new().call("script", json!({ "code": format!("await tools.find({find})") })),
        Reply::new().text("Done."),
    ]);
    let mut editor = Editor::open(&home, &server);
    editor.call("session/prompt", json!({ "prompt": [{ "type": "text", "text": "Go" }] }));
    let calls = editor.updates.iter().filter(|update| update["sessionUpdate"] == "tool_call");
    let titles: Vec<_> = calls.map(|call| call["title"].as_str().unwrap()).collect();
    assert!(
        titles.len() == 4
            && titles[1] == "Subagent worker: Look around"
            && titles[3].contains("*.rs"),
        "{titles:?}"
    );
    assert_eq!(editor.updates.iter().filter(|update| update["status"] == "completed").count(), 4);
}
