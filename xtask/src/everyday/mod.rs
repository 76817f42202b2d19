//! Runs everyday commands through the real binary, as a plain user at default settings.

mod install;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tellin_testkit::{Home, ModelServer, Reply};

use crate::root;
use crate::toolchain::{cargo, run};

const COMMANDS: &str = include_str!("commands.sh");
const NOBODY: u32 = 65534;
/// The kernel's own Landlock, and the oldest that is supported.
const ABIS: [Option<&str>; 2] = [None, Some("3")];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the commands whose tools are quick to install.
    #[arg(long)]
    cheap: bool,
    /// The binary to try, instead of a debug build.
    #[arg(long)]
    tellin: Option<PathBuf>,
    /// Where to put the home folder and the project.
    #[arg(long, default_value = "/var/tmp")]
    under: PathBuf,
    /// Only the commands whose names hold this.
    filter: Option<String>,
}

struct Case {
    name: &'static str,
    is_cheap: bool,
    /// It writes outside the workspace, so the sandbox must refuse it.
    is_refused: bool,
    script: &'static str,
}

/// What every script starts with, and the cases.
fn cases() -> (&'static str, Vec<Case>) {
    let mut parts = COMMANDS.split("\n## ");
    let prelude = parts.next().unwrap_or_default();
    let cases = parts.map(|part| {
        let (title, script) = part.split_once('\n').unwrap_or((part, ""));
        let (name, marks) = title.split_once(" [").unwrap_or((title, ""));
        Case {
            name,
            is_cheap: marks.contains("cheap"),
            is_refused: marks.contains("refused"),
            script,
        }
    });
    (prelude, cases.collect())
}

pub(crate) fn test(args: &Args) -> Result<()> {
    let (prelude, mut cases) = cases();
    cases.retain(|case| case.is_cheap || !args.cheap);
    cases.retain(|case| case.name.contains(args.filter.as_deref().unwrap_or_default()));
    let tools = install::tools(cases.iter().any(|case| !case.is_cheap))?;
    let tellin = match &args.tellin {
        Some(tellin) => tellin.clone(),
        None => {
            // This reuses what `cargo test --workspace` built.
            run(cargo().args(["test", "--workspace", "--test", "journeys", "--no-run"]))?;
            let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
            root().join(target).join("debug/tellin")
        }
    };

    let mut surprises = 0;
    for abi in ABIS {
        let mut home = Home::under(&args.under);
        home.set("PATH", install::path(&tools)).set("TOOLS", &tools);
        home.set("TELLIN_LANDLOCK_ABI", abi.unwrap_or_default());
        let results = results(&home, &tellin, prelude, &cases)?;
        let mut worked = 0;
        for (case, result) in cases.iter().zip(&results) {
            let text = result["content"][0]["text"].as_str().unwrap_or_default();
            // A command can succeed without a connection that would have asked in the terminal.
            let works = result["status"] == "exit 0" && !text.contains("The sandbox denied this");
            worked += usize::from(works);
            if works == case.is_refused || !works && !text.contains("Permission denied") {
                surprises += 1;
                println!("WRONG: {}\n{text}\n", case.name);
            } else if !works {
                println!("refused, as it should be: {}", case.name);
            }
        }
        let abi = abi.map_or("this kernel's Landlock".into(), |abi| format!("Landlock ABI {abi}"));
        println!("{worked} of {} work with no question under {abi}", cases.len());
    }
    ensure!(surprises == 0, "{surprises} results are wrong");
    Ok(())
}

/// One headless run, in which whatever would ask fails. The model makes one call for each case.
fn results(home: &Home, tellin: &Path, prelude: &str, cases: &[Case]) -> Result<Vec<Value>> {
    let calls = cases.iter().enumerate().map(|(number, case)| {
        let command = format!("{prelude}\nmkdir {number}; cd {number}\n{}", case.script);
        Reply::new().call("bash", json!({ "command": command, "timeout": 900 }))
    });
    let server = ModelServer::start(calls.chain([Reply::new().text("Done")]));
    home.configure(&server.config());
    let user = home.user();
    fs::write(user.join(".gitconfig"), "[user]\nname = Ann\nemail = ann@example.com\n")?;
    let npmrc = "@work:registry=https://npm.example.com/\n//npm.example.com/:_authToken=made-up\n";
    fs::write(user.join(".npmrc"), npmrc)?;
    run(home.command("git").args(["init", "--quiet"]))?;
    run(home.command("git").args(["commit", "--quiet", "--allow-empty", "--message", "First"]))?;

    // Another user may not be able to enter the checkout.
    home.empty_cache();
    let copy = user.join("tellin");
    fs::copy(tellin, &copy).with_context(|| format!("Cannot copy {}", tellin.display()))?;
    let mut command = home.command(copy);
    if install::is_root() {
        let everything = user.parent().unwrap_or(&user);
        run(Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(everything))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = command.args(["-p", "go", "--json"]).stdin(Stdio::null()).output()?;
    let events =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let results = events.filter(|event| event["type"] == "tool/result");
    let results: Vec<_> = results.map(|mut event| event["data"].take()).collect();
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        results.len() == cases.len(),
        "tellin stopped after {} commands: {said}",
        results.len()
    );
    Ok(results)
}
