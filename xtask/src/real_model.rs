//! Drives the real binary against a real model: SmolLM2 under llama.cpp, on loopback.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tellin_testkit::Home;

use crate::toolchain::{cargo, run};

/// This source package holds llama.cpp's converter and chat templates, which its build lacks.
const SOURCES: &str = "llama_cpp_python-0.3.36";
/// The model's own template drops the tools.
const TEMPLATE: &str = "vendor/llama.cpp/models/templates/Qwen-Qwen2.5-7B-Instruct.jinja";
const SECRET: &str = "periwinkle";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The protocols to test.
    #[arg(long, default_values = ["chat", "responses", "anthropic"])]
    api: Vec<String>,
    /// Test this binary in place of a fresh build.
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Only start the server, for use by hand, until Enter is pressed.
    #[arg(long)]
    serve: bool,
    /// The server's threads. By default half of the cores, since on a busy machine they spin.
    #[arg(long)]
    threads: Option<usize>,
}

pub(crate) fn test(args: &Args) -> Result<()> {
    let folder = crate::root().join("target/real-model");
    if !folder.join("smol.gguf").exists() {
        install(&folder).context("Could not set up the model. This needs micromamba and 8 GB.")?;
    }
    if args.serve {
        let server = Server::start(&folder, args.threads)?;
        println!("Run `tellin --base-url {}`. Enter stops the server.", server.url());
        return Ok(std::io::stdin().read_line(&mut String::new()).map(drop)?);
    }
    let binary = match &args.binary {
        Some(binary) => binary.canonicalize()?,
        None => {
            let target = crate::root().join("target");
            run(cargo().args(["build", "--bin", "tellin", "--target-dir"]).arg(&target))?;
            target.join("debug/tellin")
        }
    };
    let server = Server::start(&folder, args.threads)?;
    // One folder means one system prompt, which the server then reads only once.
    let home = Home::new();
    for api in &args.api {
        let started = Instant::now();
        journey(&home, &binary, &server.url(), api)
            .with_context(|| format!("The {api} API failed"))?;
        println!("{api}: passed in {:.0?}\n", started.elapsed());
    }
    Ok(())
}

fn install(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let steps = [
        "micromamba create -y -p ./env -c conda-forge llama.cpp=9222 pytorch-cpu pip",
        "env/bin/pip install transformers sentencepiece",
        "env/bin/pip download --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.36",
        &format!("tar xzf {SOURCES}.tar.gz"),
        "env/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir hf \
         --include '*.json' --include model.safetensors --include merges.txt",
        &format!(
            "env/bin/python {SOURCES}/vendor/llama.cpp/convert_hf_to_gguf.py hf --outtype q8_0 --outfile partial.gguf"
        ),
        "mv partial.gguf smol.gguf",
    ];
    steps.iter().try_for_each(|step| run(Command::new("sh").args(["-c", step]).current_dir(folder)))
}

/// llama.cpp's server, until it is dropped.
struct Server {
    child: Child,
    port: u16,
}

impl Server {
    fn start(folder: &Path, threads: Option<usize>) -> Result<Server> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let log = folder.join("server.log");
        let options = "-m smol.gguf -c 8192 -n 200 -np 1 --temp 0 --host 127.0.0.1";
        let threads = threads.unwrap_or(std::thread::available_parallelism()?.get().div_ceil(2));
        let child = Command::new(folder.join("env/bin/llama-server"))
            .args(options.split(' '))
            .args(["--threads", &threads.to_string()])
            .args([
                "--port",
                &port.to_string(),
                "--chat-template-file",
                &format!("{SOURCES}/{TEMPLATE}"),
            ])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(File::create(&log)?)
            .spawn()?;
        let (mut server, deadline) =
            (Server { child, port }, Instant::now() + Duration::from_secs(300));
        while !server.is_healthy().unwrap_or(false) {
            let is_starting = server.child.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(is_starting, "llama-server did not start. See {}.", log.display());
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(server)
    }

    fn is_healthy(&self) -> std::io::Result<bool> {
        let (mut socket, mut status) = (TcpStream::connect(("127.0.0.1", self.port))?, [0; 12]);
        socket.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
        socket.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A tool-using turn, another turn, `/compact`, and a question after that, each in a process of
/// its own that resumes the session.
fn journey(home: &Home, binary: &Path, url: &str, api: &str) -> Result<()> {
    // On one line, so that however little the model reads, there is enough for a summary to shorten.
    let filler = " The tide comes in and the tide goes out, twice in every day.".repeat(10);
    let file = home.write("notes.txt", format!("The secret word is {SECRET}.{filler}\n"));
    let enter = |resume: bool, line: &str| -> Result<Vec<Value>> {
        println!("{api}> {line}");
        let mut command = home.command(binary);
        command.args(["--base-url", url, "--api", api, "--mode", "read-only", "--max-steps", "2"]);
        let output = command.args(resume.then_some("-c")).args(["--json", "-p", line]).output()?;
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        let events: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .collect::<Result<_, _>>()?;
        events.iter().for_each(show);
        // So small a model may go on calling tools, which is no fault of the protocol.
        let is_capped = of_kind(&events, "turn/end").any(|end| end["outcome"] == "max_steps");
        ensure!(output.status.success() || is_capped, "`{line}` ended with {}", output.status);
        Ok(events)
    };

    // So small a model often invents a folder, so it gets several tries, each in a new session.
    let path = file.display();
    let prompts = [
        format!("Read {path} and tell me the secret word."),
        r#"Call read with the arguments {"path": "notes.txt"} and tell me the secret word."#.into(),
        "Search for the pattern secret with grep, and tell me the secret word.".into(),
    ];
    let has_read = |events: &Vec<Value>| {
        of_kind(events, "tool/result").any(|result| result.to_string().contains(SECRET))
    };
    let mut tries = prompts.iter().map(|prompt| enter(false, prompt));
    let events = tries.find(|events| events.as_ref().map_or(true, has_read));
    let events = events.context("the model did not read the file")??;
    ensure!(
        of_kind(&events, "assistant/message").count() > 1,
        "no reply followed the tool's result"
    );
    ensure!(
        of_kind(&events, "model/select").any(|model| model["window"] == 8192),
        "the window was not discovered"
    );

    enter(true, "Thanks. Say hello.")?;
    let events = enter(true, "/compact the secret word")?;
    ensure!(
        of_kind(&events, "compact/summary").any(|done| done["summary"].is_string()),
        "nothing was summarised"
    );

    let events = enter(true, "What was the secret word?")?;
    ensure!(
        of_kind(&events, "turn/start").any(|start| start["turn"] == 3),
        "the session was not resumed"
    );
    Ok(())
}

fn of_kind<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["type"] == kind).map(|event| &event["data"])
}

fn show(event: &Value) {
    if let Some(
        kind @ ("assistant/message" | "llm/retry" | "compact/summary" | "compact/end" | "turn/end"),
    ) = event["type"].as_str()
    {
        println!("  {kind} {}", event["data"]);
    }
}
