//! TCP for confined processes.
//!
//! A port can pass to another program between our look at it and the handshake, which a full queue
//! puts off for minutes. So the sandbox's servers send with the greatest hop limit, and until a
//! client is connected it drops every packet that has less, as in RFC 5082.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::Duration;

use async_trait::async_trait;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{socket_cookie, socket_domain, socket_error};
use rustix::net::{AddressFamily, Shutdown};
use tokio::net::{TcpListener, TcpStream};

use super::socket::{self, RECHECK, canonical, finish, is_ready, set_option, without_waiting};
use super::{DNS_PORT, diag};
use crate::confine::call::{Answer, Call, Outcome, errno};
use crate::confine::supervisor::Command;
use crate::environment::PROXY;
use crate::proxy::{self, Dial, Unreached};
use crate::{Connection, Denial};

const OUR_HOP_LIMIT: i32 = 255;
const FIRST_EPHEMERAL_PORT: u16 = 32768;
/// A handshake over loopback is usually over before `connect` returns.
const HANDSHAKE: Duration = Duration::from_secs(10);

enum Listener {
    None,
    Ours,
    Another,
}

fn listener_at(command: &Command, address: SocketAddr) -> Result<Listener, Errno> {
    let confinement = &command.confinement;
    Ok(match diag::tcp_listener(canonical(address))? {
        None => Listener::None,
        Some(cookie) if confinement.servers.is_open_to(cookie, confinement.writes) => {
            Listener::Ours
        }
        Some(_) => Listener::Another,
    })
}

pub(super) fn listen(command: &Command, socket: &OwnedFd, backlog: i32) -> Result<(), Errno> {
    let mut own = socket::local_address(socket)?;
    if own.port() == 0 {
        // Another thread could otherwise choose the port after this check.
        rustix::net::bind(socket, &rustix::net::getsockname(socket)?)?;
        own = socket::local_address(socket)?;
    }
    // With `SO_REUSEPORT` it would take another program's clients, and so it would as the other
    // half of `localhost`. That can also come about by chance, at a port that the kernel chose.
    let is_chosen = own.port() < FIRST_EPHEMERAL_PORT;
    let mut shared = vec![own.ip()];
    if is_chosen || own.ip().is_unspecified() {
        shared.push(Ipv4Addr::LOCALHOST.into());
    }
    if is_chosen || own.ip() == Ipv6Addr::UNSPECIFIED {
        shared.push(Ipv6Addr::LOCALHOST.into());
    }
    for ip in shared {
        if let Listener::Another = listener_at(command, (ip, own.port()).into())? {
            return Err(Errno::ADDRINUSE);
        }
    }
    listen_on_loopback(socket, backlog)
}

pub(super) fn listen_on_loopback(socket: &OwnedFd, backlog: i32) -> Result<(), Errno> {
    socket::keep_to_loopback(socket)?;
    set_option(socket, libc::IPPROTO_IP, libc::IP_TTL, OUR_HOP_LIMIT)?;
    if socket_domain(socket)? == AddressFamily::INET6 {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_UNICAST_HOPS, OUR_HOP_LIMIT)?;
    }
    rustix::net::listen(socket, backlog)
}

pub(super) fn connect(call: &Call, command: &Command, socket: OwnedFd, to: SocketAddr) -> Outcome {
    // Some programs call again to learn how it went, and by then the server may have stopped listening.
    if rustix::net::getpeername(&socket).is_ok() {
        return Err(Errno::ISCONN);
    }
    let ip = to.ip().to_canonical();
    if canonical(to) == PROXY {
        let started = connect_to_proxy(call, command, &socket, to.is_ipv4());
        return finish(socket, started);
    }
    if ip.is_loopback() {
        match listener_at(command, to)? {
            Listener::None => return Err(Errno::CONNREFUSED),
            Listener::Ours => {
                let started = connect_to_ours(command, &socket, to);
                return finish(socket, started);
            }
            Listener::Another => {}
        }
    }
    let connection = Connection::to_address(call.program(), to);
    if to.port() == DNS_PORT {
        command.gate.denied(Denial::Refused(connection));
        return Err(Errno::PERM);
    }
    Answer::later(move |_, command| {
        let asking = command.ended.run_until_cancelled(proxy::ask(&*command.gate, &connection));
        if !matches!(command.runtime.block_on(asking), Some(Ok(()))) {
            return Err(Errno::PERM);
        }
        let _attempt = command.confinement.servers.attempt(socket_cookie(&socket)?)?;
        let started = without_waiting(&socket, || rustix::net::connect(&socket, &to));
        finish(socket, started)
    })
}

/// Starts a connection that only one of the sandbox's servers can complete.
fn connect_to_ours(command: &Command, socket: &OwnedFd, to: SocketAddr) -> Result<(), Errno> {
    let attempt = command.confinement.servers.attempt(socket_cookie(socket)?)?;
    let demand = move |socket: &OwnedFd, hop_limit| match to.ip().to_canonical() {
        IpAddr::V4(_) => set_option(socket, libc::IPPROTO_IP, libc::IP_MINTTL, hop_limit),
        IpAddr::V6(_) => set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT, hop_limit),
    };
    demand(socket, OUR_HOP_LIMIT)?;
    let started = without_waiting(socket, || rustix::net::connect(socket, &to));
    // The kernel's own resets have the usual limit, and must get through afterwards.
    let settle = move |socket: &OwnedFd| {
        if rustix::net::getpeername(socket).is_err() {
            rustix::net::shutdown(socket, Shutdown::Both).ok();
        }
        demand(socket, 0).ok();
        drop(attempt);
    };
    if started != Err(Errno::INPROGRESS) || is_ready(socket, PollFlags::OUT, Duration::ZERO) {
        settle(socket);
        return started;
    }
    let waiting = socket.try_clone().map_err(errno).and_then(|socket| {
        command.beside(move |command| {
            while !is_ready(&socket, PollFlags::OUT, RECHECK)
                && matches!(listener_at(command, to), Ok(Listener::Ours))
                && !command.ended.is_cancelled()
            {}
            settle(&socket);
        })
    });
    if waiting.is_err() {
        rustix::net::shutdown(socket, Shutdown::Both).ok();
    }
    waiting.and(started)
}

/// Nothing listens at the proxy's address. Each connection gets a listener of its own, which
/// accepts it alone.
fn connect_to_proxy(
    call: &Call,
    command: &Command,
    socket: &OwnedFd,
    is_ipv4: bool,
) -> Result<(), Errno> {
    let _attempt = command.confinement.servers.attempt(socket_cookie(socket)?)?;
    let slot = command.confinement.servers.slot()?;
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(errno)?;
    listener.set_nonblocking(true).map_err(errno)?;
    let mut address = listener.local_addr().map_err(errno)?;
    if !is_ipv4 {
        address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
    }
    let started = without_waiting(socket, || rustix::net::connect(socket, &address));
    if !matches!(started, Ok(()) | Err(Errno::INPROGRESS)) {
        return started;
    }
    // The handshake must not outlast the listener, whose port anyone could then take.
    if !is_ready(socket, PollFlags::OUT, HANDSHAKE) {
        rustix::net::shutdown(socket, Shutdown::Both).ok();
        return Err(Errno::TIMEDOUT);
    }
    let client = socket::local_address(socket)?;
    let program = call.program();
    let owner = command.clone();
    let serve = async move {
        let _slot = slot;
        let stream = tokio::time::timeout(HANDSHAKE, accept(listener, client)).await??;
        proxy::serve(stream, program, &*owner.gate, &owner.confinement.upstream, &owner).await
    };
    command.runtime.spawn(command.ended.clone().run_until_cancelled_owned(serve));
    started
}

async fn accept(listener: std::net::TcpListener, client: SocketAddr) -> io::Result<TcpStream> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (stream, peer) = listener.accept().await?;
        if peer == client {
            return Ok(stream);
        }
    }
}

#[async_trait]
impl Dial for Command {
    async fn loopback(
        &self,
        connection: &Connection,
        addresses: &[SocketAddr],
    ) -> Result<TcpStream, Unreached> {
        for &to in addresses {
            match listener_at(self, to).map_err(io::Error::from)? {
                Listener::None => {}
                Listener::Ours => return Ok(dial_ours(self, to).await?),
                Listener::Another => {
                    proxy::ask(&*self.gate, connection).await?;
                    return Ok(TcpStream::connect(to).await?);
                }
            }
        }
        Err(io::Error::from(Errno::CONNREFUSED).into())
    }
}

async fn dial_ours(command: &Command, to: SocketAddr) -> io::Result<TcpStream> {
    let socket =
        socket::tcp(if to.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 })?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    match connect_to_ours(command, &socket, to) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(errno) => return Err(errno.into()),
    }
    let stream = TcpStream::from_std(socket.into())?;
    stream.writable().await?;
    socket_error(&stream)??;
    Ok(stream)
}
