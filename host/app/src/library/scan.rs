//! Finds Markdown commands, skills and agents. A bad file is reported, and never stops the rest.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tellin_plugin::Pack;

use super::item::{Item, Kind, Reading, typeable};
use crate::folders::Folders;
use crate::markdown::{Entry, IsShared, Notes, Origin, Reach, Walk};
use crate::text_file;

const SKILL_FILE: &str = "SKILL.md";

/// By name.
pub(crate) type Items = BTreeMap<String, Arc<Item>>;

pub(crate) struct Found {
    pub commands: Unread,
    pub skills: Items,
    pub agents: Items,
    pub notes: Notes,
    /// Where a change would alter all this: each root, folder and linked file.
    pub places: Vec<PathBuf>,
    /// Where links lead out of the project, about which the user has yet to be asked.
    pub undecided: BTreeSet<PathBuf>,
}

/// Commands' files, each with what comes before its name. No request needs what is in them.
pub(crate) struct Unread(pub Vec<(String, Entry)>);

impl Unread {
    pub(crate) fn read(self, reach: &Reach, reading: Reading) -> (Items, Notes) {
        let mut scan = Scan::new(reach, is_shared_prompt, reading);
        for (prefix, file) in self.0 {
            scan.load(Kind::Command, &prefix, file);
        }
        (scan.items, scan.walk.notes)
    }
}

pub(crate) fn scan(reach: &Reach, packs: Vec<Pack>, reading: Reading) -> Found {
    let folders = &reach.folders;
    let packs: Vec<_> = packs.into_iter().map(Arc::new).collect();
    let levels = folders.project_levels();
    let mut scan = Scan::new(reach, is_shared_prompt, reading);
    let mut of_skills = Scan::new(reach, is_shared_skill, reading);
    let open = |kind, scan: &mut Scan| {
        let roots = roots(kind, folders, &levels, &packs).into_iter();
        roots.filter_map(|(path, origin)| scan.walk.root(path, origin)).collect::<Vec<_>>()
    };
    let [commands, agents] = [Kind::Command, Kind::Agent].map(|kind| open(kind, &mut scan));
    let skills = open(Kind::Skill, &mut of_skills);
    let find_skills = || {
        let mut scan = Scan::new(reach, is_shared_skill, reading);
        skills.iter().for_each(|root| scan.skills(root));
        scan
    };
    // Each half is mostly system calls, one file after another.
    let is_worth_a_thread = !skills.is_empty() && !agents.is_empty();
    let (commands, skills) = std::thread::scope(|scope| {
        let thread =
            is_worth_a_thread.then(|| std::thread::Builder::new().spawn_scoped(scope, find_skills));
        let commands =
            commands.into_iter().flat_map(|root| scan.files(Kind::Command, root)).collect();
        for (prefix, file) in
            agents.into_iter().flat_map(|root| scan.files(Kind::Agent, root)).collect::<Vec<_>>()
        {
            if !is_readme(&file) {
                scan.load(Kind::Agent, &prefix, file);
            }
        }
        (commands, thread.and_then(|thread| thread.ok()?.join().ok()).unwrap_or_else(find_skills))
    });
    let Walk { mut notes, mut places, mut undecided, .. } = scan.walk;
    for walk in [of_skills.walk, skills.walk] {
        notes.append(walk.notes);
        places.extend(walk.places);
        undecided.extend(walk.undecided);
    }
    let (commands, skills, agents) = (Unread(commands), skills.items, scan.items);
    Found { commands, skills, agents, notes, places, undecided }
}

/// A folder named `commands` or `agents`, or a Markdown file in one.
fn is_shared_prompt(link: &Entry) -> bool {
    let folder = match link.is_folder {
        true => Some(&*link.real),
        false => link.real.parent().filter(|_| text_file::is_markdown(&link.real)),
    };
    folder.is_some_and(|folder| folder.ends_with("commands") || folder.ends_with("agents"))
}

/// Of a folder, only skills' own files are read.
fn is_shared_skill(link: &Entry) -> bool {
    link.is_folder
        || link.real.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
}

/// On a clash of names the later root wins: the project's over the user's, tellin's own over other
/// agents', and any of those over a plugin's.
fn roots(
    kind: Kind,
    folders: &Folders,
    levels: &[&Path],
    packs: &[Arc<Pack>],
) -> Vec<(PathBuf, Origin)> {
    let (name, shared, of_pack): (_, &[_], fn(&Pack) -> &[PathBuf]) = match kind {
        Kind::Command => ("commands", &[".claude"], |pack| &pack.commands),
        Kind::Skill => ("skills", &[".claude", ".agents"], |pack| &pack.skills),
        Kind::Agent => ("agents", &[".claude"], |pack| &pack.agents),
    };
    let mut roots = Vec::new();
    for pack in packs {
        roots.extend(of_pack(pack).iter().map(|path| (path.clone(), Origin::Pack(pack.clone()))));
    }
    let users =
        shared.iter().map(|shared| folders.home.join(shared)).chain([folders.config.clone()]);
    roots.extend(users.map(|folder| (folder.join(name), Origin::User)));
    for level in levels {
        for path in shared.iter().chain([&".tellin"]).map(|shared| level.join(shared).join(name)) {
            if roots.iter().all(|(known, _)| *known != path) {
                roots.push((path, Origin::Project));
            }
        }
    }
    roots
}

struct Scan<'a> {
    walk: Walk<'a>,
    reading: Reading,
    items: Items,
}

impl<'a> Scan<'a> {
    fn new(reach: &'a Reach, is_shared: IsShared, reading: Reading) -> Self {
        Self { walk: Walk::new(reach, is_shared), reading, items: Items::new() }
    }

    /// The files at or below a root, each with what comes before its name.
    fn files(&mut self, kind: Kind, root: Entry) -> Vec<(String, Entry)> {
        let namespace = namespace(&root);
        let names_subfolders = kind == Kind::Command || !namespace.is_empty();
        let named = |file: Entry| {
            let count = if names_subfolders { file.depth.saturating_sub(1) } else { 0 };
            let subfolders = file.path.iter().rev().skip(1).take(count);
            let subfolders = subfolders
                .map(|name| typeable(&name.to_string_lossy()))
                .filter(|name| !name.is_empty());
            let prefix = subfolders.fold(String::new(), |prefix, name| format!("{name}:{prefix}"));
            (namespace.clone() + &prefix, file)
        };
        self.walk.files(root).into_iter().map(named).collect()
    }

    fn skills(&mut self, entry: &Entry) {
        let prefix = namespace(entry);
        if !entry.is_folder {
            return self.load(Kind::Skill, &prefix, entry.clone());
        }
        // Nearly every skill is found so, without listing its folder.
        if self.reading == Reading::Head
            && let Ok(item) =
                Item::peek(Kind::Skill, &prefix, entry.child(SKILL_FILE), &mut self.walk.notes)
        {
            self.walk.places.push(entry.real.clone());
            return self.keep(item);
        }
        let entries = self.walk.entries(entry);
        if let Some(file) = entries.iter().find(|file| file.name().eq_ignore_ascii_case(SKILL_FILE))
        {
            return self.load(Kind::Skill, &prefix, file.clone());
        }
        for entry in &entries {
            if entry.is_folder {
                self.skills(entry);
            } else if text_file::is_markdown(&entry.path) && !is_readme(entry) {
                self.walk
                    .notes
                    .unused(&entry.path, format!("a skill is a folder with a {SKILL_FILE}"));
            }
        }
    }

    fn load(&mut self, kind: Kind, prefix: &str, file: Entry) {
        let item = Item::load(kind, prefix, file, self.reading, &mut self.walk);
        self.keep(item);
    }

    fn keep(&mut self, item: Option<Item>) {
        let Some(item) = item.map(Arc::new) else { return };
        match self.items.entry(item.name.clone()) {
            Slot::Vacant(free) => drop(free.insert(item)),
            Slot::Occupied(mut taken) => {
                let replaced = taken.insert(item);
                if replaced.file.real != taken.get().file.real {
                    self.walk
                        .notes
                        .unused(&replaced.file.path, "another of the same name takes its place");
                }
            }
        }
    }
}

/// `PACK:`, for the parts of a Claude Code plugin.
fn namespace(entry: &Entry) -> String {
    let pack = entry.origin.pack().filter(|pack| pack.is_namespaced);
    pack.map(|pack| typeable(&pack.name) + ":").unwrap_or_default()
}

fn is_readme(file: &Entry) -> bool {
    file.name().eq_ignore_ascii_case("README.md")
}
