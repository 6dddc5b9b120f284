//! What a launch asks of its network.

use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::Reason;
use tollrun_egress::{Ports, ProxyOptions};
use tollrun_policy::{Network, Policy, Unlisted};
use tollrun_spawn::{HostApprover, Launch, SpawnError};

use super::credentials::Credentials;
use crate::linux::no_broker::NoBroker;

/// The policy's network rules, with the hosts of its credentials among the allowed ones.
pub(super) fn rules_of(policy: &Policy) -> Network {
    let mut rules = policy.network().clone();
    rules.allowed_domains.extend(policy.credentials().flat_map(|it| it.hosts().iter().cloned()));
    rules
}

pub(super) fn needs_a_proxy(rules: &Network) -> bool {
    !rules.unrestricted && (rules.allowed().next().is_some() || rules.unlisted == Unlisted::Ask)
}

pub(super) fn needs_ports(rules: &Network) -> bool {
    !rules.unrestricted && Ports::are_needed(rules)
}

pub(super) fn proxy_options(launch: &Launch, credentials: Option<&Credentials>) -> ProxyOptions {
    let approver = launch.host_approver().map(LaunchsApprover);
    let options = approver.into_iter().fold(ProxyOptions::default(), ProxyOptions::with_approver);
    match credentials {
        Some(it) => {
            options.with_credentials(it.tokens.clone(), it.authority.clone(), it.roots.clone())
        }
        None => options,
    }
}

struct LaunchsApprover(Arc<dyn HostApprover>);

#[async_trait]
impl tollrun_egress::HostApprover for LaunchsApprover {
    async fn approve(&self, host: &str, port: u16) -> Result<(), Reason> {
        self.0.approve(host, port).await
    }
}

/// These keys are held by the proxy, and there is none with all of the host's network.
pub(super) fn check_consistent(policy: &Policy) -> Result<(), SpawnError> {
    let network = policy.network();
    let overridden = [
        ("network.denied_domains", !network.denied_domains.is_empty()),
        ("network.unlisted", network.unlisted != Unlisted::Deny),
        ("credentials", policy.credentials().next().is_some()),
    ];
    match overridden.into_iter().find(|(_, is_set)| *is_set && network.unrestricted) {
        Some((key, _)) => Err(SpawnError::refused(format!(
            "network.unrestricted overrides {key}; remove one of the two; allowed_domains = [\"*\"] allows \
             all other public hosts"
        ))),
        None => Ok(()),
    }
}

pub(super) fn check_needs_no_broker(policy: &Policy, why: NoBroker) -> Result<(), SpawnError> {
    let network = policy.network();
    let grants = [
        ("network.allowed_domains", network.allowed_domains.is_empty()),
        ("network.presets", network.presets.is_empty()),
        ("network.unlisted", network.unlisted == Unlisted::Deny),
        ("network.host_ports", network.host_ports.is_empty()),
        ("network.publish_ports", network.publish_ports.is_empty()),
        ("credentials", policy.credentials().next().is_none()),
    ];
    // Landlock knows ports, but not addresses: the proxy's port would be open on every host.
    match grants.into_iter().find(|(_, is_empty)| !is_empty) {
        Some((key, _)) if !network.unrestricted => Err(SpawnError::refused(format!(
            "{key} cannot be enforced in the landlock tier here, because {why}; see `tollrun \
             doctor`, or give the command all of the network by network.unrestricted"
        ))),
        _ => Ok(()),
    }
}
