//! The slash commands that run each command and skill.

use std::collections::BTreeMap;

use super::item::{Item, Kind, name_by_place, typeable};
use super::scan::Items;

pub(crate) struct Names {
    /// One for each: `api:test`, `skill:pdf`, `pack:pdf`.
    pub full: Items,
    /// Each shorter one that is no full name, and means one thing: `test`, `pdf`.
    pub short: Items,
}

impl Names {
    pub(crate) fn of(commands: Items, skills: &Items) -> Self {
        let mut full = commands;
        for skill in skills.values().filter(|skill| skill.is_for_user) {
            let is_namespaced = skill.file.origin.pack().is_some_and(|pack| pack.is_namespaced);
            let name = match is_namespaced && !full.contains_key(&skill.name) {
                true => skill.name.clone(),
                false => format!("skill:{}", skill.name),
            };
            full.insert(name, skill.clone());
        }
        let mut claims: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for item in full.values() {
            for name in short_names(item).into_iter().filter(|name| !full.contains_key(name)) {
                claims.entry(name).or_default().push(item);
            }
        }
        // What is installed later, or was never a command, takes no name from what was.
        let rank = |item: &Item| (item.file.origin.pack().is_some(), item.kind == Kind::Skill);
        let short = claims.into_iter().filter_map(|(name, mut items)| {
            let best = items.iter().map(|item| rank(item)).min()?;
            items.retain(|item| rank(item) == best);
            let [only] = items[..] else { return None };
            Some((name, only.clone()))
        });
        Self { short: short.collect(), full }
    }
}

/// The last part of its name and, where a skill calls itself otherwise, its folder's.
pub(super) fn short_names(item: &Item) -> Vec<String> {
    let last = item.name.rsplit(':').next().unwrap_or_default();
    let mut names = vec![last.to_owned(), typeable(&name_by_place(item.kind, &item.file))];
    if item.kind == Kind::Skill {
        names.insert(0, item.name.clone());
    }
    names.retain(|name| name.starts_with(char::is_alphanumeric));
    names.sort();
    names.dedup();
    names
}
