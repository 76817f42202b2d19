//! The user's own proxy, through which ours goes.

use std::ffi::OsStr;
use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, lookup_host};

use super::connect_to_any;
use super::request::{MAX_HEADERS, Request, read_head};
use crate::Environment;

/// Nothing if a variable names no proxy that we can read, and then nothing goes around it.
pub(crate) struct Upstream(Option<Matcher>);

impl Upstream {
    pub(crate) fn new(environment: &Environment) -> Self {
        let value = |name: &str| {
            let values = [name.to_ascii_uppercase(), name.to_owned()];
            let mut values = values.iter().filter_map(|name| environment.get(OsStr::new(name)));
            values.find(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
        };
        let [all, http, https, no] = ["all_proxy", "http_proxy", "https_proxy", "no_proxy"]
            .map(|name| value(name).unwrap_or_default());
        Self(Matcher::builder().all(all).http(http).https(https).no(no).build_strict().ok())
    }

    pub(super) fn for_request(&self, request: &Request) -> io::Result<Option<Intercept>> {
        let unusable = |what| io::Error::other(format!("your proxy variables name {what}"));
        let matcher = self.0.as_ref().ok_or_else(|| unusable("something that is not a URL"))?;
        let scheme = if request.is_tunnel() { "https" } else { "http" };
        let uri = format!("{scheme}://{}", request.connection).parse().map_err(io::Error::other)?;
        match matcher.intercept(&uri) {
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                Err(unusable("a proxy that is not http://, which needs sandbox.network"))
            }
            proxy => Ok(proxy),
        }
    }
}

/// Sends the request's head to the proxy. For a tunnel, it also waits until that is open.
pub(super) async fn open(proxy: &Intercept, request: &Request) -> io::Result<TcpStream> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(80);
    let addresses: Vec<_> = lookup_host(format!("{host}:{port}")).await?.collect();
    let mut stream = connect_to_any(&addresses).await.map_err(|error| {
        io::Error::new(error.kind(), format!("your proxy, {host}:{port}, is down ({error})"))
    })?;
    let authorization = proxy.basic_auth().map(|value| value.as_bytes());
    stream.write_all(&request.head_for_proxy(authorization)).await?;
    if request.is_tunnel() {
        // What follows the head is the server's, so none of it may be left in a buffer.
        let head = read_head(&mut BufReader::with_capacity(1, &mut stream)).await?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        response.parse(&head).map_err(io::Error::other)?;
        let status = response.code.unwrap_or_default();
        if !(200..300).contains(&status) {
            return Err(io::Error::other(format!("your proxy answered with status {status}")));
        }
    }
    Ok(stream)
}
