//! tellin's requests, judged by software that others wrote. `cargo xtask interop` installs it.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tellin_testkit::{Habit, Home, ModelServer, Reply, ServerOptions, Vendor};

use crate::run::{run, say};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");
const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// A session with reasoning, parallel calls, a failed call, images, and replies without reasoning.
fn converse(home: &Home, server: &ModelServer, reasons: bool) {
    home.write("notes.txt", "A line of the notes.\n".repeat(400));
    home.write("shot.png", PICTURE);
    let first =
        if reasons { Reply::new().reasoning("I should ").reasoning("look") } else { Reply::new() };
    let paths = ["notes.txt", "missing.txt", "shot.png"];
    server.push(
        paths
            .iter()
            .fold(first.text("Looking"), |reply, path| reply.call("read", json!({ "path": path }))),
    );
    server.push(say("Read it"));
    server.push(say("Still here"));
    assert!(run(home, &["-p", "Compare the notes with @shot.png"]).ok().ends_with("Read it\n"));
    assert_eq!(run(home, &["-c", "-p", "And now?"]).ok(), "Still here\n");
    assert_eq!(server.rejections(), [""; 0]);
}

#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_requests_have_the_types_of_each_vendors_sdk() {
    let cases = [
        ("Anthropic", "anthropic/claude-opus-5-6", "cache = '1h'", Vendor::Plain),
        ("Anthropic", "anthropic/claude-haiku-4-5", "", Vendor::Plain),
        ("OpenAiResponses", "openai/gpt-6.2-sol", "", Vendor::Plain),
        ("OpenAiResponses", "plan/gpt-6.2-sol", "dialect = 'chatgpt'", Vendor::Plain),
        ("OpenAiChat", "openai/gpt-5.1", "api = 'chat'", Vendor::Plain),
        ("Groq", "groq/qwen/qwen3.8-27b", "", Vendor::Groq),
        ("Mistral", "mistral/mistral-large-latest", "", Vendor::Mistral),
        ("OpenRouter", "openrouter/anthropic/claude-opus-5.6", "", Vendor::OpenRouter),
    ];
    let mut source = String::from("import type * as Sdk from '../sdk-types.js';\n");
    for (case, (kind, model, setting, vendor)) in cases.into_iter().enumerate() {
        let home = Home::new();
        let server = ModelServer::with(ServerOptions { vendor, ..Default::default() });
        let (provider, _) = model.split_once('/').unwrap();
        let table = format!("[providers.{provider}]\nbase_url = '{}'\n{setting}", server.url());
        home.configure(&format!("model = '{model}'\neffort = 'high'\n{table}"));
        converse(&home, &server, kind != "OpenAiChat");

        let mut body = server.requests().pop().unwrap().json();
        source += &format!("export const sent{case}: Sdk.{kind} = {body:#};\n");
        // The check must be able to fail, as deep down as the history.
        let history = if body["input"].is_array() { "input" } else { "messages" };
        body[history][1]["invented"] = true.into();
        source += &format!("// @ts-expect-error\nexport const wrong{case}: Sdk.{kind} = {body};\n");
    }
    fs::write(format!("{PEERS}/build/requests.ts"), source).unwrap();
    let flags =
        "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext build/requests.ts";
    let mut compiler = Command::new(format!("{PEERS}/node_modules/.bin/tsc"));
    let checked = compiler.args(flags.split(' ')).current_dir(PEERS).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stdout));
}

/// The LiteLLM proxy, until it is dropped.
struct LiteLlm {
    child: Child,
    url: String,
    home: Home,
}

impl LiteLlm {
    const KEY: &str = "sk-key-of-the-gateway";

    /// Serves each model by its name, as LiteLLM's `provider/id` at a server.
    fn start(models: &[(&str, &str, String)]) -> Self {
        let list = models.iter().map(|(name, model, base)| {
            json!({ "model_name": name, "litellm_params": { "model": model, "api_base": base, "api_key": "upstream" } })
        });
        let settings = json!({
            "model_list": Value::from_iter(list),
            "general_settings": { "master_key": Self::KEY },
            "router_settings": { "num_retries": 0 },
        });
        let mut home = Home::new();
        home.write("config.yaml", settings.to_string());
        // Otherwise it downloads each of these as it starts.
        for data in [
            "MODEL_COST_MAP",
            "ANTHROPIC_BETA_HEADERS",
            "AUTOROUTER_PRESETS",
            "BLOG_POSTS",
            "POLICY_TEMPLATES",
        ] {
            home.set(&format!("LITELLM_LOCAL_{data}"), "True");
        }
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let log = File::create(home.project().join("log")).unwrap();
        let mut command = home.command(std::env::var_os("TELLIN_TEST_LITELLM").expect("its path"));
        command.args(["--config", "config.yaml", "--host", "127.0.0.1", "--port"]);
        command.arg(address.port().to_string()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut proxy =
            Self { child: command.spawn().unwrap(), url: format!("http://{address}"), home };
        let deadline = Instant::now() + Duration::from_secs(300);
        while TcpStream::connect(address).is_err() {
            assert!(proxy.child.try_wait().unwrap().is_none() && Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(100));
        }
        proxy
    }

    /// A user of this gateway, who has set nothing but its address, protocol and key.
    fn user(&self, model: &str, api: &str) -> Home {
        let mut home = Home::new();
        home.set("GATEWAY_KEY", Self::KEY).configure(&format!(
            "model = 'gateway/{model}'\neffort = 'high'\n\
             [providers.gateway]\nbase_url = '{}'\napi = '{api}'\napi_key_env = 'GATEWAY_KEY'",
            self.url
        ));
        home
    }
}

impl Drop for LiteLlm {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.home.project().join("log")).unwrap_or_default()
            );
        }
    }
}

/// One test, since the proxy takes long to start.
#[test]
#[ignore = "run by `cargo xtask interop`"]
fn interop_sessions_pass_through_litellm() {
    let with =
        |habit| ModelServer::with(ServerOptions { habits: vec![habit], ..Default::default() });
    let claude = ModelServer::start([]);
    let gpt = with(Habit::Unverified);
    let open =
        ModelServer::with(ServerOptions { overflow_above: Some(9000), ..Default::default() });
    let proxy = LiteLlm::start(&[
        ("claude-opus-5-5", "anthropic/claude-opus-5-5", claude.url().replace("/v1", "")),
        ("gpt-6.2-sol", "openai/gpt-6.2-sol", gpt.url()),
        ("open-model", "hosted_vllm/open-model", open.url()),
    ]);

    for api in ["chat", "anthropic"] {
        let before = claude.requests().len();
        converse(&proxy.user("claude-opus-5-5", api), &claude, true);
        let requests = claude.requests();
        assert_eq!(requests.len() - before, 3, "{api}");
        let last = requests.last().unwrap();
        assert!(last.holds("I should look") && last.holds("sealed"), "{api}: {}", last.text());
        let body = last.json();
        assert_eq!(body["system"][0]["cache_control"]["type"], "ephemeral", "{api}");
        let seen =
            json!([body["thinking"]["type"], body["output_config"]["effort"], body["max_tokens"]]);
        assert_eq!(seen, json!(["adaptive", "high", 128_000]), "{api}");
    }

    // The refusal reaches tellin in LiteLLM's wrapping.
    converse(&proxy.user("gpt-6.2-sol", "responses"), &gpt, true);
    let last = gpt.requests().pop().unwrap();
    assert!(last.holds("I should look") && last.json()["reasoning"] == json!({ "effort": "high" }));

    // So does an overflow, after which the session is compacted and goes on.
    let home = proxy.user("open-model", "chat");
    converse(&home, &open, true);
    open.respond_with(|_| say("The user had the notes compared. Nothing is left to do."));
    let mut prompts =
        (0..8).map(|_| run(&home, &["-c", "--json", "-p", &"Go on. ".repeat(1000)]).ok());
    assert!(
        prompts.any(|events| events.contains("context full") && events.contains("compact/summary"))
    );
}
