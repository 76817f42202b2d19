//! Connects and listens for confined processes. They reach the servers that this sandbox started,
//! the proxy, and whatever the gate allows.

mod diag;
mod servers;
mod socket;
mod tcp;
pub(super) mod udp;
mod unix;

use rustix::io::Errno;
use rustix::net::sockopt::{socket_cookie, socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType};
pub(crate) use servers::Servers;

use super::UNIX_SOCKET_ABI;
use super::call::{Answer, Call, Outcome, share_from};
use super::supervisor::Command;

const DNS_PORT: u16 = 53;

/// Tries what supervising sockets needs of the kernel, which a container may refuse.
pub(super) fn probe() -> Result<(), Errno> {
    let listener = socket::tcp(AddressFamily::INET)?;
    let number = std::os::fd::AsRawFd::as_raw_fd(&listener);
    let listener = share_from(std::process::id() as i32, number)?;
    tcp::listen_on_loopback(&listener, 0)?;
    let port = socket::local_address(&listener)?.port();
    let found = diag::tcp_listener((std::net::Ipv4Addr::LOCALHOST, port).into())?;
    if found != Some(socket_cookie(&listener)?) {
        return Err(Errno::NOTSUP);
    }
    diag::probe_unix()
}

pub(super) fn connect(call: &Call, command: &Command) -> Outcome {
    let confinement = &command.confinement;
    let socket = match call.share(call.args[0] as i32) {
        // The caller is hidden from us, but here the kernel confines all that is not open anyway.
        Err(Errno::PERM) if confinement.network && confinement.abi >= UNIX_SOCKET_ABI => {
            return Ok(Answer::Proceed);
        }
        socket => socket?,
    };
    let address = socket::read_address(call, call.args[1], call.args[2])?;
    match socket_domain(&socket)? {
        AddressFamily::UNIX => unix::connect(call, command, socket, &address),
        family @ (AddressFamily::INET | AddressFamily::INET6) if !confinement.network => {
            let kind = socket_type(&socket)?;
            // This undoes a connection, as `getaddrinfo` does between the addresses that it sorts.
            if kind == SocketType::DGRAM && address.starts_with(&[0, 0]) {
                return socket::connect_as_asked(socket, &address);
            }
            let address = socket::ip_address(&address)?;
            match kind {
                SocketType::STREAM if address.is_ipv4() != (family == AddressFamily::INET) => {
                    Err(Errno::AFNOSUPPORT)
                }
                SocketType::STREAM => tcp::connect(call, command, socket, address),
                _ => udp::connect(call, command, &socket, address),
            }
        }
        _ => socket::connect_as_asked(socket, &address),
    }
}

pub(super) fn listen(call: &Call, command: &Command) -> Outcome {
    let confinement = &command.confinement;
    let socket = match call.share(call.args[0] as i32) {
        Err(Errno::PERM) if confinement.network => return Ok(Answer::Proceed),
        socket => socket?,
    };
    let backlog = call.args[1] as i32;
    // It is known as ours before anything can find it listening.
    confinement.servers.add(socket_cookie(&socket)?, confinement.writes);
    match socket_domain(&socket)? {
        AddressFamily::UNIX => unix::listen(call, command, &socket, backlog)?,
        _ if confinement.network => rustix::net::listen(&socket, backlog)?,
        _ => tcp::listen(command, &socket, backlog)?,
    }
    Ok(Answer::Done)
}
