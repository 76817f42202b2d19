//! Turns what a row links to into an address that the terminal can open.

use std::path::PathBuf;

use url::Url;

/// Others could start any program that has registered one.
const SCHEMES: [&str; 3] = ["http", "https", "mailto"];
/// Terminals drop longer addresses.
const LONGEST: usize = 2000;

pub(crate) struct Links {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
}

impl Links {
    /// In printable ASCII only, so that it cannot end the sequence that carries it.
    pub(super) fn address(&self, target: &str) -> Option<String> {
        let url = match Url::parse(target) {
            Ok(url) => Some(url).filter(|url| SCHEMES.contains(&url.scheme()))?,
            Err(_) => {
                let path = match target.strip_prefix("~/") {
                    Some(inside) => self.home.as_ref()?.join(inside),
                    None => self.cwd.join(target),
                };
                Url::from_file_path(path).ok()?
            }
        };
        let is_safe = |url: &String| url.bytes().all(|byte| byte.is_ascii_graphic());
        Some(url.into()).filter(|url: &String| url.len() <= LONGEST && is_safe(url))
    }
}
