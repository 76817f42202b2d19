//! What the model knows of each file, as a fold over the log. It goes by hashes, never by a clock.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use tellin_agent::Fold;
use tellin_events::{Body, Event, FileChange, FileRead};
use tellin_session::Blobs;

/// What the model knows of a file as it is now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Knowledge {
    /// `read` never showed it. A command or `grep` may have, but of which version is unknown.
    Nothing,
    /// It has changed since.
    Outdated,
    /// Not all of it was shown, or it has left the context.
    Part,
    /// It was read by the very reply that is being carried out, which was written without it.
    NotYet,
    Whole,
}

#[derive(Default)]
pub(crate) struct Seen {
    files: HashMap<String, Version>,
    /// The ids of the latest reply's calls.
    calls: Vec<String>,
    /// The files that only those calls have made known.
    just_read: HashSet<String>,
    /// The ids of the calls that code has made since then. The model never sees their results.
    inner: HashSet<String>,
}

#[derive(Default)]
struct Version {
    hash: String,
    /// The parts shown so far.
    parts: Vec<(Range<u64>, Shown)>,
    /// The reads by which the history holds all of it, if it does.
    whole: Option<Vec<Shown>>,
}

/// A call of `read`.
#[derive(Clone)]
struct Shown {
    /// Of its `file/read`.
    seq: u64,
    call: String,
}

impl Fold for Seen {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::AssistantMessage(reply) => {
                self.calls = reply.calls().map(|(id, ..)| id.to_owned()).collect();
                self.just_read.clear();
                let inner = std::mem::take(&mut self.inner);
                if !inner.is_empty() {
                    self.forget(|shown| inner.contains(&shown.call));
                }
            }
            Body::InnerCall(inner) => drop(self.inner.insert(inner.call.id.clone())),
            Body::FileRead(read) => self.add_read(read, event.seq),
            Body::FileChange(change) if !change.by_child => self.add_change(change),
            Body::CompactSummary(summary) => {
                let first_kept = summary.keep_from.max(summary.prune_before);
                self.forget(|shown| shown.seq < first_kept);
            }
            Body::ContextRewrite(rewrite) => {
                // Some servers use one id in reply after reply.
                let gone: HashMap<_, _> =
                    rewrite.results.iter().map(|it| (&it.id, it.seq)).collect();
                self.forget(|shown| gone.get(&shown.call).is_some_and(|seq| shown.seq < *seq));
            }
            _ => {}
        }
    }
}

impl Seen {
    pub(super) fn knowledge(&self, path: &str, hash: &str) -> Knowledge {
        match self.files.get(path) {
            None => Knowledge::Nothing,
            Some(version) if version.hash != hash => Knowledge::Outdated,
            Some(version) if version.whole.is_none() => Knowledge::Part,
            Some(_) if self.just_read.contains(path) => Knowledge::NotYet,
            Some(_) => Knowledge::Whole,
        }
    }

    pub(super) fn has_read(&self, path: &Path) -> bool {
        path.to_str().is_some_and(|path| self.files.contains_key(path))
    }

    fn forget(&mut self, is_gone: impl Fn(&Shown) -> bool) {
        for version in self.files.values_mut() {
            version.parts.retain(|(_, shown)| !is_gone(shown));
            version.whole.take_if(|reads| reads.iter().any(&is_gone));
        }
    }

    fn add_read(&mut self, read: &FileRead, seq: u64) {
        let version = self.files.entry(read.path.clone()).or_default();
        if version.hash != read.hash {
            *version = Version { hash: read.hash.clone(), ..Version::default() };
        }
        if version.whole.is_some() && self.inner.contains(&read.id) {
            return;
        }
        if version.whole.is_none() && self.calls.contains(&read.id) {
            self.just_read.insert(read.path.clone());
        }
        for &[start, end] in &read.ranges {
            version.parts.retain(|(part, _)| part.start < start || part.end > end);
            version.parts.push((start..end, Shown { seq, call: read.id.clone() }));
        }
        version.parts.sort_by_key(|(part, _)| part.start);
        let mut covered = 0;
        for (part, _) in &version.parts {
            if part.start <= covered {
                covered = covered.max(part.end);
            }
        }
        if covered >= read.size {
            let parts = std::mem::take(&mut version.parts);
            version.whole = Some(parts.into_iter().map(|(_, shown)| shown).collect());
        }
    }

    /// The model knows the result of its change as well as it knew what it changed.
    fn add_change(&mut self, change: &FileChange) {
        let Some(after) = change.after.clone() else { return };
        let whole = match (&change.before, self.files.get(&change.path)) {
            (Some(before), Some(known)) if known.hash == *before => known.whole.clone(),
            (Some(before), Some(_)) if *before != Blobs::hash(b"") => None,
            (Some(before), None) if *before != Blobs::hash(b"") => return,
            // All of it is the model's own, so there is nobody's work to lose, even once forgotten.
            _ => Some(Vec::new()),
        };
        let version = Version { hash: after, parts: Vec::new(), whole };
        self.files.insert(change.path.clone(), version);
    }
}

#[cfg(test)]
mod tests {
    use tellin_events::{CompactSummary, ContextRewrite, RewrittenResult};

    use super::*;

    /// The clock runs backwards, to show that it does not count.
    fn after(bodies: Vec<Body>) -> Seen {
        let mut seen = Seen::default();
        for (seq, body) in (1..).zip(bodies) {
            seen.apply(&Event { seq, time: -(seq as i64), body });
        }
        seen
    }

    fn read(hash: &str, range: [u64; 2]) -> Body {
        FileRead {
            id: "read".into(),
            path: "a".into(),
            hash: hash.into(),
            ranges: vec![range],
            size: 9,
        }
        .into()
    }

    fn change(before: Option<&str>, after: &str) -> Body {
        FileChange {
            path: "a".into(),
            before: before.map(Into::into),
            after: Some(after.into()),
            covered: false,
            by_child: false,
        }
        .into()
    }

    fn compaction(keep_from: u64) -> Body {
        let summary = serde_json::json!({ "summary": "", "keep_from": keep_from, "tokens_before": 2, "tokens_after": 1 });
        serde_json::from_value::<CompactSummary>(summary).unwrap().into()
    }

    fn rewrite(seq: u64, id: &str) -> Body {
        let results = vec![RewrittenResult { seq, id: id.into(), text: String::new() }];
        ContextRewrite { plugin: "p".into(), results }.into()
    }

    #[test]
    fn knowledge_follows_reads_changes_and_compactions() {
        for (bodies, expected) in [
            (vec![read("new", [4, 9]), read("new", [0, 5])], Knowledge::Whole),
            (vec![read("new", [0, 3]), read("new", [4, 9])], Knowledge::Part),
            (vec![read("old", [0, 5]), read("new", [5, 9])], Knowledge::Part),
            (vec![read("old", [0, 9])], Knowledge::Outdated),
            (vec![read("old", [0, 9]), change(Some("old"), "new")], Knowledge::Whole),
            (vec![read("old", [0, 9]), change(Some("user's"), "new")], Knowledge::Part),
            (vec![change(Some("old"), "new")], Knowledge::Nothing),
            (vec![read("new", [0, 9]), compaction(2)], Knowledge::Part),
            (vec![read("new", [0, 9]), read("new", [0, 9]), compaction(2)], Knowledge::Whole),
            (vec![change(None, "new"), compaction(2)], Knowledge::Whole),
            (vec![read("new", [0, 9]), rewrite(2, "read")], Knowledge::Part),
            (vec![read("new", [0, 9]), rewrite(2, "another")], Knowledge::Whole),
            (vec![read("new", [0, 9]), read("new", [0, 9]), rewrite(2, "read")], Knowledge::Whole),
            (vec![read("new", [0, 5]), rewrite(2, "read"), read("new", [5, 9])], Knowledge::Part),
            (
                vec![read("old", [0, 9]), change(Some("old"), "new"), rewrite(2, "read")],
                Knowledge::Part,
            ),
        ] {
            assert_eq!(after(bodies.clone()).knowledge("a", "new"), expected, "{bodies:?}");
        }
    }
}
