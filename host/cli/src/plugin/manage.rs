//! Inspecting, installing, updating, listing, removing, enabling and disabling plugins.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Error, Result, bail};
use tellin_plugin::{
    Candidate, Decision, Grant, Holding, Inspection, Listing, Marketplace, Options, Origin,
};

use super::marketplace;
use crate::output::{print, table, warn};
use tellin_app::AgentOptions;
use tellin_app::Folders;
use tellin_app::{Launch, with_runtime};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print a plugin's commands, tools, subscriptions and permissions, granting it nothing
    Inspect {
        /// A plugin's name, @MARKETPLACE, or a source as for install
        plugin: String,
    },
    /// Show a plugin's permissions, ask, then install or upgrade it, pinned by its digest. Given
    /// a marketplace, add it and list its plugins
    Install {
        /// A path, an HTTPS URL, GIT[#REF][:FOLDER], npm:NAME[@VERSION] or NAME@MARKETPLACE
        source: String,
        /// Install it under this name
        #[arg(long)]
        name: Option<String>,
        /// Grant its permissions without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Fetch marketplaces and installed plugins again from their sources, show what changed, and ask
    Update {
        /// Only this plugin, or @MARKETPLACE
        name: Option<String>,
        /// Update without asking. A plugin that wants more permissions must also be named
        #[arg(short, long)]
        yes: bool,
    },
    /// List the bundled, user and project plugins, and the marketplaces
    List,
    /// Remove a plugin from your folder, with its grant, state and data, or forget a marketplace
    Remove {
        /// As `tellin plugin list` shows it
        name: String,
    },
    /// Turn a plugin on, and approve it if it needs that
    Enable {
        /// As `tellin plugin list` shows it
        name: String,
        /// Grant its permissions without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Turn a plugin off
    Disable {
        /// As `tellin plugin list` shows it
        name: String,
    },
}

pub(super) fn run(command: &Command) -> Result<ExitCode> {
    let folders = Folders::find()?;
    let options =
        match Launch::read::<tellin_tui::Settings>(folders.clone(), &AgentOptions::default()) {
            Ok(launch) => launch.plugin_options(),
            // The agent inspects its own work from inside the sandbox, where the settings are hidden.
            Err(error) if matches!(command, Command::Inspect { .. }) => {
                warn(format_args!("The default settings are used: {error:#}"));
                Options::new(folders.for_plugins())
            }
            Err(error) => return Err(error),
        };
    with_runtime(|runtime| {
        runtime.block_on(async {
            match command {
                Command::Inspect { plugin } => inspect(&options, plugin).await,
                Command::Install { source, name, yes } => {
                    install(&options, source, name.as_deref(), *yes).await
                }
                Command::Update { name: Some(name), yes } => update(&options, name, *yes).await,
                Command::Update { name: None, yes } => update_all(&options, *yes).await,
                Command::List => list(&options),
                Command::Remove { name } => remove(&options, name),
                Command::Enable { name, yes } => enable(&options, name, *yes).await,
                Command::Disable { name } => {
                    tellin_plugin::decide(&options, name, Decision::Disable).map_err(Error::msg)?;
                    Ok(print(format_args!("Disabled {name}. A running shell follows at /reload."))?)
                }
            }
        })?;
        Ok(ExitCode::SUCCESS)
    })
}

/// The permissions come last, next to any question, where nothing can scroll them away.
fn show(plugin: &Inspection, place: &str, grant: &Grant, changes: &[String]) -> io::Result<()> {
    const MOST_CHANGES: usize = 20;
    let version = plugin.version().map(|version| format!(" {version}")).unwrap_or_default();
    let heading = format!("{}{version} ({place})\nDigest: {}", plugin.found.name, plugin.digest());
    let permissions = format!("Permissions:\n{}", plugin.permissions(grant));
    let changes = match changes.split_at(changes.len().min(MOST_CHANGES)) {
        ([], _) => String::new(),
        (all, []) => format!("Files: {}", all.join(", ")),
        (first, rest) => format!("Files: {}, and {} more", first.join(", "), rest.len()),
    };
    let parts = [heading, plugin.manifest.offers(), plugin.contents(), changes, permissions];
    print(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    eprint!("\n{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        "" if !io::stdin().is_terminal() => {
            eprintln!();
            bail!("Nobody answered. To agree in advance, pass --yes.")
        }
        _ => bail!("Nothing was changed."),
    }
}

/// npm and git say nothing while they work, which may take a minute.
pub(super) async fn patiently<T>(fetch: impl Future<Output = T>) -> T {
    let mut fetch = std::pin::pin!(fetch);
    if let Ok(fetched) = tokio::time::timeout(Duration::from_secs(1), &mut fetch).await {
        return fetched;
    }
    if io::stderr().is_terminal() {
        warn("Fetching and checking it…");
    }
    fetch.await
}

async fn inspect(options: &Options, source: &str) -> Result<()> {
    if let Some(name) = marketplace::named(options, source) {
        return marketplace::show(&patiently(Marketplace::open(options, name)).await?);
    }
    match patiently(tellin_plugin::inspect_source(options, source)).await? {
        Holding::Plugin((plugin, place)) => Ok(show(&plugin, &place, &Grant::default(), &[])?),
        Holding::Marketplace(found) => marketplace::show(&found),
    }
}

async fn install(options: &Options, source: &str, name: Option<&str>, yes: bool) -> Result<()> {
    match patiently(Candidate::fetch(options, source, name)).await? {
        Holding::Plugin(candidate) => replace(options, candidate, yes),
        Holding::Marketplace(found) => marketplace::add(options, *found),
    }
}

async fn update(options: &Options, name: &str, yes: bool) -> Result<()> {
    if let Some(name) = marketplace::named(options, name) {
        return marketplace::update(options, name).await;
    }
    let plugins = tellin_plugin::list(options)?.0;
    let plugin = plugins.iter().find(|plugin| plugin.found.name == name);
    if let Some(name) = plugin.and_then(|plugin| plugin.grant.marketplace()) {
        patiently(Marketplace::update(options, name)).await?;
    }
    replace(options, patiently(Candidate::update(options, name)).await?, yes)
}

/// One that fails or is declined does not stop the rest.
async fn update_all(options: &Options, yes: bool) -> Result<()> {
    let mut left = Vec::new();
    for name in Marketplace::all(options)?.into_keys() {
        if let Err(error) = marketplace::update(options, &name).await {
            warn(format_args!("@{name}: {error:#}"));
            left.push(format!("@{name}"));
        }
    }
    let mut plugins = tellin_plugin::list(options)?.0;
    plugins.retain(|plugin| plugin.grant.installed_from.is_some());
    if plugins.is_empty() {
        print("No plugin is installed. `tellin plugin install` adds one.")?;
    }
    for name in plugins.into_iter().map(|plugin| plugin.found.name) {
        let update = async {
            let candidate = patiently(Candidate::update(options, &name)).await?;
            if yes && candidate.wants_more() {
                show_candidate(&candidate)?;
                bail!(
                    "It wants more permissions. To grant them, run `tellin plugin update {name}`."
                );
            }
            replace(options, candidate, yes)
        };
        if let Err(error) = update.await {
            warn(format_args!("{name}: {error:#}"));
            left.push(name);
        }
    }
    anyhow::ensure!(left.is_empty(), "Not updated: {}.", left.join(", "));
    Ok(())
}

fn show_candidate(candidate: &Candidate) -> io::Result<()> {
    let earlier = candidate.replaces.as_ref().map(|(_, grant)| grant.clone()).unwrap_or_default();
    show(&candidate.plugin, &candidate.place, &earlier, &candidate.changed_files())
}

/// Shows it, asks, and installs it in place of any earlier version.
fn replace(options: &Options, candidate: Candidate, yes: bool) -> Result<()> {
    let name = &candidate.plugin.found.name;
    if candidate.is_installed() {
        return Ok(print(format_args!("{name} is up to date."))?);
    }
    show_candidate(&candidate)?;
    let question = match candidate
        .replaces
        .as_ref()
        .and_then(|(_, old)| old.installed_from.as_ref())
    {
        None => format!("Install {name} and grant this?"),
        Some(old) => {
            let version =
                candidate.replaced_version().map(|it| format!(" {it}")).unwrap_or_default();
            print(format_args!(
                "\nIt replaces the {name}{version} from {old} and takes over its state. The old copy, with any edits, is set aside."
            ))?;
            format!("Replace {name} and grant this?")
        }
    };
    confirm(&question, yes)?;
    let kept = candidate.install(options).map_err(Error::msg)?;
    let kept = kept.map(|path| format!(" The old copy is kept as {}.", path.display()));
    let place = candidate.plugin.found.place();
    print(format_args!("Installed {name} as {place}.{}", kept.unwrap_or_default()))?;
    if let Some(pack) = candidate.pack(options) {
        let launch =
            Launch::read::<tellin_tui::Settings>(Folders::find()?, &AgentOptions::default())?;
        launch.remarks_on(pack).into_iter().try_for_each(print)?;
    }
    if candidate.stays_disabled {
        print(format_args!("It is off until you run `tellin plugin enable {name}`."))?;
    }
    Ok(())
}

async fn enable(options: &Options, name: &str, yes: bool) -> Result<()> {
    let pending = tellin_plugin::awaiting_approval(options, name).await.map_err(Error::msg)?;
    if let Some((plugin, grant)) = pending {
        show(&plugin, &plugin.found.place(), &grant, &[])?;
        confirm(&format!("Enable {name} and grant this?"), yes)?;
        plugin.approve(options).map_err(Error::msg)?;
    }
    tellin_plugin::decide(options, name, Decision::Enable).map_err(Error::msg)?;
    Ok(print(format_args!("Enabled {name}. A running shell follows at /reload."))?)
}

fn remove(options: &Options, name: &str) -> Result<()> {
    if let Some(name) = marketplace::named(options, name) {
        return marketplace::remove(options, name);
    }
    let kept = tellin_plugin::remove(options, name).map_err(Error::msg)?;
    let kept = kept.map(|path| format!(" Its code is kept as {}.", path.display()));
    Ok(print(format_args!("Removed {name}.{}", kept.unwrap_or_default()))?)
}

fn list(options: &Options) -> Result<()> {
    let (plugins, problems) = tellin_plugin::list(options).map_err(Error::msg)?;
    let row = |Listing { found, grant, state, .. }| {
        let granted = match found.origin {
            Origin::Bundled if grant.digest.is_none() && !grant.revoked => "by default".into(),
            _ => tellin_plugin::summary(&grant.permissions),
        };
        let source = grant.installed_from.unwrap_or_else(|| found.path.display().to_string());
        vec![found.name, found.origin.name().into(), state.into(), granted, source]
    };
    let header = ["NAME", "FROM", "STATE", "GRANTED", "SOURCE"].map(String::from).to_vec();
    let rows: Vec<_> = [header].into_iter().chain(plugins.into_iter().map(row)).collect();
    print(table(rows.iter()))?;
    problems.into_iter().for_each(warn);
    marketplace::list(options)
}
