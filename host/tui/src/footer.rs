//! The footer: where the session runs, on which model, and what it has used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_base::text::{counted, tokens};
use tellin_events::{Body, Mode, ModeSelect, ModelSelect, SessionUsage};

use crate::document::{Rows, share};
use crate::text::{Row, dollars, first_line, flow};
use crate::theme;

const MOST_ROWS: usize = 3;

#[derive(Default)]
pub(crate) struct Footer {
    cwd: PathBuf,
    folder: String,
    branch: Option<String>,
    is_inline: bool,
    pub model: Option<Arc<ModelSelect>>,
    pub mode: Option<Arc<ModeSelect>>,
    usage: Arc<SessionUsage>,
    jobs: u32,
    unsaved: bool,
    is_undo_off: bool,
    /// By plugin and key.
    items: BTreeMap<(String, String), String>,
    /// The rows, and the width that they were laid out for.
    laid: Option<(usize, Rows)>,
}

impl Footer {
    pub(crate) fn new(cwd: &Path, home: Option<&Path>, is_inline: bool) -> Self {
        let folder = match home.and_then(|home| cwd.strip_prefix(home).ok()) {
            Some(rest) if rest.as_os_str().is_empty() => "~".into(),
            Some(rest) => format!("~/{}", rest.display()),
            None => cwd.display().to_string(),
        };
        Self { cwd: cwd.into(), folder, branch: branch(cwd), is_inline, ..Self::default() }
    }

    /// Forgets what belongs to a session.
    pub(crate) fn reset(&mut self) {
        (self.usage, self.unsaved, self.laid) = (Arc::default(), false, None);
        self.is_undo_off = false;
        self.jobs = 0;
        self.items.clear();
    }

    pub(crate) fn read_branch(&mut self) {
        (self.branch, self.laid) = (branch(&self.cwd), None);
    }

    pub(crate) fn apply(&mut self, body: &Body) {
        match body {
            Body::ModelSelect(model) => self.model = Some(model.clone()),
            Body::ModeSelect(mode) => self.mode = Some(mode.clone()),
            Body::SessionUsage(usage) => self.usage = usage.clone(),
            Body::JobCount(jobs) => self.jobs = jobs.running,
            Body::SessionSaving(saving) => self.unsaved = saving.error.is_some(),
            Body::CheckpointState(state) => self.is_undo_off = state.error.is_some(),
            Body::TurnEnd(_) | Body::CommandDone(_) => self.read_branch(),
            Body::UiFooter(item) => {
                let key = (item.plugin.clone(), item.key.clone());
                match &item.text {
                    Some(text) => self.items.insert(key, first_line(text).into()),
                    None => self.items.remove(&key),
                };
            }
            _ => return,
        }
        self.laid = None;
    }

    pub(crate) fn rows(&mut self, width: usize) -> Rows {
        self.laid.take_if(|(then, _)| *then != width);
        let laid = self.laid.take().unwrap_or_else(|| (width, self.lay_out(width)));
        self.laid.insert(laid).1.clone()
    }

    fn lay_out(&self, width: usize) -> Rows {
        let dim = |text: String| Row::new(&text, theme::DIM);
        let warn = |text: &str| Row::new(text, theme::WARNING);
        let mut items = Vec::new();
        if let Some(select) = &self.model {
            let name = select.model.split_once('/').map_or(&*select.model, |(_, id)| id);
            items.push(dim(select.effort.iter().fold(name.into(), |a, b| format!("{a} {b}"))));
            items.extend(select.scripted.then(|| warn("scripted")));
        }
        items.extend(self.unsaved.then(|| Row::new("not saved", theme::BAD.patch(theme::BOLD))));
        items.extend(self.is_undo_off.then(|| warn("undo off")));
        let SessionUsage { total, context } = &*self.usage;
        if total.input + total.output > 0 {
            items.push(dim(format!("↑{} ↓{}", tokens(total.input), tokens(total.output))));
        }
        if total.cache_read > 0 {
            items.push(dim(format!("cache {}%", percent(total.cache_read, total.input))));
        }
        items.extend(match self.model.as_ref().and_then(|model| model.window) {
            Some(window) => Some(dim(format!("{}% context", percent(*context, window)))),
            None => (*context > 0).then(|| dim(format!("{} context", tokens(*context)))),
        });
        items.extend(total.cost.filter(|cost| *cost > 0.0).map(|cost| dim(dollars(cost))));
        items.extend(self.mode.as_deref().map(|ModeSelect { mode, sandboxed }| match mode {
            Mode::Full => warn("full access"),
            Mode::Workspace if *sandboxed => dim("sandboxed".into()),
            _ if *sandboxed => dim(mode.name().into()),
            _ => warn(&format!("{}, no sandbox", mode.name())),
        }));
        items.extend((self.jobs > 0).then(|| dim(counted(self.jobs as usize, "job"))));

        // The folder gives way first, down to its own name.
        let branch = self.branch.iter().map(|branch| format!(" ({branch})")).collect::<String>();
        let room = width.saturating_sub(items.iter().map(|item| item.width() + 2).sum());
        let tails = self
            .folder
            .match_indices('/')
            .skip(1)
            .map(|(at, _)| ["…", &self.folder[at..]].concat());
        let places = [self.folder.clone()].into_iter().chain(tails).map(|path| dim(path + &branch));
        let place =
            places.reduce(|longer, shorter| if longer.width() > room { shorter } else { longer });
        items.insert(0, place.unwrap_or_default());

        items.extend(self.items.iter().map(|((plugin, _), text)| {
            Row::new(&format!("{plugin}: "), theme::PLUGIN).with(text, theme::DIM).shortened(48)
        }));
        let mut rows = flow(items, &dim("  ".into()), &Row::default(), width);
        let hint = dim("  ? keys".into());
        if let Some(last) = rows.last_mut().filter(|last| last.width() + hint.width() <= width) {
            // At the right edge it would rewrap with every resize of an inline screen.
            last.pad_to(if self.is_inline { 0 } else { width - hint.width() });
            last.append(&hint);
        }
        share(rows.into_iter().take(MOST_ROWS))
    }
}

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100) / whole.max(1)
}

/// The checked-out branch, or the start of a detached commit. Running git could run a
/// repository's hooks, so this reads `HEAD` itself.
fn branch(cwd: &Path) -> Option<String> {
    let read = |path: &Path| {
        let is_small_file = path.metadata().is_ok_and(|file| file.is_file() && file.len() < 4096);
        is_small_file.then(|| std::fs::read_to_string(path).ok()).flatten()
    };
    let mut git = cwd.ancestors().map(|folder| folder.join(".git")).find(|git| git.exists())?;
    if let Some(link) = read(&git) {
        git = git.parent()?.join(link.strip_prefix("gitdir:")?.trim());
    }
    let head = read(&git.join("HEAD"))?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        // A repository that keeps its references in a table has only this placeholder here.
        Some(".invalid") => None,
        Some(name) => Some(name.into()),
        None => {
            head.get(..7).filter(|id| id.bytes().all(|b| b.is_ascii_hexdigit())).map(Into::into)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_session_does_not_show_the_jobs_of_the_last() {
        let mut footer = Footer::default();
        let shows_jobs = |footer: &mut Footer| format!("{:?}", footer.rows(80)).contains("2 jobs");
        footer.apply(&tellin_events::JobCount { running: 2 }.into());
        assert!(shows_jobs(&mut footer));
        footer.reset();
        assert!(!shows_jobs(&mut footer));
    }

    #[test]
    fn the_branch_is_found_from_a_subfolder_and_through_a_worktree_link() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("app/.git/HEAD", "ref: refs/heads/fix/parser\r\n");
        write("app/.git/worktrees/w/HEAD", "0123456789abcdef0123456789abcdef01234567\n");
        write("w/.git", "gitdir: ../app/.git/worktrees/w\n");
        assert_eq!(branch(&root.path().join("app/src")).unwrap(), "fix/parser");
        assert_eq!(branch(&root.path().join("w")).unwrap(), "0123456");
    }
}
