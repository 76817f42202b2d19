//! Prints the plugin host's figures:
//! `cargo test --release -p tellin-plugin --test host -- --ignored --nocapture figures`

use std::time::{Duration, Instant};

use serde_json::json;
use tellin_events::{Event, Outcome, StepEnd};

use crate::rig::{Rig, Setup, script};

const ROUNDS: usize = 31;
const EVENTS: u32 = 100_000;
const CALLS: u32 = 2000;

const RUST_PLUGIN: &[u8] = include_bytes!("../../dist/todo.wasm");
const RUST_SUBSCRIBER: &[u8] = crate::rig::FROZEN;

fn typescript(number: usize) -> String {
    let body = format!(
        "let seen: number = 0; t.on('step/end', () => seen++); command('c{number}', () => `${{seen}}`);
        t.tool('t{number}', {{ description: '' }}, () => 'done');"
    );
    script("", &body)
}

fn only(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Setup {
    let mut setup = Setup::new();
    setup.options.only_paths = true;
    for (file, content) in files {
        setup.options.grant.push(file.split('.').next().unwrap().into());
        setup.options.paths.push(setup.write(&format!("own/{file}"), content));
    }
    setup
}

/// The median time from starting the host until every plugin has started, with a warm cache.
async fn load_time(setup: &Setup) -> Duration {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let rig = setup.run().await;
        times.push(rig.started.elapsed());
        rig.exit().await;
    }
    times.sort();
    times[ROUNDS / 2]
}

async fn event_time(rig: &Rig) -> Duration {
    let step = |step| StepEnd { turn: 1, step, outcome: Outcome::Completed }.into();
    let events: Vec<_> =
        (0..EVENTS).map(|n| Event { seq: n.into(), time: 0, body: step(n) }).collect();
    let start = Instant::now();
    rig.plugins.deliver(&rig.session(), &events).await;
    start.elapsed() / EVENTS
}

/// The whole path: the schema, the call and its two records in the log.
async fn call_time(rig: &Rig, name: &str) -> Duration {
    let (agent, name) = (rig.session(), name.to_owned());
    // On a worker, where the agent's turn runs.
    let calls = tokio::spawn(async move {
        let start = Instant::now();
        for _ in 0..CALLS {
            agent.call_tool(&name, json!({})).await;
        }
        start.elapsed() / CALLS
    });
    calls.await.unwrap()
}

/// A plugin that imports all of a 1 MB dependency: 100 ES modules, and 100 that CommonJS requires.
fn megabyte_package() -> Setup {
    let mut setup = only([]);
    let mut imports = String::from("export { default } from './index.cjs';\n");
    let mut requires = String::new();
    for module in 0..200 {
        let (ending, head) =
            if module % 2 == 0 { ("mjs", "export const ") } else { ("cjs", "exports.") };
        let function = |n| {
            format!(
                "/** Describes the entries of kind {n} that are over a limit. */\n\
                 {head}f{n} = (entries, limit = {module}) => {{\n\
                 const over = entries.filter((entry) => entry.kind === {n} && entry.size > limit);\n\
                 return over.length ? `${{over.length}} of ${{entries.length}}` : 'none';\n}};\n"
            )
        };
        let name = format!("m{module}.{ending}");
        setup.write(
            &format!("own/p/node_modules/big/{name}"),
            String::from_iter((0..20).map(function)),
        );
        match ending {
            "mjs" => imports += &format!("export * as m{module} from './{name}';\n"),
            _ => requires += &format!("exports.m{module} = require('./{name}');\n"),
        }
    }
    setup.write("own/p/node_modules/big/index.mjs", imports);
    setup.write("own/p/node_modules/big/index.cjs", requires);
    setup.write("own/p/package.json", r#"{"dependencies": {"big": "1"}}"#);
    setup.write("own/p/index.ts", format!("import 'big';\n{}", typescript(0)));
    setup.options.paths.push(setup.path("own/p"));
    setup.options.grant.push("p".into());
    setup
}

/// From an empty cache, and a process that has compiled nothing, to a command's answer.
async fn first_answer_time() -> Duration {
    let mut setup = only([("p.ts".into(), typescript(0).into())]);
    setup.options.folders.cache = setup.path("empty");
    let rig = setup.launch();
    rig.command("/c0").await.unwrap();
    rig.started.elapsed()
}

/// How a lexer such as marked's works: it tries each anchored rule on the rest of its input.
async fn lexing_time() -> Duration {
    let lexer = r"let rest = 'word, '.repeat(25000);
        while (rest) rest = rest.slice((/^#+ /.exec(rest) ?? /^\W+|^\w+/.exec(rest))[0].length);";
    let source = script("cpuMs: 600000", &format!("command('lex', () => {{ {lexer} }});"));
    let rig = only([("p.ts".into(), source.into())]).run().await;
    let start = Instant::now();
    rig.command("/lex").await.unwrap();
    start.elapsed()
}

fn resident_mb() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a measurement, for a release build on a quiet machine"]
async fn figures() {
    println!("The first script ever answers {:.2?}", first_answer_time().await);

    // The first run compiles, and pages in the host's own code.
    let fifty = only((0..50).map(|n| (format!("p{n}.ts"), typescript(n).into())));
    fifty.run().await.exit().await;
    let before = resident_mb();
    let fifty = fifty.run().await;
    println!("50 TypeScript plugins add     {:.1} MB", resident_mb() - before);
    fifty.exit().await;

    let rust = only([("p.wasm".into(), RUST_PLUGIN.into())]);
    let script = only([("p.ts".into(), typescript(0).into())]);
    println!("Load a cached Rust plugin     {:.2?}", load_time(&rust).await);
    println!("Load a TypeScript plugin      {:.2?}", load_time(&script).await);
    let package = megabyte_package();
    package.run().await.command("/c0").await.unwrap();
    println!("Load a 1 MB package           {:.2?}", load_time(&package).await);
    let bundled = load_time(&Setup::new()).await;
    println!("Load the bundled ones         {bundled:.2?}");
    let dormant = [
        "ask", "btw", "compact", "context", "export", "fetch", "init", "review", "script", "task",
        "todo",
    ];
    let disable = |setup: Setup, name| setup.with_settings(name, json!({"enabled": false}));
    let without = load_time(&dormant.into_iter().fold(Setup::new(), disable)).await;
    println!(
        "A dormant one adds            {:.2?}",
        bundled.saturating_sub(without) / dormant.len() as u32
    );

    let (script, subscriber) =
        (script.run().await, only([("p.wasm".into(), RUST_SUBSCRIBER.into())]).run().await);
    println!("An event, to Rust             {:.2?}", event_time(&subscriber).await);
    println!("An event, to TypeScript       {:.2?}", event_time(&script).await);
    println!("A TypeScript tool call        {:.2?}", call_time(&script, "t0").await);
    println!("Lex 150 KB with patterns      {:.2?}", lexing_time().await);
}
