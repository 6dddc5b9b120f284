//! Checks a target, and the addresses that it resolves to, against a policy.

use std::fmt;
use std::net::IpAddr;

use tollrun_policy::{Domain, Network};

use crate::access::address::is_public;
use crate::access::target::{Host, Target};

pub(crate) struct Rules {
    allowed: Vec<Rule>,
    denied: Vec<Rule>,
}

struct Rule {
    hosts: Hosts,
    port: Option<u16>,
}

enum Hosts {
    All,
    /// Every name with this suffix, which starts with a dot.
    Subdomains(String),
    One(Host),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The target, or an address of it, is in `denied_domains`.
    Denied,
    /// The target is not in `allowed_domains`.
    Unlisted,
    /// The target is allowed, but resolves to this address, which is neither public nor listed.
    NotPublic(IpAddr),
}

impl Rules {
    pub(crate) fn new(network: &Network) -> Self {
        Self {
            allowed: network.allowed().filter_map(|it| Rule::new(&it)).collect(),
            denied: network.denied_domains.iter().filter_map(Rule::new).collect(),
        }
    }

    /// Checks a target by its name. Call it before any lookup, because a DNS query alone can carry
    /// data out.
    pub(crate) fn check(&self, Target { host, port }: &Target) -> Result<(), Refusal> {
        if self.denied.iter().any(|rule| rule.covers(host, *port)) {
            return Err(Refusal::Denied);
        }
        let is_allowed = self.allowed.iter().any(|rule| rule.covers(host, *port));
        if is_allowed { Ok(()) } else { Err(Refusal::Unlisted) }
    }

    /// Checks one address of a target that has passed [`Self::check`].
    pub(crate) fn check_address(&self, address: IpAddr, port: u16) -> Result<(), Refusal> {
        if self.denies_address(address, port) {
            return Err(Refusal::Denied);
        }
        let is_allowed =
            is_public(address) || self.allowed.iter().any(|rule| rule.names_address(address, port));
        if is_allowed { Ok(()) } else { Err(Refusal::NotPublic(address)) }
    }

    /// Whether `denied_domains` lists this very address.
    pub(crate) fn denies_address(&self, address: IpAddr, port: u16) -> bool {
        self.denied.iter().any(|rule| rule.names_address(address, port))
    }

    /// The ports that the policy allows on `localhost`, with `None` for all of them.
    pub(crate) fn localhost_ports(&self) -> impl Iterator<Item = Option<u16>> {
        self.allowed.iter().filter_map(|Rule { hosts, port }| match hosts {
            Hosts::One(host) if host.is_localhost() => {
                let is_open = |port| self.check(&Target { host: host.clone(), port }).is_ok();
                port.is_none_or(is_open).then_some(*port)
            }
            _ => None,
        })
    }
}

impl Rule {
    /// Returns `None` if no target could match the domain.
    fn new(domain: &Domain) -> Option<Self> {
        let hosts = match domain.host().strip_prefix('*') {
            Some("") => Hosts::All,
            Some(end) => Hosts::Subdomains(end.to_owned()),
            None => Hosts::One(Host::parse(domain.host())?),
        };
        Some(Self { hosts, port: domain.port() })
    }

    /// Whether the rule is for exactly this address. A wildcard does not count, so that `*` opens
    /// no private address.
    fn names_address(&self, address: IpAddr, port: u16) -> bool {
        matches!(self.hosts, Hosts::One(_))
            && self.covers(&Host::Address(address.to_canonical()), port)
    }

    fn covers(&self, host: &Host, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && match (&self.hosts, host) {
                (Hosts::All, _) => true,
                (Hosts::Subdomains(end), Host::Name(name)) => name.ends_with(end),
                (Hosts::Subdomains(_), Host::Address(_)) => false,
                (Hosts::One(own), host) => own == host || own.is_localhost() && host.is_localhost(),
            }
    }
}

impl Refusal {
    pub(crate) fn rule(self) -> &'static str {
        if self == Self::Denied { "network.denied_domains" } else { "network.allowed_domains" }
    }
}

/// The message is written to follow the target's name.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = self.rule();
        match self {
            Self::Denied => write!(f, "is in {rule}"),
            Self::Unlisted => write!(f, "is not in {rule}"),
            Self::NotPublic(address) => {
                write!(
                    f,
                    "leads to {address}, which is not public; list that address in {rule} too"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Refusal::{Denied, NotPublic, Unlisted};

    use super::*;

    fn rules(allowed: &str, denied: &str) -> Rules {
        let domains = |list: &str| list.split_whitespace().map(|it| it.parse().unwrap()).collect();
        let mut network = Network::default();
        (network.allowed_domains, network.denied_domains) = (domains(allowed), domains(denied));
        Rules::new(&network)
    }

    #[test]
    fn a_target_needs_an_allowance_and_a_denial_wins() {
        let rules =
            rules("A.test *.b.test c.test:443 localhost:80 1.2.3.4", "no.b.test *.x.b.test:22");
        for (host, port, expected) in [
            ("a.TEST.", 1, Ok(())),
            ("x.a.test", 1, Err(Unlisted)),
            ("a.test.evil", 1, Err(Unlisted)),
            ("y.x.b.test", 1, Ok(())),
            ("y.x.b.test", 22, Err(Denied)),
            ("b.test", 1, Err(Unlisted)),
            ("ab.test", 1, Err(Unlisted)),
            ("NO.b.test.", 1, Err(Denied)),
            ("c.test", 443, Ok(())),
            ("c.test", 80, Err(Unlisted)),
            ("[::1]", 80, Ok(())),
            ("127.0.0.2", 80, Err(Unlisted)),
            ("[::ffff:1.2.3.4]", 1, Ok(())),
        ] {
            assert_eq!(rules.check(&Target::new(host, port).unwrap()), expected, "{host}:{port}");
        }
    }

    #[test]
    fn an_address_that_is_not_public_must_be_named_outright() {
        let rules = rules("* 10.0.0.1 localhost:80", "8.8.8.8");
        for (address, port, is_open) in [
            ("1.1.1.1", 1, true),
            ("10.0.0.1", 1, true),
            ("127.0.0.1", 80, true),
            ("127.0.0.1", 81, false),
            ("0.0.0.0", 80, false),
            ("::ffff:10.0.0.2", 1, false),
        ] {
            let address = address.parse().unwrap();
            let expected = if is_open { Ok(()) } else { Err(NotPublic(address)) };
            assert_eq!(rules.check_address(address, port), expected);
        }
        assert_eq!(rules.check_address("::ffff:8.8.8.8".parse().unwrap(), 1), Err(Denied));
    }

    #[test]
    fn a_denied_port_of_localhost_is_not_joined() {
        let rules = rules("localhost:1 127.0.0.1:2 [::1] a.test:3", "localhost:2");
        assert_eq!(rules.localhost_ports().collect::<Vec<_>>(), [Some(1), None]);
    }

    #[test]
    fn a_preset_allows_https_to_its_hosts() {
        for preset in tollrun_policy::Preset::all() {
            let mut network = Network::default();
            network.presets.push(preset.to_string().to_uppercase().parse().unwrap());
            for domain in preset.domains() {
                let check =
                    |port| Rules::new(&network).check(&Target::new(domain.host(), port).unwrap());
                assert_eq!([check(443), check(22)], [Ok(()), Err(Unlisted)]);
            }
        }
    }
}
