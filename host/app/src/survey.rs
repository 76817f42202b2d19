//! All the instructions, commands, skills and agents that a run would have, read in full.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tellin_base::text::shorten;
use tellin_plugin::Pack;
use tellin_sandbox::Sandbox;

use crate::consent::UNDECIDED;
use crate::instructions::Gatherer;
use crate::library::{Names, Reading, definition, scan};
use crate::markdown::Reach;
use crate::{Consent, Launch, Unused};

const DESCRIPTION_BYTES: usize = 60;

/// Each line of the first two is about one file.
pub struct Survey {
    pub instructions: Vec<String>,
    pub library: Vec<String>,
    pub faults: Vec<String>,
    pub unused: Vec<Unused>,
}

impl Survey {
    pub fn of(launch: &Launch, packs: Vec<Pack>, sandbox: &Sandbox) -> Self {
        let folders = &launch.folders;
        let consent = Arc::new(Consent::new(folders, launch.options.trust_project));
        let (own, allowed) = (sandbox.clone(), sandbox.allowed(&folders.data, Vec::new()));
        let reach =
            Reach::new(folders, sandbox, consent, move |path| own.agent_can_write(path, &allowed));
        let mut gatherer = Gatherer::new(&reach, HashSet::new());
        gatherer.standing();
        let gathered = gatherer.finish();
        let mut instructions: Vec<_> = gathered.files.into_iter().map(|file| file.name).collect();
        for rule in gathered.rules.iter().filter(|rule| !gathered.seen.contains(&rule.file.real)) {
            let patterns: Vec<_> = rule.patterns.iter().map(|pattern| pattern.glob()).collect();
            instructions.push(format!(
                "{}, for {}",
                folders.short(&rule.file.path),
                patterns.join(", ")
            ));
        }
        let mut notes = gathered.notes;

        let mut found = scan(&reach, packs, Reading::Whole);
        for file in gathered.undecided.union(&found.undecided) {
            notes.unused(file, format!("it {UNDECIDED}"));
        }
        let (commands, of_commands) = found.commands.read(&reach, Reading::Whole);
        notes.append(found.notes);
        notes.append(of_commands);
        found.agents.retain(|_, agent| {
            let mut remarks = Vec::new();
            let defined =
                definition(agent, &found.skills, folders, sandbox, |text| remarks.push(text));
            notes.faults.extend(remarks);
            notes.ok(defined).is_some()
        });
        let Names { full, short } = Names::of(commands, &found.skills);
        let mut also: BTreeMap<_, String> = BTreeMap::new();
        for (name, item) in &short {
            *also.entry(&item.file.path).or_default() += &format!(", /{name}");
        }
        let commands = full.iter().map(|(name, item)| {
            (format!("/{name}{}", also.get(&item.file.path).map_or("", String::as_str)), item)
        });
        let skills = found.skills.iter().filter(|(_, skill)| !skill.is_for_user);
        let skills = skills.map(|(name, skill)| (format!("skill {name}"), skill));
        let agents = found.agents.iter().map(|(name, agent)| (format!("agent {name}"), agent));
        let library = commands.chain(skills).chain(agents).map(|(title, item)| {
            let description = shorten(&item.description, DESCRIPTION_BYTES);
            format!("{title}  {description}  ({})", folders.short(&item.file.path))
        });
        Self {
            instructions,
            library: library.collect(),
            unused: notes.naming(usize::MAX, folders),
            faults: notes.faults,
        }
    }
}
