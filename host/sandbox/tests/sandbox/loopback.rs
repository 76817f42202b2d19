//! TCP and UDP.

use std::io::ErrorKind::WouldBlock;
use std::net::{TcpListener, TcpStream, UdpSocket};

use tellin_events::Mode;
use tellin_sandbox::SandboxSettings;

use tellin_testkit::namespace::{self, REMOTE};

use crate::rig::{Options, rigs, rigs_with};

/// Prints its port, and listens until it is ended.
const SERVER: &str = r#"s = server(AF_INET, ("0.0.0.0", 0)); print(s.getsockname()[1]); wait()"#;

/// A service of the user's.
fn service(ip: &str) -> (TcpListener, u16) {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn was_not_reached(service: &TcpListener) -> bool {
    service.accept().is_err_and(|error| error.kind() == WouldBlock)
}

#[tokio::test]
async fn a_command_reaches_its_own_servers_at_every_loopback_address() {
    for rig in rigs() {
        let script = r#"
cases = [(AF_INET, "127.0.0.1", AF_INET, "localhost"), (AF_INET, "0.0.0.0", AF_INET, "0.0.0.0"),
         (AF_INET, "0.0.0.0", AF_INET, "127.0.0.2")]
if os.path.exists("/proc/net/if_inet6") and " lo" in open("/proc/net/if_inet6").read():
    cases += [(AF_INET6, "::1", AF_INET6, "::1"), (AF_INET6, "::", AF_INET6, "::"),
              (AF_INET6, "::", AF_INET, "127.0.0.1"), (AF_INET, "127.0.0.1", AF_INET6, "::ffff:127.0.0.1")]
for family, ip, client, target in cases:
    s = server(family, (ip, 0))
    s.listen(9)
    assert s.getsockname()[0] == ip
    thread = threading.Thread(target=exchange, args=(s, client, (target, s.getsockname()[1])))
    thread.start(); thread.join()
s = socket(); s.listen()
exchange(s, AF_INET, s.getsockname())
assert (1, "lo") in if_nameindex()
assert getaddrinfo(None, 80, flags=AI_PASSIVE) and getaddrinfo(None, 53)
"#;
        assert_eq!(rig.python(script).await, "");
        assert!(rig.asked().is_empty() && rig.denials().is_empty());
    }
}

#[tokio::test]
async fn a_job_is_reached_by_commands_and_the_user_but_not_by_other_sandboxes() {
    for mut rig in rigs() {
        let mut job = rig.start_python(SERVER).await;
        let port: u16 = job.line().await.parse().unwrap();
        TcpStream::connect(("127.0.0.1", port)).unwrap();
        rig.bash(&format!("echo > /dev/tcp/127.0.0.1/{port}")).await;

        let refused = format!(r#"fails("EPERM", socket().connect, ("127.0.0.1", {port}))"#);
        rig.beside(Options::default()).python(&refused).await;
        rig.mode = Mode::ReadOnly;
        rig.python(&refused).await;
    }
}

#[tokio::test]
async fn the_users_service_is_shut_until_the_gate_opens_it() {
    for rig in rigs() {
        let (service, port) = service("127.0.0.1");
        let script = format!(
            r#"
to = ("127.0.0.1", {port})
fails("EPERM", socket().connect, to)
fails("EPERM", socket().connect, ("0.0.0.0", {port}))
fails("EPERM", socket(AF_INET6).connect, ("::ffff:127.0.0.1", {port}))
fails("ENOTSUP", socket().sendto, b"x", MSG_FASTOPEN, to)
fails("ENOTSUP", socket().sendmsg, [b"x"], [], MSG_FASTOPEN, to)
fails("ENOPROTOOPT", socket().setsockopt, IPPROTO_TCP, 30, 1)
fails("EPROTONOSUPPORT", socket, AF_INET, SOCK_STREAM, 262)
"#
        );
        rig.python(&script).await;
        assert!(was_not_reached(&service));
        assert_eq!(rig.asked(), vec![format!("localhost:{port}"); 3]);
        assert_eq!(rig.denials(), [format!("python3 could not reach localhost:{port}")]);

        rig.allow(format!("localhost:{port}"));
        rig.bash(&format!("echo > /dev/tcp/127.0.0.1/{port}")).await;
        assert!(!was_not_reached(&service));
    }
}

#[tokio::test]
async fn a_server_cannot_take_the_clients_of_the_users_service() {
    if !namespace::enter() {
        return;
    }
    let service = tokio::net::TcpSocket::new_v4().unwrap();
    service.set_reuseport(true).unwrap();
    service.bind(([127, 0, 0, 1], 5432).into()).unwrap();
    let _service = service.listen(1).unwrap();
    for rig in rigs() {
        let script = r#"
for family, ip in [(AF_INET, "127.0.0.1"), (AF_INET, "0.0.0.0"), (AF_INET6, "::1")]:
    s = socket(family); s.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1); s.bind((ip, 5432))
    fails("EADDRINUSE", s.listen)
"#;
        rig.python(script).await;
    }
}

#[tokio::test]
async fn a_connection_waits_for_its_answer_while_others_go_on() {
    for rig in rigs() {
        let (_service, port) = service("127.0.0.1");
        let thinking = rig.gate.thinking.write().await;
        let script = format!(
            r#"
thread = threading.Thread(target=socket().connect, args=(("127.0.0.1", {port}),))
thread.start()
while not os.path.exists("asked"): pass
s = server(AF_INET, ("127.0.0.1", 0))
exchange(s, AF_INET, s.getsockname())
print(thread.is_alive())
"#
        );
        let mut job = rig.start_python(&script).await;
        rig.gate.is_asked.notified().await;
        std::fs::write(rig.workspace.join("asked"), "").unwrap();
        assert_eq!(job.line().await, "True");
        rig.allow(format!("localhost:{port}"));
        drop(thinking);
        assert_eq!(job.finish().await, "");
    }
}

#[tokio::test]
async fn a_port_on_which_nothing_listens_is_refused_without_a_question() {
    for rig in rigs() {
        let script = r#"
s = socket(); s.bind(("127.0.0.1", 0))
fails("ECONNREFUSED", socket().connect, s.getsockname())
"#;
        rig.python(script).await;
        assert!(rig.asked().is_empty() && rig.denials().is_empty());
    }
}

#[tokio::test]
async fn a_full_queue_delays_a_client_and_a_reset_still_reaches_it() {
    for rig in rigs() {
        let script = r#"
s = server(AF_INET, ("127.0.0.1", 0), backlog=0)
first = create_connection(s.getsockname())
second = socket(); second.setblocking(False)
fails("EINPROGRESS", second.connect, s.getsockname())
least_hop_limit = lambda client: client.getsockopt(IPPROTO_IP, 21)
assert least_hop_limit(second) == 255
while least_hop_limit(first): pass
s.accept()[0].close()
select.select([], [second], [])
assert second.getpeername() == s.getsockname()
first.send(b"x")
waiting = select.poll(); waiting.register(first, select.POLLERR); waiting.poll()
"#;
        rig.python(script).await;
    }
}

#[tokio::test]
async fn a_port_that_passes_to_another_program_mid_handshake_is_not_reached() {
    if !namespace::enter() {
        return;
    }
    for rig in rigs() {
        // Its server closes just before the kernel sends the delayed client's SYN again.
        let script = r#"
s = create_server(("127.0.0.1", 0), backlog=0)
address = s.getsockname()
first = create_connection(address)
second = socket(); second.setblocking(False)
fails("EINPROGRESS", second.connect, address)
select.select([], [second], [], 0.8)
s.close()
print(address[1])
select.select([], [second], [])
fails("ENOTCONN", second.getpeername)
while not os.path.exists("taken"): pass
fails("EPERM", socket().connect, address)
"#;
        let mut job = rig.start_python(script).await;
        let port: u16 = job.line().await.parse().unwrap();
        let service = TcpListener::bind(("127.0.0.1", port)).unwrap();
        service.set_nonblocking(true).unwrap();
        std::fs::write(rig.workspace.join("taken"), "").unwrap();
        job.finish().await;
        assert!(was_not_reached(&service));
    }
}

#[tokio::test]
async fn udp_sends_nothing() {
    for rig in rigs() {
        let service = UdpSocket::bind("127.0.0.1:0").unwrap();
        service.set_nonblocking(true).unwrap();
        let port = service.local_addr().unwrap().port();
        let script = format!(
            r#"
for family, ip in [(AF_INET, "127.0.0.1"), (AF_INET6, "::ffff:127.0.0.1")]:
    s, to = socket(family, SOCK_DGRAM), (ip, {port})
    fails("EPERM", s.sendto, b"x", to)
    for flags in [0, MSG_MORE, MSG_DONTWAIT]:
        for size in [0, 1, 60000]:
            fails("EPIPE", s.sendmsg, [b"x" * size], [], flags, to)
    s.connect(to)
    fails("EPIPE", os.write, s.fileno(), b"x")
    fails("EPIPE", os.sendfile, s.fileno(), os.open(sys.executable, 0), 0, 1)
    for level, option in [(IPPROTO_IP, IP_OPTIONS), (IPPROTO_IP, IP_ADD_MEMBERSHIP), (IPPROTO_IP, 21),
                          (IPPROTO_IPV6, IPV6_RTHDR), (SOL_SOCKET, SO_BINDTODEVICE)]:
        fails("ENOPROTOOPT", s.setsockopt, level, option, bytes(8))
for kind, protocol in [(SOCK_DGRAM, IPPROTO_ICMP), (SOCK_RAW, IPPROTO_UDP), (SOCK_STREAM, IPPROTO_SCTP)]:
    fails("EPERM", socket, AF_INET, kind, protocol)
fails("EPERM", socket, AF_NETLINK, SOCK_RAW, 2)
"#
        );
        rig.python(&script).await;
        assert_eq!(service.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        assert_eq!(rig.denials(), [format!("python3 could not send UDP to 127.0.0.1:{port}")]);
    }
}

#[tokio::test]
async fn the_network_and_its_name_server_are_shut_and_each_denial_is_exact() {
    if !namespace::enter() {
        return;
    }
    let name_server = UdpSocket::bind("127.0.0.1:53").unwrap();
    name_server.set_nonblocking(true).unwrap();
    for rig in rigs() {
        let (service, port) = service(&REMOTE.to_string());
        let script = format!(
            r#"
fails("EPERM", socket().connect, ("{REMOTE}", {port}))
fails("EPERM", socket(AF_INET, SOCK_DGRAM).connect, ("{REMOTE}", 123))
try: getaddrinfo("Unknown.test", 22)
except gaierror: print("failed")
"#
        );
        assert_eq!(rig.python(&script).await, "failed");
        assert!(was_not_reached(&service));
        assert_eq!(name_server.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        assert_eq!(
            rig.denials()[..3],
            [
                format!("python3 could not reach {REMOTE}:{port}"),
                format!("python3 could not send UDP to {REMOTE}:123"),
                "python3 could not look up unknown.test, as it does not use the proxy".into(),
            ]
        );
    }
}

#[tokio::test]
async fn a_server_on_all_addresses_takes_only_what_comes_over_loopback() {
    for rig in rigs() {
        let script =
            r#"print(server(AF_INET, ("", 0)).getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))"#;
        assert_eq!(rig.python(script).await, r"b'lo\x00'");
    }
}

#[tokio::test]
async fn the_network_setting_opens_tcp_and_udp_but_no_unix_socket() {
    let settings = SandboxSettings { network: true, ..<_>::default() };
    for rig in rigs_with(&Options { settings, ..<_>::default() }) {
        let (service, port) = service("127.0.0.1");
        let _socket = std::os::unix::net::UnixListener::bind(rig.workspace.join("s")).unwrap();
        let script = format!(
            r#"
socket().connect(("127.0.0.1", {port}))
s = socket(AF_INET, SOCK_DGRAM); s.bind(("127.0.0.1", 0))
s.sendto(b"x", s.getsockname()); s.connect(s.getsockname()); s.send(b"y")
assert s.recv(1) + s.recv(1) == b"xy" and "https_proxy" not in os.environ
fails("EPERM", socket(AF_UNIX).connect, "s")
"#
        );
        rig.python(&script).await;
        assert!(!was_not_reached(&service) && rig.asked().is_empty());
    }
}

#[tokio::test]
async fn changing_the_address_during_the_call_gains_nothing() {
    for rig in rigs() {
        let (service, port) = service("127.0.0.1");
        let script = format!(
            r#"
import ctypes, mmap, struct
s = server(AF_INET, ("127.0.0.1", 0), backlog=1000)
forms = [struct.pack("=HH4s8x", AF_INET, htons(p), inet_aton("127.0.0.1")) for p in (s.getsockname()[1], {port})]
memory = mmap.mmap(-1, 16)
if not os.fork():
    while True:
        for form in forms: memory[:] = form
address, connect = (ctypes.c_char * 16).from_buffer(memory), ctypes.CDLL(None).connect
for _ in range(300):
    with socket() as client: connect(client.fileno(), address, 16)
"#
        );
        rig.python(&script).await;
        assert!(was_not_reached(&service));
    }
}
