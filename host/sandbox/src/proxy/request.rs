//! Reads a request to the proxy, and writes it afresh for the next server.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use url::Url;

use crate::Connection;

const MAX_HEAD: u64 = 64 << 10;
pub(super) const MAX_HEADERS: usize = 128;
/// Headers that are for us, or that we write ourselves.
const NOT_PASSED_ON: [&str; 8] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Request {
    pub connection: Connection,
    /// Nothing for `CONNECT`.
    plain: Option<Plain>,
}

struct Plain {
    method: String,
    /// The host, and the port unless it is 80.
    authority: String,
    path: String,
    /// From the version to the last header.
    rest: Vec<u8>,
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    Length(u64),
    Chunked,
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// Reads up to and including an empty line, and no further.
pub(super) async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut stream = stream.take(MAX_HEAD);
    loop {
        let start = head.len();
        stream.read_until(b'\n', &mut head).await?;
        match &head[start..] {
            b"\r\n" | b"\n" => return Ok(head),
            b"" => return Err(invalid("the headers are cut short, or longer than 64 KiB")),
            _ => {}
        }
    }
}

impl Request {
    pub(super) async fn read(
        client: &mut (impl AsyncBufRead + Unpin),
        program: String,
    ) -> io::Result<Self> {
        let head = read_head(client).await?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(invalid)?;
        let (Some(method), Some(target), Some(version)) =
            (request.method, request.path, request.version)
        else {
            return Err(invalid("this is not an HTTP request"));
        };
        let is_tunnel = method == "CONNECT";
        let url = if is_tunnel { Url::parse(&format!("http://{target}")) } else { target.parse() };
        let url = url.ok().filter(|url| url.scheme() == "http");
        let url = url.ok_or_else(|| invalid("the proxy takes CONNECT, or a whole http:// URL"))?;
        let connection = destination(&url, program)?;
        if is_tunnel {
            return Ok(Self { connection, plain: None });
        }

        let authority = url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        // The path goes on as it came, since a signature may cover it.
        let after_scheme = target.split_once("://").map_or("", |(_, rest)| rest);
        let path = after_scheme.find(['/', '?']).map_or("", |start| &after_scheme[start..]);
        let path = format!("{}{path}", if path.starts_with('/') { "" } else { "/" });
        let mut rest =
            format!("HTTP/1.{version}\r\nHost: {authority}\r\nConnection: close\r\n").into_bytes();
        for header in request.headers.iter() {
            if !NOT_PASSED_ON.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
                rest.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        let body = body(request.headers, version)?;
        match body {
            Some(Body::Length(length)) => {
                rest.extend(format!("Content-Length: {length}\r\n").bytes())
            }
            Some(Body::Chunked) => rest.extend(b"Transfer-Encoding: chunked\r\n"),
            None => {}
        }
        let body = body.unwrap_or(Body::Length(0));
        let plain = Plain { method: method.into(), authority, path, rest, body };
        Ok(Self { connection, plain: Some(plain) })
    }

    pub(super) fn is_tunnel(&self) -> bool {
        self.plain.is_none()
    }

    pub(super) fn head_for_server(&self) -> Vec<u8> {
        let Some(Plain { method, path, rest, .. }) = &self.plain else { return Vec::new() };
        [format!("{method} {path} ").as_bytes(), rest, b"\r\n"].concat()
    }

    pub(super) fn head_for_proxy(&self, authorization: Option<&[u8]>) -> Vec<u8> {
        let to = &self.connection;
        let mut head = match &self.plain {
            None => format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n").into_bytes(),
            Some(Plain { method, authority, path, rest, .. }) => {
                [format!("{method} http://{authority}{path} ").as_bytes(), rest].concat()
            }
        };
        if let Some(value) = authorization {
            head.extend([b"Proxy-Authorization: ", value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        head
    }

    /// Passes on the body and not a byte more. Chunks are framed anew, so that the next server
    /// cannot find another end than we did.
    pub(super) async fn copy_body(
        &self,
        from: &mut (impl AsyncBufRead + Unpin),
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        if let Some(Plain { body: Body::Length(length), .. }) = self.plain {
            return tokio::io::copy_buf(&mut from.take(length), to).await.map(drop);
        }
        loop {
            let mut line = Vec::new();
            from.take(MAX_HEAD).read_until(b'\n', &mut line).await?;
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line)
            else {
                return Err(invalid("a chunk has no size"));
            };
            to.write_all(format!("{size:x}\r\n").as_bytes()).await?;
            if tokio::io::copy_buf(&mut from.take(size), to).await? < size {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // The chunk's own line end, or after the last one the trailers.
            read_head(from).await?;
            to.write_all(b"\r\n").await?;
            if size == 0 {
                return Ok(());
            }
        }
    }
}

fn destination(url: &Url, program: String) -> io::Result<Connection> {
    Connection::to_url(program, url).ok_or_else(|| invalid("that is not a host name"))
}

fn body(headers: &[httparse::Header], version: u8) -> io::Result<Option<Body>> {
    let mut body = None;
    for httparse::Header { name, value } in headers {
        let stated = if name.eq_ignore_ascii_case("content-length") {
            str::from_utf8(value).ok().and_then(|length| length.parse().ok()).map(Body::Length)
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            (version == 1 && value.eq_ignore_ascii_case(b"chunked")).then_some(Body::Chunked)
        } else {
            continue;
        };
        if stated.is_none() || body.is_some() {
            return Err(invalid("the length of the body is not clear"));
        }
        body = stated;
    }
    Ok(body)
}
