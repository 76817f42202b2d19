//! Masks secrets in text. It stops accidents, not someone who encodes a value on purpose.
//!
//! A secret is a value that is [`known`], from a file that the [`survey`] found or from the
//! environment, or one that has a telling form ([`shapes`]).

mod dotenv;
mod judge;
mod known;
mod mask;
mod restore;
mod shapes;
mod stream;
mod survey;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use dotenv::is_secret_file_name;
use dotenv::{Holds, Secret};
pub use judge::is_secret_name;
use known::Known;
pub use mask::first_mask;
use mask::{Tagger, masks};
use parking_lot::{Condvar, Mutex, MutexGuard};
pub use stream::MaskedStream;
use survey::Survey;
use tellin_base::blocking::step_aside;
use tellin_base::disk::read_resolved;

use crate::Environment;

const LARGEST_FILE: u64 = 1 << 20;
/// Bounds what is remembered of the secrets that pass by in output.
const MOST_REMEMBERED: usize = 2000;
/// How long a turn's first output may wait for a survey of a very large workspace.
const FIRST_SURVEY: Duration = Duration::from_secs(1);
/// The survey's thread rests this many times as long as it has worked.
const REST: u32 = 10;

/// A cheap handle to one workspace's secrets.
#[derive(Clone)]
pub struct Secrets(Arc<Masker>);

struct Masker {
    tagger: Tagger,
    vault: Mutex<Vault>,
    survey: Survey,
    surveying: Mutex<Surveying>,
    surveyed: Condvar,
}

#[derive(Default)]
struct Vault {
    known: Known,
    /// The value of each mask that has been given out.
    issued: BTreeMap<String, String>,
    revealed_names: Vec<String>,
    revealed_values: HashSet<String>,
}

#[derive(Default)]
struct Surveying {
    is_running: bool,
    /// A change may have come after the running pass went by.
    is_wanted: bool,
    /// Until when output waits for a turn's first pass, while that runs.
    first_deadline: Option<Instant>,
    has_begun: bool,
}

struct Place {
    range: Range<usize>,
    name: String,
}

impl Secrets {
    pub(crate) fn new(
        workspace: &Path,
        home: Option<&Path>,
        environment: &Environment,
        revealed_names: &[String],
    ) -> Self {
        let mut vault = Vault { revealed_names: revealed_names.to_vec(), ..Vault::default() };
        let variables =
            environment.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        vault.add(dotenv::secrets_among(&variables.collect::<Vec<_>>(), false));
        // Programs in a subfolder of a repository look for `.env` further up.
        let mut above = workspace.ancestors().take_while(|folder| Some(*folder) != home);
        let top = above.find(|folder| folder.join(".git").exists() && folder.parent().is_some());
        Self(Arc::new(Masker {
            tagger: Tagger::of(workspace),
            vault: Mutex::new(vault),
            survey: Survey::of([workspace].into_iter().chain(top).map(Into::into).collect()),
            surveying: Mutex::default(),
            surveyed: Condvar::new(),
        }))
    }

    /// Starts a pass for which the next `refresh` waits, since the user may have changed any file.
    pub fn prepare(&self) {
        self.0.surveying.lock().has_begun = false;
        self.survey_in_background();
    }

    /// Learns of files that have appeared or changed. Call it when a program may have run.
    pub fn refresh(&self) {
        if self.0.survey.check_near(&|path, holds| self.learn(path, holds)) {
            return;
        }
        self.survey_in_background();
        let mut surveying = self.0.surveying.lock();
        while let Some(deadline) = surveying.first_deadline {
            if step_aside(|| self.0.surveyed.wait_until(&mut surveying, deadline)).timed_out() {
                surveying.first_deadline = None;
            }
        }
    }

    /// Learns of a file that is about to be shown or changed, wherever it is.
    pub fn consider(&self, path: &Path) {
        self.0.survey.include(path, &|path, holds| self.learn(path, holds));
    }

    pub(crate) fn add(&self, name: &str, value: &str) {
        let is_distinctive = judge::is_distinctive(value);
        self.0.vault.lock().add([Secret {
            name: name.into(),
            value: value.into(),
            is_distinctive,
        }]);
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.places(text)[..] {
            [] => text.into(),
            places => self.cover(text, 0..text.len(), places).into(),
        }
    }

    /// The masks that have been given out and still hide something.
    pub fn masks(&self) -> Vec<String> {
        self.0.vault.lock().issued.keys().cloned().collect()
    }

    /// Stops masking the secret with this name or mask, and returns its value. The error lists the
    /// masks that could be meant, which may be none.
    pub fn reveal(&self, wanted: &str) -> Result<String, Vec<String>> {
        let mut vault = self.0.vault.lock();
        let mut candidates = vault.issued.clone();
        let is_meant = |mask: &str| {
            let inner = mask.trim_start_matches("[secret:").trim_end_matches(']');
            [mask, inner].into_iter().chain(inner.split(':')).any(|part| part == wanted)
        };
        candidates.retain(|mask, _| is_meant(mask));
        if candidates.is_empty() {
            let known = vault
                .known
                .iter()
                .map(|(name, value)| (self.0.tagger.mask(name, value), value.into()));
            candidates.extend(known.filter(|(mask, _)| is_meant(mask)));
        }
        if candidates.len() > 1 {
            return Err(candidates.into_keys().collect());
        }
        let (_, value) = candidates.pop_first().ok_or_else(Vec::new)?;
        vault.issued.retain(|_, own| *own != value);
        vault.revealed_values.insert(value.clone());
        Ok(value)
    }

    fn survey_in_background(&self) {
        let mut surveying = self.0.surveying.lock();
        surveying.is_wanted = true;
        if !surveying.is_running {
            let secrets = self.clone();
            let thread = std::thread::Builder::new().name("secrets".into());
            match thread.spawn(move || secrets.survey_while_wanted()) {
                Ok(_) => surveying.is_running = true,
                Err(error) => return tracing::warn!(%error, "cannot look for files with secrets"),
            }
        }
        if !std::mem::replace(&mut surveying.has_begun, true) {
            surveying.first_deadline = Some(Instant::now() + FIRST_SURVEY);
            self.0.surveyed.notify_all();
        }
    }

    fn survey_while_wanted(&self) {
        let mut surveying = self.0.surveying.lock();
        while std::mem::take(&mut surveying.is_wanted) {
            let (start, awaited) = (Instant::now(), surveying.first_deadline);
            MutexGuard::unlocked(&mut surveying, || {
                self.0.survey.check_all(&|path, holds| self.learn(path, holds));
            });
            // A later deadline is for a pass that has yet to begin.
            surveying.first_deadline.take_if(|deadline| Some(*deadline) == awaited);
            self.0.surveyed.notify_all();
            if surveying.first_deadline.is_none() {
                self.0.surveyed.wait_for(&mut surveying, start.elapsed() * REST);
            }
        }
        surveying.is_running = false;
    }

    fn learn(&self, path: &Path, holds: Holds) {
        let bytes = match path.canonicalize().and_then(|real| read_resolved(&real, LARGEST_FILE)) {
            Ok(bytes) => bytes,
            Err(error) => return tracing::debug!(%error, ?path, "cannot look for secrets"),
        };
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if holds == Holds::Variables {
            let secrets = dotenv::secrets_among(&dotenv::parse(&text), true);
            self.0.vault.lock().add(secrets);
        }
        // A key's lines must be recognised even where its first line is not shown.
        self.all_places(&text);
    }

    /// Where the secrets are, revealed or not, in order and apart.
    fn all_places(&self, text: &str) -> Vec<Place> {
        let masks: Vec<_> = masks(text).map(|(range, _)| range).collect();
        let is_unmasked = |range: &Range<usize>| {
            let next = masks.partition_point(|mask| mask.end <= range.start);
            masks.get(next).is_none_or(|mask| mask.start >= range.end)
        };
        let mut shapes = shapes::find(text);
        shapes.retain(|shape| is_unmasked(&shape.range));
        let mut vault = self.0.vault.lock();
        for shape in shapes.iter().filter(|shape| shape.is_worth_learning) {
            let value = &text[shape.range.clone()];
            if vault.known.len() < MOST_REMEMBERED && !vault.known.contains(value) {
                vault.add([Secret {
                    name: shape.name.into(),
                    value: value.into(),
                    is_distinctive: true,
                }]);
            }
        }
        let mut found = vault.known.find(text);
        found.retain(|(range, _)| is_unmasked(range));
        found.extend(shapes.into_iter().map(|shape| (shape.range, shape.name.into())));
        // The sort is stable, so a variable's name goes before a shape's.
        found.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let mut places: Vec<Place> = Vec::new();
        for (range, name) in found {
            match places.last_mut() {
                Some(last) if range.start < last.range.end => {
                    last.range.end = last.range.end.max(range.end);
                }
                _ => places.push(Place { range, name }),
            }
        }
        places
    }

    /// What is to be masked.
    fn places(&self, text: &str) -> Vec<Place> {
        let mut places = self.all_places(text);
        let vault = self.0.vault.lock();
        places.retain(|place| {
            !vault.revealed_names.contains(&place.name)
                && !vault.revealed_values.contains(&text[place.range.clone()])
        });
        places
    }

    /// A part of `text`, with masks for as much of each place as is in it.
    fn cover(&self, text: &str, part: Range<usize>, places: &[Place]) -> String {
        let mut vault = self.0.vault.lock();
        let mut covered = String::new();
        let mut copied = part.start;
        for Place { range, name } in places {
            if range.end <= part.start || range.start >= part.end {
                continue;
            }
            let value = &text[range.clone()];
            let mask = self.0.tagger.mask(name, value);
            covered.extend([&text[copied..range.start.max(copied)], &mask]);
            copied = range.end.min(part.end);
            if vault.issued.len() < MOST_REMEMBERED {
                vault.issued.insert(mask, value.into());
            }
        }
        covered + &text[copied..part.end]
    }
}

impl Vault {
    fn add(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets {
            if self.revealed_names.contains(&secret.name) {
                self.revealed_values.insert(secret.value.clone());
            }
            self.known.add(secret);
        }
    }
}
