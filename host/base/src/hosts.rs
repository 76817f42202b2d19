//! Which URLs and addresses an `http` grant covers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::Result;
use url::{Host, Url};

/// `example.com`, `*.example.com` or `*`, with or without a port.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Hosts {
    One(Host),
    /// Names with this ending, which begins with a dot.
    Below(String),
    AnyPublic,
}

impl HostPattern {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong =
            || format!("{text} is not a host; write example.com, *.example.com or localhost:8080");
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        // A name in another script could pass for a familiar one, so it is written as punycode.
        let host = |name: &str| {
            Host::parse(name)
                .ok()
                .filter(|host| !name.contains('*') && host.to_string().eq_ignore_ascii_case(name))
        };
        let hosts = match name.strip_prefix("*.") {
            _ if name == "*" => Hosts::AnyPublic,
            Some(parent) => Hosts::Below(format!(".{}", host(parent).ok_or_else(wrong)?)),
            None => Hosts::One(host(name).ok_or_else(wrong)?),
        };
        Ok(Self { hosts, port })
    }

    pub fn covers(&self, url: &Url) -> bool {
        let Some(host) = url.host() else { return false };
        self.covers_port(url)
            && match (&self.hosts, &host) {
                (Hosts::One(one), _) => *one == host,
                (Hosts::Below(ending), Host::Domain(name)) => name.ends_with(ending),
                (Hosts::Below(_), _) => false,
                (Hosts::AnyPublic, _) => true,
            }
    }

    /// Whether this pattern names the private `address` that `url` leads to.
    pub fn names(&self, url: &Url, address: IpAddr) -> bool {
        self.covers_port(url)
            && match &self.hosts {
                Hosts::One(Host::Ipv4(named)) => address == *named,
                Hosts::One(Host::Ipv6(named)) => address == *named,
                Hosts::One(Host::Domain(name)) => name == "localhost" && address.is_loopback(),
                _ => false,
            }
    }

    fn covers_port(&self, url: &Url) -> bool {
        match self.port {
            Some(port) => url.port_or_known_default() == Some(port),
            None => url.port().is_none(),
        }
    }
}

/// Whether an address is on the open internet, by IANA's special-purpose registries.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Clouds serve credentials at such addresses.
pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let reserved = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
    );
    !(reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 carry an IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(carried(high, low))
        }
        [0x2001, 0..=0x1ff | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(pattern: &str, url: &str) -> bool {
        HostPattern::parse(pattern).unwrap().covers(&url.parse().unwrap())
    }

    #[test]
    fn a_pattern_covers_its_own_hosts_and_ports() {
        assert!(covers("API.example.com", "https://api.example.com/x"));
        assert!(covers("*.example.com", "http://a.b.example.com"));
        assert!(covers("[::1]:8080", "http://[::1]:8080"));
        assert!(covers("example.com:443", "https://example.com"));
        assert!(!covers("*.example.com", "https://badexample.com"));
        assert!(!covers("example.com", "https://example.com.other.test"));
        assert!(!covers("example.com", "https://example.com@other.test"));
        assert!(!covers("example.com", "https://example.com:8443"));
        assert!(!covers("localhost:1", "http://localhost:2"));
    }

    #[test]
    fn a_host_in_disguise_is_not_a_pattern() {
        for bad in ["еxample.com", "2130706433", "0x7f.1", "a.*.com", "a/b", "a:b", ""] {
            assert!(HostPattern::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_a_number_or_localhost_names_a_private_address() {
        let url = "http://intranet.test".parse().unwrap();
        let names = |pattern, address: &str| {
            HostPattern::parse(pattern).unwrap().names(&url, address.parse().unwrap())
        };
        assert!(names("10.0.0.7", "10.0.0.7") && names("localhost", "::1"));
        assert!(!names("intranet.test", "10.0.0.7") && !names("*", "127.0.0.1"));
        assert!(!names("localhost", "10.0.0.7"));
    }

    #[test]
    fn special_ranges_are_private_in_every_spelling() {
        let public = |address: &str| is_public(address.parse().unwrap());
        for private in [
            "0.0.0.0",
            "127.0.0.2",
            "10.1.2.3",
            "172.16.0.1",
            "192.168.0.1",
            "169.254.0.1",
            "100.64.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "fd00::1",
            "::ffff:10.0.0.1",
            "64:ff9b::a00:1",
            "2002:7f00:1::",
        ] {
            assert!(!public(private), "{private}");
        }
        assert!(public("100.128.0.1") && public("2400::1") && public("64:ff9b::6480:1"));
    }
}
