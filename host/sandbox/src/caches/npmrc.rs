//! `~/.npmrc` is secret for its tokens, but without its settings npm would ask the public registry
//! for private packages. Commands get a copy that has only the settings.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tellin_base::disk::read_resolved;
use tellin_base::private::{Survives, replace};

use crate::Environment;

const VARIABLE: &str = "npm_config_userconfig";
const MAX_SIZE: u64 = 1 << 20;
/// A setting with one of these in its name is left out. A proxy is, since ours stands in for it.
const SECRET_WORDS: [&str; 9] =
    ["auth", "credential", "key", "otp", "pass", "proxy", "secret", "token", "username"];

#[derive(Default)]
pub(crate) struct Npmrc {
    /// What the copy holds.
    copied: Mutex<Option<String>>,
}

impl Npmrc {
    pub(crate) fn offer(
        &self,
        original: &Path,
        copy: PathBuf,
        env: &mut Environment,
    ) -> io::Result<()> {
        let chosen = env.iter().find(|(name, _)| name.eq_ignore_ascii_case(VARIABLE));
        let is_another = |path| tellin_base::path::resolve(path).is_ok_and(|path| path != original);
        if chosen.is_some_and(|(_, path)| is_another(path.as_ref())) {
            return Ok(());
        }
        let Ok(bytes) = read_resolved(original, MAX_SIZE) else { return Ok(()) };
        let settings = without_secrets(&String::from_utf8_lossy(&bytes));
        let mut copied = self.copied.lock();
        if copied.as_ref() != Some(&settings) {
            replace(&copy, settings.as_bytes(), Survives::Crash)?;
            *copied = Some(settings);
        }
        env.retain(|name, _| !name.eq_ignore_ascii_case(VARIABLE));
        env.insert(VARIABLE.into(), copy.into());
        Ok(())
    }
}

/// Comments go too, as old tokens are kept in them.
fn without_secrets(text: &str) -> String {
    let mut kept = String::new();
    for line in text.trim_start_matches('\u{feff}').split(['\r', '\n']) {
        let Some((name, value)) = line.split_once('=') else { continue };
        let name = name.trim();
        // In `@scope:registry` and `//host/:_authToken`, only the last part says what it is.
        let kind =
            name.rsplit(':').next().unwrap_or(name).to_ascii_lowercase().replace("author", "");
        if name.starts_with(['#', ';']) || SECRET_WORDS.iter().any(|word| kind.contains(word)) {
            continue;
        }
        let value = match value.split_once("://") {
            Some((scheme, rest)) => {
                let host = rest.find('/').unwrap_or(rest.len());
                format!("{scheme}://{}", &rest[rest[..host].rfind('@').map_or(0, |at| at + 1)..])
            }
            None => value.to_owned(),
        };
        let value = value.trim();
        let value = match value.starts_with(['"', '\'']) {
            true => value,
            false => value.split([';', '#']).next().unwrap_or(value).trim_end(),
        };
        kept += &format!("{name}={value}\n");
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_stay_and_credentials_go() {
        let text = "\u{feff}@auth0:registry = https://ann:made-up@npm.test/@a/ ; was made-up\r\n\
                    //npm.test/:_authToken=made-up\r\n# _auth=made-up\n; made-up\n_password=made-up\n\
                    //npm.test/:_AUTH = \"made-up==\"\nkey=\"made-up\"\nmade-up\nca[]=\"a#b\"\n\
                    init-author-name=Ann\nhttps-proxy=http://ann:made-up@proxy.test";
        assert_eq!(
            without_secrets(text),
            "@auth0:registry=https://npm.test/@a/\nca[]=\"a#b\"\ninit-author-name=Ann\n"
        );
    }
}
