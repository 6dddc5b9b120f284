//! Where a client wants to go, in the one form in which it is compared and dialled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    /// In lower case, and without a trailing dot.
    Name(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Target {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Host {
    /// Returns `None` for text that is no host, or that resolvers read in different ways. For
    /// example, some take `127.1` and `0x7f000001` for 127.0.0.1, which would slip past a rule.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(&text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let is_label = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let last = text.rsplit('.').next()?;
        let is_number = last.bytes().all(|it| it.is_ascii_digit()) || last.starts_with("0x");
        (text.len() <= MAX_NAME_BYTES && text.split('.').all(is_label) && !is_number)
            .then_some(Self::Name(text))
    }

    /// Whether `text` is another way to write this host.
    pub(crate) fn is(&self, text: &str) -> bool {
        Self::parse(text).is_some_and(|it| it == *self || it.is_localhost() && self.is_localhost())
    }

    /// Whether it is `localhost`, or one of that name's two addresses.
    pub(crate) fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => LOCALHOST.contains(address),
        }
    }
}

pub(crate) const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

impl Target {
    pub(crate) fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: Host::parse(host).filter(|_| port != 0)?, port })
    }
}

/// An IPv6 address has no brackets here.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => write!(f, "{name}:{}", self.port),
            Host::Address(address) => std::net::SocketAddr::new(*address, self.port).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_host_has_one_form_or_none() {
        let form = |host: &str| Target::new(host, 1).map(|it| it.to_string());
        for (host, expected) in [
            ("Example.COM.", "example.com:1"),
            ("[::FFFF:7f00:1]", "127.0.0.1:1"),
            ("0:0::1", "[::1]:1"),
            ("1password.test", "1password.test:1"),
        ] {
            assert_eq!(form(host).unwrap(), expected);
        }
        let long = "a.".repeat(200);
        for host in [
            "",
            ".",
            "a..b",
            "a.b..",
            "127.1",
            "2130706433",
            "0x7f000001",
            "010.0.0.1",
            "a\0.b",
            "a b",
            "é.test",
            "a%2eb",
            "*.a",
            "[a]",
            "fe80::1%eth0",
            "a@b",
            &long,
        ] {
            assert_eq!(form(host), None, "{host}");
        }
    }
}
