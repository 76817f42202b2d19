//! `tellin:script/urls`: the parsing behind `URL` and `URLSearchParams`.

use url::{Url, form_urlencoded, quirks};

use super::Guest;
use crate::contract::script::urls::{self, Pairs};

impl urls::Host for Guest {
    fn parse(&mut self, text: String, base: Option<String>) -> Option<Pairs> {
        let base = base.as_deref().map(Url::parse).transpose().ok()?;
        Url::options().base_url(base.as_ref()).parse(&text).ok().as_ref().map(parts)
    }

    fn set_part(&mut self, href: String, name: String, value: String) -> Option<Pairs> {
        let url = &mut Url::parse(&href).ok()?;
        // As in a browser, a value that does not fit leaves the URL as it was.
        match &*name {
            "protocol" => _ = quirks::set_protocol(url, &value),
            "username" => _ = quirks::set_username(url, &value),
            "password" => _ = quirks::set_password(url, &value),
            "host" => _ = quirks::set_host(url, &value),
            "hostname" => _ = quirks::set_hostname(url, &value),
            "port" => _ = quirks::set_port(url, &value),
            "pathname" => quirks::set_pathname(url, &value),
            "search" => quirks::set_search(url, &value),
            "hash" => quirks::set_hash(url, &value),
            _ => quirks::set_href(url, &value).ok()?,
        }
        Some(parts(url))
    }

    fn parse_form(&mut self, query: String) -> Pairs {
        form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    fn encode_form(&mut self, pairs: Pairs) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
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
