//! Plugins that need a compiler. `cargo xtask guests` installs the compilers and runs these.

use std::env;
use std::process::Command;

use serde_json::json;
use tellin_testkit::{Home, ModelServer, Reply};

use crate::guest::{assert_has, code_blocks, save_block, source, try_out};
use crate::run::{Ran, TELLIN, run, say};

/// Unlike other journeys this keeps the environment, in which cargo finds its cache and registry.
fn build(home: &Home, project: &str) -> Ran {
    let given = |name| env::var_os(name).expect("run this through `cargo xtask guests`");
    let mut command = Command::new(TELLIN);
    command.args(["plugin", "build", project]).current_dir(home.project());
    command.env("TELLIN_HOME", home.tellin()).env("PATH", given("GUEST_PATH"));
    command.env("CARGO_TARGET_DIR", given("GUEST_TARGET_DIR")).output().unwrap().into()
}

fn scaffold(name: &str, language: &str) -> Home {
    let home = Home::new();
    run(&home, &["plugin", "new", name, "--lang", language]).ok();
    home
}

#[test]
#[ignore = "needs the guest toolchain"]
fn a_rust_scaffold_builds_outside_the_checkout() {
    let home = scaffold("shout", "rust");
    build(&home, "shout").ok();
    let steps = ["/shout you", r#"shout_add {"numbers":[1,2]}"#];
    assert_eq!(try_out(&home, "shout", &steps).ok(), "Hello, you\n3\n");

    let tutorial = include_str!("../../docs/writing-plugins.md");
    save_block(&home, code_blocks(tutorial).find(|(language, _)| *language == "rust").unwrap().1);
    build(&home, "shout").ok();
    assert_eq!(try_out(&home, "shout", &["/shout a", r#"shout {"text":"b"}"#]).ok(), "A\nB\n");

    home.write("shout/src/lib.rs", "fn f() -> u8 { \"\" }");
    build(&home, "shout").fails(1, "mismatched types");
    assert_eq!(try_out(&home, "shout", &["/shout still there"]).ok(), "STILL THERE\n");

    home.write("shout/src/lib.rs", WHOLE_SDK);
    build(&home, "shout").ok();
    try_out(&home, "shout", &["/panic"]).fails(1, "on purpose");
    let (shown, steps) = ("[notice] read\nREAD PASSED THE GUARD.", ["read {}"]);
    assert_has(&try_out(&home, "shout", &steps).ok(), shown);
    assert_has(&try_out(&home, "shout", &["/settings"]).ok(), "{}");
    let late = try_out(&home, "shout", &["/grow", "/late", "/grow", "/late"]).ok();
    assert_eq!(late, "Here\nHere\n");

    let calls = [Reply::new().call("finish", json!({"n": 1}))];
    let server = ModelServer::start([say("lazy")].into_iter().chain(calls));
    home.configure(&server.config());
    let ask = |prompt| {
        run(&home, &["--plugin", "shout/shout.wasm", "--grant", "shout", "-p", "--json", prompt])
    };
    assert_has(&ask("mine").ok(), "Handled by the plugin shout");
    let events = ask("go").ok();
    for part in ["Go on, lazy", "GOT 2", "closing: true"] {
        assert_has(&events, part);
    }
    assert_eq!(server.requests().len(), 2);

    let server = ModelServer::start([Reply::error(401, "expired"), Reply::new().text("Hello.")]);
    home.configure(&format!("plugins.shout.settings.url = '{}'", server.url()));
    home.write("shout/src/lib.rs", PROVIDER);
    build(&home, "shout").ok();
    let flags = ["--plugin", "shout/shout.wasm", "--grant", "shout", "-m", "acme/one", "-p", "go"];
    assert_eq!(run(&home, &flags).ok(), "Hello.\n");
    assert_eq!(server.requests()[1].headers["authorization"], "renewed: true");
}

const PROVIDER: &str = r#"
use std::collections::BTreeMap;
use tellin_sdk::{providers::*, *};
plugin!(init);
fn init(plugin: &mut Plugin) {
    let base_url = settings::<BTreeMap<String, String>>().ok().and_then(|mut it| it.remove("url"));
    let base_url = base_url.unwrap_or("https://llm.example.com".into());
    let spec = ProviderSpec { name: "acme".into(), base_url, protocol: Protocol::Chat, models: vec![] };
    plugin.provider(spec, |rejected| async move {
        later::sleep(1).await?;
        Ok(vec![("authorization".into(), format!("renewed: {rejected}"))])
    });
}
"#;

/// The parts of the SDK that no bundled plugin or example runs.
const WHOLE_SDK: &str = r#"
use std::collections::BTreeMap;
use tellin_sdk::{events::Body, *};
plugin!(init);
fn init(plugin: &mut Plugin) {
    plugin.command(Command::new("panic", "x"), |_| -> Result { panic!("on purpose") });
    plugin.command(Command::new("settings", "x"), |_| Ok(format!("{:?}", settings::<BTreeMap<String, u8>>()?)));
    plugin.command(Command::new("grow", "x"), |_| {
        Ok(offers::add(|plugin| plugin.command(Command::new("late", "x"), |_| Ok("Here")))?)
    });
    plugin.guard(|_, _| Ok(Verdict::Pass));
    plugin.on("tool/*", |event| match event.typed()?.body {
        Body::ToolCall(call) => Ok(ui::notice(Level::Info, &call.name)?),
        _ => Ok(()),
    });
    plugin.transform_result(|_, output| match &output.content[0] {
        Content::Text(text) => Ok(Some(text.to_uppercase().into())),
        _ => Ok(None),
    });
    plugin.before_prompt(|prompt| hooks::put_off(async move {
        later::sleep(1).await?;
        Ok(if prompt.text == "mine" { hooks::Reception::Handled } else { hooks::Reception::Pass })
    }));
    plugin.before_stop(|answer, _| Ok(Some(format!("Go on, {answer}"))));
    plugin.transform_call(|call| Ok((call.name == "finish").then(|| [("n", 2)].into_iter().collect())));
    plugin.tool_with_schema(Tool::new("finish", "x"), "{}", |input: BTreeMap<String, u8>| {
        turn::end()?;
        Ok(format!("got {}", input["n"]))
    });
    plugin.before_close(|exit| Ok(ui::notice(Level::Info, &format!("closing: {exit}"))?));
}
"#;

#[test]
#[ignore = "needs componentize-py"]
fn a_python_scaffold_builds_outside_the_checkout() {
    let home = scaffold("my-sums", "python");
    build(&home, "my-sums").ok();
    let steps = ["/my-sums you", r#"my_sums_add {"numbers":[1,2]}"#];
    assert_eq!(try_out(&home, "my-sums", &steps).ok(), "Hello, you\n3\n");
    home.write("my-sums/app.py", "def broken(:");
    build(&home, "my-sums").fails(1, "SyntaxError");
}

#[test]
#[ignore = "needs the guest toolchain"]
fn the_rust_tool_pack_counts_lines() {
    let (home, example) = (Home::new(), source("examples/line-count"));
    build(&home, &example).ok();
    home.write("src/a.rs", "1\n2\n");
    home.write("src/deep/b.rs", "1\n2\n3\n");
    home.write("src/c.md", "1\n");
    let steps = [r#"count_lines {"path":"."}"#, r#"longest_files {"path":"src","count":1}"#];
    assert_eq!(try_out(&home, &example, &steps).ok(), "md 1\nrs 5\nsrc/deep/b.rs 3\n");
    assert_eq!(try_out(&home, &example, &[r#"count_lines {"path":"src/a.rs"}"#]).ok(), "rs 2\n");
    try_out(&home, &example, &["count_lines {}"]).fails(1, "\"path\" is a required property");
    try_out(&home, &example, &[r#"count_lines {"path":".."}"#]).fails(1, "line-count may not");
}

#[test]
#[ignore = "needs componentize-py"]
fn the_python_example_counts_words() {
    let (home, example) = (Home::new(), source("examples/word-count"));
    build(&home, &example).ok();
    home.write("a.txt", "Sea shell sea");
    let ran =
        try_out(&home, &example, &["/words a.txt", r#"words {"path":"a.txt"}"#, "/words b.txt"]);
    assert_eq!(ran.stdout, "Word   Count\nsea    2\nshell  1\nsea 2\nshell 1\n");
    ran.fails(1, "b.txt");
}
