//! Asks the kernel which socket listens where, as `sock_diag(7)` describes.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::socket::LOOPBACK_INDEX;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER: usize = 16;
/// A set of states that holds only `TCP_LISTEN`.
const LISTENING: u32 = 1 << 10;
const ANY_COOKIE: [u8; 8] = [0xff; 8];

pub(super) struct UnixListener {
    pub cookie: u64,
    /// Its `sun_path`.
    pub name: Vec<u8>,
    /// The low half of its file's inode number, and the major and minor number of the file system.
    pub file: Option<(u32, (u32, u32))>,
}

/// The cookie of the socket that a connection to this address over loopback would reach.
pub(super) fn tcp_listener(address: SocketAddr) -> Result<Option<u64>, Errno> {
    let mut ip = [0; 16];
    let family = match address.ip() {
        IpAddr::V4(v4) => {
            ip[..4].copy_from_slice(&v4.octets());
            libc::AF_INET
        }
        IpAddr::V6(v6) => {
            ip = v6.octets();
            libc::AF_INET6
        }
    };
    // An `inet_diag_req_v2` for a connection from port 0, which only a listener can match.
    let request = [
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..],
        &LISTENING.to_ne_bytes(),
        &address.port().to_be_bytes(),
        &[0; 2],
        &ip,
        &ip,
        &LOOPBACK_INDEX.to_ne_bytes(),
        &ANY_COOKIE,
    ];
    match ask(&request.concat(), false) {
        Ok(replies) => cookie(replies.first().ok_or(Errno::PROTO)?, 44).map(Some),
        // The second is for a kernel without IPv6.
        Err(Errno::NOENT | Errno::INVAL) => Ok(None),
        Err(errno) => Err(errno),
    }
}

pub(super) fn unix_listeners() -> Result<Vec<UnixListener>, Errno> {
    const NAME: u16 = 0;
    const FILE: u16 = 1;
    let listener = |reply: &Vec<u8>| {
        let mut listener = UnixListener { cookie: cookie(reply, 8)?, name: Vec::new(), file: None };
        let mut attributes = reply.get(16..).unwrap_or_default();
        while let Some([low, high, kind @ ..]) = attributes.first_chunk::<4>() {
            let length = usize::from(u16::from_ne_bytes([*low, *high]));
            let value = attributes.get(4..length).ok_or(Errno::PROTO)?;
            match u16::from_ne_bytes(*kind) {
                NAME => listener.name = value.to_vec(),
                FILE => {
                    let device = word(value, 4)?;
                    listener.file = Some((word(value, 0)?, (device >> 20, device & 0xf_ffff)));
                }
                _ => {}
            }
            attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        Ok(listener)
    };
    ask(&unix_request(), true)?.iter().map(listener).collect()
}

pub(super) fn probe_unix() -> Result<(), Errno> {
    // This asks for no socket, which the kernel calls invalid only if it knows the family.
    match ask(&unix_request(), false) {
        Err(Errno::INVAL) => Ok(()),
        _ => Err(Errno::NOTSUP),
    }
}

/// A `unix_diag_req` for names and files.
fn unix_request() -> Vec<u8> {
    let family = [libc::AF_UNIX as u8, 0, 0, 0];
    [&family[..], &LISTENING.to_ne_bytes(), &[0; 4], &3u32.to_ne_bytes(), &ANY_COOKIE].concat()
}

fn word(bytes: &[u8], offset: usize) -> Result<u32, Errno> {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk).ok_or(Errno::PROTO)?;
    Ok(u32::from_ne_bytes(*word))
}

fn cookie(reply: &[u8], offset: usize) -> Result<u64, Errno> {
    Ok(u64::from(word(reply, offset)?) | u64::from(word(reply, offset + 4)?) << 32)
}

/// The body of the one reply, or with `dump` of each.
fn ask(request: &[u8], dump: bool) -> Result<Vec<Vec<u8>>, Errno> {
    let protocol = Some(netlink::SOCK_DIAG);
    let family = AddressFamily::NETLINK;
    let kernel = rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let flags = (libc::NLM_F_REQUEST | if dump { libc::NLM_F_DUMP } else { 0 }) as u16;
    let length = (HEADER + request.len()) as u32;
    let kind = SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    let message = [&length.to_ne_bytes()[..], &kind, &flags.to_ne_bytes(), &[0; 8], request];
    rustix::net::send(&kernel, &message.concat(), SendFlags::empty())?;

    let mut replies = Vec::new();
    let mut buffer = [0; 8192];
    loop {
        let (length, _) = rustix::net::recv(&kernel, &mut buffer, RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let length = word(rest, 0)? as usize;
            let body = rest.get(HEADER..length).ok_or(Errno::PROTO)?;
            if rest[4..6] != kind {
                // Both an error and the end of a dump hold a status.
                return match word(body, 0)? as i32 {
                    0 => Ok(replies),
                    status => Err(Errno::from_raw_os_error(-status)),
                };
            }
            replies.push(body.to_vec());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        if !dump {
            return Ok(replies);
        }
    }
}
