//! The variables that steer a confined command's tools to what the sandbox gives them.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::Environment;

/// Where commands are told that the proxy is. The supervisor takes over a connection to it.
pub(crate) const PROXY: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 84, 76, 1)), 3128);
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// The user's own proxy variables are replaced, and with them any password in their URLs.
pub(crate) fn use_proxy(env: &mut Environment) {
    env.retain(|name, _| !name.eq_ignore_ascii_case("all_proxy"));
    let url = format!("http://{PROXY}");
    for (name, value) in [
        ("http_proxy", &*url),
        ("https_proxy", &url),
        ("no_proxy", NOT_PROXIED),
        // These outrank a proxy in npm's own settings.
        ("npm_config_proxy", &url),
        ("npm_config_https_proxy", &url),
    ] {
        env.insert(name.into(), value.into());
        env.insert(name.to_ascii_uppercase().into(), value.into());
    }
    env.insert("CARGO_HTTP_PROXY".into(), url.into());
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    for scheme in ["http", "https"] {
        let (host, port) = (PROXY.ip(), PROXY.port());
        let options = format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}");
        append(env, "JAVA_TOOL_OPTIONS", &options);
    }
}

/// Adds to a list of words.
pub(crate) fn append(env: &mut Environment, name: &str, words: &str) {
    let list = env.entry(name.into()).or_default();
    list.extend([if list.is_empty() { "" } else { " " }, words].map(OsStr::new));
}
