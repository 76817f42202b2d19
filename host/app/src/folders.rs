//! Where tellin's files are: the XDG folders, or all in `TELLIN_HOME`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;
use tellin_model::ChatGpt;
use tellin_session::Store;

#[derive(Clone, Debug)]
pub struct Folders {
    /// What the user writes: settings, keys, instructions, plugins, commands and skills.
    pub config: PathBuf,
    /// What tellin writes: sessions, grants and the editor's history.
    pub data: PathBuf,
    pub cache: PathBuf,
    pub home: PathBuf,
    /// The current folder, resolved.
    pub workspace: PathBuf,
}

impl Folders {
    pub fn find() -> anyhow::Result<Self> {
        let workspace = std::env::current_dir()
            .context("Cannot tell the current folder. Change to one that exists")?;
        let xdg =
            etcetera::choose_base_strategy().context("Cannot find your home folder. Set HOME")?;
        let home = xdg.home_dir().to_owned();
        let [config, data, cache] =
            match std::env::var_os("TELLIN_HOME").filter(|root| !root.is_empty()) {
                Some(root) => {
                    let root = workspace.join(root);
                    [root.clone(), root.clone(), root.join("cache")]
                }
                None => [xdg.config_dir(), xdg.data_dir(), xdg.cache_dir()]
                    .map(|base| base.join("tellin")),
            };
        Ok(Self { config, data, cache, home, workspace })
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn keys_file(&self) -> PathBuf {
        self.config.join("keys.toml")
    }

    fn sign_ins(&self) -> PathBuf {
        self.data.join("sign-ins")
    }

    pub fn chatgpt(&self) -> ChatGpt {
        ChatGpt::new(&self.sign_ins(), |name| std::env::var(name).ok())
    }

    pub fn mcp_sign_ins(&self, sandbox: &tellin_sandbox::Sandbox) -> tellin_mcp::SignIns {
        tellin_mcp::SignIns::new(&self.sign_ins(), sandbox)
    }

    pub fn history_file(&self) -> PathBuf {
        self.data.join("history.jsonl")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.data.join("checkpoints")
    }

    pub fn sessions(&self) -> Store {
        Store::at(self.data.join("sessions"))
    }

    pub fn for_plugins(&self) -> tellin_plugin::Folders {
        tellin_plugin::Folders {
            plugins: self.config.join("plugins"),
            cache: self.cache.clone(),
            data: self.data.clone(),
            workspace: self.workspace.clone(),
        }
    }

    /// What no tool may write, and of that what none may read.
    pub fn protected(&self, key_variables: Vec<String>) -> tellin_sandbox::Protected {
        let mut secrets = vec![
            self.keys_file(),
            self.sign_ins(),
            self.settings_file(),
            self.history_file(),
            self.data.join("sessions"),
            self.checkpoints(),
        ];
        secrets.extend(self.for_plugins().private());
        tellin_sandbox::Protected {
            folders: vec![self.config.clone(), self.data.clone(), self.cache.clone()],
            secrets,
            key_variables,
            cache: Some(self.cache.clone()),
            restrictions: None,
        }
    }

    /// The folders from the repository's root down to the workspace; outside a repository, the
    /// workspace alone.
    pub fn project_levels(&self) -> Vec<&Path> {
        let mut levels: Vec<_> = self.workspace.ancestors().collect();
        let root = levels.iter().position(|level| level.join(".git").exists());
        levels.truncate(root.unwrap_or(0) + 1);
        levels.reverse();
        levels
    }

    /// A path as a person would write it.
    pub fn short(&self, path: &Path) -> String {
        match (path.strip_prefix(&self.workspace), path.strip_prefix(&self.home)) {
            (Ok(inside), _) if path != self.workspace => inside.display().to_string(),
            (_, Ok(inside)) if path != self.home => format!("~/{}", inside.display()),
            _ => path.display().to_string(),
        }
    }
}
