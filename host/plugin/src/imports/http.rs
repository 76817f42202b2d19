//! `http`: every hop is checked against the grant, and connects only to addresses that were checked.

mod allowed;
mod body;

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode, redirect};
use tellin_base::{Result, error};
use tellin_tools::WebRequest;
use tokio::sync::OwnedSemaphorePermit;
use url::{Host, Origin, Url};

use self::body::{Concealer, chunks};
use super::pipes::{Chunks, Pipe};
use super::{Guest, Link, Task};
use crate::contract::api::http::{self, Head, Request, Response};
use crate::contract::limits::{BODY_BYTES, IO_TIMEOUT, REDIRECTS, label};
use crate::contract::permission::Permission;
use crate::contract::wit::Error;
use tellin_base::hosts::{HostPattern, is_public};

const HEADERS: usize = 100;
/// These would change where the request goes or how it is framed, or hide an echoed secret.
const RESERVED: [HeaderName; 7] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    header::PROXY_AUTHORIZATION,
    header::ACCEPT_ENCODING,
];

pub(crate) fn is_reserved_header(name: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.as_str().eq_ignore_ascii_case(name.trim()))
}

/// The latest origin's client, kept for its connections.
pub(super) struct PinnedClient {
    origin: Origin,
    client: Client,
}

struct Hop {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
}

impl Hop {
    fn first(request: Request) -> Result<Self> {
        let url =
            Url::parse(&request.url).map_err(|error| error!("The URL is invalid: {error}."))?;
        let method = Method::from_bytes(request.method.to_uppercase().as_bytes()).ok();
        let method = method.filter(|method| ![Method::CONNECT, Method::TRACE].contains(method));
        let method =
            method.ok_or_else(|| error!("{} is not a usable method.", label(request.method)))?;
        if request.headers.len() > HEADERS {
            return Err(error!("A request has at most {HEADERS} headers."));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers {
            match (HeaderName::try_from(&name), HeaderValue::try_from(value)) {
                (Ok(name), _) if RESERVED.contains(&name) => {}
                (Ok(name), Ok(value)) => drop(headers.append(name, value)),
                _ => return Err(error!("The header {:?} is invalid.", label(name))),
            }
        }
        Ok(Self { method, url, headers, body: request.body })
    }

    /// Follows a redirect as the Fetch standard does. False if the response is none.
    fn follow(&mut self, response: &reqwest::Response) -> bool {
        let status = response.status();
        let location = response.headers().get(header::LOCATION).and_then(|to| to.to_str().ok());
        let location = location.filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
        let Some(next) = location.and_then(|to| self.url.join(to).ok()) else { return false };
        let becomes_get = match status {
            StatusCode::SEE_OTHER => self.method != Method::HEAD,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            self.headers.remove(header::CONTENT_TYPE);
        }
        if next.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        self.url = next;
        true
    }
}

/// A URL's host as a grant would name it.
fn authority(url: &Url, host: impl std::fmt::Display) -> String {
    url.port().map_or_else(|| host.to_string(), |port| format!("{host}:{port}"))
}

/// With no addresses a direct connection fails, while a proxy may still know the name.
async fn look_up(url: &Url) -> Vec<SocketAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![(address, 0).into()],
        Some(Host::Ipv6(address)) => vec![(address, 0).into()],
        Some(Host::Domain(name)) => {
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().collect()
        }
        None => Vec::new(),
    }
}

/// It connects to no other addresses, and follows no redirect.
fn client_for(url: &Url, addresses: &[SocketAddr]) -> Result<Client, Error> {
    let builder = tellin_base::http::builder(url).redirect(redirect::Policy::none());
    let client = builder.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses).build();
    client.map_err(|error| unreachable(url, error))
}

fn unreachable(url: &Url, error: reqwest::Error) -> Error {
    let cause = anyhow::Error::from(error.without_url());
    Error::Failed(format!(
        "The request to {} failed: {cause:#}.",
        url.origin().ascii_serialization()
    ))
}

/// A response with no body yet, and that body.
struct Opened(Response, Chunks);

impl Link {
    /// Those of its `http` permissions.
    pub(super) fn hosts(&self) -> Vec<HostPattern> {
        let patterns = self.manifest.permissions.iter().filter_map(|grant| match grant {
            Permission::Http(host) => HostPattern::parse(host).ok(),
            _ => None,
        });
        patterns.collect()
    }

    async fn client(&self, url: &Url, request: &mut WebRequest) -> Result<Client, Error> {
        let Some(host) = url.host().filter(|_| matches!(url.scheme(), "http" | "https")) else {
            return Err(Error::Invalid("A URL must begin with http:// or https://.".into()));
        };
        let patterns = self.hosts();
        let name = authority(url, &host);
        if !patterns.iter().any(|pattern| pattern.covers(url)) {
            if self.may_use_allowed_hosts() {
                return self.allowed_client(url, request).await;
            }
            return Err(self.plugin.ungranted(&format!("reach {name}"), &Permission::Http(name)));
        }
        if let Some(pinned) =
            self.shares.client.lock().as_ref().filter(|pinned| pinned.origin == url.origin())
        {
            return Ok(pinned.client.clone());
        }
        let addresses = look_up(url).await;
        let is_named = |address| patterns.iter().any(|pattern| pattern.names(url, address));
        let mut ips = addresses.iter().map(SocketAddr::ip);
        if let Some(private) = ips.find(|&address| !is_public(address) && !is_named(address)) {
            let literal = SocketAddr::new(private, 0).to_string();
            let needed = Permission::Http(authority(url, literal.trim_end_matches(":0")));
            return Err(self
                .plugin
                .ungranted(&format!("reach {name}, a private address"), &needed));
        }
        let client = client_for(url, &addresses)?;
        *self.shares.client.lock() =
            Some(PinnedClient { origin: url.origin(), client: client.clone() });
        Ok(client)
    }

    /// The hop's headers with those granted for its host, whose values are added to `secrets`.
    fn with_secrets(&self, hop: &Hop, secrets: &mut Vec<String>) -> Result<HeaderMap, Error> {
        let mut headers = hop.headers.clone();
        for grant in &self.manifest.permissions {
            let Permission::Secret(secret) = grant else { continue };
            if !HostPattern::parse(&secret.host).is_ok_and(|pattern| pattern.covers(&hop.url)) {
                continue;
            }
            let variable = &secret.variable;
            if hop.url.scheme() != "https" && !tellin_base::http::is_loopback(&hop.url) {
                return Err(self.denied(&format!("send ${variable} unencrypted"), "Use https."));
            }
            let unset = || {
                let name = self.plugin.name();
                Error::NotFound(format!(
                    "Plugin {name} needs a secret. Set {variable} and restart tellin."
                ))
            };
            let value = std::env::var(variable).map_err(|_| unset())?.trim().to_owned();
            let whole = HeaderValue::try_from([&*secret.prefix, &value].concat()).ok();
            let mut whole = whole.filter(|_| !value.is_empty()).ok_or_else(unset)?;
            whole.set_sensitive(true);
            headers.insert(HeaderName::try_from(&secret.header).map_err(|_| unset())?, whole);
            secrets.push(value);
        }
        Ok(headers)
    }

    /// Gives the last response, and the secrets that were sent on the way to it.
    async fn follow(&self, mut hop: Hop) -> Result<(reqwest::Response, Vec<String>), Error> {
        let mut secrets = Vec::new();
        let mut clearance = self.web_request();
        for _ in 0..=REDIRECTS {
            let client = self.client(&hop.url, &mut clearance).await?;
            let mut request = client.request(hop.method.clone(), hop.url.clone());
            request = request.headers(self.with_secrets(&hop, &mut secrets)?);
            if let Some(body) = &hop.body {
                request = request.body(body.clone());
            }
            // The name may have moved, so a failure looks it up again.
            let response = request.send().await.inspect_err(|_| *self.shares.client.lock() = None);
            let response = response.map_err(|error| unreachable(&hop.url, error))?;
            if !hop.follow(&response) {
                return Ok((response, secrets));
            }
        }
        Err(self.over_limit(&format!("redirects, which is {REDIRECTS}")))
    }

    async fn open(self, request: Request) -> Result<Opened, Error> {
        let timeout = timeout_of(&request);
        let hop = Hop::first(request).map_err(|error| Error::Invalid(error.into()))?;
        let head = async {
            let place = self.shares.connections.clone().acquire_owned().await;
            Ok((place, self.follow(hop).await?))
        };
        let (place, (response, secrets)) = self.in_time(timeout, head).await?;
        let concealer = Concealer::new(secrets);
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), concealer.text(value.as_bytes()))
        };
        let head = Response {
            status: response.status().as_u16(),
            url: concealer.text(response.url().as_str().as_bytes()),
            headers: response.headers().iter().map(header).collect(),
            body: Vec::new(),
        };
        Ok(Opened(head, chunks(self, response, concealer, timeout, place.ok())))
    }

    async fn fetch(self, request: Request) -> Result<(Response, OwnedSemaphorePermit), Error> {
        let timeout = timeout_of(&request);
        let whole = async {
            let Opened(mut response, mut chunks) = self.clone().open(request).await?;
            let mut held = self.hold(0)?;
            while let Some(chunk) = chunks.next().await.transpose()? {
                self.within(response.body.len() + chunk.len(), BODY_BYTES, "a response")?;
                held.merge(self.hold(chunk.len())?);
                response.body.extend(chunk);
            }
            Ok((response, held))
        };
        self.in_time(timeout, whole).await
    }

    async fn in_time<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late = async {
            // The time that the user takes to allow a host is not the server's.
            match self.may_use_allowed_hosts() {
                true => self.scope.unexcused_for(timeout).await,
                false => tokio::time::sleep(timeout).await,
            }
            Error::Limit(format!("The request took more than {} ms.", timeout.as_millis()))
        };
        tokio::select! {
            biased;
            outcome = self.unless_cancelled(work) => outcome?,
            error = late => Err(error),
        }
    }
}

fn timeout_of(request: &Request) -> Duration {
    request.timeout_ms.map_or(IO_TIMEOUT, |ms| Duration::from_millis(ms.into()))
}

fn size_of_request(Request { method, url, headers, body, .. }: &Request) -> usize {
    let headers =
        headers.iter().map(|(name, value)| name.len() + value.len() + size_of::<[String; 2]>());
    method.len() + url.len() + headers.sum::<usize>() + body.as_ref().map_or(0, Vec::len)
}

impl http::Host for Guest {
    async fn fetch(&mut self, request: Request) -> Result<Response, Error> {
        Ok(self.link()?.clone().fetch(request).await?.0)
    }

    fn start_fetch(&mut self, request: Request) -> Result<u32, Error> {
        self.link()?;
        self.start(Task::Work, size_of_request(&request), |link| link.fetch(request))
    }

    async fn finish_fetch(&mut self, task: u32) -> Result<Response, Error> {
        Ok(self.finish::<(Response, OwnedSemaphorePermit)>(task).await?.0)
    }

    fn start_open(&mut self, request: Request) -> Result<u32, Error> {
        self.link()?;
        self.start(Task::Work, size_of_request(&request), |link| link.open(request))
    }

    async fn finish_open(&mut self, task: u32) -> Result<Head, Error> {
        let Opened(Response { status, url, headers, .. }, chunks) = self.finish(task).await?;
        self.check_room_for_pipes(1)?;
        Ok(Head { status, url, headers, body: self.pipes.add(Pipe::reading(chunks, Task::Work)) })
    }
}
