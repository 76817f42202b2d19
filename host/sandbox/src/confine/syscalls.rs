//! The seccomp filter, which closes what Landlock does not, or hands it to the supervisor: the
//! network, the kernel's keyring, other processes' limits and files' metadata.

use libc::{EPERM, c_long, sock_filter};

use super::bpf::Action::{Allow, Fail, Supervise};
use super::bpf::Filter;
use super::bpf::Test::{HasAny, Is, IsOneOf, Masked};
use super::{Rules, SIGNAL_SCOPE_ABI, UNIX_SOCKET_ABI, files, request};

/// `libc` does not name it on every architecture.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };
/// `open_tree` and `open_tree_attr` give a file another path, by which we would misjudge it.
const MOUNT_CALLS: [c_long; 2] = [428, 467];
/// `setxattrat`, `removexattrat` and `file_setattr`. Programs fall back to the older calls.
const NEW_METADATA_CALLS: [c_long; 3] = [463, 466, 469];
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a file that is open
/// only for reading.
const FLAG_IOCTLS: [i32; 3] = [0x4008_6602, 0x401c_5820, 0x4080_6685];
/// The part of a socket's type that is not flags.
const SOCKET_KIND: i32 = 0xf;

/// Other options could route a packet off loopback, announce us to a multicast group, or undo the
/// hop limits by which our own servers are told from others.
const IP_OPTIONS: [i32; 9] = [
    libc::IP_BIND_ADDRESS_NO_PORT,
    libc::IP_FREEBIND,
    libc::IP_MTU_DISCOVER,
    libc::IP_MULTICAST_ALL,
    libc::IP_MULTICAST_LOOP,
    libc::IP_MULTICAST_TTL,
    libc::IP_PKTINFO,
    libc::IP_RECVERR,
    libc::IP_TOS,
];
const IPV6_OPTIONS: [i32; 8] = [
    libc::IPV6_MTU_DISCOVER,
    libc::IPV6_MULTICAST_ALL,
    libc::IPV6_MULTICAST_HOPS,
    libc::IPV6_MULTICAST_LOOP,
    libc::IPV6_RECVERR,
    libc::IPV6_RECVPKTINFO,
    libc::IPV6_TCLASS,
    libc::IPV6_V6ONLY,
];

pub(super) fn filter(rules: &Rules) -> Vec<sock_filter> {
    let mut filter = Filter::default();
    // io_uring can open sockets unseen.
    let closed =
        [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    for call in closed.into_iter().chain(MOUNT_CALLS) {
        filter.rule(call, &[], Fail(EPERM));
    }
    filter.rule(libc::SYS_ioctl, &[IsOneOf(1, &FLAG_IOCTLS)], Fail(EPERM));
    if rules.metadata {
        for (call, ..) in request::CALLS {
            filter.rule(*call, &[], Supervise);
        }
        for call in NEW_METADATA_CALLS {
            filter.rule(call, &[], Fail(libc::ENOSYS));
        }
        file_calls(&mut filter, rules);
    }
    if rules.sockets {
        filter.rule(libc::SYS_connect, &[], Supervise);
        filter.rule(libc::SYS_listen, &[], Supervise);
        filter.rule(libc::SYS_ioctl, &[Is(1, libc::TIOCGPTPEER as i32)], Supervise);
    }
    unix_sockets(&mut filter, rules);
    if rules.network {
        let family = IsOneOf(0, &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
        filter.rule(libc::SYS_socket, &[family], Allow);
    } else if rules.sockets {
        loopback(&mut filter);
    }
    // With no capability, these only list the machine's interfaces and sockets.
    let protocol = IsOneOf(2, &[libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG]);
    filter.rule(libc::SYS_socket, &[Is(0, libc::AF_NETLINK), protocol], Allow);
    filter.rule(libc::SYS_socket, &[], Fail(EPERM));
    other_processes(&mut filter, rules);
    filter.compile()
}

fn file_calls(filter: &mut Filter, rules: &Rules) {
    for &(call, flags) in files::OPENS {
        filter.rule(call, &[HasAny(flags, libc::O_PATH)], Allow);
        filter.rule(call, &[HasAny(flags, files::WRITING)], Supervise);
        if rules.reach.hides_new_files() {
            filter.rule(call, &[Masked(flags, libc::O_DIRECTORY, 0)], Supervise);
        }
    }
    if rules.writes {
        let is_open = |call| files::OPENS.iter().any(|open| open.0 == call);
        for (call, ..) in files::CALLS.iter().filter(|known| !is_open(known.0)) {
            filter.rule(*call, &[], Supervise);
        }
    }
}

fn unix_sockets(filter: &mut Filter, rules: &Rules) {
    for call in [libc::SYS_socket, libc::SYS_socketpair] {
        let unix = Is(0, libc::AF_UNIX);
        if rules.abi >= UNIX_SOCKET_ABI {
            filter.rule(call, &[unix], Allow);
        } else if rules.sockets || call == libc::SYS_socketpair {
            // A datagram can be sent to any socket without `connect`, from one end of a pair too.
            for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
                filter.rule(call, &[unix, Masked(1, SOCKET_KIND, kind)], Allow);
            }
        }
    }
    filter.rule(libc::SYS_socketpair, &[], Fail(EPERM));
}

/// Leaves `connect` and `listen` as the only ways to put a packet on any wire.
fn loopback(filter: &mut Filter) {
    let ip = IsOneOf(0, &[libc::AF_INET, libc::AF_INET6]);
    let tcp = [ip, Masked(1, SOCKET_KIND, libc::SOCK_STREAM), IsOneOf(2, &[0, libc::IPPROTO_TCP])];
    filter.rule(libc::SYS_socket, &tcp, Allow);
    let udp = [ip, Masked(1, SOCKET_KIND, libc::SOCK_DGRAM), IsOneOf(2, &[0, libc::IPPROTO_UDP])];
    filter.rule(libc::SYS_socket, &udp, Supervise);
    // Programs that try Multipath TCP first take this as the sign to fall back.
    filter.rule(libc::SYS_socket, &[ip, Is(2, libc::IPPROTO_MPTCP)], Fail(libc::EPROTONOSUPPORT));

    // TCP Fast Open connects as it sends.
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        filter.rule(call, &[HasAny(flags, libc::MSG_FASTOPEN)], Fail(libc::EOPNOTSUPP));
    }
    filter.rule_unless_null(libc::SYS_sendto, 4, &[], Supervise);

    let set = libc::SYS_setsockopt;
    let unknown = Fail(libc::ENOPROTOOPT);
    filter.rule(set, &[Is(1, libc::IPPROTO_TCP), Is(2, libc::TCP_FASTOPEN_CONNECT)], unknown);
    let device = IsOneOf(2, &[libc::SO_BINDTODEVICE, libc::SO_BINDTOIFINDEX]);
    filter.rule(set, &[Is(1, libc::SOL_SOCKET), device], unknown);
    filter.rule(set, &[Is(1, libc::IPPROTO_IP), IsOneOf(2, &IP_OPTIONS)], Allow);
    filter.rule(set, &[Is(1, libc::IPPROTO_IPV6), IsOneOf(2, &IPV6_OPTIONS)], Allow);
    filter.rule(set, &[IsOneOf(1, &[libc::IPPROTO_IP, libc::IPPROTO_IPV6])], unknown);
}

fn other_processes(filter: &mut Filter, rules: &Rules) {
    // The limit on file locks is the mark by which a detached process is found.
    let locks = libc::RLIMIT_LOCKS as i32;
    filter.rule(SYS_SETRLIMIT, &[Is(0, locks)], Fail(EPERM));
    filter.rule_unless_null(libc::SYS_prlimit64, 2, &[Is(1, locks)], Fail(EPERM));
    // A lowered limit on CPU time kills a process as surely as a signal.
    filter.rule_unless_null(libc::SYS_prlimit64, 2, &[HasAny(0, -1)], Fail(EPERM));

    if rules.abi < SIGNAL_SCOPE_ABI {
        // This stops `kill $PPID` and `pkill`, though not a process that aims at a thread's id.
        let group = rustix::process::getpgrp().as_raw_nonzero().get();
        for call in [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_pidfd_open] {
            for target in [std::process::id() as i32, -group, -1] {
                filter.rule(call, &[Is(0, target)], Fail(EPERM));
            }
        }
    }
}
