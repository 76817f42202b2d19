//! Files that hold secrets, and the secrets among a list of variables.

use super::judge::{
    is_distinctive, is_harmless, is_no_word, is_random, is_secret_name, is_template,
};

const NAMES: [&str; 7] =
    [".dev.vars", ".envrc", ".flaskenv", ".npmrc", ".pypirc", ".secrets", "env.local"];
const STARTS: [&str; 5] = [".env.", ".env-", ".env_", ".envrc.", ".dev.vars."];
const ENDS: [&str; 2] = [".env", ".tfvars"];
const KEY_ENDS: [&str; 6] = [".pem", ".key", ".p8", "id_rsa", "id_ecdsa", "id_ed25519"];
const EXAMPLES: [&str; 5] = ["dist", "example", "sample", "schema", "template"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Variables,
    Keys,
}

impl Holds {
    pub(super) fn by_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let is_variables = NAMES.contains(&&*name)
            || STARTS.iter().any(|start| name.starts_with(start))
            || ENDS.iter().any(|end| name.ends_with(end));
        if is_variables && !name.split(['.', '-', '_']).any(|word| EXAMPLES.contains(&word)) {
            Some(Self::Variables)
        } else {
            KEY_ENDS.iter().any(|end| name.ends_with(end)).then_some(Self::Keys)
        }
    }
}

/// Whether a file of this name usually holds secrets, as `.env` and `server.key` do.
pub fn is_secret_file_name(name: &str) -> bool {
    Holds::by_name(name).is_some()
}

pub(super) struct Secret {
    pub name: String,
    pub value: String,
    /// Otherwise it is masked only beside its name.
    pub is_distinctive: bool,
}

/// Names and values as they are written, those that are commented out included.
pub(super) fn parse(text: &str) -> Vec<(&str, &str)> {
    let mut variables = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let line = rest.split(['\n', '\r']).next().unwrap_or(rest);
        let mut length = line.len();
        if let Some((name, start)) = name_of(line) {
            // A comment's stray quote must not swallow the lines below it.
            let reach = if line.trim_start().starts_with('#') { line } else { rest };
            let value = match quoted(&reach[start..]) {
                Some(value) => {
                    length = length.max(start + value.len() + 2);
                    value
                }
                None => {
                    let value = &line[start..];
                    let comment = [" #", "\t#"].iter().filter_map(|mark| value.find(mark)).min();
                    let is_comment = value.starts_with("# ");
                    if is_comment { "" } else { value[..comment.unwrap_or(value.len())].trim_end() }
                }
            };
            variables.push((name, value));
        }
        rest = rest[length..].trim_start_matches(['\n', '\r']);
    }
    variables
}

/// The name that a line assigns to, and where its value starts.
fn name_of(line: &str) -> Option<(&str, usize)> {
    let sign = [line.find('='), line.find(": ")].into_iter().flatten().min()?;
    let before = line[..sign].trim_end();
    let lead =
        before.trim_end_matches(|own: char| own.is_ascii_alphanumeric() || "_.-".contains(own));
    let name = &before[lead.len()..];
    // npm writes `//HOST/:_authToken=`.
    let is_assignment = lead.ends_with(':')
        || matches!(lead.trim_start_matches([' ', '\t', '#']).trim_end(), "" | "export" | "set");
    let start = line.len() - line[sign + 1..].trim_start().len();
    (is_assignment && !name.is_empty()).then_some((name, start))
}

/// What is inside the quotes that `text` begins with. It may have several lines.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inside = &text[1..];
    let mut is_escaped = false;
    let end = inside.find(|own| {
        let closes = own == quote && !is_escaped;
        is_escaped = own == '\\' && quote == '"' && !is_escaped;
        closes
    })?;
    let value = &inside[..end];
    // A quote that was left open ends at the next variable's opening one.
    let is_runaway = value.contains('\n') && value.ends_with('=') && {
        !inside[end + 1..].lines().next().unwrap_or_default().trim().is_empty()
    };
    (!is_runaway).then_some(value)
}

/// In a file for secrets, `any_name` lets a random value count whatever it is called.
pub(super) fn secrets_among(variables: &[(&str, &str)], any_name: bool) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for &(name, value) in variables {
        let mut add = |value: &str| {
            // A password that is also the user's or the database's name is all over the project.
            let is_shared = !is_random(value)
                && variables.iter().any(|(other, own)| *own == value && !is_secret_name(other));
            let is_distinctive = (is_distinctive(value) || is_no_word(value)) && !is_shared;
            secrets.push(Secret { name: name.into(), value: value.into(), is_distinctive });
        };
        if let Some(password) = url_password(value) {
            add(password);
        } else if is_secret_name(name) || any_name && is_random(value) {
            // Line by line, so that masking keeps the number of lines.
            let lines = value
                .lines()
                .map(str::trim)
                .filter(|line| !line.starts_with("-----") || line.contains("\\n"));
            for line in lines.filter(|line| !is_harmless(name, line)) {
                add(line);
            }
        }
    }
    secrets
}

/// In a value that is one URL, the password may hold what a URL should not.
fn url_password(value: &str) -> Option<&str> {
    let (credentials, _) = value.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    let is_port =
        password.split(['/', '?']).next()?.parse::<u16>().is_ok() && password.contains(['/', '?']);
    (!user.contains('/') && !is_port && !is_template(password)).then_some(password)
}
