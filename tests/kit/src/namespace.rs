//! A network of the test's own, which is only loopback.
#![allow(unsafe_code, reason = "namespaces and interfaces have no safe interface")]

use std::ffi::{CStr, CString};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::ptr::null;

/// Stands for another machine.
pub const REMOTE: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
/// A name may not lead to a documentation address, so `packages.test` has this one, in here only.
pub const PACKAGES: Ipv4Addr = Ipv4Addr::new(100, 128, 0, 1);

/// Moves this thread, and all that it starts from now on, to the test's network. That takes root.
pub fn enter() -> bool {
    // SAFETY: the call takes only flags.
    if unsafe { libc::unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) } != 0 {
        crate::skip("it needs a network namespace");
        return false;
    }
    mount(c"none", c"/", libc::MS_REC | libc::MS_PRIVATE);
    let hosts = format!(
        "127.0.0.1 localhost local.test\n{REMOTE} intranet.test\n{PACKAGES} packages.test\n"
    );
    for (target, text) in
        [(c"/etc/hosts", &*hosts), (c"/etc/resolv.conf", "nameserver 127.0.0.1\n")]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        mount(&CString::new(file.path().to_str().unwrap()).unwrap(), target, libc::MS_BIND);
    }
    configure(b"lo", libc::SIOCSIFFLAGS, &(libc::IFF_UP as u16).to_ne_bytes());
    for (alias, ip) in [(b"lo:1", REMOTE), (b"lo:2", PACKAGES)] {
        let family = (libc::AF_INET as u16).to_ne_bytes();
        configure(alias, libc::SIOCSIFADDR, &[&family[..], &[0; 2], &ip.octets()].concat());
    }
    true
}

fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) {
    // SAFETY: both paths end in a zero, and these flags need no type or data.
    let status = unsafe { libc::mount(source.as_ptr(), target.as_ptr(), null(), flags, null()) };
    assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
}

fn configure(interface: &[u8], request: libc::c_ulong, value: &[u8]) {
    let mut ifreq = [0; size_of::<libc::ifreq>()];
    ifreq[..interface.len()].copy_from_slice(interface);
    ifreq[libc::IFNAMSIZ..][..value.len()].copy_from_slice(value);
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    // SAFETY: the bytes have the size and layout of an `ifreq`.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), request as _, ifreq.as_ptr()) };
    assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
}
