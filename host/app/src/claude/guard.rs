//! Holds every call to the `deny` and `ask` rules, in every mode.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{CallContext, Hooks, Verdict};
use tellin_base::{Result, error};
use tellin_events::{Approval, Card, Mode, ToolCall};
use tellin_sandbox::{Restriction, Restrictions, Sandbox};

use super::call::{Access, Call};
use super::matches::Matches;
use super::rule::{Anchors, Paths, Rule, Subject, is_domain};
use super::source::Source;
use crate::folders::Folders;

/// Changing these could lift a rule or disarm a hook.
const OWN_FILES: [&str; 2] = ["Edit(//**/.claude/settings*.json)", "Edit(//**/.claude/hooks/**)"];

#[derive(Debug, Default)]
pub(super) struct Rules(Vec<Entry>, Mutex<Matches>);

#[derive(Debug)]
struct Entry {
    restriction: Restriction,
    rule: Rule,
    file: String,
    /// For a project's rule, the repository that it is from.
    root: Option<PathBuf>,
}

impl Rules {
    /// A rule that means nothing here is noted in its source.
    pub(super) fn of(sources: &mut [Source], folders: &Folders) -> Self {
        let mut entries = Vec::new();
        let root = LazyCell::new(|| folders.project_levels()[0].to_owned());
        for Source { in_force, project, name, unused, .. } in sources {
            let own = folders.home.join(".claude");
            let current = project.as_ref().unwrap_or(&folders.workspace);
            let anchors =
                Anchors { current, source: project.as_ref().unwrap_or(&own), home: &folders.home };
            for (restriction, texts) in
                [(Restriction::Deny, &in_force.deny), (Restriction::Ask, &in_force.ask)]
            {
                for text in texts {
                    match Rule::parse(text, anchors) {
                        Ok(rule) => {
                            if rule.is_foreign() {
                                unused.push(format!(
                                    "the rule `{text}` names no tool of tellin's own"
                                ));
                            }
                            let root = project.as_ref().map(|_| root.clone());
                            entries.push(Entry { restriction, rule, file: name.clone(), root });
                        }
                        Err(why) => unused.push(format!("the rule `{text}` does not hold: {why}")),
                    }
                }
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.restriction));
        Self(entries, Mutex::default())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Entry { restriction, rule, file, .. }| {
            let word = if *restriction == Restriction::Deny { "deny" } else { "ask" };
            format!("{word} {rule}  ({file})")
        })
    }

    /// Those that are about reading files, the denials first.
    fn on_reads(&self) -> impl Iterator<Item = (&Entry, &Paths)> {
        self.0.iter().filter_map(|entry| match &entry.rule.subject {
            Subject::Path(Access::Read, paths) => Some((entry, &**paths)),
            _ => None,
        })
    }

    fn on_denied_reads(&self) -> impl Iterator<Item = (&Entry, &Paths)> {
        self.on_reads().filter(|(entry, _)| entry.restriction == Restriction::Deny)
    }

    /// Where a path leads, if that is to be closed to commands. A project closes only what is its
    /// own, or it could take a program away from a hook of the user's.
    fn closed(&self, path: &Path) -> Option<PathBuf> {
        self.on_denied_reads().filter(|(_, paths)| paths.names(path)).find_map(|(entry, _)| {
            let real = tellin_base::path::resolve(path).ok()?;
            entry.root.as_ref().is_none_or(|root| real.starts_with(root)).then_some(real)
        })
    }

    /// The strictest rule for a call. What may not be read may not be changed either.
    fn judge(&self, call: &Call) -> Option<&Entry> {
        let changed = call.paths(Access::Write);
        let mut unreadable = self.on_denied_reads();
        let unreadable =
            unreadable.find(|(_, paths)| changed.iter().any(|path| paths.restrict(path)));
        let named = || self.0.iter().find(|entry| entry.rule.restricts(call));
        unreadable.map(|(entry, _)| entry).or_else(named)
    }
}

impl Restrictions for Rules {
    fn on_reading(&self, resolved: &Path) -> Option<Restriction> {
        self.on_reads()
            .find(|(_, paths)| paths.restrict(resolved))
            .map(|(entry, _)| entry.restriction)
    }

    fn on_writing(&self, resolved: &Path) -> Option<Restriction> {
        let restricts = |entry: &&Entry| match &entry.rule.subject {
            Subject::Path(Access::Read, _) if entry.restriction == Restriction::Ask => false,
            Subject::Path(_, paths) => paths.restrict(resolved),
            _ => false,
        };
        self.0.iter().find(restricts).map(|entry| entry.restriction)
    }

    fn denies_fetching(&self, host: &str) -> bool {
        self.0.iter().any(|entry| {
            matches!(&entry.rule.subject, Subject::Domain(pattern) if is_domain(pattern, host))
                && entry.restriction == Restriction::Deny
        })
    }

    /// The kernel takes no patterns, so these are the matches that exist now, the nearest first.
    fn unreadable(&self, project: &Path) -> Vec<PathBuf> {
        let mut bases = BTreeMap::<&Path, usize>::new();
        for (_, paths) in self.on_denied_reads() {
            let is_wider = paths.depth.is_none() && project.starts_with(&paths.base);
            let depth = bases.entry(if is_wider { project } else { &paths.base }).or_default();
            *depth = paths.depth.unwrap_or(usize::MAX).max(*depth);
        }
        let mut matches = self.1.lock();
        let below = |(base, depth)| matches.below(base, depth, project, &|it| self.closed(it));
        bases.into_iter().flat_map(below).collect()
    }
}

pub(super) struct Guard {
    rules: Arc<Rules>,
    sandbox: Sandbox,
    own_files: OnceLock<Vec<Rule>>,
}

impl Guard {
    pub(super) fn new(rules: Arc<Rules>, sandbox: Sandbox) -> Self {
        Self { rules, sandbox, own_files: OnceLock::new() }
    }

    fn changes_own_files(&self, call: &Call) -> bool {
        let root = Path::new("/");
        let anchors = Anchors { current: root, source: root, home: root };
        let parse = || OWN_FILES.iter().flat_map(|rule| Rule::parse(rule, anchors)).collect();
        (call.is_too_involved() || !call.paths(Access::Write).is_empty())
            && self.own_files.get_or_init(parse).iter().any(|rule| rule.restricts(call))
    }
}

#[async_trait]
impl Hooks for Guard {
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let judged = Call::new(&call.name, &call.input, &self.sandbox);
        let reason = match self.rules.judge(&judged) {
            Some(Entry { restriction: Restriction::Deny, rule, file, .. }) => {
                return Verdict::Deny(error!(
                    "Denied by the rule {rule} of {file}."; "Do not look for a way round it: only the user can lift it."
                ));
            }
            Some(Entry { rule, file, .. }) => format!("The rule {rule} of {file} asks."),
            None if context.mode() == Mode::Workspace && self.changes_own_files(&judged) => {
                "It changes the rules or the hooks that the agent is held to.".into()
            }
            None => return Verdict::Pass,
        };
        let (language, text) = match call.input["command"].as_str().filter(|_| call.name == "bash")
        {
            Some(command) => ("bash", command.into()),
            None => ("json", format!("{:#}", call.input)),
        };
        Verdict::Ask(Approval {
            title: format!("Allow this call of {}?", call.name),
            reason,
            detail: vec![Card::Code { language: language.into(), text }],
            ..Approval::default()
        })
    }

    fn check_attachment(&self, path: &Path) -> Result<()> {
        let input = serde_json::json!({ "path": path.to_string_lossy() });
        match self.rules.judge(&Call::new("read", &input, &self.sandbox)) {
            Some(Entry { restriction: Restriction::Deny, rule, file, .. }) => Err(error!(
                "The rule {rule} of {file} denies {}.", path.display(); "Leave it out of the prompt."
            )),
            _ => Ok(()),
        }
    }
}
