//! The variables that steer a confined command's tools to what the sandbox gives them.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::{Environment, is_secret_name};

/// Where commands are told that the proxy is. The supervisor takes over a connection to it.
pub(crate) const PROXY: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 84, 76, 1)), 3128);
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// A tool that looks for a newer version of itself would make `npm test` ask for a host.
const NO_UPDATE_CHECKS: [(&str, &str); 3] = [
    ("NO_UPDATE_NOTIFIER", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_update_notifier", "false"),
];

/// The variables that say who and where the user is, and where their tools, certificates and package
/// indexes are. One that ends in `_` stands for all that begin so.
const PLAIN: &str = "ALL_PROXY ASDF_ BUN_INSTALL CARGO_HOME CURL_CA_BUNDLE DOTNET_ROOT GIT_SSL_CAINFO \
    GOPATH GOPROXY GOROOT HOME HTTP_PROXY HTTPS_PROXY JAVA_HOME LANG LC_ LD_LIBRARY_PATH LOGNAME MISE_ \
    NO_PROXY NODE_EXTRA_CA_CERTS NPM_CONFIG_REGISTRY NVM_ PATH PIP_CERT PIP_INDEX_URL PYENV_ RBENV_ \
    REQUESTS_CA_BUNDLE RUSTUP_ SHELL SSL_CERT_ TZ USER UV_ VOLTA_HOME XDG_";

/// Leaves only what finds a program's tools. An address with a password in it goes too.
pub(crate) fn keep_only_plain(env: &mut Environment) {
    env.retain(|name, value| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        let value = value.to_string_lossy();
        let is_listed =
            |plain: &str| name == plain || plain.ends_with('_') && name.starts_with(plain);
        let has_password = value.contains('@') && !value.starts_with('/');
        PLAIN.split(' ').any(is_listed) && !has_password && !is_secret_name(&name)
    });
}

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
    env.extend(NO_UPDATE_CHECKS.map(|(name, value)| (name.into(), value.into())));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_keeps_what_finds_its_tools_and_no_password() {
        let kept =
            [("PATH", "/opt/node@20/bin"), ("npm_config_registry", "https://mirror.example")];
        let dropped = [
            ("DATABASE_URL", "postgres://db.example/a"),
            ("UV_DEFAULT_INDEX", "https://ada:hunter2@mirror.example"),
            ("UV_PUBLISH_TOKEN", "hunter2"),
            ("SSH_AUTH_SOCK", "/run/agent"),
        ];
        let environment = |pairs: &[(&str, &str)]| -> Environment {
            pairs.iter().map(|(name, value)| (name.into(), value.into())).collect()
        };
        let mut env = environment(&[&kept[..], &dropped].concat());
        keep_only_plain(&mut env);
        assert_eq!(env, environment(&kept));
    }
}
