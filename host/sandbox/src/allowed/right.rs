//! The things that a user can allow, and for how long.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tellin_base::hosts::{HostPattern, is_public};
use tellin_base::{Result, error};
use url::Host;

use super::rule::plain_words;
use crate::Connection;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// To reach `example.com`, `*.example.com` or `localhost:5432`.
    Host(String),
    /// To write in a resolved folder.
    Folder(PathBuf),
    /// To run a command that begins with these words, where it would otherwise ask.
    Command(String),
    /// To run exactly this shell line, likewise.
    Line(String),
}

/// How long a right holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    Session,
    /// A flag gave it.
    Run,
    Settings,
    Project,
    Everywhere,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub right: Right,
    pub span: Span,
}

impl Right {
    pub fn host(pattern: &str) -> Result<Self> {
        HostPattern::parse(pattern).map(|_| Self::Host(pattern.into()))
    }

    pub fn command(rule: &str) -> Result<Self> {
        plain_words(rule).map(|_| Self::Command(rule.trim().into())).ok_or_else(|| {
            error!("{rule:?} is not one plain command; write a program and its first arguments")
        })
    }

    /// The host, folder or command, as the user would write it.
    pub fn name(&self) -> String {
        match self {
            Self::Host(text) | Self::Command(text) | Self::Line(text) => text.clone(),
            Self::Folder(folder) => folder.display().to_string(),
        }
    }

    /// The narrowest right that lets a connection through. The web's two ports go together.
    pub fn to_reach(connection: &Connection) -> Self {
        let is_web = matches!(connection.port, 80 | 443) && private_address(connection).is_none();
        Self::Host(if is_web { connection.host.to_string() } else { connection.to_string() })
    }

    /// No wildcard reaches this machine or a private network: those must be named.
    pub(super) fn reaches(&self, connection: &Connection) -> bool {
        let Self::Host(pattern) = self else { return false };
        HostPattern::parse(pattern).is_ok_and(|pattern| connection.is_within(&pattern))
    }
}

impl Connection {
    /// A private address is within only a pattern that names it.
    pub fn is_within(&self, pattern: &HostPattern) -> bool {
        match private_address(self) {
            Some(address) => pattern.names(&self.url(), address),
            None => pattern.covers(&self.url()),
        }
    }
}

fn private_address(connection: &Connection) -> Option<IpAddr> {
    let address = match &connection.host {
        Host::Domain(name) if name == "localhost" => [127, 0, 0, 1].into(),
        Host::Domain(_) => return None,
        Host::Ipv4(address) => IpAddr::V4(*address),
        Host::Ipv6(address) => IpAddr::V6(*address),
    };
    (!is_public(address)).then_some(address)
}

/// What follows "allow".
impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host(pattern) => write!(out, "connecting to {pattern}"),
            Self::Folder(folder) => write!(out, "writing in {}", folder.display()),
            Self::Command(rule) => write!(out, "`{rule}` with any arguments, unsandboxed"),
            Self::Line(line) => write!(out, "exactly `{line}`, unsandboxed"),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Session => "this session",
            Self::Run => "this run",
            Self::Settings => "the settings",
            Self::Project => "this project",
            Self::Everywhere => "everywhere",
        })
    }
}
