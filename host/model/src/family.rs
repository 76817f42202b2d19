//! What a model's id tells of it where the catalogue has no row: it is newer than the catalogue,
//! or a gateway spells it in its own way.

use crate::catalogue::{self, Facts};
use crate::dialect::Dialect;

/// The word that begins a family's ids, and the provider that makes them.
const FAMILIES: [(&str, &str); 5] = [
    ("claude", "anthropic"),
    ("gpt", "openai"),
    ("gemini", "gemini"),
    ("deepseek", "deepseek"),
    ("mistral", "mistral"),
];

pub(crate) struct Relative {
    pub maker: &'static Dialect,
    /// Without prices, which differ from model to model and from seller to seller.
    pub facts: Facts,
}

/// The catalogue's row for the same model, or else for the nearest one that is not newer.
pub(crate) fn relative(id: &str) -> Option<Relative> {
    let (maker, name) = Name::read(id)?;
    let known = catalogue::ids(maker).filter_map(|id| Some((id, Name::read(id)?)));
    let known: Vec<_> =
        known.filter(|(_, (of, _))| *of == maker).map(|(id, (_, name))| (id, name)).collect();
    let same = known.iter().find(|(_, other)| *other == name);
    let (id, _) = same.or_else(|| nearest(&name, &known))?;
    let facts = Facts { prices: None, ..catalogue::look_up(maker, id)? };
    Some(Relative { maker: Dialect::named(maker)?, facts })
}

fn nearest<'a>(name: &Name, known: &'a [(&'static str, Name)]) -> Option<&'a (&'static str, Name)> {
    let numbered = || known.iter().filter(|(_, other)| !other.version.is_empty());
    let likeness = |other: &Name| {
        let shared = other.words.iter().filter(|word| name.words.contains(word)).count();
        (shared, usize::MAX - other.words.len())
    };
    let older = numbered().filter(|(_, other)| other.version <= name.version);
    let older = older.max_by_key(|(_, other)| (&other.version, likeness(other)))?;
    if older.1.version[0] == name.version[0] {
        return Some(older);
    }
    // GPT-5 is more like 5.1 than like 4.1.
    let peers = numbered().filter(|(_, other)| other.version[0] == name.version[0]);
    peers.min_by_key(|(_, other)| &other.version).or(Some(older))
}

/// An id without what gateways put around it, as in `us.anthropic.claude-opus-4-5-20251101-v1:0`.
#[derive(PartialEq)]
struct Name {
    version: Vec<u32>,
    words: Vec<String>,
}

impl Name {
    /// Also gives the maker.
    fn read(id: &str) -> Option<(&'static str, Name)> {
        let id = id.rsplit('/').next()?.to_lowercase();
        let mut parts = id.split([':', '@']).next()?.split(['-', '.', '_']);
        let maker = parts.find_map(|part| FAMILIES.iter().find(|(word, _)| *word == part))?.1;
        let mut name = Name { version: Vec::new(), words: Vec::new() };
        for part in parts {
            let number = part.strip_prefix('v').unwrap_or(part);
            match number.parse() {
                // A date, or a revision after the version, ends the name.
                Ok(_) if number.len() > 2 || number != part && !name.version.is_empty() => break,
                Ok(number) => name.version.push(number),
                Err(_) => name.words.push(part.to_owned()),
            }
        }
        Some((maker, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_finds_its_nearest_relative() {
        for (id, maker, row) in [
            ("us.anthropic.claude-opus-4-5-20251101-v1:0", "anthropic", "claude-opus-4-5"),
            ("anthropic/claude-opus-4.6", "anthropic", "claude-opus-4-6"),
            ("claude-sonnet-4-5@20250929", "anthropic", "claude-haiku-4-5"),
            ("Claude-Haiku-9", "anthropic", "claude-opus-5-6"),
            ("gpt-7-luna", "openai", "gpt-6.3-astra"),
            ("gpt-5-mini", "openai", "gpt-5.1"),
            ("gpt-4o-2024-05-13", "openai", "gpt-4o"),
            ("google/gemini-5-flash", "gemini", "gemini-4-neon"),
            ("deepseek/deepseek-v5-pro:free", "deepseek", "deepseek-v4-pro"),
        ] {
            let found = relative(id).unwrap();
            let facts = Facts { prices: None, ..catalogue::look_up(maker, row).unwrap() };
            assert_eq!((found.maker.name, found.facts), (maker, facts), "{id}");
        }
    }

    #[test]
    fn older_models_and_mere_namesakes_have_none() {
        for id in [
            "claude-3-5-sonnet",
            "gpt-3.5-turbo",
            "gpt-4",
            "openai/gpt-oss-120b",
            "deepseek-r1",
            "mistral-7b",
            "qwen3",
            "",
        ] {
            assert!(relative(id).is_none(), "{id}");
        }
    }
}
