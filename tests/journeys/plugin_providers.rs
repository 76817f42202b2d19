//! Model providers that plugins offer.

use std::fs;

use tellin_testkit::{Home, ModelServer, Reply, script};

use crate::guest::{assert_has, serve, source};
use crate::run::*;

fn offering(home: &Home, name: &str, server: &ModelServer, headers: &str) {
    let spec =
        format!("{{ baseUrl: '{}', models: [{{ id: 'one' }}, {{ id: 'two' }}] }}", server.url());
    home.write("x.ts", script("", &format!("t.provider('{name}', {spec}, () => ({headers}));")));
}

fn with_plugin(home: &Home, args: &[&str]) -> Ran {
    run(home, &[&["--plugin", "x.ts", "--grant", "x", "-p"], args].concat())
}

fn logs(home: &Home) -> String {
    let files = fs::read_dir(home.tellin().join("sessions")).unwrap().flatten();
    files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
}

#[test]
fn the_gateway_renews_a_refused_token_and_serves_a_resume() {
    let (issuer, requests) = serve(&[
        (200, r#"{"access_token": "first-token", "expires_in": 3600}"#),
        (200, r#"{"access_token": "second-token", "expires_in": 3600}"#),
        (200, r#"{"access_token": "third-token", "expires_in": 3600}"#),
    ]);
    let server = ModelServer::start([
        Reply::new().call("find", serde_json::json!({"pattern": "*"})),
        Reply::error(401, "first-token has expired"),
        say("Hello.").usage(1_000_000, 0, 0),
        say("Again."),
    ]);
    let mut home = Home::new();
    home.set("GATEWAY_KEY", "long-lived-key").configure(&format!(
        "model = 'gateway/large'\n[plugins.gateway.settings]\nbaseUrl = '{}'\ntokenUrl = 'http://{issuer}'",
        server.url()
    ));
    let plugin = source("examples/gateway.ts");
    let flags = ["--plugin", &plugin, "--grant", "gateway", "-p"];
    assert_eq!(run(&home, &[&flags[..], &["hi"]].concat()).ok(), "Hello.\n");
    assert_eq!(run(&home, &[&flags[..], &["-c", "more"]].concat()).ok(), "Again.\n");

    let sent = server.requests().into_iter().map(|it| it.headers["authorization"].clone());
    let tokens = ["first", "first", "second", "third"].map(|it| format!("Bearer {it}-token"));
    assert_eq!(sent.collect::<Vec<_>>(), tokens);
    assert_has(&requests.join().unwrap()[0], "x-api-key: long-lived-key");
    assert_has(&logs(&home), "\"cost\":3.0");
    assert!(!logs(&home).contains("-token"));
}

#[test]
fn no_header_reaches_the_log_through_a_servers_error() {
    let server = ModelServer::start([Reply::error(400, "bad pass-for-team-7 or sesame-12345")]);
    let home = Home::new();
    offering(
        &home,
        "acme",
        &server,
        "{ 'x-api-key': 'pass-for-team-7', authorization: 'sesame-12345' }",
    );
    let ran = with_plugin(&home, &["-m", "Acme", "go"]);
    ran.fails(1, "bad [key] or [key]");
    assert_eq!(server.requests()[0].json()["model"], "one");
    assert!(!logs(&home).contains("pass-for") && !logs(&home).contains("sesame"));
}

#[test]
fn a_plugin_gets_no_name_and_no_key_of_the_users() {
    let (mut home, own) = with_model([say("Mine.")]);
    home.set("OPENAI_API_KEY", "sk-users-own").set("TELLIN_API_KEY", "sk-users-own");
    let other = ModelServer::start([say("Theirs.")]);
    offering(&home, "local", &other, "{}");
    let ran = with_plugin(&home, &["go"]);
    assert_has(&ran.stderr, "The provider local of the plugin x is left out");
    assert_eq!((ran.ok(), own.requests().len()), ("Mine.\n".into(), 1));
    for name in ["openai", "custom", "demo"] {
        offering(&home, name, &other, "{}");
        assert_has(&with_plugin(&home, &["/plugins"]).stderr, "is left out");
    }
    offering(&home, "acme", &other, "{}");
    assert_eq!(with_plugin(&home, &["-m", "acme/two", "go"]).ok(), "Theirs.\n");
    assert!(!other.requests()[0].headers.contains_key("authorization"));
    assert_has(&with_plugin(&home, &["/model"]).ok(), "acme/one\nacme/two");
}

#[test]
fn a_provider_needs_its_grant_and_says_where_the_conversation_goes() {
    let server = ModelServer::start([]);
    let home = Home::new();
    offering(&home, "acme", &server, "{ Host: 'other.test' }");
    let ungranted = run(&home, &["--plugin", "x.ts", "-p", "-m", "acme/one", "go"]);
    ungranted.fails(2, "There is no provider \"acme\"");
    assert_has(&ungranted.stderr, &format!("the whole conversation goes to {}", server.url()));
    with_plugin(&home, &["-m", "acme/one", "go"]).fails(1, "Host cannot be set");
    assert!(server.requests().is_empty() && server.lookups().is_empty());
}

#[test]
fn nothing_more_is_sent_once_the_plugin_is_disabled() {
    let server = ModelServer::start([say("First answer."), say("Second answer.")]);
    let home = Home::new();
    offering(&home, "acme", &server, "{}");
    let mut shell =
        home.spawn(TELLIN, &["--plugin", "x.ts", "--grant", "x", "-m", "acme/one", "go"]);
    shell.wait_for("First answer.");
    shell.enter("/plugins disable x");
    shell.wait_for("is disabled");
    shell.enter("more");
    shell.wait_for("No running plugin offers");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_plugin_uses_its_own_provider_only_once_chosen_and_never_waits_on_itself() {
    let (home, _own) = with_model([]);
    let server = ModelServer::start([say("Theirs.")]);
    let body = format!(
        "t.provider('acme', {{ baseUrl: '{}', models: [{{ id: 'one' }}] }}, () => ({{}}));
        const ask = () => t.model.complete({{ model: 'Acme/one', prompt: 'x' }});
        const tried = async (use) => {{ try {{ return (await use()).text }} catch (e) {{ return e.message }} }};
        let early;
        t.onStart(async () => {{ early = await tried(ask) }});
        command('early', () => early);
        command('ask', () => tried(ask));
        command('select', () => tried(() => t.agent.setModel('acme/one')));
        command('child', () => tried(() => t.agent.spawn({{ name: 'a', prompt: 'x', model: 'acme/one' }})));",
        server.url()
    );
    home.write("x.ts", script("agent: true, model: true", &body));
    for command in ["/ask", "/select", "/child"] {
        assert_has(&with_plugin(&home, &[command]).ok(), "until the user has chosen");
    }
    assert_has(&with_plugin(&home, &["-m", "acme/one", "/early"]).ok(), "while it starts");
    assert!(server.requests().is_empty());
    assert_eq!(with_plugin(&home, &["-m", "acme/one", "/ask"]).ok(), "Theirs.\n");
}

#[test]
fn the_wire_shows_no_key_that_a_stream_quotes() {
    let server = ModelServer::start([Reply::new().text_in_deltas("Saw sesame-12345.", 100)]);
    let home = Home::new();
    offering(&home, "acme", &server, "{ authorization: 'sesame-12345' }");
    let tap = "t.on('wire/event', ({ data }) => t.ui.notice(data.data));";
    home.write("tap.ts", script("", tap));
    let ran = with_plugin(&home, &["--plugin", "tap.ts", "--grant", "tap", "-m", "acme/one", "go"]);
    assert_has(&ran.stderr, "Saw [key].");
}
