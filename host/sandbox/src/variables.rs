//! Paths that are written as a shell would take them.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use crate::Sandbox;

impl Sandbox {
    /// Expands a leading variable whose value commands share. Whatever else only a shell would
    /// understand is refused, unless a file has that very name or the path begins with `./`.
    pub(crate) fn expand_variables<'a>(&self, path: &'a Path) -> io::Result<Cow<'a, Path>> {
        let Some(text) = path.to_str().filter(|text| !text.starts_with("./")) else {
            return Ok(path.into());
        };
        if !text.contains(['$', '~', ':']) {
            return Ok(path.into());
        }
        let policy = self.policy();
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let value = match variable(first) {
            Some("TMPDIR" | "TMP" | "TEMP") => Some(self.scratch()?.tmp.clone()),
            Some("HOME") => policy.home.clone(),
            Some("PWD") => Some(policy.workspace.clone()),
            _ => None,
        };
        let expanded = match value {
            Some(folder) => folder.join(rest.trim_start_matches('/')),
            None => path.to_owned(),
        };
        let mut so_far = PathBuf::new();
        for (index, name) in expanded.iter().enumerate() {
            so_far.push(name);
            let name = name.to_string_lossy();
            let is_for_a_shell = match variable(&name) {
                // Deeper down, `$id` is how some web frameworks name a route.
                Some(variable) if index == 0 || !variable.contains(char::is_lowercase) => true,
                _ if index > 0 => name.contains("${"),
                _ => {
                    let is_user = name.len() > 1 && name.starts_with('~') && !rest.is_empty();
                    let is_url = name.ends_with(':') && rest.starts_with('/');
                    is_user || is_url || name.contains("${") || name.starts_with("$(")
                }
            };
            if is_for_a_shell && policy.resolve(&so_far)?.symlink_metadata().is_err() {
                return Err(io::Error::other(format!(
                    "{name} is not expanded here; only a leading ~, $HOME, $PWD or $TMPDIR is. \
                     Give the real path, or begin it with ./ if that is its name"
                )));
            }
        }
        Ok(expanded.into())
    }
}

/// The name in `$NAME` or `${NAME}`.
fn variable(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|own| own.is_ascii_alphanumeric() || own == '_');
    is_name.then_some(name)
}
