//! Wires a host to its tools, plugins and files. Every front end starts here.

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use tellin_agent::{Config, Host, Owner, Session, Setup};
use tellin_base::Error;
use tellin_events::{Event, Level};
use tellin_mcp::Mcp;
use tellin_model::{Model, Providers};
use tellin_plugin::PluginHost;
use tellin_sandbox::Sandbox;
use tellin_session::{Opened, Place, StoreError};
use tellin_tools::Toolbox;

use crate::consent::Consent;
use crate::folders::Folders;
use crate::instructions::Instructions;
use crate::markdown::Reach;
use crate::options::AgentOptions;
use crate::settings::{self, Settings};
use crate::trust::Project;
use crate::{claude, commands, library, situation};

/// The flags and files of one workspace, read and checked.
#[derive(Clone)]
pub struct Launch {
    pub folders: Folders,
    pub options: AgentOptions,
    pub project: Project,
    pub settings: Settings,
    pub claude: Arc<claude::Settings>,
    pub providers: Providers,
    /// False where the front end, not a command, decides which session is open.
    pub switches_sessions: bool,
    pub(crate) discovery: OnceLock<Arc<tellin_plugin::Discovery>>,
    /// False where a headless run shows nobody the list of commands.
    pub lists_commands: bool,
}

/// A running host and what it has started.
pub struct App {
    pub host: Host,
    pub toolbox: Toolbox,
    pub plugins: PluginHost,
    pub mcp: Mcp,
    pub library: library::Library,
    pub(crate) instructions: Arc<Instructions>,
}

impl Launch {
    /// `Ui` is the form that the front end expects of the `[ui]` table.
    pub fn read<Ui: DeserializeOwned + Default>(
        folders: Folders,
        options: &AgentOptions,
    ) -> anyhow::Result<Self> {
        let project = Project::read(&folders, options.trust_project);
        let settings = Settings::load::<Ui>(&folders, project.settings())?;
        let keys = settings::stored_keys(&folders)?;
        let providers =
            Providers::new(settings.providers.clone(), |name| std::env::var(name).ok(), keys)
                .with_chatgpt(folders.chatgpt());
        Ok(Self {
            claude: Arc::new(claude::Settings::read(&folders, options.trust_project)),
            folders,
            options: options.clone(),
            project,
            settings,
            providers,
            switches_sessions: true,
            discovery: OnceLock::new(),
            lists_commands: true,
        })
    }

    /// The model that the flags, the settings or a key in the environment name, in that order.
    pub fn model(&self) -> anyhow::Result<Option<Arc<dyn Model>>> {
        let AgentOptions { model, base_url, api, demo, .. } = &self.options;
        let opened = match (base_url, model, &self.settings.model) {
            _ if *demo => return Ok(Some(tellin_model::demo())),
            (Some(url), id, _) => self.providers.open_url(url, *api, id.as_deref()),
            (None, Some(name), _) => self.open_named(name),
            (None, None, Some(name)) => {
                let origin = || self.settings.origin("model").unwrap_or_default();
                return Ok(Some(
                    self.open_named(name)
                        .map_err(|error| Error::usage(format!("{}: {error}", origin())))?,
                ));
            }
            (None, None, None) => match self.providers.default_model() {
                Some(name) => self.providers.open(&name),
                None => return Ok(None),
            },
        };
        Ok(Some(opened.map_err(|error| Error::usage(error.message))?))
    }

    /// The session with this id, or a copy of it; without an id, a new one.
    pub fn session(&self, id: Option<&str>, fork: bool) -> Result<Opened, StoreError> {
        let store = self.folders.sessions();
        match id {
            None => Ok(store.create()),
            Some(id) if fork => self.branch(id, |_| true),
            Some(id) => self.bring_here(store.open(id)?),
        }
    }

    /// A new session that begins with the events of `parent` that are to be kept.
    pub fn branch(
        &self,
        parent: &str,
        keep: impl Fn(&Event) -> bool,
    ) -> Result<Opened, StoreError> {
        self.bring_here(self.folders.sessions().fork(parent, keep)?)
    }

    /// Makes `-c` and the lists find the session in this folder from now on.
    fn bring_here(&self, files: Opened) -> Result<Opened, StoreError> {
        self.folders.sessions().index_place(&files.id, &Place::of(&self.folders.workspace))?;
        Ok(files)
    }

    /// Opens a session of a host that this workspace started.
    pub fn open(
        &self,
        host: &Host,
        files: Opened,
        model: Option<Arc<dyn Model>>,
    ) -> tellin_base::Result<Session> {
        let effort = self.options.effort.clone().or_else(|| self.settings.effort.clone());
        let setup = Setup {
            mode: self.options.mode.unwrap_or(self.settings.mode),
            mode_is_chosen: self.options.mode.is_some(),
            model,
            effort: effort.filter(|effort| effort != commands::DEFAULT_EFFORT),
        };
        host.open(files, setup)
    }

    pub fn plugin_options(&self) -> tellin_plugin::Options {
        let mut settings = self.settings.plugins.clone();
        claude::make_time_for_hooks(&mut settings);
        tellin_plugin::Options {
            settings,
            bundled_off: Vec::from_iter((!self.settings.prune).then_some("prune")),
            paths: self.options.plugin.clone(),
            grant: self.options.grant.clone(),
            trust_project: self.options.trust_project,
            providers: self.providers.clone(),
            runtime: crate::threads::for_plugins,
            ..tellin_plugin::Options::new(self.folders.for_plugins())
        }
    }

    /// Starts the host, and returns at once: plugins, servers and files load in the background.
    /// With `can_ask`, a user is there to answer questions, and saved files are reloaded.
    pub fn start(&self, can_ask: bool) -> App {
        let Launch { folders, options, settings, .. } = self;
        let providers = self.providers.clone();
        tellin_base::leftovers::clear_and_track(folders.data.join("writing"));
        let mut protected = folders.protected(self.providers.key_variables());
        protected.restrictions = self.claude.restrictions();
        let sandbox = Sandbox::new(&folders.workspace, settings.sandbox.clone(), protected);
        let mut system_prompt = vec![format!(
            "{}\nWorking folder: {} ({})",
            include_str!("system_prompt.md"),
            folders.workspace.display(),
            std::env::consts::OS
        )];
        system_prompt.extend_from_slice(&options.append_system_prompt);
        providers.watch_secrets(sandbox.secret_sink());
        let host = Host::new(Config {
            system_prompt: system_prompt.join("\n\n"),
            tools: options.tools.clone(),
            max_steps: options.max_steps.or(settings.max_steps).map(u32::from),
            max_cost: options.max_cost.or(settings.max_cost).map(f64::from),
            auto_compact: settings.auto_compact,
            can_ask,
            sandboxed: sandbox.state().is_active(),
            open_model: Box::new(move |name| {
                Ok(providers.open(name).map_err(|error| error.message)?)
            }),
            ..Config::new(folders.workspace.clone())
        });
        let part = |name| host.registrar(Owner::Host(name));
        let mut given = options.allow_host.clone();
        for folder in &options.add_dir {
            match sandbox.right_to_write(folder) {
                Ok(right) => given.push(right),
                Err(why) => part("tools").notice(Level::Warning, format!("--add-dir: {why}")),
            }
        }
        let allowed = sandbox.allowed(&folders.data, given);
        let toolbox = Toolbox::new(sandbox.clone(), folders.checkpoints(), allowed);
        toolbox.install(&part("tools"));
        let discovered = Some(self.discovered().clone());
        let plugins =
            tellin_plugin::Options { interactive: can_ask, discovered, ..self.plugin_options() };
        let plugins = PluginHost::start(&part("plugins"), &toolbox, plugins);
        crate::packs::install(&plugins, part("plugins"), folders);
        self.claude.install(&part("rules"), &toolbox, &plugins);

        let mcp = crate::mcp::start(part("mcp"), self, &toolbox, plugins.packs());
        let consent = Arc::new(Consent::new(folders, options.trust_project));
        let reach = Reach::of(folders, &toolbox, consent.clone());
        let instructions = Instructions::install(&part("instructions"), reach);
        situation::install(&part("situation"), folders, &toolbox);
        let library = library::Library::start(
            host.registrar(Owner::Files),
            folders,
            &toolbox,
            consent,
            plugins.packs(),
            match (can_ask, self.lists_commands) {
                (true, _) => library::Upkeep::Live,
                (false, true) => library::Upkeep::Once,
                (false, false) => library::Upkeep::Unlisted,
            },
        );
        commands::install(&part("app"), self, &toolbox, instructions.clone());
        App { host, toolbox, plugins, mcp, library, instructions }
    }
}

impl App {
    /// Ends all work and every child process, and leaves the logs on disk. Returns the changes to
    /// git's files that were put back, in words for the user.
    pub async fn shutdown(self) -> Vec<String> {
        self.host.stop().await;
        self.plugins.shutdown().await;
        drop((self.mcp, self.library));
        let put_back = self.toolbox.shutdown().await;
        self.host.close().await;
        put_back
    }
}
