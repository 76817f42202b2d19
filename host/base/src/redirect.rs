//! Where the browser comes back to after a sign-in: a port on loopback, or an address that the user
//! pastes.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use crate::text::shorten;
use crate::{Result, error};

const LARGEST_REQUEST: u64 = 64 << 10;
const FOR_A_VISIT: Duration = Duration::from_secs(10);
const FOR_THE_USER: Duration = Duration::from_secs(600);
const MOST_VISITS: usize = 32;

/// What the browser has brought back for this attempt.
pub struct Callback(HashMap<String, String>);

impl Callback {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Why the sign-in was refused, if it was.
    pub fn refusal(&self) -> Option<String> {
        let why = self.get("error").map(|code| self.get("error_description").unwrap_or(code))?;
        Some(shorten(why, 300).trim_end_matches('.').into())
    }
}

pub struct Redirect {
    listener: TcpListener,
    pub uri: Url,
    /// Tells this attempt's answer from any other request.
    state: Option<String>,
    deadline: Instant,
}

impl Redirect {
    /// `host` is how the address spells this machine. Port 0 is any that is free.
    pub async fn listen(host: &str, port: u16, path: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        let uri = Url::parse(&format!("http://{host}:{}{path}", listener.local_addr()?.port()));
        let deadline = Instant::now() + FOR_THE_USER;
        Ok(Self { listener, uri: uri.map_err(io::Error::other)?, state: None, deadline })
    }

    /// Only an answer with this `state` is taken.
    pub fn expecting(self, state: &str) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    /// Waits for a browser on this machine to come back.
    pub async fn browser(&self) -> Result<Callback> {
        let failed = |why: String| error!("The sign-in failed: {why}."; "Start it again.");
        let visit = timeout_at(self.deadline, self.wait()).await;
        let visit = visit.map_err(|_| failed("it took over ten minutes".into()))?;
        visit.map_err(|error| failed(error.to_string()))
    }

    /// Takes the address at which a browser on another machine has ended.
    pub fn pasted(&self, address: &str) -> Result<Callback> {
        self.read(address).ok_or_else(|| {
            error!(
                "That is not the address at which this sign-in ends.";
                "Copy all of it. It starts with {}?", self.uri
            )
        })
    }

    /// `None` unless the address is this attempt's answer. Browsers may show it without its scheme.
    fn read(&self, address: &str) -> Option<Callback> {
        let address = address.trim().split('#').next()?;
        let (_, query) = address.split_once(&format!("{}?", self.uri.path()))?;
        let callback =
            Callback(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        (callback.get("state")? == self.state.as_ref()?).then_some(callback)
    }

    /// Visits overlap, since browsers open connections that they never use.
    async fn wait(&self) -> io::Result<Callback> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MOST_VISITS => {
                    visits.push(timeout(FOR_A_VISIT, self.serve(accepted?.0)));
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
