//! Where a path really leads.

use std::io;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

pub fn expand_home(path: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Without `..`, going by names alone.
pub fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// Follows every link and `..`. Unlike `canonicalize`, it takes a path that does not exist yet,
/// and follows a dangling link to where a write would land.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_below(PathBuf::new(), &std::path::absolute(path)?)
}

/// As [`resolve`], from a folder that is resolved already and so is not looked at again.
pub fn resolve_below(mut folder: PathBuf, path: &Path) -> io::Result<PathBuf> {
    follow(path, &mut folder, &mut { MAX_LINKS })?;
    Ok(folder)
}

fn follow(path: &Path, resolved: &mut PathBuf, links_left: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::Prefix(_) | Component::RootDir => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                match resolved.read_link() {
                    Ok(target) => {
                        *links_left = links_left.checked_sub(1).ok_or(rustix::io::Errno::LOOP)?;
                        resolved.pop();
                        follow(&target, resolved, links_left)?;
                    }
                    Err(error) if error.kind() == io::ErrorKind::InvalidFilename => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_before_dots_and_when_they_dangle() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("far/deep")).unwrap();
        symlink("far/deep", root.join("near")).unwrap();
        symlink(root.join("far/new"), root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();

        assert_eq!(resolve(&root.join("near/../x")).unwrap(), root.join("far/x"));
        assert_eq!(resolve(&root.join("missing/../near/x")).unwrap(), root.join("far/deep/x"));
        assert_eq!(resolve(&root.join("dangling")).unwrap(), root.join("far/new"));
        assert!(resolve(&root.join("loop")).is_err());
    }
}
