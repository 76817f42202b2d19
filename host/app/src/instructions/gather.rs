//! Finds the instruction files of a folder, with their imports and rules. No text comes twice.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use tellin_base::path::expand_home;

use super::rules::Rule;
use crate::markdown::{Entry, Layout, MAX_MENTIONS, Notes, Origin, Reach, Walk, front_matter};
use crate::{Folders, text_file};

/// How long a chain of imports may be.
const MAX_HOPS: usize = 4;
/// For all that is gathered at once.
const MAX_IMPORTS: usize = 100;
const MAX_IMPORTED_BYTES: usize = 1 << 20;
const MAX_RULES: usize = 1000;
const MAX_RULE_BYTES: usize = 1 << 20;

const OVERRIDE: &str = "AGENTS.override.md";
const AGENTS: &str = "AGENTS.md";
const CLAUDE: &str = "CLAUDE.md";
const LOCAL: &str = "CLAUDE.local.md";
const DOT_CLAUDE: &str = ".claude";

pub(crate) struct File {
    pub name: String,
    pub text: String,
    /// By an `@`, or by a link to what is not Markdown.
    pub is_imported: bool,
}

#[derive(Default)]
pub(crate) struct Gathered {
    pub files: Vec<File>,
    /// Those that wait for a path to be touched.
    pub rules: Vec<Rule>,
    /// Files outside the project, about which the user has yet to be asked.
    pub undecided: BTreeSet<PathBuf>,
    /// The resolved files that need not be given again.
    pub seen: HashSet<PathBuf>,
    pub notes: Notes,
}

pub(crate) struct Gatherer<'a> {
    folders: &'a Folders,
    levels: Vec<&'a Path>,
    walk: Walk<'a>,
    imports: usize,
    imported_bytes: usize,
    mentions: usize,
    rules: usize,
    rule_bytes: usize,
    found: Gathered,
}

impl<'a> Gatherer<'a> {
    pub(crate) fn new(reach: &'a Reach, seen: HashSet<PathBuf>) -> Self {
        Self {
            folders: &reach.folders,
            levels: reach.folders.project_levels(),
            walk: Walk::new(reach, is_shared),
            imports: 0,
            imported_bytes: 0,
            mentions: 0,
            rules: 0,
            rule_bytes: 0,
            found: Gathered { seen, ..Gathered::default() },
        }
    }

    pub(crate) fn finish(self) -> Gathered {
        Gathered { notes: self.walk.notes, undecided: self.walk.undecided, ..self.found }
    }

    /// The user's files, then the project's from its root down.
    pub(crate) fn standing(&mut self) {
        let Folders { home, config, .. } = self.folders;
        let levels = self.levels.clone();
        self.dot_claude(&home.join(DOT_CLAUDE), &Origin::User, levels[0]);
        self.folder(config, &Origin::User);
        for level in levels.into_iter().filter(|level| level != config) {
            self.folder(level, &Origin::Project);
        }
        for above in self.levels[0].ancestors().skip(1).map(|folder| folder.join(CLAUDE)) {
            if above.is_file() && !self.found.seen.contains(&above) {
                self.walk.notes.unused(&above, "it is above the project. Import it to use it");
            }
        }
    }

    pub(super) fn folder(&mut self, folder: &Path, origin: &Origin) {
        let [overriding, agents, claude, dot_claude, local] =
            find(folder, [OVERRIDE, AGENTS, CLAUDE, DOT_CLAUDE, LOCAL]);
        let [overriding, agents, claude] =
            [overriding, agents, claude].map(|path| self.open(path?, origin));
        let chief = overriding.as_ref().or(agents.as_ref());
        if let Some((file, text)) = chief {
            self.add(file, text, 0);
        }
        if let (Some(_), Some((file, text))) = (&overriding, &agents) {
            self.pass_over(file, text, format!("{OVERRIDE} takes its place"));
        }
        if let Some((file, text)) = &claude {
            let names_agents =
                |path: String| path.trim_start_matches("./").eq_ignore_ascii_case(AGENTS);
            if chief.is_none() || Layout::of(text).mentions().take(MAX_MENTIONS).any(names_agents) {
                self.add(file, text, 0);
            } else {
                let what =
                    format!("{AGENTS} takes its place. To have both, add the line @{AGENTS} to it");
                self.pass_over(file, text, what);
            }
        }
        if let Some(dot_claude) = dot_claude.filter(|_| folder != self.folders.home) {
            self.dot_claude(&dot_claude, origin, folder);
        }
        self.take(local, origin);
    }

    /// Its rules' patterns are meant from `base`.
    fn dot_claude(&mut self, folder: &Path, origin: &Origin, base: &Path) {
        let [claude, rules, others @ ..] =
            find(folder, [CLAUDE, "rules", "commands", "skills", "agents"]);
        self.take(claude, origin);
        for other in others.iter().flatten().filter(|_| !self.levels.contains(&base)) {
            self.walk.notes.unused(other, "it is read only if tellin is started in that subfolder");
        }
        let root = rules.and_then(|rules| self.walk.root(rules, origin.clone()));
        for file in root.map(|root| self.walk.files(root)).unwrap_or_default() {
            let text = self.read(&file);
            self.rules += 1;
            self.rule_bytes += text.as_ref().map_or(0, String::len);
            if self.rules > MAX_RULES || self.rule_bytes > MAX_RULE_BYTES {
                let what = format!(
                    "it and later rules are left out: there may be {MAX_RULES}, of 1 MB together"
                );
                return self.walk.notes.unused(&file.path, what);
            }
            let Some(text) = text else { continue };
            // A rule may well begin with a horizontal line.
            let (patterns, body) = match front_matter::parse(&text) {
                Ok(document) => (document.list("paths", &[',']).unwrap_or_default(), document.body),
                Err(_) => (Vec::new(), &*text),
            };
            if patterns.is_empty() {
                self.add(&file, body, 0);
            } else if !self.found.seen.contains(&file.real) {
                let rule = Rule::new(file, body.into(), base, &patterns, &mut self.walk.notes);
                self.found.rules.push(rule);
            }
        }
    }

    fn take(&mut self, path: Option<PathBuf>, origin: &Origin) {
        if let Some((file, text)) = path.and_then(|path| self.open(path, origin)) {
            self.add(&file, &text, 0);
        }
    }

    /// `None` for a blank file too, which takes no other's place.
    fn open(&mut self, path: PathBuf, origin: &Origin) -> Option<(Entry, String)> {
        let file = self.walk.root(path, origin.clone())?;
        let text = self.read(&file)?;
        (!text.trim().is_empty()).then_some((file, text))
    }

    fn read(&mut self, file: &Entry) -> Option<String> {
        self.walk.notes.ok(file.read(&self.walk.reach.sandbox))
    }

    /// What the agent can write is the project's, wherever it is.
    fn is_users(&self, file: &Entry) -> bool {
        matches!(file.origin, Origin::User) && !(self.walk.reach.agent_can_write)(&file.path)
    }

    /// Says why the file is left out, unless its text is there anyway.
    fn pass_over(&mut self, file: &Entry, text: &str, why: String) {
        if self.found.seen.insert(file.real.clone()) && !self.has_text(text.trim()) {
            self.walk.notes.unused(&file.path, why);
        }
    }

    fn has_text(&self, text: &str) -> bool {
        self.found.files.iter().any(|file| file.text == text)
    }

    /// Adds a file that is `hops` imports away from one that was found, and then its imports.
    pub(super) fn add(&mut self, file: &Entry, text: &str, hops: usize) {
        if self.walk.reach.puts_off() || !self.found.seen.insert(file.real.clone()) {
            return;
        }
        // In data and in programs, an `@` is something else.
        let is_prose = hops == 0 || text_file::is_markdown(&file.path);
        let layout =
            (is_prose && (text.contains('@') || text.contains("<!--"))).then(|| Layout::of(text));
        let keeps_comments =
            [AGENTS, OVERRIDE].iter().any(|name| file.name().eq_ignore_ascii_case(name));
        let shown = layout.as_ref().filter(|_| !keeps_comments).map(Layout::without_comments);
        let shown = shown.as_deref().unwrap_or(text).trim();
        if !shown.is_empty() && !self.has_text(shown) && !self.has_text(text.trim()) {
            self.found.files.push(File {
                name: self.folders.short(&file.path),
                text: shown.into(),
                is_imported: hops > 0 || !text_file::is_markdown(&file.real),
            });
        }
        for mention in layout.iter().flat_map(Layout::mentions) {
            self.mentions += 1;
            if self.mentions > MAX_MENTIONS {
                let what = format!("an @ after the first {MAX_MENTIONS} imports nothing");
                return self.walk.notes.unused(&file.path, what);
            }
            if let Err(why) = self.import(file, &mention, hops + 1) {
                self.walk.notes.unused(&file.path, format!("@{mention} is not imported: {why}"));
            }
        }
    }

    fn import(&mut self, from: &Entry, mention: &str, hops: usize) -> Result<(), String> {
        let path = expand_home(mention.as_ref(), Some(&self.folders.home));
        let mut places = [&from.real, &from.path].into_iter().filter_map(|file| file.parent());
        let Some(real) = places.find_map(|folder| folder.join(&path).canonicalize().ok()) else {
            // `@ann` and `@scope/package` were never meant as files.
            let is_path = text_file::is_markdown(&path) || mention.starts_with(['.', '~']);
            return if is_path { Err("there is no such file".into()) } else { Ok(()) };
        };
        if self.found.seen.contains(&real) {
            return Ok(());
        } else if text_file::may_hold_credentials(&real, &self.walk.reach.sandbox) {
            return Err("it may hold credentials".into());
        } else if !real.is_file() {
            // `@/lib` is an alias in the project's code, not the system's folder.
            return if mention.starts_with('/') { Ok(()) } else { Err("it is not a file".into()) };
        } else if hops > MAX_HOPS {
            return Err(format!("a chain of imports may be {MAX_HOPS} long"));
        } else if self.imports == MAX_IMPORTS {
            return Err(format!("there may be {MAX_IMPORTS} imports"));
        }
        let is_users = self.is_users(from);
        if !is_users && !self.walk.may_bring(from, &from.real, &real) {
            return Ok(());
        }
        self.imports += 1;
        let stays_users = is_users && !real.starts_with(self.levels[0]);
        let origin = if stays_users { Origin::User } else { Origin::Project };
        let Some(file) = self.walk.root(real, origin) else { return Ok(()) };
        let text = file.read(&self.walk.reach.sandbox).map_err(|error| format!("{error:#}"))?;
        if self.imported_bytes + text.len() > MAX_IMPORTED_BYTES {
            return Err("imports may take 1 MB together".into());
        }
        self.imported_bytes += text.len();
        self.add(&file, &text, hops);
        Ok(())
    }
}

/// One of the two usual files, which leads to Markdown.
fn is_shared(link: &Entry) -> bool {
    [AGENTS, CLAUDE].iter().any(|name| link.name().eq_ignore_ascii_case(name))
        && !link.is_folder
        && text_file::is_markdown(&link.real)
}

/// Those of `names` that `folder` holds, in any letter case.
fn find<const N: usize>(folder: &Path, names: [&str; N]) -> [Option<PathBuf>; N] {
    let entries =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let entries: Vec<_> =
        entries.filter(|entry| names.iter().any(|name| entry.eq_ignore_ascii_case(name))).collect();
    names.map(|name| {
        let found = entries.iter().filter(|entry| entry.eq_ignore_ascii_case(name));
        Some(folder.join(found.min_by_key(|entry| (*entry != name, *entry))?))
    })
}
