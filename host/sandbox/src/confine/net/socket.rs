//! Calls on a socket that we share with a confined process.
#![allow(unsafe_code, reason = "rustix lacks these options, and takes no address as plain bytes")]

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, socket_error, socket_timeout};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::confine::call::{Answer, Call, Outcome, checked};

/// The same in every network namespace.
pub(super) const LOOPBACK_INDEX: i32 = 1;
/// How often a wait checks that it is still wanted.
pub(super) const RECHECK: Duration = Duration::from_millis(250);

pub(super) fn tcp(family: AddressFamily) -> Result<OwnedFd, Errno> {
    rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}

pub(super) fn read_address(call: &Call, pointer: u64, length: u64) -> Result<Vec<u8>, Errno> {
    let length = length as u32 as usize;
    if length > size_of::<libc::sockaddr_storage>() {
        return Err(Errno::INVAL);
    }
    call.bytes(pointer, length)
}

/// Reads a `sockaddr_in` or `sockaddr_in6`. An unspecified address means loopback, as it does to
/// the kernel.
pub(super) fn ip_address(bytes: &[u8]) -> Result<SocketAddr, Errno> {
    fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
        bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
    }
    let port = u16::from_be_bytes(field(bytes, 2)?);
    let v4 = |ip: Ipv4Addr| if ip.is_unspecified() { Ipv4Addr::LOCALHOST } else { ip };
    match i32::from(u16::from_ne_bytes(field(bytes, 0)?)) {
        libc::AF_INET => Ok((v4(field::<4>(bytes, 4)?.into()), port).into()),
        libc::AF_INET6 => {
            let ip = Ipv6Addr::from(field::<16>(bytes, 8)?);
            let ip = match ip.to_ipv4_mapped() {
                Some(mapped) => v4(mapped).to_ipv6_mapped(),
                None if ip.is_unspecified() => Ipv6Addr::LOCALHOST,
                None => ip,
            };
            Ok(SocketAddrV6::new(ip, port, 0, 0).into())
        }
        _ => Err(Errno::AFNOSUPPORT),
    }
}

/// The address with an IPv4 one that a dual-stack socket has mapped as itself again.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

pub(super) fn local_address(socket: &OwnedFd) -> Result<SocketAddr, Errno> {
    rustix::net::getsockname(socket)?.try_into().map(canonical)
}

pub(super) fn set_option(socket: &OwnedFd, level: i32, name: i32, value: i32) -> Result<(), Errno> {
    let size = size_of::<i32>() as libc::socklen_t;
    // SAFETY: the kernel only reads the value, whose size this is.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size)
    };
    checked(result).map(drop)
}

/// Only packets that came over loopback reach the socket from now on, whatever its address.
pub(super) fn keep_to_loopback(socket: &OwnedFd) -> Result<(), Errno> {
    if let Err(errno) = set_option(socket, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, LOOPBACK_INDEX)
    {
        // It can be set only once.
        let mut index = 0;
        let mut size = size_of::<i32>() as libc::socklen_t;
        let value = (&raw mut index).cast();
        // SAFETY: the kernel writes at most `size` bytes.
        checked(unsafe {
            let socket = socket.as_raw_fd();
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, value, &mut size)
        })?;
        if index != LOOPBACK_INDEX {
            return Err(errno);
        }
    }
    Ok(())
}

pub(super) fn is_blocking(socket: &OwnedFd) -> Result<bool, Errno> {
    Ok(!fcntl_getfl(socket)?.contains(OFlags::NONBLOCK))
}

/// Makes a call on the socket as if it did not block.
pub(super) fn without_waiting(
    socket: &OwnedFd,
    call: impl FnOnce() -> Result<(), Errno>,
) -> Result<(), Errno> {
    let flags = fcntl_getfl(socket)?;
    if flags.contains(OFlags::NONBLOCK) {
        return call();
    }
    fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
    let result = call();
    fcntl_setfl(socket, flags)?;
    result
}

pub(super) fn is_ready(socket: &OwnedFd, event: PollFlags, within: Duration) -> bool {
    let within = Timespec::try_from(within).unwrap_or_default();
    poll(&mut [PollFd::new(socket, event)], Some(&within)).is_ok_and(|ready| ready > 0)
}

/// Connects to an address that needs no check.
pub(super) fn connect_as_asked(socket: OwnedFd, address: &[u8]) -> Outcome {
    let started = without_waiting(&socket, || {
        // SAFETY: the kernel copies this many bytes.
        checked(unsafe {
            libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as _)
        })
        .map(drop)
    });
    finish(socket, started)
}

/// Answers a `connect` that was made without waiting, once the caller's own would have returned.
pub(super) fn finish(socket: OwnedFd, started: Result<(), Errno>) -> Outcome {
    if !matches!(started, Err(Errno::INPROGRESS | Errno::ALREADY)) || !is_blocking(&socket)? {
        return started.map(|()| Answer::Done);
    }
    if is_ready(&socket, PollFlags::OUT, Duration::ZERO) {
        return socket_error(&socket)?.map(|()| Answer::Done);
    }
    Answer::later(move |call, _| {
        let limit = socket_timeout(&socket, Timeout::Send)?.unwrap_or(Duration::MAX);
        let start = Instant::now();
        while !is_ready(&socket, PollFlags::OUT, RECHECK.min(limit)) {
            call.confirm()?;
            if start.elapsed() >= limit {
                return Err(Errno::INPROGRESS);
            }
        }
        socket_error(&socket)?.map(|()| Answer::Done)
    })
}
