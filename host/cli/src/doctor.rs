//! `tellin doctor`: what is in force and where it comes from, and each fault with its fix.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Context;
use tellin_sandbox::Sandbox;
use toml::{Table, Value};

use crate::output;
use tellin_app::AgentOptions;
use tellin_app::Folders;
use tellin_app::Survey;
use tellin_app::Trust;
use tellin_app::{Launch, with_runtime};

/// Tables whose values may be credentials.
const HIDDEN: [&str; 7] =
    [".api_key_command", ".client_secret", ".env.", ".headers.", ".settings.", ".args", ".url"];

#[derive(Default)]
struct Report {
    lines: Vec<String>,
    faults: usize,
}

impl Report {
    fn section(&mut self, title: &str) {
        self.lines.push(format!("\n{title}"));
    }

    fn note(&mut self, text: impl AsRef<str>) {
        self.lines.extend(text.as_ref().lines().map(|line| format!("  {line}")));
    }

    fn fault(&mut self, text: impl std::fmt::Display) {
        self.faults += 1;
        self.note(format!("FAULT: {text:#}"));
    }
}

pub(crate) fn run(options: &AgentOptions) -> anyhow::Result<ExitCode> {
    let folders = Folders::find()?;
    let mut report = Report::default();
    report.lines.push(format!("tellin {}", env!("CARGO_PKG_VERSION")));
    report.section("Folders");
    for (name, folder) in
        [("settings", &folders.config), ("data", &folders.data), ("cache", &folders.cache)]
    {
        report.note(format!("{name:9} {}", folder.display()));
    }
    report.section("Settings");
    with_runtime(|runtime| {
        match Launch::read::<tellin_tui::Settings>(folders, options) {
            Ok(launch) => runtime.block_on(examine(&launch, &mut report)),
            Err(error) => report.fault(error),
        }
        terminal(&mut report);
        report.lines.push(match report.faults {
            0 => "\nNo faults.".into(),
            1 => "\n1 fault.".into(),
            count => format!("\n{count} faults."),
        });
        output::print(report.lines.join("\n"))?;
        Ok(if report.faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

async fn examine(launch: &Launch, report: &mut Report) {
    let Launch { folders, settings, .. } = launch;
    settings_in_force(launch, report);

    report.section("Provider");
    if let Err(error) = provider(launch, report).await {
        report.fault(error);
    }

    report.section("Sandbox");
    let sandbox =
        Sandbox::new(&folders.workspace, settings.sandbox.clone(), folders.protected(Vec::new()));
    report.note(format!("mode {}", launch.options.mode.unwrap_or(settings.mode).name()));
    match sandbox.state() {
        state if state.is_active() || !settings.sandbox.enabled => report.note(state.to_string()),
        state => report.fault(format!(
            "{state}. Every command will ask. A recent Linux kernel with Landlock confines them."
        )),
    }

    let policy = sandbox.policy();
    for folder in policy.writable.iter().filter(|folder| policy.is_withheld(folder)) {
        report.note(format!(
            "commands cannot write to {}, which is your home folder, / or protected",
            folder.display()
        ));
    }

    report.section("Plugins");
    plugins(&launch.plugin_options(), report).await;

    let packs = tellin_plugin::packs(&launch.plugin_options());
    let found = Survey::of(launch, packs.clone(), &sandbox);
    report.section("Instructions");
    report.note(if found.instructions.is_empty() {
        "none".into()
    } else {
        found.instructions.join("\n")
    });

    report.section("Commands, skills, agents and MCP servers");
    let tellin_app::McpServers { servers, faults, mut unused } = launch.mcp_servers(&packs);
    report.note(found.library.join("\n"));
    servers
        .keys()
        .for_each(|name| report.note(format!("MCP server {name} (not started here: see /mcp)")));
    if found.library.is_empty() && servers.is_empty() {
        report.note("none");
    }
    found.faults.iter().chain(&faults).for_each(|fault| report.fault(fault));

    unused.extend(tellin_app::packs::unused(folders, &packs));
    let claude = launch.claude.findings(&packs, &sandbox);
    if !claude.in_force.is_empty() || !claude.faults.is_empty() {
        report.section("Rules and hooks");
        claude.in_force.iter().for_each(|line| report.note(line));
        claude.faults.iter().for_each(|fault| report.fault(fault));
    }

    unused.extend(claude.unused);
    unused.extend(found.unused);
    if !unused.is_empty() {
        report.section("Found and not used");
        unused.iter().for_each(|one| report.note(one.to_string()));
    }
}

fn settings_in_force(launch: &Launch, report: &mut Report) {
    let mut in_force = BTreeMap::new();
    for (path, table) in &launch.settings.sources {
        for (key, value) in flatten("", table) {
            let value = if HIDDEN.iter().any(|part| key.contains(part)) {
                "(hidden)".into()
            } else {
                value
            };
            in_force
                .insert(key.clone(), vec![format!("{key} = {value}"), launch.folders.short(path)]);
        }
    }
    report.note(output::table(in_force.values()));
    report.note(if in_force.is_empty() {
        "All are at their defaults."
    } else {
        "The rest are at their defaults."
    });
    if let Some(files) =
        launch.project.file_names().filter(|_| launch.project.trust != Trust::Trusted)
    {
        report.note(format!("Not in use until you trust it with /trust: this project's {files}."));
    }
}

fn flatten(prefix: &str, table: &Table) -> Vec<(String, String)> {
    let entries = table.iter().flat_map(|(key, value)| match value {
        Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner),
        value => vec![(format!("{prefix}{key}"), value.to_string())],
    });
    entries.collect()
}

async fn provider(launch: &Launch, report: &mut Report) -> anyhow::Result<()> {
    let Some(model) = launch.model()? else {
        anyhow::bail!(
            "No model is set. Put a provider's key in the environment, or run `tellin` to choose one."
        );
    };
    let name = model.info().name;
    if !model.info().scripted && launch.providers.needs_plugin(&name) {
        report.note(format!(
            "{name}: a plugin must offer its provider, so only a prompt can check it."
        ));
        return Ok(());
    }
    model.discover().await;
    let info = model.info();
    report.note(match info.window {
        Some(window) => format!("{}, with a window of {window} tokens", info.name),
        None => {
            format!("{}, with an unknown window: set context_window to compact in time", info.name)
        }
    });
    if !info.scripted {
        let provider = info.name.split('/').next().unwrap_or_default();
        let offered = launch.providers.list_if_offered(provider).await;
        let Some(offered) = offered.context("The server gave no list of its models")? else {
            report.note(
                "The server has no list of models at this address, so only a prompt can check it.",
            );
            return Ok(());
        };
        let listed =
            if offered.contains(&info.name) { "including this one" } else { "but not this one" };
        report.note(format!("The server answers, and lists {} model(s), {listed}.", offered.len()));
    }
    Ok(())
}

async fn plugins(options: &tellin_plugin::Options, report: &mut Report) {
    let (listings, problems) =
        tellin_plugin::list(options).unwrap_or_else(|error| (Vec::new(), vec![error]));
    for listing in listings {
        let name = &listing.found.name;
        let is_bundled = listing.found.origin == tellin_plugin::Origin::Bundled;
        if listing.state == "disabled" || is_bundled && listing.state == "enabled" {
            report.note(format!("{name}: {}", listing.state));
            continue;
        }
        match tellin_plugin::awaiting_approval(options, name).await {
            Ok(None) => report.note(format!("{name}: {}", listing.state)),
            Ok(Some(_)) => report.note(format!(
                "{name}: off until you approve it, with `tellin plugin enable {name}`"
            )),
            Err(error) => report.fault(error),
        }
    }
    problems.iter().for_each(|problem| report.fault(problem));
}

fn terminal(report: &mut Report) {
    report.section("Terminal");
    for name in ["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR"] {
        std::env::var(name).iter().for_each(|value| report.note(format!("{name}={value}")));
    }
    match tellin_tui::check_terminal() {
        Ok(()) => report.note("The interface can be drawn here."),
        Err(error) if io::stdout().is_terminal() && io::stdin().is_terminal() => {
            report.fault(error)
        }
        Err(_) => report.note("Not checked: this output is not a terminal."),
    }
}
