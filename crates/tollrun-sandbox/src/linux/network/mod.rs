//! A run's network: the namespaces that it joins, and its ways out of them.

mod brokered;
mod namespaces;
mod shared;

use std::net::SocketAddr;
use std::sync::Arc;

use tollrun_completion::Denial;
use tollrun_egress::{Ports, Proxy};
use tollrun_init::{Isolation, Namespaces, PidNamespace, Rule};
use tollrun_policy::Network;
use tollrun_spawn::{Report, SpawnError};

use super::failure::StartFailure;
use super::host::Host;
use super::no_broker::NoBroker;
pub(super) use brokered::BrokeredNetwork;
use shared::Membership;
pub(super) use shared::SharedNamespaces;

#[derive(Default)]
pub(super) struct RunNetwork {
    /// This is `None` if the run neither shares nor has a way out. Init then makes its own
    /// namespaces, which is faster.
    membership: Option<Membership>,
    /// This takes its place in the landlock tier, unless that has no broker.
    pub(super) brokered: Option<BrokeredNetwork>,
    has_host_network: bool,
    /// Whether other runs may be in the same namespaces.
    pub(super) is_shared: bool,
}

impl RunNetwork {
    pub(super) fn open(
        host: &Host,
        rules: &Network,
        isolation: Isolation,
        shared: Option<&Arc<SharedNamespaces>>,
    ) -> Result<Self, StartFailure> {
        if isolation == Isolation::Unconfined {
            return Ok(Self::default());
        }
        check_consistent(rules)?;
        if isolation == Isolation::LandlockOnly {
            return Self::without_namespaces(host, rules, shared.map(Arc::as_ref));
        }
        let has_a_way_out = shared::needs_a_proxy(rules) || shared::needs_ports(rules);
        if shared.is_none() && !has_a_way_out {
            return Ok(Self::default());
        }
        let membership = Some(shared.cloned().unwrap_or_default().join(rules, &host.egress)?);
        Ok(Self {
            membership,
            has_host_network: rules.unrestricted,
            is_shared: shared.is_some(),
            brokered: None,
        })
    }

    fn without_namespaces(
        host: &Host,
        rules: &Network,
        shared: Option<&SharedNamespaces>,
    ) -> Result<Self, StartFailure> {
        let landlock = match host.broker() {
            Ok(landlock) => landlock,
            Err(why) => return Ok(check_needs_no_broker(rules, why).map(|()| Self::default())?),
        };
        let own_sockets = shared.map(SharedNamespaces::own_sockets).unwrap_or_default();
        let brokered = BrokeredNetwork::open(&host.egress, rules, landlock, own_sockets);
        Ok(Self { brokered: Some(brokered.map_err(SpawnError::cannot_start)?), ..Self::default() })
    }

    /// The namespaces that init is to start in, unless it is to make its own.
    pub(super) fn namespaces(&self) -> Option<Namespaces> {
        let all = self.membership.as_ref()?.namespaces.descriptors();
        Some(Namespaces { network: all.network.filter(|_| !self.has_host_network), ..all })
    }

    /// The PID namespace of the run's session, and the id of its reaper.
    pub(super) fn pid_namespace(&self) -> Option<(PidNamespace, i32)> {
        self.membership.as_ref()?.namespaces.pid_namespace()
    }

    /// The variables that send programs to the proxy.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        self.proxy().map(Proxy::variables).unwrap_or_default()
    }

    /// The ports on the run's loopback that the policy has given it.
    pub(super) fn ports(&self) -> impl Iterator<Item = u16> {
        let forwarded = self.membership.iter().flat_map(|membership| &membership.ports).copied();
        let opened = self.brokered.iter().flat_map(|it| &it.open_addresses).map(SocketAddr::port);
        forwarded.chain(opened).chain(self.proxy().map(|proxy| proxy.address().port()))
    }

    /// Those of them that lead to the outside.
    pub(super) fn ways_out(&self, rules: &Network) -> impl Iterator<Item = u16> {
        self.ports().filter(|&port| rules.publish_ports.iter().all(|it| it.get() != port))
    }

    /// Call this when the command is gone. It gives a note if some of what that had sent was lost.
    pub(super) async fn close(&self) -> Option<String> {
        let mut note = None;
        if let Some(draining) = self.membership.as_ref().and_then(|it| it.leave(Ports::close)) {
            note = draining.await;
        }
        if let Some(proxy) = self.proxy() {
            proxy.drain().await;
        }
        note
    }

    /// Adds the proxy's denials so far, and notes, to what init has seen.
    pub(super) fn add_to(&self, report: &mut Report) {
        if self.membership.as_ref().is_some_and(|membership| membership.has_replaced_them) {
            report.diagnostics.push(REPLACED.to_owned());
        }
        if let Some(proxy) = self.proxy() {
            report.diagnostics.extend(proxy_was_ignored(&report.denials).map(str::to_owned));
            report.denials.extend(proxy.denials());
            report.diagnostics.extend(proxy.notes());
        }
    }

    fn proxy(&self) -> Option<&Proxy> {
        let brokered = self.brokered.as_ref().and_then(|it| it.proxy.as_ref());
        brokered.or_else(|| self.membership.as_ref()?.proxy.as_deref())
    }
}

const REPLACED: &str = "[session] something killed its `tollrun-reaper`, and its jobs with that; its \
    /tmp and its loopback are new";

/// The rule that init names when a program dials another machine.
const DOMAINS: &str = Rule::AllowedDomains.key();

fn proxy_was_ignored(seen_by_init: &[Denial]) -> Option<&'static str> {
    seen_by_init.iter().any(|denial| denial.rule == DOMAINS).then_some(
        "[network] a program dialled by itself, which cannot work; make it use the proxy in \
         $HTTPS_PROXY, as git does for an https:// URL",
    )
}

fn check_consistent(network: &Network) -> Result<(), SpawnError> {
    if network.unrestricted && !network.denied_domains.is_empty() {
        let remedy =
            "remove one of the two; allowed_domains = [\"*\"] allows all other public hosts";
        return Err(SpawnError::refused(format!(
            "network.unrestricted overrides network.denied_domains; {remedy}"
        )));
    }
    Ok(())
}

fn check_needs_no_broker(network: &Network, why: NoBroker) -> Result<(), SpawnError> {
    let grants = [
        ("allowed_domains", network.allowed_domains.is_empty()),
        ("presets", network.presets.is_empty()),
        ("host_ports", network.host_ports.is_empty()),
        ("publish_ports", network.publish_ports.is_empty()),
    ];
    // Landlock knows ports, but not addresses: the proxy's port would be open on every host.
    match grants.into_iter().find(|(_, is_empty)| !is_empty) {
        Some((key, _)) if !network.unrestricted => Err(SpawnError::refused(format!(
            "network.{key} cannot be enforced in the landlock tier here, because {why}; see `tollrun \
                 doctor`, or give the command all of the network by network.unrestricted"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use tollrun_completion::Operation::Connect;

    use super::*;

    #[test]
    fn only_a_call_to_the_outside_is_blamed_on_ignoring_the_proxy() {
        let note = |rule| proxy_was_ignored(&[Denial::new(Connect, "somewhere", rule)]);
        assert!(
            note(DOMAINS).unwrap().contains("$HTTPS_PROXY") && note("network.host_ports").is_none()
        );
    }
}
