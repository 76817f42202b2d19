//! Reads checkpoints: what one has at a path, and how two differ.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use crate::Workspace;
use crate::listing::{self, Entry, Inside, NO_STAMP, Node, Omission, Totals};
use crate::store::{Content, Store};

/// What a workspace held at one time. Its text form names it in its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Checkpoint(pub(crate) Content);

impl fmt::Display for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Checkpoint {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        text.parse().map(Self)
    }
}

/// Something that happened to a workspace, such as a turn or an undo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub before: Checkpoint,
    pub after: Checkpoint,
}

/// `None` means that nothing is at the path.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Change {
    /// Why one side has no copy, if it has none.
    pub fn omission(&self) -> Option<Omission> {
        [self.before, self.after].iter().flatten().find_map(Node::omission)
    }
}

impl Workspace {
    /// Every path that differs, each folder before its entries, but for other working trees' work.
    pub fn changes(&mut self, span: Span) -> io::Result<Vec<Change>> {
        let mut changes = self.anyones_changes(span)?;
        self.drop_others_work(span, &mut changes)?;
        Ok(changes)
    }

    pub(crate) fn anyones_changes(&mut self, span: Span) -> io::Result<Vec<Change>> {
        if !self.has(span.before) || !self.has(span.after) {
            return Err(io::Error::new(io::ErrorKind::NotFound, "they are no longer in the store"));
        }
        let mut changes = Vec::new();
        self.compare(None, span.before.0, span.after.0, &mut changes)?;
        Ok(changes)
    }

    fn compare(
        &mut self,
        folder: Option<&Path>,
        before: Content,
        after: Content,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        if before == after {
            return Ok(());
        }
        let before = self.store.listing(before)?;
        let after = self.store.listing(after)?;
        for (name, old, new) in pairs(&before, &after) {
            let node = |entry: Option<&Entry>| entry.map(|entry| entry.node);
            let inside = |entry: Option<&Entry>| entry.map(|it| it.inside).unwrap_or_default();
            if node(old) == node(new) && inside(old) == inside(new) {
                continue;
            }
            let Some(path) = self.child(folder, name) else { continue };
            let change = Change { path: path.clone(), before: node(old), after: node(new) };
            // Where a folder is omitted on one side, nothing is known of how its entries changed.
            let is_opaque = [change.before, change.after]
                .iter()
                .any(|node| matches!(node, Some(Node::Omitted { is_folder: true, .. })));
            if change.before != change.after {
                changes.push(change);
            }
            if !is_opaque {
                self.compare(Some(&path), inside(old).listing, inside(new).listing, changes)?;
            }
        }
        Ok(())
    }

    fn child(&self, folder: Option<&Path>, entry: &Entry) -> Option<PathBuf> {
        match folder {
            Some(folder) => Some(folder.join(&entry.name)),
            None => self.roots.named(&entry.name).map(Path::to_owned),
        }
    }

    /// What a checkpoint has at a path. Anything in an omitted folder is omitted as that is.
    pub fn node(&mut self, checkpoint: Checkpoint, path: &Path) -> io::Result<Option<Node>> {
        Ok(self.find(checkpoint, path)?.map(|(node, _)| node))
    }

    pub(crate) fn children(&mut self, then: Checkpoint, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let listing = self.find(then, folder)?.map(|(_, listing)| listing).unwrap_or_default();
        Ok(self.store.listing(listing)?.iter().map(|entry| folder.join(&entry.name)).collect())
    }

    /// A node, with its listing.
    fn find(&mut self, checkpoint: Checkpoint, path: &Path) -> io::Result<Option<(Node, Content)>> {
        let Some(stored) = self.roots.stored(path) else {
            let outside =
                Node::Omitted { why: Omission::Excluded, is_folder: false, stamp: NO_STAMP };
            return Ok(Some((outside, Content::default())));
        };
        let mut found = (Node::Folder { mode: 0 }, checkpoint.0);
        for name in &stored {
            if matches!(found.0, Node::Omitted { is_folder: true, .. }) {
                break;
            }
            let entries = self.store.listing(found.1)?;
            let Some(entry) = listing::find(&entries, name) else { return Ok(None) };
            found = (entry.node, entry.inside.listing);
        }
        Ok(Some(found))
    }

    /// Whether both ends of a span know what stands at a path, if anything.
    pub fn covers(&mut self, span: Span, path: &Path) -> io::Result<bool> {
        let nodes = [self.node(span.before, path)?, self.node(span.after, path)?];
        Ok(nodes.iter().flatten().all(|node| node.omission().is_none()))
    }

    /// Everything of which a checkpoint has no copy.
    pub fn omitted(&mut self, checkpoint: Checkpoint) -> io::Result<Vec<(PathBuf, Node)>> {
        let mut omitted = Vec::new();
        let mut pending = vec![(None, checkpoint.0)];
        while let Some((folder, listing)) = pending.pop() {
            for entry in self.store.listing(listing)?.iter() {
                if entry.node.omission().is_some() {
                    omitted.extend(self.child(folder.as_deref(), entry).zip(Some(entry.node)));
                } else if entry.inside.totals.omitted > 0
                    && let Some(path) = self.child(folder.as_deref(), entry)
                {
                    pending.push((Some(path), entry.inside.listing));
                }
            }
        }
        omitted.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(omitted)
    }

    /// Stores the checkpoint that `base` becomes with these changes, which are sorted by path. An
    /// undo is recorded so before it is made, and can be taken back however far it got.
    pub fn foresee(&mut self, base: Checkpoint, changes: &[Change]) -> io::Result<Checkpoint> {
        let stored = changes.iter().filter_map(|it| Some((self.roots.stored(&it.path)?, it.after)));
        let stored: Vec<_> = stored.collect();
        let edits: Vec<_> = stored.iter().map(|(path, node)| (&**path, *node)).collect();
        let edited = self.store.write(|store| {
            let edited = edit(store, base.0, &edits)?.0;
            store.pin(edited).map(|()| edited)
        })?;
        self.store.sync()?;
        Ok(Checkpoint(edited))
    }

    pub fn read(&mut self, content: Content) -> io::Result<Vec<u8>> {
        self.store.read(content)
    }
}

/// Sets paths below a listing as a restore would: a folder stays while anything is left in it.
fn edit(
    store: &mut Store,
    listing: Content,
    edits: &[(&Path, Option<Node>)],
) -> io::Result<(Content, Totals)> {
    let old = store.listing(listing)?;
    let mut entries: BTreeMap<_, _> = old.iter().map(|it| (&*it.name, it.clone())).collect();
    for group in edits.chunk_by(|a, b| a.0.iter().next() == b.0.iter().next()) {
        let Some(name) = group[0].0.iter().next() else { continue };
        let old = entries.remove(name);
        let mut node = old.as_ref().map(|old| old.node);
        let mut deeper = Vec::new();
        for (path, new) in group {
            match path.strip_prefix(name) {
                Ok(rest) if !rest.as_os_str().is_empty() => deeper.push((rest, *new)),
                _ => node = *new,
            }
        }
        let mut inside = old.as_ref().map(|old| old.inside).unwrap_or_default();
        if !deeper.is_empty() {
            (inside.listing, inside.totals) = edit(store, inside.listing, &deeper)?;
        }
        if inside.totals.entries > 0 && !node.is_some_and(|node| node.is_folder()) {
            node = Some(old.map_or(Node::Folder { mode: 0o755 }, |old| old.node));
        }
        if let Some(node) = node {
            let inside = if node.is_folder() { inside } else { Inside::default() };
            entries.insert(name, Entry { inside, ..Entry::new(name, node) });
        }
    }
    let entries: Vec<_> = entries.into_values().collect();
    let totals = Totals::of(&entries);
    Ok((store.put_listing(entries)?, totals))
}

/// Walks two listings side by side. Each item is an entry with the name, then each side's.
fn pairs<'a>(
    mut left: &'a [Entry],
    mut right: &'a [Entry],
) -> impl Iterator<Item = (&'a Entry, Option<&'a Entry>, Option<&'a Entry>)> {
    std::iter::from_fn(move || {
        let order = match (left.first(), right.first()) {
            (Some(left), Some(right)) => left.name.cmp(&right.name),
            (Some(_), None) => Ordering::Less,
            _ => Ordering::Greater,
        };
        let old = if order.is_le() { left.split_off_first() } else { None };
        let new = if order.is_ge() { right.split_off_first() } else { None };
        Some((old.or(new)?, old, new))
    })
}
