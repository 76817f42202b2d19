//! Drives the real binary against a real model: SmolLM2 under llama.cpp and Ollama, on loopback.

mod servers;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tellin_testkit::Home;

use self::servers::{Kind, Server, WINDOW};
use crate::toolchain::{cargo, run};

const SECRET: &str = "periwinkle";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The servers to test.
    #[arg(long, default_values = ["llamacpp", "ollama"])]
    server: Vec<Kind>,
    /// The protocols to test on llama.cpp.
    #[arg(long, default_values = ["chat", "responses", "anthropic"])]
    api: Vec<String>,
    /// Test this binary in place of a fresh build.
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Only start the first server, for use by hand, until Enter is pressed.
    #[arg(long)]
    serve: bool,
    /// The server's threads. By default half of the cores, since on a busy machine they spin.
    #[arg(long)]
    threads: Option<usize>,
}

pub(crate) fn test(args: &Args) -> Result<()> {
    let folder = crate::root().join("target/real-model");
    let threads = args.threads.unwrap_or(std::thread::available_parallelism()?.get().div_ceil(2));
    if let Some(&kind) = args.server.first().filter(|_| args.serve) {
        let server = Server::start(kind, &folder, threads)?;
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
    // One folder means one system prompt, which a server then reads only once.
    let mut home = Home::new();
    for &kind in &args.server {
        let server = Server::start(kind, &folder, threads)?;
        let url = server.url();
        let ways: Vec<(&str, Vec<&str>)> = match kind {
            Kind::Llamacpp => args
                .api
                .iter()
                .map(|api| (&**api, vec!["--base-url", &url, "--api", api]))
                .collect(),
            Kind::Ollama => {
                home.set("OLLAMA_HOST", server.address());
                vec![("ollama", vec!["--model", "ollama"])]
            }
        };
        for (name, flags) in ways {
            let started = Instant::now();
            journey(&home, &binary, name, &flags).with_context(|| format!("{name} failed"))?;
            println!("{name}: passed in {:.0?}\n", started.elapsed());
        }
    }
    Ok(())
}

/// A tool-using turn, another turn, `/compact`, and a question after that, each in a process of
/// its own that resumes the session.
fn journey(home: &Home, binary: &Path, name: &str, flags: &[&str]) -> Result<()> {
    // On one line, so that however little the model reads, there is enough for a summary to shorten.
    let filler = " The tide comes in and the tide goes out, twice in every day.".repeat(10);
    let file = home.write("notes.txt", format!("The secret word is {SECRET}.{filler}\n"));
    let enter = |resume: bool, line: &str| -> Result<Vec<Value>> {
        println!("{name}> {line}");
        let mut command = home.command(binary);
        command.args(flags).args(["--mode", "read-only", "--max-steps", "2"]);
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
        of_kind(&events, "model/select").any(|model| model["window"] == WINDOW),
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
