//! A host pattern with an optional port, as the network rules list it.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use ipnet::IpNet;

use crate::PolicyError;

/// A host, such as `example.com`, `*.example.com` or `localhost:8080`, in lower case. It can also be a range
/// of addresses, such as `10.0.0.0/8`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
}

impl Domain {
    /// A name, `*.` and a name, `*`, an address, or an address with `/` and the length of a prefix. An IPv6
    /// address is in brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// `None` stands for every port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }
}

impl FromStr for Domain {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let clean = text.trim().to_ascii_lowercase();
        if let Some((address, rest)) = clean.split_once('/')
            && let Some(range) = parse_range(address, rest)
        {
            return range;
        }
        let (host, port) = match clean.rsplit_once(':').filter(|_| !clean.ends_with(']')) {
            Some((host, port)) => (host, Some(port)),
            None => (&*clean, None),
        };
        let host = host.strip_suffix('.').unwrap_or(host);
        let is_label = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        // A name that ends in a number, such as `10.1` or `*.0.0.1`, would never match a host. In a
        // list of denied domains that would go unnoticed, so it is refused.
        let is_numeric = host.rsplit('.').next().is_some_and(|it| it.parse::<u64>().is_ok());
        let address = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        let is_host = host == "*"
            || host.parse::<std::net::Ipv4Addr>().is_ok()
            || !is_numeric && host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label)
            || address.is_some_and(|it| it.parse::<std::net::Ipv6Addr>().is_ok());
        match port.map(str::parse::<NonZeroU16>) {
            None if is_host => Ok(Self { host: host.to_owned(), port: None }),
            Some(Ok(port)) if is_host => Ok(Self { host: host.to_owned(), port: Some(port.get()) }),
            _ => Err(PolicyError::new(format!(
                "{text:?} is not a host; write example.com, *.example.com, localhost:8080 or \
                 10.0.0.0/8, in ASCII and without a scheme or a path"
            ))),
        }
    }
}

/// Reads the two sides of the `/` in `10.0.0.0/8:443`. It gives `None` if they are no range at all.
fn parse_range(address: &str, rest: &str) -> Option<Result<Domain, PolicyError>> {
    let (length, port) = match rest.split_once(':') {
        Some((length, port)) => (length, Some(port.parse::<NonZeroU16>().ok()?.get())),
        None => (rest, None),
    };
    let address = address.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(address);
    let range = IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?;
    let host = match range.trunc() {
        IpNet::V4(range) => range.to_string(),
        IpNet::V6(range) => format!("[{}]/{}", range.addr(), range.prefix_len()),
    };
    // `ip addr` shows one machine's address in this form, so it could mean either.
    Some(if range == range.trunc() {
        Ok(Domain { host, port })
    } else {
        Err(PolicyError::new(format!(
            "{range} is not the start of its range; write {host} for the range, or only the address"
        )))
    })
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => f.pad(&format!("{}:{port}", self.host)),
            None => f.pad(&self.host),
        }
    }
}
