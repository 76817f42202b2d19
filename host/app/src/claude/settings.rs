//! The user's and the project's settings files together, as they were at launch.

use std::sync::Arc;

use tellin_agent::{Owner, Registrar, Session};
use tellin_events::{Answer, Approval, Card, Level, Question};
use tellin_plugin::{Pack, PluginHost};
use tellin_sandbox::{Restrictions, Sandbox};
use tellin_tools::Toolbox;

use super::guard::{Guard, Rules};
use super::hooks::{self, Found, Origin};
use super::scripts::Scripts;
use super::source::Source;
use super::terms::Terms;
use crate::folders::Folders;
use crate::unused::{Unused, say_once};

const FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

pub struct Settings {
    folders: Folders,
    /// In rising precedence.
    sources: Vec<Source>,
    rules: Arc<Rules>,
    is_trusted: bool,
}

/// For `doctor`.
#[derive(Default)]
pub struct Findings {
    pub in_force: Vec<String>,
    pub faults: Vec<String>,
    pub unused: Vec<Unused>,
}

impl Settings {
    /// With `is_trusted`, the files count as they are, for this run.
    pub fn read(folders: &Folders, is_trusted: bool) -> Self {
        let own = folders.home.join(FILES[0]);
        let mut sources = vec![Source::read(own.clone(), None, folders, is_trusted)];
        // Starting in a subfolder must not shed the repository's rules.
        let mut levels = vec![folders.project_levels()[0], &folders.workspace];
        levels.dedup();
        for level in levels {
            for path in FILES.map(|name| level.join(name)).into_iter().filter(|path| *path != own) {
                sources.push(Source::read(path, Some(level.into()), folders, is_trusted));
            }
        }
        let rules = Arc::new(Rules::of(&mut sources, folders));
        Self { folders: folders.clone(), sources, rules, is_trusted }
    }

    pub fn restrictions(&self) -> Option<Arc<dyn Restrictions>> {
        (!self.rules.is_empty()).then(|| self.rules.clone() as _)
    }

    pub(crate) fn install(
        self: &Arc<Self>,
        registrar: &Registrar,
        toolbox: &Toolbox,
        plugins: &PluginHost,
    ) {
        let Folders { home, workspace, .. } = &self.folders;
        for source in &self.sources {
            // Commands get nothing of the home folder as a whole.
            let is_exposed = source.project.is_none()
                && source.path.parent().is_some_and(|folder| folder.exists())
                && !home.starts_with(workspace)
                && toolbox.agent_can_write(&source.path);
            let unsaved = source.remember(is_exposed).err().map(String::from);
            for fault in source.faults.iter().chain(&unsaved) {
                registrar.notice(Level::Warning, fault);
            }
        }
        let has_hooks = self.sources.iter().any(|source| !source.in_force.hooks.is_empty());
        if has_hooks || !self.rules.is_empty() {
            let guard = Guard::new(self.rules.clone(), toolbox.sandbox.clone());
            registrar.set_hooks(Some(Arc::new(guard)));
        }
        let (settings, registrar, toolbox) = (self.clone(), registrar.clone(), toolbox.clone());
        let scripts = Scripts::new(&self.folders, self.is_trusted, plugins.clone());
        plugins.configure(hooks::PLUGIN, move |packs| {
            let found = settings.hooks(packs);
            say_once(&registrar, &settings.folders, &settings.unused(&found));
            let suspects = found.guarding_scripts(&settings.folders);
            if let Err(error) = scripts.pin(suspects, |path| toolbox.agent_can_write(path)) {
                registrar.notice(Level::Warning, error);
            }
            if !scripts.is_empty() {
                registrar.of(Owner::Host("hooks' scripts")).set_hooks(Some(scripts.clone()));
            }
            found.configuration(&toolbox.sandbox)
        });
    }

    fn hooks(&self, packs: &[Pack]) -> Found {
        let mut found = Found::default();
        if self.turns_hooks_off().is_none() {
            for source in &self.sources {
                found.add(&source.in_force.hooks, &self.origin(source));
            }
            for pack in packs.iter().filter(|pack| !pack.hooks.is_empty()) {
                found.add(&pack.hooks, &Origin::of_pack(pack, &self.folders));
            }
        }
        found
    }

    fn origin(&self, source: &Source) -> Origin {
        Origin::of_file(&source.name, source.project.as_ref().unwrap_or(&self.folders.workspace))
    }

    fn turns_hooks_off(&self) -> Option<&Source> {
        let last = self.sources.iter().rfind(|source| source.in_force.disable_all_hooks.is_some());
        last.filter(|source| source.in_force.disable_all_hooks == Some(true))
    }

    fn unused(&self, found: &Found) -> Vec<Unused> {
        let of_files = self.sources.iter().flat_map(|source| {
            source
                .unused
                .iter()
                .map(|what| Unused { file: source.name.clone(), what: what.clone() })
        });
        of_files.chain(found.unused.iter().cloned()).collect()
    }

    pub fn findings(&self, packs: &[Pack], sandbox: &Sandbox) -> Findings {
        let found = self.hooks(packs);
        let mut in_force: Vec<_> = self.rules.lines().chain(found.lines()).collect();
        in_force
            .extend(self.turns_hooks_off().map(|it| format!("{} turns all hooks off.", it.name)));
        for source in self.sources.iter().filter(|source| source.differs()) {
            in_force
                .push(format!("Not in force until you agree with /trust, from {}:", source.name));
            in_force.extend(self.changes(source).iter().map(|change| format!("  {change}")));
        }
        let mut faults: Vec<_> = self.sources.iter().flat_map(|it| it.faults.clone()).collect();
        faults.extend(found.faults(sandbox));
        Findings { in_force, faults, unused: self.unused(&found) }
    }

    /// What agreeing to the file as it is written would do.
    fn changes(&self, source: &Source) -> Vec<String> {
        let Source { in_force: old, written: new, .. } = source;
        let lines = |terms: &Terms| {
            let mut found = Found::default();
            found.add(&terms.hooks, &self.origin(source));
            found.descriptions().collect::<Vec<_>>()
        };
        let (running, wanted) = (lines(old), lines(new));
        let mut changes = Vec::new();
        changes.extend(old.deny.difference(&new.deny).map(|rule| format!("no longer deny {rule}")));
        changes
            .extend(old.ask.difference(&new.ask).map(|rule| format!("no longer ask for {rule}")));
        changes.extend(
            running
                .iter()
                .filter(|it| !wanted.contains(it))
                .map(|it| format!("no longer run {it}")),
        );
        changes
            .extend(wanted.iter().filter(|it| !running.contains(it)).map(|it| format!("run {it}")));
        if old.disable_all_hooks != new.disable_all_hooks {
            let state = if new.disable_all_hooks == Some(true) { "off" } else { "on" };
            changes.push(format!("turn all hooks {state}"));
        }
        if changes.is_empty() {
            changes.push(format!("take these hooks: {}", serde_json::json!(new.hooks)));
        }
        changes
    }

    /// For a front end that does not ask at the start: what waits for the user, if anything does.
    pub fn undecided(&self) -> Option<String> {
        let waiting = self.sources.iter().filter(|source| source.is_undecided());
        let lines: Vec<_> = waiting
            .map(|source| {
                let changes = self.changes(source);
                let more = if changes.len() > 1 {
                    format!(", and {} more", changes.len() - 1)
                } else {
                    String::new()
                };
                format!(
                    "{} has changes that are not in force until you agree: {}{more}.",
                    source.name, changes[0]
                )
            })
            .collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub(crate) fn differs(&self) -> bool {
        self.sources.iter().any(Source::differs)
    }

    /// Shows the user all that waits for them, records the decision, and says whether it is a yes.
    pub async fn ask(&self, session: &Session) -> anyhow::Result<bool> {
        let waiting: Vec<_> = self.sources.iter().filter(|source| source.differs()).collect();
        let card = |source: &&Source| {
            Card::Text(format!("# {}\n{}", source.name, self.changes(source).join("\n")))
        };
        let approval = Approval {
            title: "Trust these hooks and changes to rules?".into(),
            reason: "Hooks run in the sandbox. They see the conversation, and can change calls and steer the model. Until you agree, earlier rules and hooks hold. You are asked again whenever they change.".into(),
            detail: waiting.iter().map(card).collect(),
            ..Approval::default()
        };
        let agrees = session.ask(None, Question::Approval(approval)).await == Answer::Yes;
        waiting.iter().try_for_each(|source| source.decide(agrees))?;
        Ok(agrees)
    }
}
