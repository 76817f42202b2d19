//! A tool call, as far as rules are about it.

use std::cell::{LazyCell, OnceCell};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tellin_base::path::expand_home;
use tellin_base::path::plain;
use tellin_sandbox::Sandbox;

use super::command_line::CommandLine;

/// How many of a line's `cd`s are followed.
const MAX_FOLDERS: usize = 8;

pub struct Call<'a> {
    pub(super) tool: &'a str,
    pub(super) input: &'a Value,
    sandbox: &'a Sandbox,
    /// Parsed once, and only if a rule looks at it.
    line: LazyCell<Option<CommandLine>, Box<dyn FnOnce() -> Option<CommandLine> + 'a>>,
    /// For each access.
    paths: [OnceCell<Vec<PathBuf>>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

impl<'a> Call<'a> {
    pub fn new(tool: &'a str, input: &'a Value, sandbox: &'a Sandbox) -> Self {
        let line = match tool {
            "bash" => input["command"].as_str(),
            // What is typed into a job may be for a shell.
            "job" => input["input"].as_str(),
            _ => None,
        };
        let line = LazyCell::new(Box::new(move || line.map(CommandLine::parse)) as _);
        Self { tool, input, sandbox, line, paths: Default::default() }
    }

    pub(super) fn line(&self) -> Option<&CommandLine> {
        self.line.as_ref()
    }

    pub(super) fn is_too_involved(&self) -> bool {
        self.line().is_some_and(CommandLine::is_too_involved)
    }

    /// The files that it names for this access: each as it is written, and where its links lead.
    pub(super) fn paths(&self, access: Access) -> &[PathBuf] {
        self.paths[access as usize].get_or_init(|| self.find_paths(access))
    }

    fn find_paths(&self, access: Access) -> Vec<PathBuf> {
        let named: Vec<PathBuf> = match (self.tool, access, self.line()) {
            ("read" | "grep" | "find", Access::Read, _) | ("edit" | "write", Access::Write, _) => {
                vec![self.input["path"].as_str().unwrap_or(".").into()]
            }
            (_, _, Some(line)) if !line.is_too_involved() => {
                let files = if access == Access::Read { &line.reads } else { &line.writes };
                let start = PathBuf::from(self.input["workdir"].as_str().unwrap_or_default());
                let mut folders = vec![start];
                for next in line.folders.iter().take(MAX_FOLDERS) {
                    folders.push(within(&folders[folders.len() - 1], next));
                }
                let everywhere = |file| folders.iter().map(move |folder| within(folder, file));
                files.iter().map(String::as_str).flat_map(everywhere).collect()
            }
            _ => Vec::new(),
        };
        let policy = self.sandbox.policy();
        let mut paths = Vec::new();
        for path in named {
            if !path.to_string_lossy().starts_with('$') {
                paths.push(plain(
                    &policy.workspace.join(expand_home(&path, policy.home.as_deref())),
                ));
            }
            paths.extend(self.sandbox.resolve(&path));
        }
        paths.dedup();
        paths
    }

    pub(super) fn host(&self) -> Option<String> {
        let url = self.input["url"].as_str()?.trim();
        let url = if url.contains("://") { url.into() } else { format!("https://{url}") };
        Some(url::Url::parse(&url).ok()?.host_str()?.into())
    }
}

fn within(folder: &Path, path: &str) -> PathBuf {
    if path.starts_with(['~', '$']) { path.into() } else { folder.join(path) }
}
