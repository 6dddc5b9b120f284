//! What the runs of one environment share: its namespaces, and the ports that are forwarded to and from
//! the host.
//!
//! A run can reach all that is on the shared loopback, also what an earlier run's policy put there. So
//! the newest run's `[network]` rules hold for the ports, and restrict the proxies of the others.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use tollrun_completion::Reason;
use tollrun_egress::{Egress, Inside, Ports, Proxy, ProxyOptions};
use tollrun_init::{OwnSockets, Process};
use tollrun_policy::Network;
use tollrun_spawn::SpawnError;

use super::namespaces::OpenNamespaces;
use super::terms::{needs_a_proxy, needs_ports};
use super::trust::TrustDirectory;
use crate::linux::failure::StartFailure;
use crate::linux::locking::lock;

#[derive(Default)]
pub(crate) struct SharedNamespaces {
    /// Whether they include a PID namespace.
    is_for_a_session: bool,
    state: Mutex<State>,
    /// This takes the place of a shared loopback in the landlock tier.
    own_sockets: OnceLock<Arc<OwnSockets>>,
    pub(super) trust: Arc<TrustDirectory>,
}

#[derive(Default)]
struct State {
    /// This is `None` until they have been made.
    namespaces: Option<Arc<OpenNamespaces>>,
    reaper: Option<Process>,
    /// The newest run's rules.
    rules: Network,
    /// A port can be forwarded only once, so all runs use the same. They are closed when no run is left,
    /// because no connection may outlive its run.
    ports: Option<Ports>,
    proxies: Vec<Weak<Proxy>>,
    runs: usize,
}

/// One run's use of the shared namespaces. Dropping it ends that.
pub(super) struct Membership {
    pub(super) proxy: Option<Arc<Proxy>>,
    pub(super) namespaces: Arc<OpenNamespaces>,
    /// The forwarded ports, in either direction.
    pub(super) ports: Vec<u16>,
    /// Whether the session's earlier namespaces were lost just before this run.
    pub(super) has_replaced_them: bool,
    shared: Arc<SharedNamespaces>,
    has_left: AtomicBool,
}

impl SharedNamespaces {
    pub(crate) fn new(is_for_a_session: bool) -> Self {
        Self { is_for_a_session, ..Self::default() }
    }

    pub(super) fn own_sockets(&self) -> Arc<OwnSockets> {
        Arc::clone(self.own_sockets.get_or_init(Arc::default))
    }

    /// Makes the namespaces, unless they exist.
    pub(crate) fn prepare(&self, rules: &Network) -> Result<(), StartFailure> {
        self.lock().namespaces_for(rules, self.is_for_a_session).map(drop)
    }

    pub(super) fn join(
        self: Arc<Self>,
        rules: &Network,
        egress: &Egress,
        options: ProxyOptions,
    ) -> Result<Membership, StartFailure> {
        let mut state = self.lock();
        let has_replaced_them = state.reaper.as_ref().is_some_and(Process::has_ended);
        let namespaces = state.namespaces_for(rules, self.is_for_a_session)?;
        let inside: Arc<dyn Inside> = namespaces.clone();
        state.proxies.retain(|proxy| proxy.strong_count() > 0);
        if state.rules != *rules {
            (state.rules, state.ports) = (rules.clone(), None);
            state.proxies.iter().filter_map(Weak::upgrade).for_each(|it| it.restrict_to(rules));
        }
        if state.ports.is_none() && needs_ports(rules) {
            let failed = |error: tollrun_egress::PortError| {
                SpawnError::Failed(Reason::from(error.to_string()).with_source(error))
            };
            state.ports = Some(Ports::open(rules, &inside).map_err(failed)?);
        }
        let serve = || {
            let published = rules.publish_ports.clone();
            let options = options
                .with_commands_ports(move |port| published.iter().any(|it| it.get() == port));
            egress.serve_inside_with(rules, inside, options).map(Arc::new)
        };
        let proxy = needs_a_proxy(rules).then(serve);
        let proxy = proxy.transpose().map_err(SpawnError::cannot_start)?;
        state.proxies.extend(proxy.as_ref().map(Arc::downgrade));
        state.runs += 1;
        let ports = state.ports.as_ref().map(|it| it.numbers().to_vec()).unwrap_or_default();
        drop(state);
        let has_left = false.into();
        Ok(Membership { proxy, namespaces, ports, has_replaced_them, shared: self, has_left })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    /// Makes new namespaces if there are none that a run with these rules could use.
    fn namespaces_for(
        &mut self,
        rules: &Network,
        is_for_a_session: bool,
    ) -> Result<Arc<OpenNamespaces>, StartFailure> {
        if let Some(namespaces) = &self.namespaces
            && (rules.unrestricted || namespaces.descriptors().network.is_some())
            && !self.reaper.as_ref().is_some_and(Process::has_ended)
        {
            return Ok(Arc::clone(namespaces));
        }
        let (namespaces, reaper) = if is_for_a_session {
            OpenNamespaces::create_for_a_session().map(|(made, reaper)| (made, Some(reaper)))?
        } else {
            (OpenNamespaces::create(!rules.unrestricted)?, None)
        };
        (self.reaper, self.ports) = (reaper, None);
        Ok(Arc::clone(self.namespaces.insert(Arc::new(namespaces))))
    }
}

impl Membership {
    /// If this was the last run, it calls `close` on the ports. That happens under the lock, so the
    /// ports are free before another run can ask for them.
    pub(super) fn leave<T>(&self, close: impl FnOnce(Ports) -> T) -> Option<T> {
        if self.has_left.swap(true, Ordering::Relaxed) {
            return None;
        }
        let state = &mut *self.shared.lock();
        state.runs -= 1;
        state.ports.take_if(|_| state.runs == 0).map(close)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave(drop);
    }
}
