//! HTTP clients for the whole program. None is built before its first request, and the system's
//! certificates are read only where TLS can happen.

use std::{sync::OnceLock, time::Duration};

use reqwest::{Client, ClientBuilder, redirect};
use url::{Host, Url};

/// A builder for requests to `url`'s origin. It follows redirects only within that origin, so
/// that no header or body reaches another host, and it uses no proxy for this machine.
pub fn builder(url: &Url) -> ClientBuilder {
    choose_cryptography();
    let same_origin = redirect::Policy::custom(|attempt| {
        let earlier = attempt.previous();
        if earlier.len() <= 5 && earlier.iter().all(|url| url.origin() == attempt.url().origin()) {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("tellin/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        // Expiring idle connections takes a timer, which would wake an idle process.
        .pool_idle_timeout(None)
        .redirect(same_origin);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if !needs_certificates(url) {
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// Must come before any client is built, by a library too.
pub fn choose_cryptography() {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
    let cryptography = rustls::crypto::ring::default_provider();
    // Fails only when one is installed already.
    let _ = cryptography.install_default();
}

/// The shared client for requests to `url`. It keeps connections open between them.
pub fn client(url: &Url) -> reqwest::Result<Client> {
    static CLIENTS: [[OnceLock<Client>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let slot = &CLIENTS[usize::from(is_loopback(url))][usize::from(needs_certificates(url))];
    if let Some(client) = slot.get() {
        return Ok(client.clone());
    }
    let client = builder(url).build()?;
    Ok(slot.get_or_init(|| client).clone())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the way can read what is sent to `url`.
pub fn is_private_channel(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

fn needs_certificates(url: &Url) -> bool {
    let is_tls_proxy = |name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:"));
    let proxies = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    url.scheme() == "https" || (!is_loopback(url) && proxies.into_iter().any(is_tls_proxy))
}
