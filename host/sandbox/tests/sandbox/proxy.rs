//! The proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use tellin_testkit::namespace::{self, PACKAGES, REMOTE};

use crate::rig::{Options, Rig, rigs, rigs_with};

/// Answers each head with `200`, and yields all that a connection sent once it has closed.
fn web_server(ip: Ipv4Addr) -> (u16, Receiver<String>) {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let (sender, received) = channel();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let mut text = String::new();
            let last = |text: &str| if text.contains("chunked") { "0\r\n\r\n" } else { "\r\n\r\n" };
            while !text.ends_with(last(&text)) && stream.read_line(&mut text).unwrap() > 0 {}
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").ok();
            stream.read_to_string(&mut text).ok();
            sender.send(text).ok();
        }
    });
    (port, received)
}

async fn next(received: Receiver<String>) -> (String, Receiver<String>) {
    tokio::task::spawn_blocking(|| (received.recv().unwrap(), received)).await.unwrap()
}

/// Sends each text to the proxy on one connection, and gives the status after each.
async fn statuses(rig: &Rig, texts: &[&str]) -> String {
    let script = format!(
        r#"
host, port = os.environ["https_proxy"][7:].split(":")
client = create_connection((host, int(port)))
for text in {texts:?}:
    client.sendall(text.encode())
    try: print(client.recv(1000)[9:12].decode() or "closed", end=" ")
    except ConnectionResetError: print("closed")
"#
    );
    rig.python(&script).await
}

#[tokio::test]
async fn a_host_is_reached_by_name_only_once_the_gate_allows_it() {
    if !namespace::enter() {
        return;
    }
    for rig in rigs() {
        let (port, received) = web_server(PACKAGES);
        let host = format!("packages.test:{port}");
        let fetch = format!(
            r#"
import urllib.request as web
try: print(web.urlopen("http://PACKAGES.test:{port}/a/../b?c").status)
except web.HTTPError as error: print(error.code, error.read().decode())
"#
        );
        let denial = format!("python3 could not reach {host}");
        assert_eq!(rig.python(&fetch).await, format!("403 tellin's sandbox: {denial}"));
        assert_eq!((rig.asked(), rig.denials()), (vec![host.clone()], vec![denial]));

        rig.allow(host.clone());
        assert_eq!(rig.python(&fetch).await, "200");
        let (request, received) = next(received).await;
        assert!(request.starts_with(&format!("GET /a/../b?c HTTP/1.1\r\nHost: {host}\r\n")));

        let tunnel = format!("CONNECT {host} HTTP/1.1\r\n\r\n");
        assert_eq!(statuses(&rig, &[&tunnel, "anything\r\n\r\n"]).await, "200 200");
        assert_eq!(next(received).await.0, "anything\r\n\r\n");
    }
}

#[tokio::test]
async fn a_name_never_leads_to_a_private_address_and_is_not_looked_up_unasked() {
    if !namespace::enter() {
        return;
    }
    let name_server = std::net::UdpSocket::bind("127.0.0.1:53").unwrap();
    name_server.set_nonblocking(true).unwrap();
    for rig in rigs() {
        let (port, _) = web_server(Ipv4Addr::UNSPECIFIED);
        let status = async |host: &str| {
            statuses(&rig, &[&format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n")]).await
        };
        for (name, ip) in [("local.test", Ipv4Addr::LOCALHOST), ("intranet.test", REMOTE)] {
            rig.allow(format!("{name}:{port}"));
            assert_eq!(status(name).await, "403");
            assert!(rig.denials()[0].ends_with(&format!("at the private address {ip}")));
        }
        rig.allow(format!("{REMOTE}:{port}"));
        assert_eq!(status(&REMOTE.to_string()).await, "200");
        assert_eq!(status("unknown.test").await, "403");
        assert!(name_server.recv(&mut [0]).is_err());
    }
}

#[tokio::test]
async fn loopback_through_the_proxy_follows_the_same_rules() {
    for rig in rigs() {
        let (port, _) = web_server(Ipv4Addr::LOCALHOST);
        for host in ["localhost", "a.localhost.", "0x7f.1", "0.0.0.0", "[::ffff:127.0.0.1]"] {
            let tunnel = format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n");
            assert_eq!(statuses(&rig, &[&tunnel]).await, "403", "{host}");
            assert_eq!(rig.asked(), [format!("localhost:{port}")]);
        }
        let serve = r#"s = server(AF_INET, ("", 0)); print(s.getsockname()[1]); wait()"#;
        let mut job = rig.start_python(serve).await;
        let tunnel = format!("CONNECT localhost:{} HTTP/1.1\r\n\r\n", job.line().await);
        assert_eq!(statuses(&rig, &[&tunnel]).await, "200");
        assert!(rig.asked().is_empty());
    }
}

#[tokio::test]
async fn only_the_sandbox_can_use_it() {
    if !namespace::enter() {
        return;
    }
    for rig in rigs() {
        let script = r#"
host, port = os.environ["https_proxy"][7:].split(":")
client = create_connection((host, int(port)))
client.send(b"x\r\n\r\n"); client.recv(1)
print(f"{host}:{port}", "%s:%d" % client.getpeername()); wait()
"#;
        let mut job = rig.start_python(script).await;
        for address in job.line().await.split(' ') {
            let error = TcpStream::connect(address).unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
        }
    }
}

#[tokio::test]
async fn the_users_proxy_gets_one_judged_request_and_commands_never_see_its_password() {
    if !namespace::enter() {
        return;
    }
    let (port, mut received) = web_server(Ipv4Addr::LOCALHOST);
    let url = format!("http://ann:made-up@127.0.0.1:{port}");
    let variables = vec![("all_proxy", url), ("NO_PROXY", "packages.test".into())];
    for rig in rigs_with(&Options { variables, ..<_>::default() }) {
        assert!(!rig.bash("env").await.contains("made-up"));
        rig.allow("far.test:80".into());
        let post = "POST http://far.test HTTP/1.1\r\nHost: other.test\r\n\
                    Transfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\n\r\n";
        let second = "GET http://other.test/ HTTP/1.1\r\n\r\n";
        assert_eq!(statuses(&rig, &[post, second]).await, "200 closed");
        let request;
        (request, received) = next(received).await;
        assert_eq!(
            request,
            "POST http://far.test/ HTTP/1.1\r\nHost: far.test\r\nConnection: close\r\n\
             Transfer-Encoding: chunked\r\nProxy-Authorization: Basic YW5uOm1hZGUtdXA=\r\n\r\n\
             2\r\nab\r\n0\r\n\r\n"
        );

        let (direct, _) = web_server(PACKAGES);
        for host in [format!("packages.test:{direct}"), "far.test:443".into()] {
            rig.allow(host.clone());
            assert_eq!(statuses(&rig, &[&format!("CONNECT {host} HTTP/1.1\r\n\r\n")]).await, "200");
        }
        let request;
        (request, received) = next(received).await;
        assert!(request.starts_with("CONNECT far.test:443 HTTP/1.1\r\n"), "{request}");
    }
}

#[tokio::test]
async fn an_unclear_request_is_refused_without_a_question() {
    for rig in rigs() {
        for head in [
            "GET / HTTP/1.1",
            "GET ftp://a.test/ HTTP/1.1",
            "CONNECT a*b.test:443 HTTP/1.1",
            "POST http://a.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            "POST http://a.test/ HTTP/1.1\r\nContent-Length: -1",
        ] {
            assert_eq!(statuses(&rig, &[&format!("{head}\r\n\r\n")]).await, "400", "{head}");
        }
        assert!(rig.asked().is_empty());
    }
}
