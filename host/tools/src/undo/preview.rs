//! Changes in words and diffs, for previews, reports and `/diff`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use tellin_events::Card;
use tellin_snapshot::{Change, Limits, Node, Omission, Workspace};

use crate::Toolbox;
use crate::files::Unified;

/// A list in a sentence names this many things.
const NAMED: usize = 10;
/// A larger file is not compared by lines.
const MAX_DIFFED: u64 = 16 << 20;

/// Such as `a, b, c and 4 more`.
pub(super) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let named = names.by_ref().take(NAMED).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

pub(super) fn name_of(tools: &Toolbox, change: &Change) -> String {
    let is_folder = matches!(
        change.after.or(change.before),
        Some(Node::Folder { .. } | Node::Omitted { is_folder: true, .. })
    );
    tools.sandbox.policy().show(&change.path) + if is_folder { "/" } else { "" }
}

/// The changes that a person would list, and whether git's own data changed. That leaves out new
/// build output, and a folder that comes or goes with its entries.
pub(super) fn notable(workspace: &mut Workspace, changes: Vec<Change>) -> (Vec<Change>, bool) {
    let mut listed = Vec::new();
    let mut repository = false;
    let mut changes = changes.into_iter().peekable();
    while let Some(change) = changes.next() {
        if workspace.is_git_data(&change.path) {
            repository = repository || !workspace.is_housekeeping(&change);
            continue;
        }
        let is_notable = match change.omission() {
            Some(Omission::Generated) => change.after.is_none(),
            Some(Omission::Special | Omission::Excluded) => {
                [change.before, change.after].iter().flatten().any(|node| node.omission().is_none())
            }
            _ => {
                change.before.is_some() && change.after.is_some()
                    || changes.peek().is_none_or(|next| !next.path.starts_with(&change.path))
            }
        };
        listed.extend(is_notable.then_some(change));
    }
    (listed, repository)
}

pub(super) fn reason(why: Omission, limits: Limits) -> String {
    let size = |bytes: u64| match bytes >> 30 {
        0 => format!("{} MB", bytes >> 20),
        gigabytes => format!("{gigabytes} GB"),
    };
    match why {
        Omission::TooLarge => {
            format!("over {}, or {} in .git", size(limits.file), size(limits.git_file))
        }
        Omission::LargeAndIgnored => format!(
            "ignored by git, and a file over {} or a folder over {} or {} entries",
            size(limits.ignored_file),
            size(limits.ignored_folder_bytes),
            limits.ignored_folder_entries
        ),
        Omission::NoRoom => format!(
            "past this workspace's limit of {} or {} entries, or the disk's room",
            size(limits.bytes),
            limits.entries
        ),
        Omission::Unreadable => "unreadable".into(),
        Omission::Generated => "build output or dependencies".into(),
        Omission::Special => "not plain files".into(),
        Omission::Excluded => "tellin's own, secret, or hidden in the home folder".into(),
    }
}

/// A line for each reason, such as `No copy is kept (unreadable): a, b.`
pub(super) fn by_reason(
    tools: &Toolbox,
    lead: &str,
    changes: impl IntoIterator<Item = Change>,
    limits: Limits,
) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for change in changes {
        if let Some(why) = change.omission() {
            groups.entry(why).or_default().push(name_of(tools, &change));
        }
    }
    let lines = groups
        .into_iter()
        .map(|(why, names)| format!("{lead} ({}): {}.", reason(why, limits), some_of(names)));
    lines.collect()
}

pub(super) fn as_change((path, node): (PathBuf, Node)) -> Change {
    Change { path, before: Some(node), after: Some(node) }
}

/// One path's change.
pub(super) struct Comparison {
    /// Such as `+3 -1`, or `mode 644 → 755`.
    pub size: String,
    pub card: Option<Card>,
}

impl Comparison {
    pub(super) fn of_bytes(name: String, before: Option<&[u8]>, after: Option<&[u8]>) -> Self {
        let diff = Unified::of(before.unwrap_or_default(), after.unwrap_or_default());
        let is_binary = diff.added + diff.removed == 0 && !diff.hunks.is_empty();
        let size = if is_binary { "binary".into() } else { diff.size() };
        Self { size, card: (!diff.hunks.is_empty()).then(|| diff.into_card(name)) }
    }

    pub(super) fn of(
        tools: &Toolbox,
        workspace: &mut Workspace,
        change: &Change,
    ) -> io::Result<Self> {
        let words = |size: &str| Ok(Self { size: size.into(), card: None });
        let contents = [change.before, change.after].map(|node| node.and_then(|it| it.content()));
        let modes = [change.before, change.after].map(|node| match node {
            Some(Node::File { mode, .. } | Node::Folder { mode }) => Some(mode),
            _ => None,
        });
        let mode = match modes {
            [Some(before), Some(after)] if before != after => {
                Some(format!("mode {before:o} → {after:o}"))
            }
            _ => None,
        };
        if let Some(why) = change.omission() {
            return words(&format!("no copy: {}", reason(why, workspace.limits())));
        } else if contents[0] == contents[1] {
            return words(mode.as_deref().unwrap_or(if contents[0].is_some() {
                "link"
            } else {
                "folder"
            }));
        } else if contents.iter().flatten().any(|content| content.size > MAX_DIFFED) {
            return words("too large to compare");
        } else if tools.sandbox.is_secret(&change.path) {
            // Plugins see cards too.
            return words("secret, so not shown");
        }
        let mut text = |node: Option<Node>| match node {
            Some(Node::Link(target)) => {
                Ok([b"(link to ", &workspace.read(target)?[..], b")\n"].concat())
            }
            Some(Node::File { content, .. }) => workspace.read(content),
            _ => Ok(Vec::new()),
        };
        let mut compared = Self::of_bytes(
            name_of(tools, change),
            Some(&text(change.before)?),
            Some(&text(change.after)?),
        );
        compared.size.extend(mode.map(|mode| format!(", {mode}")));
        Ok(compared)
    }
}
