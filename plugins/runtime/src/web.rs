//! The parsing behind `URL` and `URLSearchParams`.

use url::{Url, form_urlencoded, quirks};

type Pairs = Vec<(String, String)>;

/// A URL's parts by their names in JavaScript, or nothing if it is invalid.
pub fn parse_url(text: &str, base: Option<&str>) -> Option<Pairs> {
    let base = base.map(Url::parse).transpose().ok()?;
    Url::options().base_url(base.as_ref()).parse(text).ok().as_ref().map(parts)
}

pub fn set_url_part(href: &str, name: &str, value: &str) -> Option<Pairs> {
    let url = &mut Url::parse(href).ok()?;
    // As in a browser, a value that does not fit leaves the URL as it was.
    match name {
        "protocol" => _ = quirks::set_protocol(url, value),
        "username" => _ = quirks::set_username(url, value),
        "password" => _ = quirks::set_password(url, value),
        "host" => _ = quirks::set_host(url, value),
        "hostname" => _ = quirks::set_hostname(url, value),
        "port" => _ = quirks::set_port(url, value),
        "pathname" => quirks::set_pathname(url, value),
        "search" => quirks::set_search(url, value),
        "hash" => quirks::set_hash(url, value),
        _ => quirks::set_href(url, value).ok()?,
    }
    Some(parts(url))
}

fn parts(url: &Url) -> Pairs {
    let origin = quirks::origin(url);
    let parts = [
        ("href", quirks::href(url)),
        ("origin", &origin),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

pub fn parse_form(query: &str) -> Pairs {
    form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

pub fn encode_form(pairs: Pairs) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
