//! A run's network: the namespaces that it joins, and its ways out of them.

mod brokered;
mod clients;
mod credentials;
mod namespaces;
mod remedies;
mod shared;
mod terms;
mod trust;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use tollrun_completion::Denial;
use tollrun_egress::{NameServer, Ports, Proxy};
use tollrun_init::{HandedOver, Isolation, Namespaces, PidNamespace, Rule};
use tollrun_policy::{Network, Policy};
use tollrun_spawn::{Launch, Report, SpawnError};

use super::failure::StartFailure;
use super::host::Host;
use super::remedy::Wording;
use super::state::overlays::OverlayKeeper;
pub(super) use brokered::BrokeredNetwork;
pub(super) use credentials::Credentials;
use shared::Membership;
pub(super) use shared::SharedNamespaces;
pub(super) use trust::TrustDirectory;

pub(super) const HOSTS: &str = "/etc/hosts";
pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";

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
    pub(super) credentials: Option<(Credentials, Arc<TrustDirectory>)>,
    /// A run that has no proxy gets this with its first look-up.
    refusing_name_server: OnceLock<NameServer>,
}

impl RunNetwork {
    pub(super) fn open(
        host: &Host,
        launch: &Launch,
        isolation: Isolation,
        shared: Option<&Arc<SharedNamespaces>>,
    ) -> Result<Self, StartFailure> {
        if isolation == Isolation::Unconfined {
            return Ok(Self::default());
        }
        terms::check_consistent(launch.policy())?;
        let (rules, credentials) =
            (terms::rules_of(launch.policy()), Credentials::of(host, launch)?);
        let options = terms::proxy_options(launch, credentials.as_ref());
        let credentials =
            credentials.map(|it| (it, shared.map(|it| it.trust.clone()).unwrap_or_default()));
        if isolation == Isolation::LandlockOnly {
            let landlock = match host.broker() {
                Ok(landlock) => landlock,
                Err(why) => {
                    return Ok(terms::check_needs_no_broker(launch.policy(), why)
                        .map(|()| Self::default())?);
                }
            };
            let options = match credentials {
                Some(_) => options.with_check_of_clients(clients::is_this_users),
                None => options,
            };
            let own_sockets = shared.map(|it| it.own_sockets()).unwrap_or_default();
            let brokered =
                BrokeredNetwork::open(&host.egress, &rules, landlock, own_sockets, options);
            let brokered = Some(brokered.map_err(SpawnError::cannot_start)?);
            return Ok(Self { brokered, credentials, ..Self::default() });
        }
        if shared.is_none() && !terms::needs_a_proxy(&rules) && !terms::needs_ports(&rules) {
            return Ok(Self::default());
        }
        Ok(Self {
            membership: Some(shared.cloned().unwrap_or_default().join(
                &rules,
                &host.egress,
                options,
            )?),
            has_host_network: rules.unrestricted,
            is_shared: shared.is_some(),
            credentials,
            ..Self::default()
        })
    }

    /// The namespaces that init is to start in, unless it is to make its own.
    pub(super) fn namespaces(&self) -> Option<Namespaces> {
        let all = self.membership.as_ref()?.namespaces.descriptors();
        Some(Namespaces { network: all.network.filter(|_| !self.has_host_network), ..all })
    }

    /// What holds the overlays for the runs that share its namespaces, if any do.
    pub(super) fn overlay_keeper(&self) -> Option<Arc<OverlayKeeper>> {
        Some(Arc::clone(&self.membership.as_ref().filter(|_| self.is_shared)?.namespaces.overlays))
    }

    /// The PID namespace of the run's session, and the id of its reaper.
    pub(super) fn pid_namespace(&self) -> Option<(PidNamespace, i32)> {
        self.membership.as_ref()?.namespaces.pid_namespace()
    }

    /// The variables that send programs to the proxy.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        self.proxy().map(Proxy::variables).unwrap_or_default()
    }

    /// The calls that init is to leave to the host. Without a proxy, look-ups are only for naming their denials.
    pub(super) fn handed_over(&self, policy: &Policy) -> HandedOver {
        let is_reported = policy.report_denials() && !policy.network().unrestricted;
        HandedOver {
            lookups: is_reported || self.proxy().is_some(),
            proxy_port: self.proxy().map(|proxy| proxy.address().port()),
            on_the_loopback: self.proxy().map(Proxy::loopback_targets).unwrap_or_default(),
        }
    }

    pub(super) fn name_server(&self) -> &NameServer {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let refusing = || NameServer::refusing_all(&read(RESOLV_CONF), &read(HOSTS));
        self.proxy()
            .map_or_else(|| self.refusing_name_server.get_or_init(refusing), Proxy::name_server)
    }

    /// Where the command is told to find that, if it has a proxy. The proxy's port is a part of it, so
    /// that runs which share a loopback each have their own.
    pub(super) fn name_server_address(&self) -> Option<Ipv4Addr> {
        let [high, low] = self.proxy()?.address().port().to_be_bytes();
        Some(Ipv4Addr::new(127, 53, high, low))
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
        report
            .denials
            .extend(self.refusing_name_server.get().into_iter().flat_map(NameServer::denials));
        if let Some(proxy) = self.proxy() {
            // Those that init has seen are what it could not hand over.
            let mut passed_by =
                report.denials.iter_mut().filter(|it| it.rule == DOMAINS).peekable();
            report.diagnostics.extend(passed_by.peek().map(|_| ONLY_TCP.to_owned()));
            for denial in passed_by {
                name_the_host(denial, proxy.name_server());
                denial.remedy = Some("use a program or a setting that connects by TCP".to_owned());
            }
            report.denials.extend(proxy.denials());
            report.credentials_used = proxy.credentials_used();
            report.diagnostics.extend(proxy.notes());
        }
    }

    /// Gives a remedy to each denial that has none yet, which are those of hosts and ports. It blocks.
    pub(super) fn add_remedies(&self, denials: &mut [Denial], wording: &Wording) {
        let hosts = fs::read_to_string(HOSTS).unwrap_or_default();
        for denial in denials.iter_mut().filter(|denial| denial.remedy.is_none()) {
            denial.remedy = Some(wording.text(remedies::of(denial, self.name_server(), &hosts)));
        }
    }

    pub(super) fn proxy(&self) -> Option<&Proxy> {
        let brokered = self.brokered.as_ref().and_then(|it| it.proxy.as_ref());
        brokered.or_else(|| self.membership.as_ref()?.proxy.as_deref())
    }
}

const REPLACED: &str = "[session] something killed its `tollrun-reaper`, and its jobs with that; its \
    /tmp and its loopback are new";

/// The rule that init names when a program dials another machine.
const DOMAINS: &str = Rule::AllowedDomains.key();

const ONLY_TCP: &str = "[network] a program went around the proxy, as one does that sends UDP; only TCP \
    reaches other machines, whatever the policy allows";

fn name_the_host(denial: &mut Denial, names: &NameServer) {
    if let Ok(address) = denial.target.parse::<SocketAddr>()
        && let Some(name) = names.name_of(address.ip())
    {
        denial.target = format!("{name}:{}", address.port());
    }
}
