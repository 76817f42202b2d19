//! `files`: finds out what a path names, clears a change with the session, and does the work.

use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tellin_base::disk;

use super::Guest;
use super::own_files::{Asset, DATA_FOLDER, Quota, below};
use super::reach::{Access, Granted, LastLink, failure};
use crate::contract::api::files::{self, Entry, EntryKind, Metadata};
use crate::contract::limits::{BODY_BYTES, label, size};
use crate::contract::wit::Error;
use crate::store::walk::{check_count, tree};

/// One instance's access to files.
#[derive(Default)]
pub(crate) struct Files {
    pub granted: Option<Granted>,
    /// `init` tried to read before the plugin had its grant.
    pub read_too_early: bool,
    quota: Quota,
}

enum Place {
    Package(Asset),
    Disk(OnDisk),
}

struct OnDisk {
    real: PathBuf,
    /// The path as the plugin knows it.
    known_as: PathBuf,
    is_data: bool,
}

impl Guest {
    fn package(&self) -> Option<&Path> {
        let folder = &self.plugin.found.path;
        (self.modules.is_some() && folder.is_dir()).then_some(folder)
    }

    fn asset(&self, path: &str) -> Option<Asset> {
        let folder = self.package()?;
        let name = below(folder, path)?.to_string_lossy().into_owned();
        Some(Asset { script: self.modules.as_ref()?.script.clone(), name })
    }

    fn granted(&mut self) -> Result<Granted, Error> {
        self.files.read_too_early |= self.files.granted.is_none();
        self.files.granted.clone().ok_or_else(|| {
            Error::Denied(format!(
                "Plugin {} can read only its package until it has its grant. Do this in a handler.",
                self.plugin.name()
            ))
        })
    }

    fn locate(&mut self, path: &str, access: Access, link: LastLink) -> Result<Place, Error> {
        if let Some(asset) = self.asset(path) {
            // With `--plugin .` the package is the workspace, of which a grant shows the latest.
            let around = self.files.granted.as_ref().filter(|granted| {
                granted.services.options.folders.workspace.starts_with(&self.plugin.found.path)
            });
            if around.is_none_or(|granted| !granted.covers(path, access, link)) {
                return Ok(Place::Package(asset));
            }
        }
        let granted = self.granted()?;
        Ok(Place::Disk(match below(DATA_FOLDER.as_ref(), path) {
            Some(inner) => {
                let under = |folder: &Path| folder.iter().chain(&inner).collect();
                let real = under(&granted.data_folder()?);
                OnDisk { real, known_as: under(DATA_FOLDER.as_ref()), is_data: true }
            }
            None => {
                let real = granted.reach(path, access, link)?;
                OnDisk { known_as: real.clone(), real, is_data: false }
            }
        }))
    }

    fn locate_change(
        &mut self,
        path: &str,
        access: Access,
        link: LastLink,
    ) -> Result<OnDisk, Error> {
        self.link()?;
        match self.locate(path, access, link)? {
            Place::Disk(place) => Ok(place),
            Place::Package(_) => Err(self.plugin.denied(
                &format!("write {}", label(path.into())),
                "Its package is read-only; it can write in its data folder.",
            )),
        }
    }

    /// Does work that changes `places`. Outside the data folder the session has its say, and undo
    /// covers it.
    async fn change(
        &mut self,
        verb: &str,
        places: &[&OnDisk],
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        if places.iter().all(|place| place.is_data) {
            return work.await;
        }
        let link = self.link()?;
        link.clear_change(verb, places.iter().map(|place| place.real.clone()).collect()).await?;
        if link.is_cancelled() {
            return Err(Error::Cancelled);
        }
        link.services.toolbox.undoably(link.session(), work).await
    }

    async fn make_room(
        &mut self,
        place: &OnDisk,
        bytes: usize,
        replaced: u64,
    ) -> Result<(), Error> {
        if !place.is_data {
            return Ok(());
        }
        let granted = self.granted()?;
        self.files.quota.take(&granted, &place.real, bytes, replaced).await
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Failed(error.to_string()))
}

impl OnDisk {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let real = self.real.clone();
        blocking(move || work(&real)).await?.map_err(|error| failure(&self.known_as, error))
    }
}

fn kind_of(metadata: &fs::Metadata) -> EntryKind {
    match metadata.file_type() {
        kind if kind.is_file() => EntryKind::File,
        kind if kind.is_dir() => EntryKind::Folder,
        kind if kind.is_symlink() => EntryKind::Link,
        _ => EntryKind::Other,
    }
}

fn entries(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(metadata) = entry.metadata() else { continue };
        let name = entry.file_name().to_string_lossy().into();
        entries.push(Entry { name, kind: kind_of(&metadata), size: metadata.len() });
        check_count(entries.len())?;
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn stat(path: &Path) -> io::Result<Metadata> {
    let found = path.symlink_metadata()?;
    let modified = found.mtime() as f64 * 1e3 + found.mtime_nsec() as f64 / 1e6;
    Ok(Metadata { kind: kind_of(&found), size: found.len(), modified, mode: found.mode() & 0o7777 })
}

fn part(mut file: impl Read + Seek, offset: u64, length: u32) -> io::Result<Vec<u8>> {
    if length as usize > BODY_BYTES {
        let limit = format!("one read is limited to {}", size(BODY_BYTES));
        return Err(io::Error::new(ErrorKind::FileTooLarge, limit));
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(length.into()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn make_folder(path: &Path, parents: bool) -> io::Result<()> {
    match disk::make_folder_resolved(path, parents) {
        Err(_) if parents && path.is_dir() => Ok(()),
        made => made,
    }
}

/// Removes the entries from last to first, so that each folder is empty in its turn.
fn remove_all(entries: Vec<(PathBuf, fs::Metadata)>) -> io::Result<()> {
    for (path, metadata) in entries.iter().rev() {
        if metadata.is_dir() {
            disk::remove_folder_resolved(path)?;
        } else {
            disk::remove_resolved(path)?;
        }
    }
    Ok(())
}

impl files::Host for Guest {
    async fn read(&mut self, path: String) -> Result<Vec<u8>, Error> {
        match self.locate(&path, Access::Read, LastLink::Followed)? {
            Place::Package(asset) => asset.read().map(Vec::from).map_err(|e| failure(path, e)),
            Place::Disk(file) => {
                file.with(|path| disk::read_resolved(path, BODY_BYTES as u64)).await
            }
        }
    }

    async fn read_part(
        &mut self,
        path: String,
        offset: u64,
        length: u32,
    ) -> Result<Vec<u8>, Error> {
        match self.locate(&path, Access::Read, LastLink::Followed)? {
            Place::Package(asset) => {
                let bytes = asset.read().and_then(|all| part(io::Cursor::new(all), offset, length));
                bytes.map_err(|error| failure(path, error))
            }
            Place::Disk(file) => {
                file.with(move |path| part(disk::open_resolved(path)?, offset, length)).await
            }
        }
    }

    async fn list(&mut self, path: String) -> Result<Vec<Entry>, Error> {
        match self.locate(&path, Access::Read, LastLink::Followed)? {
            Place::Package(asset) => asset.list().map_err(|error| failure(path, error)),
            Place::Disk(folder) => folder.with(entries).await,
        }
    }

    async fn stat(&mut self, path: String, follow: bool) -> Result<Metadata, Error> {
        let link = if follow { LastLink::Followed } else { LastLink::Itself };
        match self.locate(&path, Access::Look, link)? {
            Place::Package(asset) => asset.stat().map_err(|error| failure(path, error)),
            Place::Disk(place) => place.with(stat).await,
        }
    }

    async fn real_path(&mut self, path: String) -> Result<String, Error> {
        let real = match self.locate(&path, Access::Look, LastLink::Followed)? {
            Place::Package(asset) => {
                asset.stat().map_err(|error| failure(path, error))?;
                self.plugin.found.path.join(&asset.name).components().collect()
            }
            Place::Disk(place) => {
                place.with(stat).await?;
                place.known_as
            }
        };
        Ok(real.to_string_lossy().into())
    }

    async fn read_link(&mut self, path: String) -> Result<String, Error> {
        match self.locate(&path, Access::Read, LastLink::Itself)? {
            Place::Package(asset) => {
                let no_link = io::Error::new(ErrorKind::InvalidInput, "it is not a link");
                Err(failure(path, asset.stat().err().unwrap_or(no_link)))
            }
            Place::Disk(link) => Ok(link.with(Path::read_link).await?.to_string_lossy().into()),
        }
    }

    async fn write(&mut self, path: String, data: Vec<u8>) -> Result<(), Error> {
        let file = self.locate_change(&path, Access::Write, LastLink::Followed)?;
        let replaced = file.real.metadata().map_or(0, |old| old.len());
        self.make_room(&file, data.len(), replaced).await?;
        let write = file.with(move |path| disk::write_resolved(path, &data));
        self.change("write", &[&file], write).await
    }

    async fn append(&mut self, path: String, data: Vec<u8>) -> Result<(), Error> {
        let file = self.locate_change(&path, Access::Write, LastLink::Followed)?;
        self.make_room(&file, data.len(), 0).await?;
        let append = file.with(move |path| disk::append_resolved(path, &data));
        self.change("write", &[&file], append).await
    }

    async fn create(&mut self, path: String, data: Vec<u8>) -> Result<(), Error> {
        let file = self.locate_change(&path, Access::Write, LastLink::Itself)?;
        self.make_room(&file, data.len(), 0).await?;
        let create = file.with(move |path| disk::create_resolved(path)?.write_all(&data));
        self.change("write", &[&file], create).await
    }

    async fn make_folder(&mut self, path: String, parents: bool) -> Result<(), Error> {
        // It is always there, so a plugin may make sure of that while it loads.
        if parents && below(DATA_FOLDER.as_ref(), &path).is_some_and(|rest| rest == Path::new("")) {
            return Ok(());
        }
        let folder = self.locate_change(&path, Access::MakeFolder, LastLink::Followed)?;
        if parents && folder.real.is_dir() {
            return Ok(());
        }
        self.make_room(&folder, 0, 0).await?;
        self.change("make", &[&folder], folder.with(move |path| make_folder(path, parents))).await
    }

    async fn remove(&mut self, path: String, recursive: bool) -> Result<(), Error> {
        let place = self.locate_change(&path, Access::Write, LastLink::Itself)?;
        let granted = self.granted()?;
        let remove = async {
            let entries = if !recursive {
                place.with(|path| Ok(vec![(path.to_owned(), path.symlink_metadata()?)])).await?
            } else if place.is_data {
                place.with(tree).await?
            } else {
                let real = place.real.clone();
                blocking(move || granted.removable(&real)).await??
            };
            place.with(|_| remove_all(entries)).await
        };
        self.change("remove", &[&place], remove).await
    }

    async fn rename(&mut self, path: String, to: String) -> Result<(), Error> {
        let from = self.locate_change(&path, Access::Write, LastLink::Itself)?;
        let to = self.locate_change(&to, Access::Write, LastLink::Itself)?;
        if from.is_data != to.is_data {
            let why = "nothing moves into or out of the data folder; copy it";
            return Err(failure(path, io::Error::new(ErrorKind::CrossesDevices, why)));
        }
        let granted = self.granted()?;
        let rename = async {
            if !from.is_data {
                let paths = [from.real.clone(), to.real.clone()];
                blocking(move || granted.check_move(&paths[0], &paths[1])).await??;
            }
            let target = to.real.clone();
            from.with(move |path| disk::rename_resolved(path, &target)).await
        };
        self.change("move", &[&from, &to], rename).await
    }

    async fn narrow_mode(&mut self, path: String, mode: u32) -> Result<(), Error> {
        let place = self.locate_change(&path, Access::Write, LastLink::Followed)?;
        let narrow = place.with(move |path| disk::narrow_mode_resolved(path, mode));
        self.change("restrict", &[&place], narrow).await
    }

    async fn package_folder(&mut self) -> Option<String> {
        self.package().map(|folder| folder.to_string_lossy().into())
    }

    async fn data_folder(&mut self) -> String {
        DATA_FOLDER.into()
    }
}
