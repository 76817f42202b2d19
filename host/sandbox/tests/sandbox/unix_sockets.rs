//! Unix sockets, by path and by abstract name.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use tellin_sandbox::SandboxSettings;

use crate::rig::{Options, rigs, rigs_with};

#[tokio::test]
async fn commands_reach_each_others_sockets() {
    for rig in rigs() {
        let addresses = r#"
addresses = ["s", os.environ["TMPDIR"] + "/s", "\0" + os.getcwd()]
"#;
        let serve = r#"
servers = [server(AF_UNIX, address) for address in addresses]
print("ready")
for s in servers: s.accept()[0].send(b"x")
"#;
        let mut job = rig.start_python(&format!("{addresses}{serve}")).await;
        assert_eq!(job.line().await, "ready");
        let connect = r#"
for address in addresses:
    client = socket(AF_UNIX); client.connect(address)
    assert client.recv(1) == b"x"
exchange(server(AF_UNIX, "packets", SOCK_SEQPACKET), AF_UNIX, "packets")
fails("ECONNREFUSED", socket(AF_UNIX, SOCK_SEQPACKET).connect, "packets")
fails("ECONNREFUSED", socket(AF_UNIX).connect, "\0nobody" + os.getcwd())
fails("ENOENT", socket(AF_UNIX).connect, "missing")

s = server(AF_UNIX, "full", backlog=0)
clients = [threading.Thread(target=socket(AF_UNIX).connect, args=("full",)) for _ in range(3)]
for client in clients: client.start()
for client in clients: s.accept()
"#;
        assert_eq!(rig.python(&format!("{addresses}{connect}")).await, "");
        job.finish().await;
        assert!(rig.denials().is_empty());
    }
}

#[tokio::test]
async fn other_programs_sockets_are_shut_wherever_they_are() {
    for rig in rigs() {
        let tmpdir = rig.bash("echo $TMPDIR").await;
        let paths = [rig.home.join("s"), rig.workspace.join("s"), format!("{tmpdir}/s").into()];
        let _by_path = paths.each_ref().map(|path| UnixListener::bind(path).unwrap());
        let name = SocketAddr::from_abstract_name(rig.home.to_str().unwrap()).unwrap();
        let _by_name = UnixListener::bind_addr(&name).unwrap();
        let datagrams = UnixDatagram::bind(rig.workspace.join("d")).unwrap();
        datagrams.set_nonblocking(true).unwrap();
        let script = r#"
name = "\0" + os.environ["HOME"]
same_name = server(AF_UNIX, name, SOCK_SEQPACKET)
own = server(AF_UNIX, "own")
for address in ["../s", "s", os.environ["TMPDIR"] + "/s", name]:
    fails("EPERM", socket(AF_UNIX).connect, address)
os.rename("s", "own")
fails("EPERM", socket(AF_UNIX).connect, "own")
try: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendmsg([b"x"], [], 0, "d")
except PermissionError: pass
"#;
        rig.python(script).await;
        assert!(datagrams.recv(&mut [0]).is_err());
        let shown = paths.iter().map(|path| path.display().to_string());
        let shown = shown.chain([format!("@{}", rig.home.display())]);
        let denial = |path| format!("python3 could not reach another program's socket, {path}");
        assert_eq!(rig.denials()[..4], shown.map(denial).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_socket_that_the_settings_name_is_open() {
    let settings = SandboxSettings { writable: vec!["~/s".into()], ..<_>::default() };
    for rig in rigs_with(&Options { settings, ..<_>::default() }) {
        let _listener = UnixListener::bind(rig.home.join("s")).unwrap();
        rig.python(r#"socket(AF_UNIX).connect("../s")"#).await;
    }
}
