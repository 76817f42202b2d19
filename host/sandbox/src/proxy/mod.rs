//! The HTTP proxy through which confined commands reach hosts by name. It serves one request on
//! each connection, and looks a name up only once the gate has allowed it.

mod request;
mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use request::Request;
use tellin_base::hosts::{is_link_local, is_public};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
pub(crate) use upstream::Upstream;
use url::Host;

use crate::{Connection, Denial, Gate};

/// How long one of a host's addresses gets before the next is tried.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Behind a proxy, this machine's name server may never answer.
const LOOKUP_TIME_BEHIND_PROXY: Duration = Duration::from_secs(2);

pub(crate) enum Unreached {
    Denied(Denial),
    Failed(io::Error),
}

impl From<io::Error> for Unreached {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

#[async_trait]
pub(crate) trait Dial: Sync {
    /// Connects to the first of these loopback addresses at which something listens, asking the
    /// gate unless it is one of the sandbox's servers.
    async fn loopback(
        &self,
        connection: &Connection,
        addresses: &[SocketAddr],
    ) -> Result<TcpStream, Unreached>;
}

/// Asks the gate, and reports a refusal. Libraries probe link-local addresses unbidden, so those
/// are refused without a question.
pub(crate) async fn ask(gate: &dyn Gate, connection: &Connection) -> Result<(), Unreached> {
    let denial = match connection.address() {
        Some(ip) if is_link_local(ip) => Denial::Private(connection.clone(), ip),
        _ if gate.may_reach(connection).await => return Ok(()),
        _ => Denial::Refused(connection.clone()),
    };
    Err(deny(gate, denial))
}

fn deny(gate: &dyn Gate, denial: Denial) -> Unreached {
    gate.denied(denial.clone());
    Unreached::Denied(denial)
}

pub(crate) async fn serve(
    client: TcpStream,
    program: String,
    gate: &dyn Gate,
    upstream: &Upstream,
    dial: &dyn Dial,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(client);
    let request = match Request::read(&mut client, program).await {
        Ok(request) => request,
        Err(error) => return refuse(client, "400 Bad Request", &error.to_string()).await,
    };
    let mut server = match open(&request, gate, upstream, dial).await {
        Ok(server) => server,
        Err(Unreached::Denied(denial)) => {
            return refuse(client, "403 Forbidden", &denial.to_string()).await;
        }
        Err(Unreached::Failed(error)) => {
            let reason = format!("cannot reach {}: {error}", request.connection);
            return refuse(client, "502 Bad Gateway", &reason).await;
        }
    };
    server.set_nodelay(true)?;
    if request.is_tunnel() {
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
    }
    let (mut from_server, mut to_server) = server.split();
    let (from_client, mut to_client) = tokio::io::split(client);
    let send = async {
        let mut from_client = BufReader::new(from_client);
        // A server may answer, and stop reading, before it has had the whole body. Whatever follows
        // the body is another request, which nobody has judged.
        if request.copy_body(&mut from_client, &mut to_server).await.is_ok()
            && from_client.read(&mut [0]).await? > 0
        {
            return Ok(0);
        }
        std::future::pending().await
    };
    tokio::select! {
        received = tokio::io::copy(&mut from_server, &mut to_client) => received.map(drop),
        sent = send => sent.map(drop),
    }
}

/// Connects, and sends the head of a request that is not for a tunnel.
async fn open(
    request: &Request,
    gate: &dyn Gate,
    upstream: &Upstream,
    dial: &dyn Dial,
) -> Result<TcpStream, Unreached> {
    let connection = &request.connection;
    let mut server = if let Some(addresses) = loopback_addresses(connection) {
        dial.loopback(connection, &addresses).await?
    } else {
        ask(gate, connection).await?;
        if let Some(proxy) = upstream.for_request(request)? {
            let looked_up = timeout(LOOKUP_TIME_BEHIND_PROXY, addresses(connection, gate)).await;
            if let Ok(Err(denied @ Unreached::Denied(_))) = looked_up {
                return Err(denied);
            }
            return Ok(upstream::open(&proxy, request).await?);
        }
        connect_to_any(&addresses(connection, gate).await?).await?
    };
    if !request.is_tunnel() {
        server.write_all(&request.head_for_server()).await?;
    }
    Ok(server)
}

fn loopback_addresses(connection: &Connection) -> Option<Vec<SocketAddr>> {
    let ips: Vec<IpAddr> = match &connection.host {
        Host::Domain(name) if name == "localhost" => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Host::Ipv4(ip) if ip.is_loopback() => vec![(*ip).into()],
        _ => return None,
    };
    Some(ips.into_iter().map(|ip| (ip, connection.port).into()).collect())
}

/// Only these are connected to, so a second lookup cannot give another answer.
async fn addresses(connection: &Connection, gate: &dyn Gate) -> Result<Vec<SocketAddr>, Unreached> {
    let found: Vec<_> = lookup_host(connection.to_string()).await?.collect();
    let private = found.iter().map(SocketAddr::ip).find(|ip| !is_public(*ip));
    match (&connection.host, private) {
        (Host::Domain(_), Some(ip)) => Err(deny(gate, Denial::Private(connection.clone(), ip))),
        _ => Ok(found),
    }
}

async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in addresses {
        match timeout(CONNECT_TIME, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}

async fn refuse(mut client: BufReader<TcpStream>, status: &str, reason: &str) -> io::Result<()> {
    let body = format!("tellin's sandbox: {reason}\n");
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{body}"
    );
    client.write_all(response.as_bytes()).await?;
    client.shutdown().await?;
    // Closing with a body unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
