//! How to install, configure and start each agent.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tellin_testkit::{Home, Reply};

use crate::toolchain;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Kind {
    Tellin,
    Codex,
    Pi,
    Jcode,
    Crush,
}

#[derive(Clone)]
pub(super) struct Agent {
    kind: Kind,
    /// The program, and the script if that is Node.
    pub start: Vec<OsString>,
    /// The arguments of any start on a terminal.
    pub interactive: &'static [&'static str],
    /// The arguments before a headless prompt.
    pub headless: &'static [&'static str],
    /// The arguments that open the latest session.
    pub resume: &'static [&'static str],
    /// The tool that runs a command, and its parameter.
    pub shell: (&'static str, &'static str),
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        ["tellin", "codex", "pi", "jcode", "crush"][self as usize]
    }

    /// The two light peers do not finish the long stream, and cannot reopen a headless session.
    /// They speak Chat Completions here, and the bill is of Responses. A floor uses no agent.
    pub(super) fn runs(self, workload: &str) -> bool {
        match workload {
            "stream" | "resume" | "cost" => !matches!(self, Kind::Jcode | Kind::Crush),
            "keys-floor" | "step-floor" => self == Kind::Tellin,
            _ => true,
        }
    }

    /// Installs a peer that is missing, and returns the agent's name and version.
    pub(super) fn install(self, peers: &Path) -> Result<String> {
        let (title, package) = match self {
            Kind::Tellin => return Ok("tellin".into()),
            Kind::Codex => ("Codex", "@openai/codex"),
            Kind::Pi => ("pi", "@earendil-works/pi-coding-agent"),
            Kind::Jcode => ("jcode", "@1jehuang/jcode-linux-x64"),
            Kind::Crush => return install_crush(&peers.join(self.name())),
        };
        let folder = peers.join(self.name());
        let manifest = folder.join("node_modules").join(package).join("package.json");
        if !manifest.exists() {
            // Without the tag, npm picks an old release if the machine's Node is old.
            let mut npm = Command::new("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
            toolchain::run(
                npm.arg(folder).arg(format!("{package}@latest")).stdout(std::io::stderr()),
            )?;
        }
        let manifest: serde_json::Value = fs::read_to_string(manifest)?.parse()?;
        Ok(format!("{title} {}", manifest["version"].as_str().unwrap_or_default()))
    }
}

impl Agent {
    pub(super) fn find(kind: Kind, tellin: &Path, peers: &Path) -> Result<Self> {
        let modules = peers.join(kind.name()).join("node_modules");
        let mut agent = Agent {
            kind,
            start: vec![tellin.into()],
            interactive: &[],
            headless: &["-p"],
            resume: &["--continue"],
            shell: ("bash", "command"),
        };
        match kind {
            Kind::Tellin => {}
            // The native program, without the Node script that npm puts in front of it.
            Kind::Codex => {
                let vendor = entry(&modules.join("@openai"), "codex-linux")?.join("vendor");
                agent.start = vec![entry(&vendor, "")?.join("bin/codex").into()];
                agent.headless = &["exec", "--skip-git-repo-check"];
                agent.resume = &["resume", "--last", "--include-non-interactive"];
                agent.shell = ("exec_command", "cmd");
            }
            Kind::Pi => {
                let path = std::env::var_os("PATH").unwrap_or_default();
                let folders =
                    [peers.join("node/bin")].into_iter().chain(std::env::split_paths(&path));
                let node = folders.map(|folder| folder.join("node")).find(|node| node.exists());
                let node = node.context("pi needs Node. Install a current release")?;
                agent.start = vec![node.into(), modules.join(".bin/pi").canonicalize()?.into()];
            }
            Kind::Jcode => {
                let folder = modules.join("@1jehuang/jcode-linux-x64/bin");
                agent.start = vec![entry(&folder, "jcode-")?.into()];
                let flags = ["--no-update", "--no-selfdev", "--provider-profile", "local"];
                agent.start.extend(flags.map(OsString::from));
                agent.headless = &["run"];
            }
            Kind::Crush => {
                agent.start = vec![peers.join("crush/bin/crush").into()];
                agent.interactive = &["--yolo"];
                agent.headless = &["run", "--quiet"];
            }
        }
        Ok(agent)
    }

    /// Points the agent at `url`, with all that calls home turned off. The peers run commands
    /// unconfined. tellin keeps its sandbox and bundled plugins.
    pub(super) fn configure(&self, home: &mut Home, url: &str, window: u64) {
        home.set("BENCH_KEY", "dummy").set("SHELL", "/bin/bash");
        match self.kind {
            Kind::Tellin => home.configure(&format!(
                "model = 'local/mock'\n[providers.local]\nbase_url = '{url}'\napi = 'responses'\n\
                 api_key_env = 'BENCH_KEY'\ncontext_window = {window}\n"
            )),
            Kind::Codex => {
                let project = home.project();
                let config = format!(
                    include_str!("codex.toml"),
                    url = url,
                    window = window,
                    project = project.display()
                );
                home.write(home.user().join(".codex/config.toml"), config);
            }
            Kind::Pi => {
                let models = json!({ "providers": { "local": {
                    "baseUrl": url, "api": "openai-responses", "apiKey": "$BENCH_KEY",
                    "models": [{ "id": "mock", "reasoning": true, "contextWindow": window }],
                }}});
                let settings = json!({
                    "defaultProvider": "local", "defaultModel": "mock", "enableAnalytics": false,
                    "cacheWarming": "off",
                });
                home.write(home.user().join(".pi/agent/models.json"), models.to_string());
                home.write(home.user().join(".pi/agent/settings.json"), settings.to_string());
                home.set("PI_OFFLINE", "1").set("PI_SKIP_VERSION_CHECK", "1");
            }
            Kind::Jcode => {
                let config = format!(include_str!("jcode.toml"), url = url, window = window);
                home.write(home.user().join(".jcode/config.toml"), config);
                home.write(home.user().join(".jcode/setup_hints.json"), r#"{"launch_count":50}"#);
                for off in ["NO_TELEMETRY", "NO_AUTO_UPDATE", "NO_BROWSER", "DISABLE_POWER_INHIBIT"]
                {
                    home.set(&format!("JCODE_{off}"), "1");
                }
                let sockets = home.user().join(".jcode");
                home.set("DO_NOT_TRACK", "1").set("XDG_RUNTIME_DIR", &*sockets.to_string_lossy());
            }
            Kind::Crush => {
                let model = json!({ "provider": "local", "model": "mock" });
                let config = json!({
                    "providers": { "local": {
                        "type": "openai-compat", "base_url": url, "api_key": "$BENCH_KEY",
                        "models": [{
                            "id": "mock", "name": "mock", "context_window": window,
                            "default_max_tokens": 100_000,
                        }],
                    }},
                    "models": { "large": model, "small": model },
                    "options": {
                        "disable_metrics": true, "disable_provider_auto_update": true,
                        "disable_default_providers": true,
                    },
                });
                home.write(home.user().join(".config/crush/crush.json"), config.to_string());
                home.write(home.project().join(".crush/init"), "");
                home.set("DO_NOT_TRACK", "1");
            }
        }
    }

    /// What a request holds if it offers the shell tool.
    pub(super) fn offer_of_shell(&self) -> String {
        format!(r#""name":"{}""#, self.shell.0)
    }

    /// A reply that has the agent run `command`.
    pub(super) fn run(&self, command: &str) -> Reply {
        let mut input = json!({ self.shell.1: command });
        match self.kind {
            Kind::Jcode => input["intent"] = "Run".into(),
            Kind::Crush => input["description"] = "Run".into(),
            _ => {}
        }
        Reply::new().call(self.shell.0, input)
    }
}

fn install_crush(prefix: &Path) -> Result<String> {
    if !prefix.join("bin/crush").exists() {
        toolchain::conda_install(prefix, &["crush"]).context("crush needs micromamba")?;
    }
    let record = entry(&prefix.join("conda-meta"), "crush-")?;
    let record: serde_json::Value = fs::read_to_string(record)?.parse()?;
    Ok(format!("crush {}", record["version"].as_str().unwrap_or_default()))
}

fn entry(folder: &Path, start: &str) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let found = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(start));
    Ok(found.with_context(|| format!("{} is incomplete. Delete it", folder.display()))?.path())
}
