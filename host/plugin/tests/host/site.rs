//! A web server on loopback that a test scripts by path.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) struct Site {
    /// Such as `127.0.0.1:4567`.
    pub host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `respond` is given the whole request, and gives the status with any headers, and the body.
    pub(crate) fn start(respond: impl Fn(&str) -> (String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = site.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
                while stream.read_line(&mut request).is_ok_and(|length| length > 2) {}
                let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                (&mut stream).take(length).read_to_string(&mut request).unwrap();
                let (head, body) = respond(&request);
                requests.lock().push(request);
                let length = body.len();
                let head = format!(
                    "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
                );
                stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok();
            }
        });
        site
    }

    /// Answers every request with the request itself.
    pub(crate) fn echo() -> Self {
        Self::start(|request| ("200 OK".into(), request.into()))
    }

    pub(crate) fn redirecting(status: u16, location: String) -> Self {
        Self::start(move |_| (format!("{status} Moved\r\nlocation: {location}"), Vec::new()))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/", self.host)
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

/// A server whose connections the test answers by hand, in any order and piece by piece.
pub(crate) struct Counter {
    pub host: String,
    listener: tokio::net::TcpListener,
}

impl Counter {
    pub(crate) async fn open() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { host: listener.local_addr().unwrap().to_string(), listener }
    }

    /// Takes the next request, and answers with a head. The body ends when the stream is dropped.
    pub(crate) async fn next(&self) -> tokio::net::TcpStream {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let (mut stream, _) = self.listener.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await.unwrap());
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").await.unwrap();
        stream
    }
}
