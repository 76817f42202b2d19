//! UDP stays shut: `sendmsg` takes its address from memory, where no filter can see it. Programs
//! also use UDP sockets just to list interfaces and sort addresses, so they get one that cannot send.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{socket_domain, socket_type};
use rustix::net::{AddressFamily, RecvFlags, Shutdown, SocketFlags, SocketType};

use super::DNS_PORT;
use super::socket::{self, canonical};
use crate::Denial;
use crate::confine::call::{Answer, Call, Outcome};
use crate::confine::supervisor::Command;

const MAX_QUERY: usize = 512;
/// How long a resolver gets to send its query.
const PATIENCE: Duration = Duration::from_secs(5);

/// Answers `socket`. Nothing undoes a shutdown, and every send then fails with `EPIPE`.
pub(in crate::confine) fn mute_socket(call: &Call) -> Outcome {
    let family = AddressFamily::from_raw(call.args[0] as u16);
    let asked = SocketFlags::from_bits_retain(call.args[1] as u32);
    let flags = asked & SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let file = rustix::net::socket_with(family, SocketType::DGRAM, flags, None)?;
    socket::keep_to_loopback(&file)?;
    // Linux shuts an unconnected socket down, and then says that it is not connected.
    if let Err(errno) = rustix::net::shutdown(&file, Shutdown::Write)
        && errno != Errno::NOTCONN
    {
        return Err(errno);
    }
    Ok(Answer::File { file, close_on_exec: asked.contains(SocketFlags::CLOEXEC) })
}

pub(super) fn connect(call: &Call, command: &Command, socket: &OwnedFd, to: SocketAddr) -> Outcome {
    // A resolver's socket never blocks. The one with which glibc orders addresses does, and glibc
    // aborts if that turns into another kind.
    if to.port() == DNS_PORT && !socket::is_blocking(socket)? {
        overhear_query(call, command)?;
    } else if to.ip().to_canonical().is_loopback() {
        // This is how `getaddrinfo` orders the addresses of `localhost`.
        rustix::net::connect(socket, &to)?;
    } else {
        command.gate.denied(Denial::Datagram { program: call.program(), address: canonical(to) });
        return Err(Errno::PERM);
    }
    Ok(Answer::Done)
}

/// Swaps a resolver's socket for one that leads to us, to learn the name that it wants.
fn overhear_query(call: &Call, command: &Command) -> Result<(), Errno> {
    let kind = SocketType::SEQPACKET;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
    call.hand_over(&theirs, true, Some(call.args[0] as i32))?;
    let program = call.program();
    command.beside(move |command| {
        let mut query = [0; MAX_QUERY];
        if socket::is_ready(&ours, PollFlags::IN, PATIENCE)
            && let Ok((length, _)) = rustix::net::recv(&ours, &mut query, RecvFlags::DONTWAIT)
        {
            report_query(command, program, &query[..length]);
        }
    })
}

/// Sees a `sendto` that has an address, only to report it.
pub(in crate::confine) fn send_to(call: &Call, command: &Command) -> Outcome {
    let destination = || {
        let socket = call.share(call.args[0] as i32).ok()?;
        let is_ip =
            matches!(socket_domain(&socket), Ok(AddressFamily::INET | AddressFamily::INET6));
        (is_ip && socket_type(&socket) == Ok(SocketType::DGRAM)).then_some(())?;
        socket::ip_address(&socket::read_address(call, call.args[4], call.args[5]).ok()?).ok()
    };
    let Some(to) = destination() else { return Ok(Answer::Proceed) };
    if to.port() == DNS_PORT {
        let query = call.bytes(call.args[1], (call.args[2] as usize).min(MAX_QUERY))?;
        report_query(command, call.program(), &query);
    } else {
        command.gate.denied(Denial::Datagram { program: call.program(), address: canonical(to) });
    }
    Err(Errno::PERM)
}

fn report_query(command: &Command, program: String, query: &[u8]) {
    let Some(name) = queried_name(query) else { return };
    // Servers look up their own name and address as they start, and do without.
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let is_own = name.split('.').next().is_some_and(|first| machine.trim() == first);
    if !is_own && !name.ends_with(".arpa") {
        command.gate.denied(Denial::Lookup { program, name });
    }
}

/// The name in a DNS query's first question (RFC 1035, 4.1.2).
fn queried_name(query: &[u8]) -> Option<String> {
    let mut rest = query.get(12..)?;
    let mut labels = Vec::new();
    while let (&length @ 1.., after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(label.to_ascii_lowercase().escape_ascii().to_string());
        rest = after;
    }
    Some(labels.join("."))
}
