//! What a confined command may be allowed beyond the sandbox's own rules, and how its owner hears
//! of what was denied.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use url::{Host, Url};

/// Decides on one command's connections. The default refuses them all, and tells nobody.
#[async_trait]
pub trait Gate: Send + Sync {
    /// The connection waits for the answer, and the future is dropped if the command ends first.
    /// Every connection asks, many at once, so remembering an answer is the gate's job. Nothing
    /// asks for the sandbox's own servers, or for a loopback port on which nothing listens.
    async fn may_reach(&self, connection: &Connection) -> bool;

    /// Called, from any thread, before the program sees its error. A `false` from `may_reach` is
    /// reported here too, and a program that tries again is reported again.
    fn denied(&self, denial: Denial);
}

struct Shut;

#[async_trait]
impl Gate for Shut {
    async fn may_reach(&self, _: &Connection) -> bool {
        false
    }

    fn denied(&self, _: Denial) {}
}

/// What one confined command is given.
#[derive(Clone)]
pub struct Allowance {
    pub gate: Arc<dyn Gate>,
    /// Resolved folders that it can also write to in `workspace` mode. What is protected in them
    /// stays so.
    pub writable: Vec<PathBuf>,
    /// Set in its environment. They do not change which program is started.
    pub variables: Vec<(String, String)>,
    /// Resolved folders among tellin's own that it can write to in any mode, such as a pack's data.
    pub own: Vec<PathBuf>,
    /// The name of a server, which may hold secrets and hosts that commands lack. So it has caches
    /// that they cannot write, and of the user's variables only those that find its tools.
    pub server: Option<String>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            gate: Arc::new(Shut),
            writable: Vec::new(),
            variables: Vec::new(),
            own: Vec::new(),
            server: None,
        }
    }
}

/// A program's wish to reach a TCP port.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    /// The name that the program gives itself, in printable ASCII. It proves nothing.
    pub program: String,
    /// In lower case and punycode. `127.0.0.1` and `::1` are both `localhost`.
    pub host: Host,
    pub port: u16,
}

impl Connection {
    /// `None` if the URL has no host that could be shown to the user.
    pub fn to_url(program: String, url: &Url) -> Option<Self> {
        let port = url.port_or_known_default().unwrap_or(80);
        let ip: IpAddr = match url.host()? {
            Host::Ipv4(ip) => ip.into(),
            Host::Ipv6(ip) => ip.into(),
            Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(name);
                // A URL's host can hold much that no name does.
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
                let is_name = name.len() <= 253
                    && name.bytes().all(is_plain)
                    && !name.split('.').any(str::is_empty);
                let name = if name.ends_with(".localhost") { "localhost" } else { name };
                return is_name.then(|| Self { program, host: Host::Domain(name.into()), port });
            }
        };
        let ip = if ip.to_canonical().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip };
        Some(Self::to_address(program, (ip, port).into()))
    }

    /// The host's address, unless it is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.into()),
            Host::Domain(_) => None,
        }
    }

    pub(crate) fn to_address(program: String, address: SocketAddr) -> Self {
        let host = match address.ip().to_canonical() {
            IpAddr::V4(ip) if ip != Ipv4Addr::LOCALHOST => Host::Ipv4(ip),
            IpAddr::V6(ip) if !ip.is_loopback() => Host::Ipv6(ip),
            _ => Host::Domain("localhost".into()),
        };
        Self { program, host, port: address.port() }
    }

    /// For `HostPattern::covers`, by which a pattern with no port covers 80 and 443.
    pub fn url(&self) -> Url {
        let scheme = if self.port == 443 { "https" } else { "http" };
        format!("{scheme}://{self}").parse().expect("a host and a port make a URL")
    }
}

/// `HOST:PORT`.
impl fmt::Display for Connection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Something that the sandbox refused. It is shown as a clause: `curl could not reach …`.
#[derive(Clone, Debug, PartialEq)]
pub enum Denial {
    /// The gate said no. Only this kind can be cured by allowing a host.
    Refused(Connection),
    /// A name that leads to this private address, or an address that is link-local.
    Private(Connection, IpAddr),
    /// The program asked a name server instead of using the proxy.
    Lookup {
        program: String,
        name: String,
    },
    Datagram {
        program: String,
        address: SocketAddr,
    },
    /// Another program's Unix socket. An abstract name begins with `@`.
    Socket {
        program: String,
        path: PathBuf,
    },
}

impl fmt::Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(to) => write!(out, "{} could not reach {to}", to.program),
            Self::Private(to, address) => {
                write!(out, "{} could not reach {to}, at the private address {address}", to.program)
            }
            Self::Lookup { program, name } => {
                write!(out, "{program} could not look up {name}, as it does not use the proxy")
            }
            Self::Datagram { program, address } => {
                write!(out, "{program} could not send UDP to {address}")
            }
            Self::Socket { program, path } => {
                write!(
                    out,
                    "{program} could not reach another program's socket, {}",
                    path.display()
                )
            }
        }
    }
}
