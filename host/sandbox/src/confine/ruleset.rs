//! Landlock's rules. It only allows, so a path is closed by allowing everything beside it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use super::call::open_place;
use super::{Rules, SIGNAL_SCOPE_ABI};

/// The newest version whose rights these rules were written for.
const NEWEST_ABI: i32 = 9;

/// The rest of `/dev` stays closed: it holds the user's terminal and, for root, the disks.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) struct Ruleset {
    pub descriptor: OwnedFd,
    listed: Listed,
}

/// What the rules were made from.
#[derive(Default)]
struct Listed {
    /// The folders that were allowed entry by entry, and when each last changed.
    by_entry: Vec<(PathBuf, Option<SystemTime>)>,
    /// The folders that were allowed whole, and the inode of each.
    folders: Vec<(PathBuf, Option<u64>)>,
}

impl Listed {
    fn entries(&mut self, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.by_entry.push((folder.to_owned(), modified(folder)));
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }
}

fn modified(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn identity(folder: &Path) -> Option<u64> {
    folder.symlink_metadata().ok().map(|metadata| metadata.ino())
}

impl Ruleset {
    pub(super) fn new(rules: &Rules) -> io::Result<Self> {
        let mut listed = Listed::default();
        let readable = readable(rules, &mut listed);
        let writable = writable(rules, &mut listed);
        let created = create(rules, &readable, &writable).map_err(io::Error::other)?;
        Ok(Self { descriptor: Option::from(created).ok_or(io::ErrorKind::Unsupported)?, listed })
    }

    /// False once a listed folder has gained an entry, which has no rule yet.
    pub(super) fn is_current(&self) -> bool {
        self.listed.by_entry.iter().all(|(folder, then)| modified(folder) == *then)
            && self.listed.folders.iter().all(|(folder, then)| identity(folder) == *then)
    }
}

fn readable(rules: &Rules, listed: &mut Listed) -> Vec<PathBuf> {
    let secrets = rules.reach.unreadable.iter().map(PathBuf::as_path);
    let closed: BTreeSet<&Path> = secrets.chain([Path::new("/dev")]).collect();
    let above = closed.iter().flat_map(|path| path.ancestors().skip(1));
    let above = above.filter(|folder| !folder.ancestors().any(|path| closed.contains(path)));
    let above: BTreeSet<&Path> = above.collect();
    let mut readable: Vec<_> = above.iter().flat_map(|folder| listed.entries(folder)).collect();
    readable.retain(|path| !closed.contains(path.as_path()) && !above.contains(path.as_path()));
    readable.push(rules.scratch.to_owned());
    // Like `/tmp`, it is read whole, since what a command makes there can have no rule yet.
    let memory = Path::new("/dev/shm");
    if rules.reach.ledger.is_some() && !closed.iter().any(|path| path.starts_with(memory)) {
        readable.push(memory.to_owned());
    }
    readable
}

fn writable(rules: &Rules, listed: &mut Listed) -> Vec<PathBuf> {
    let reach = &rules.reach;
    let mut writable: Vec<_> = reach.whole().cloned().collect();
    // One that is made, or made anew, has no rule yet either.
    listed.folders = writable.iter().map(|folder| (folder.clone(), identity(folder))).collect();
    let mut split: Vec<_> = reach.split().cloned().collect();
    while let Some(folder) = split.pop() {
        for entry in listed.entries(&folder).filter(|entry| reach.can_write(entry)) {
            match reach.policy.holds_barred(&entry) {
                true => split.push(entry),
                false => writable.push(entry),
            }
        }
    }
    writable
}

fn create(
    rules: &Rules,
    readable: &[PathBuf],
    writable: &[PathBuf],
) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(rules.abi.min(NEWEST_ABI));
    let all = AccessFs::from_all(abi);
    let mut ruleset = landlock::Ruleset::default().handle_access(all)?;
    if rules.abi >= SIGNAL_SCOPE_ABI {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let devices = DEVICES.into_iter().chain(rules.sockets.then_some("/dev/ptmx"));
    let mut ruleset = ruleset
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_file(abi)))?;

    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let readable = readable.iter().map(|path| (path, AccessFs::ReadFile | AccessFs::Execute));
    // Where the supervisor makes connections, this right is left to govern only datagrams.
    let writable = writable.iter().map(|path| match rules.sockets && path != rules.tmp {
        true => (path, write & !AccessFs::ResolveUnix),
        false => (path, write),
    });
    for (path, access) in readable.chain(writable) {
        if let Some(rule) = rule(path, access, abi) {
            ruleset = ruleset.add_rule(rule)?;
        }
    }
    Ok(ruleset)
}

/// A link gets no rule, nor does a path through one: its target is judged by its own path.
fn rule(path: &Path, access: BitFlags<AccessFs>, abi: ABI) -> Option<PathBeneath<fs::File>> {
    let file = fs::File::from(open_place(path).ok()?);
    let kind = file.metadata().ok()?.file_type();
    let access = if kind.is_dir() { access } else { access & AccessFs::from_file(abi) };
    (!kind.is_symlink()).then(|| PathBeneath::new(file, access))
}

/// Lets the calling thread make a socket's file only beneath this folder.
pub(super) fn make_sockets_only_in(folder: &OwnedFd) -> io::Result<()> {
    let confine = || {
        let ruleset = landlock::Ruleset::default().handle_access(AccessFs::MakeSock)?.create()?;
        ruleset.add_rule(PathBeneath::new(folder, AccessFs::MakeSock))?.restrict_self()
    };
    match confine().map_err(io::Error::other)?.ruleset {
        landlock::RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
