//! What a plugin may ask for, and what each request amounts to in plain words.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Component, Path};

use reqwest::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tellin_base::{Result, error};

use crate::contract::limits::{GRANTED_CPU_MS, GRANTED_MEMORY_MB, LABEL_BYTES};
use tellin_base::hosts::HostPattern;

pub type Permissions = BTreeSet<Permission>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Session,
    Agent,
    Model,
    Read(String),
    Write(String),
    Http(String),
    AllowedHosts,
    Provider(ProviderAddress),
    Secret(SecretHeader),
    Exec(String),
    Env(String),
    CpuMs(u32),
    MemoryMb(u32),
    /// What a pack runs, each as the line that the user saw.
    Hook(String),
    McpServer(String),
    LanguageServer(String),
    /// One of a pack's commands or skills that has `!` lines.
    ShellLines(String),
    /// Granted by a later release. It allows nothing here, and is stored again as it was.
    #[serde(untagged)]
    Other(Unknown),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretHeader {
    pub host: String,
    pub header: String,
    pub prefix: String,
    pub variable: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProviderAddress {
    pub name: String,
    pub url: String,
}

impl ProviderAddress {
    fn validate(&self) -> Result<()> {
        let Self { name, url } = self;
        legible(name).and(legible(url))?;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        if name.len() > 64 || !name.chars().all(is_plain) {
            return Err(error!(
                "the provider {name} needs a name of lower-case letters, digits, - and _"
            ));
        }
        // The user must be able to read off where it leads.
        let is_clear = url::Url::parse(url).is_ok_and(|parsed| {
            let origin = parsed.origin().ascii_serialization();
            let rest =
                url.strip_prefix(&origin).filter(|rest| rest.is_empty() || rest.starts_with('/'));
            matches!(parsed.scheme(), "http" | "https") && rest.is_some()
        });
        if !is_clear {
            return Err(error!(
                "the provider {name} needs a plain address such as https://llm.example.com/v1"
            ));
        }
        Ok(())
    }
}

/// A stored value of a kind that this release does not know, as JSON text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Unknown(String);

impl From<Value> for Unknown {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}

impl From<Unknown> for Value {
    fn from(Unknown(json): Unknown) -> Self {
        json.parse().unwrap_or_default()
    }
}

impl Permission {
    /// Refuses a request that the user could misread or that could never work.
    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::Provider(address) => address.validate(),
            Self::Session | Self::Agent | Self::AllowedHosts | Self::Model => Ok(()),
            Self::CpuMs(1..=GRANTED_CPU_MS) | Self::MemoryMb(1..=GRANTED_MEMORY_MB) => Ok(()),
            Self::CpuMs(_) => Err(error!("it can ask for 1 to {GRANTED_CPU_MS} ms of CPU time")),
            Self::MemoryMb(_) => {
                Err(error!("it can ask for 1 to {GRANTED_MEMORY_MB} MB of memory"))
            }
            Self::Hook(_)
            | Self::McpServer(_)
            | Self::LanguageServer(_)
            | Self::ShellLines(_)
            | Self::Other(_) => Err(error!("a permission is of no known kind")),
            Self::Read(path) | Self::Write(path) => {
                legible(path)?;
                if Path::new(path).components().any(|part| part == Component::ParentDir) {
                    return Err(error!("the path {path} has `..` in it; write it in full"));
                }
                if path.contains('*') {
                    return Err(error!("the path {path} has `*` in it; name a file or a folder"));
                }
                Ok(())
            }
            Self::Http(host) => legible(host).and(HostPattern::parse(host).map(drop)),
            Self::Secret(SecretHeader { host, header, prefix, variable }) => {
                [host, header, variable].into_iter().try_for_each(|text| legible(text))?;
                let valid = HeaderName::try_from(header).is_ok()
                    && HeaderValue::try_from(prefix).is_ok()
                    && prefix.len() <= LABEL_BYTES
                    && is_variable(variable);
                if !valid || host.contains('*') {
                    return Err(error!(
                        "the secret {variable} needs one host, a header name and a variable name"
                    ));
                }
                Ok(())
            }
            Self::Env(name) => {
                legible(name)?;
                if !is_variable(name) {
                    return Err(error!(
                        "the variable {name} must be one whole name, without $ or *"
                    ));
                }
                Ok(())
            }
            Self::Exec(program) => {
                legible(program)?;
                if Path::new(program).components().any(|part| part == Component::ParentDir) {
                    return Err(error!("the program {program} has `..` in it; write it in full"));
                }
                Ok(())
            }
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Http(_) => "http",
            Self::AllowedHosts => "allowedHosts",
            Self::Provider(_) => "provider",
            Self::Secret(_) => "secret",
            Self::Exec(_) => "exec",
            Self::Env(_) => "env",
            Self::CpuMs(_) => "cpu",
            Self::MemoryMb(_) => "memory",
            Self::Hook(_) => "hook",
            Self::McpServer(_) => "MCP server",
            Self::LanguageServer(_) => "language server",
            Self::ShellLines(_) => "! lines",
            Self::Other(_) => "unknown",
        }
    }

    fn is_run_by_pack(&self) -> bool {
        matches!(
            self,
            Self::Hook(_) | Self::McpServer(_) | Self::LanguageServer(_) | Self::ShellLines(_)
        )
    }

    /// How a plugin's author writes the request.
    pub(crate) fn as_written(&self) -> String {
        match self {
            Self::Read(what) | Self::Write(what) | Self::Http(what) | Self::Exec(what) => {
                format!("{}: [{what:?}]", self.kind())
            }
            _ => format!("{}: true", self.kind()),
        }
    }
}

/// Begins the name of a program that comes with the plugin.
pub(crate) const OWN_PROGRAM: &str = "package:";

fn is_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn legible(text: &str) -> Result<()> {
    // `escape_debug` leaves alone exactly the characters that print as themselves.
    let hidden = text.chars().any(|c| !"'\"\\".contains(c) && c.escape_debug().len() > 1);
    if text.is_empty() || text.len() > LABEL_BYTES || hidden {
        let start: String = text.chars().take(40).collect();
        return Err(error!("the permission {start:?} is empty, too long or unprintable"));
    }
    Ok(())
}

fn place(path: &str) -> String {
    let parts: Vec<_> = Path::new(path).components().filter(|c| *c != Component::CurDir).collect();
    match parts.as_slice() {
        [] => "any file in the workspace".into(),
        [Component::RootDir] => "any file on this machine".into(),
        [only] if only.as_os_str() == "~" => "any file in your home folder".into(),
        _ if path.starts_with('/') || path.starts_with("~/") => {
            format!("{path} and all below it, outside the workspace")
        }
        _ => format!("{path} and all below it, in the workspace"),
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Other(_) => f.write_str("something that only a later release knows"),
            Self::Hook(line) | Self::McpServer(line) | Self::LanguageServer(line) => {
                write!(f, "{} {line}", self.kind())
            }
            Self::ShellLines(file) => write!(f, "! lines: {file} runs commands when it is used"),
            Self::Session => f.write_str(
                "session: read the whole conversation, rewrite what the model sees, and block tool calls",
            ),
            Self::Agent => f.write_str(
                "agent: steer the agent, make and change its calls, and start others at your cost, which amounts to running any command inside the sandbox",
            ),
            Self::CpuMs(most) => {
                write!(f, "cpu: compute for up to {} s in one call", f64::from(*most) / 1e3)
            }
            Self::MemoryMb(most) => write!(f, "memory: use up to {most} MB"),
            Self::Model => f.write_str("model: make model requests at your cost"),
            Self::Env(name) if tellin_sandbox::is_secret_name(name) => write!(
                f,
                "env: read ${name}, which LOOKS LIKE A SECRET: the plugin sees it, and can pass it on"
            ),
            Self::Env(name) => write!(f, "env: read ${name}"),
            Self::Read(path) => write!(f, "read: {}", place(path)),
            Self::Write(path) => write!(f, "write: {}", place(path)),
            Self::AllowedHosts => f.write_str(
                "allowedHosts: send whatever it can read to the hosts that you allow commands, and ask for more",
            ),
            Self::Provider(ProviderAddress { name, url }) => write!(
                f,
                "provider: offer models as {name}/…; if you choose one, the whole conversation goes to {url}, and it drives the agent"
            ),
            Self::Http(host) if host == "*" => {
                f.write_str("http: send whatever it can read to any public host")
            }
            Self::Http(host) => write!(f, "http: send whatever it can read to {host}"),
            Self::Secret(SecretHeader { host, header, variable, .. }) => write!(
                f,
                "secret: have ${variable} sent to {host} in the {header} header, without seeing it"
            ),
            Self::Exec(program) if let Some(own) = program.strip_prefix(OWN_PROGRAM) => write!(
                f,
                "exec: run its own program {own}, which amounts to running any command inside the sandbox"
            ),
            Self::Exec(program) => write!(
                f,
                "exec: run {program}, which amounts to running any command inside the sandbox"
            ),
        }
    }
}

const PACK_REACH: &str = "Its programs run in the sandbox. They read what commands can, write to \
    the workspace, the folders that you allow and the plugin's data folder, and reach only the \
    hosts that you allow (/permissions).";

/// The permissions one to a line. Where an earlier grant is given, each line says how it differs.
pub(crate) fn describe(wanted: &Permissions, granted: Option<&Permissions>) -> String {
    let mut lines: Vec<String> = match granted {
        None => wanted.iter().map(|permission| format!("- {permission}")).collect(),
        Some(granted) => {
            let new = wanted.difference(granted).map(|p| format!("+ NEW {p}"));
            let same = wanted.intersection(granted).map(|p| format!("  as before {p}"));
            let gone = granted.difference(wanted).map(|p| format!("- no longer {p}"));
            new.chain(same).chain(gone).collect()
        }
    };
    if wanted.is_empty() {
        lines.push("It asks for no permissions.".into());
    }
    if wanted.iter().any(Permission::is_run_by_pack) {
        lines.push(PACK_REACH.into());
    }
    if wanted.iter().any(|permission| matches!(permission, Permission::Hook(_))) {
        lines.push(
            "A hook sees prompts, tool calls or results, and can block or change them.".into(),
        );
    }
    if wanted.iter().any(|permission| matches!(permission, Permission::McpServer(_))) {
        lines.push(
            "An MCP server, at a URL too, is sent whatever the model gives its tools.".into(),
        );
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_that_could_mislead_are_refused() {
        for bad in [
            Permission::Read("docs/../../..".into()),
            Permission::Read("docs\n- nothing else".into()),
            Permission::Write("a\u{202e}b".into()),
            Permission::Write(String::new()),
            Permission::Provider(ProviderAddress {
                name: "a".into(),
                url: "https://good.test@bad.test".into(),
            }),
            Permission::Provider(ProviderAddress {
                name: "a/b".into(),
                url: "https://good.test".into(),
            }),
            Permission::Http("https://example.com/".into()),
            Permission::Env("AWS_*".into()),
            Permission::Exec("../git".into()),
        ] {
            assert!(bad.validate().is_err(), "{bad:?}");
        }
        assert_eq!(Permission::Read("Bob's 文書".into()).validate(), Ok(()));
    }

    #[test]
    fn a_change_puts_what_is_new_first() {
        let granted = [Permission::Model, Permission::Read(".".into())].into();
        let wanted = [Permission::Model, Permission::Write("~".into())].into();
        assert_eq!(
            describe(&wanted, Some(&granted)),
            "+ NEW write: any file in your home folder\n  \
             as before model: make model requests at your cost\n\
             - no longer read: any file in the workspace"
        );
    }
}
