//! Every policy that the API can build is read back unchanged, from its TOML and through serde.
#![cfg(test)]

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tollrun_policy::{
    Credential, Decision, Domain, Network, PathRule, Policy, Preset, Tier, Unlisted,
};
use tollrun_request::Timeout;

fn check_serde(policy: &Policy) {
    let json = serde_json::to_string(policy).unwrap();
    assert_eq!(serde_json::from_str::<Policy>(&json).unwrap(), *policy);
    assert_eq!(Policy::from_json(&json).unwrap(), *policy);
    assert_eq!(toml::from_str::<Policy>(&policy.to_toml()).unwrap(), *policy);
    assert_eq!(toml::Table::try_from(policy).unwrap().try_into::<Policy>().unwrap(), *policy);
}

/// Zero, the largest, round ones, and every magnitude between.
fn number() -> impl Strategy<Value = u64> {
    let any_magnitude = || (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    let round = (any_magnitude(), select(&[1 << 10, 1 << 30, 1_000_000, 3600][..]))
        .prop_map(|(number, unit)| number - number % unit);
    prop_oneof![Just(0), Just(u64::MAX), any_magnitude(), round]
}

fn timeout() -> impl Strategy<Value = Timeout> {
    let nanos = prop_oneof![Just(0), Just(1), Just(999_999_999), 0..1_000_000_000_u32];
    option::weighted(0.9, (number(), nanos)).prop_map(|time| {
        time.map_or(Timeout::Never, |(seconds, nanos)| Duration::new(seconds, nanos).into())
    })
}

fn text() -> impl Strategy<Value = String> {
    let awkward = "A_*= $#'\"\\\0\t\n\r\x1b\x7f\u{85}\u{feff}".chars().collect::<Vec<char>>();
    vec(prop_oneof![select(awkward), any::<char>()], 0..5).prop_map(String::from_iter)
}

fn paths() -> impl Strategy<Value = Vec<PathBuf>> {
    let bytes = vec(any::<u8>(), 0..4).prop_map(|bytes| OsString::from_vec(bytes).into());
    vec(prop_oneof![Just(PathBuf::from(".")), text().prop_map(PathBuf::from), bytes], 0..3)
}

fn domains() -> impl Strategy<Value = Vec<Domain>> {
    let host = select(
        &[
            "*",
            "*.",
            "*.Example.com.",
            "a_b",
            "127.0.0.1",
            "[::1]",
            "[::A]",
            "10.0.0.0/8",
            "FD00::/8",
        ][..],
    );
    let domain = (host, select(&["", ":1", ":+80", ":65535"][..]));
    vec(domain.prop_map(|(host, port)| format!("{host}{port}").parse().unwrap()), 0..3)
}

fn ports() -> impl Strategy<Value = Vec<NonZeroU16>> {
    vec((1..=u16::MAX).prop_map(|port| NonZeroU16::new(port).unwrap()), 0..3)
}

fn decision() -> impl Strategy<Value = Decision> {
    select(&[Decision::Allow, Decision::Ask, Decision::Deny][..])
}

prop_compose! {
    fn network()(
        domains in [domains(), domains()],
        ports in [ports(), ports()],
        presets in vec(select(Preset::all().collect::<Vec<_>>()), 0..3),
        unix_sockets in paths(),
        unrestricted in any::<bool>(),
        unlisted in select(&[Unlisted::Deny, Unlisted::Ask][..]),
    ) -> Network {
        let mut network = Network::default();
        [network.allowed_domains, network.denied_domains] = domains;
        [network.host_ports, network.publish_ports] = ports;
        network.presets = presets;
        network.unix_sockets = unix_sockets;
        (network.unrestricted, network.unlisted) = (unrestricted, unlisted);
        network
    }
}

fn path_rule() -> impl Strategy<Value = PathRule> {
    use PathRule::{AllowRead, AllowWrite, DenyRead, DenyWrite, Unprotect};
    select(&[AllowWrite, DenyWrite, DenyRead, AllowRead, Unprotect][..])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn limits_survive(
        (timeout, max_timeout, session_idle) in (timeout(), timeout(), timeout()),
        (output, memory, processes) in (number(), option::of(number()), option::of(number())),
    ) {
        let mut policy = Policy::default()
            .with_timeout(timeout)
            .with_max_timeout(max_timeout)
            .with_session_idle(session_idle)
            .with_output_limit(output);
        if let Some(bytes) = memory {
            policy = policy.with_memory_limit(bytes);
        }
        if let Some(count) = processes {
            policy = policy.with_process_limit(count.try_into().unwrap_or(u32::MAX));
        }
        check_serde(&policy);
prop_assert_eq!(Policy::from_toml(&policy.to_toml()), Ok(policy));
    }

    #[test]
    fn rules_survive(
        lists in vec((path_rule(), paths(), any::<bool>()), 0..6),
        variables in vec(text(), 0..3),
        (default, commands) in (decision(), vec((decision(), text(), text()), 0..6)),
        network in network(),
        credentials in vec((select(&["A", "_b1", "hosts", "files", "true"][..]), domains(), paths()), 0..3),
        tier in select(&[Tier::Auto, Tier::Full, Tier::Landlock, Tier::None][..]),
        (depth, report_denials) in (0..12_u32, any::<bool>()),
    ) {
        let mut policy = (variables.into_iter().fold(Policy::default(), Policy::with_inherited))
            .with_command_default(default)
            .with_network(network)
            .with_tier(tier)
            .with_protect_depth(depth)
            .with_report_denials(report_denials);
        for (rule, paths, adds) in lists {
            policy = if adds { policy.with_added_paths(rule, paths) } else { policy.with_paths(rule, paths) };
        }
        for (name, hosts, files) in credentials {
            if let Ok(credential) = Credential::new(name, hosts) {
                policy = policy.with_credential(files.into_iter().fold(credential, Credential::with_file));
            }
        }
        for (decision, program, argument) in commands {
            if let Ok(rule) = format!("{program} {argument}").parse() {
                policy = policy.with_command_rule(decision, rule);
            }
        }
        check_serde(&policy);
        let written = policy.to_toml();
        prop_assert!(!written.contains(|it: char| it.is_control() && it != '\n'));
        prop_assert_eq!(Policy::from_toml(&written), Ok(policy));
    }
}
