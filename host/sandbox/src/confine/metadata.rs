//! Changes modes, owners, times and extended attributes for confined processes, since Landlock
//! governs none of them. We open the file that a call names, check where that open file is, and
//! change it ourselves.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType};
use rustix::io::Errno;

use super::call::{Answer, Call, Outcome, link_to, place_of};
use super::request::{Change, Request};
use super::supervisor::Command;

pub(super) fn change(call: &Call, command: &Command) -> Outcome {
    let Request { file, change } = Request::read(call)?;
    call.confirm()?;
    let place = place_of(&file)?;
    if !command.confinement.can_write(&place) {
        let stat = rustix::fs::fstat(&file)?;
        let is_nameless = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Fifo | FileType::Socket => place.is_relative(),
            kind => kind == FileType::RegularFile && stat.st_nlink == 0,
        };
        if place == Path::new("/dev/null") && matches!(change, Change::Times(_)) {
            return Ok(Answer::Done);
        } else if !is_nameless {
            return Err(Errno::ACCESS);
        }
    }
    let handle = link_to(&file);
    match &change {
        Change::Mode(mode) => rustix::fs::chmod(&handle, *mode),
        Change::Owner(user, group) => rustix::fs::chown(&handle, *user, *group),
        Change::Times(times) => rustix::fs::utimensat(CWD, &handle, times, AtFlags::empty()),
        Change::SetAttribute(name, value, flags) => {
            rustix::fs::setxattr(&handle, &name[..], value, *flags)
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(&handle, &name[..]),
    }?;
    Ok(Answer::Done)
}
