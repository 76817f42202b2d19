//! Where the browser comes back to: a port on loopback, or an address that the user pastes.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::Url;

/// Of the address that OpenAI has registered, only the port may vary.
const PATH: &str = "/auth/callback";
const LARGEST_REQUEST: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_VISITS: usize = 32;

/// What the browser has brought back for this attempt.
pub struct Callback(HashMap<String, String>);

impl Callback {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

pub(super) struct Redirect {
    listener: TcpListener,
    pub uri: Url,
    /// Tells this attempt's answer from any other request.
    state: String,
}

impl Redirect {
    pub(super) async fn listen(state: &str) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let uri = Url::parse(&format!("http://{}{PATH}", listener.local_addr()?));
        Ok(Self { listener, uri: uri.map_err(io::Error::other)?, state: state.to_owned() })
    }

    /// `None` unless the address is this attempt's answer. Browsers may show it without its scheme.
    pub(super) fn read(&self, address: &str) -> Option<Callback> {
        let (_, query) = address.trim().split('#').next()?.split_once(&format!("{PATH}?"))?;
        let callback =
            Callback(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        (callback.get("state") == Some(&self.state)).then_some(callback)
    }

    /// Visits overlap, since browsers open connections that they never use.
    pub(super) async fn wait(&self) -> io::Result<Callback> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MOST_VISITS => {
                    visits.push(timeout(PATIENCE, self.serve(accepted?.0)));
                }
                Some(visit) = visits.next() => {
                    if let Ok(Some(callback)) = visit {
                        return Ok(callback);
                    }
                }
            }
        }
    }

    async fn serve(&self, mut socket: TcpStream) -> Option<Callback> {
        let mut lines = BufReader::new((&mut socket).take(LARGEST_REQUEST)).lines();
        let first = lines.next_line().await.ok()??;
        // Closing with bytes unread would reset the connection, and lose the page.
        while !lines.next_line().await.ok()??.is_empty() {}
        let callback = self.read(first.split(' ').nth(1)?);
        let (status, page) = match callback {
            Some(_) => ("200 OK", "You can close this page, and go back to tellin."),
            None => ("404 Not Found", "This is not the sign-in that tellin is waiting for."),
        };
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncache-control: no-store\r\n\
             connection: close\r\ncontent-length: {}\r\n\r\n{page}",
            page.len()
        );
        // The answer counts even if the browser has left.
        socket.write_all(response.as_bytes()).await.ok();
        callback
    }
}
