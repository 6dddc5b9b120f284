//! The list in `NO_PROXY`. It takes each form of entry that curl or Go takes.

use ipnet::IpNet;

use crate::access::target::{Host, Target};

/// Whether `list` says to reach `target` directly.
pub(super) fn exempts(list: &str, target: &Target) -> bool {
    list.split([',', ' ', '\t']).any(|entry| covers(entry, target) == Some(true))
}

fn covers(entry: &str, target: &Target) -> Option<bool> {
    if let (Ok(range), Host::Address(address)) = (entry.parse::<IpNet>(), &target.host) {
        return Some(range.contains(address));
    }
    // An IPv6 address has colons of its own, and takes a port only in brackets.
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, port.parse().ok()?)
        }
        _ => (entry, target.port),
    };
    let (is_only_for_subdomains, bare) =
        (host.starts_with("*."), host.trim_start_matches(['*', '.']));
    let covers_the_host = host == "*"
        || match (Host::parse(bare)?, &target.host) {
            (Host::Name(domain), Host::Name(name)) => match name.strip_suffix(&domain)? {
                "" => !is_only_for_subdomains,
                start => start.ends_with('.'),
            },
            (listed, host) => listed == *host,
        };
    Some(covers_the_host && port == target.port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_entry_covers_what_it_does_in_curl_or_go() {
        let list =
            "*.corp,host:8443, .Lan example.com.,10.0.0.0/8,192.168.0.1:80,[fd00::1]:80,fd00::2,,";
        let exempt = "a.corp:1 b.a.corp:1 host:8443 a.host:8443 lan:1 a.lan:1 example.com:1 \
            www.example.com:1 10.1.2.3:1 192.168.0.1:80 [fd00::1]:80 [fd00::2]:1";
        let proxied =
            "corp:1 acorp:1 host:443 notexample.com:1 11.0.0.1:1 192.168.0.1:81 [fd00::1]:81";
        for (targets, expected) in [(exempt, true), (proxied, false)] {
            for text in targets.split_whitespace() {
                let (host, port) = text.rsplit_once(':').unwrap();
                let target = Target::new(host, port.parse().unwrap()).unwrap();
                assert_eq!(exempts(list, &target), expected, "{text}");
                assert!(exempts("*", &target) && !exempts("", &target));
            }
        }
    }
}
