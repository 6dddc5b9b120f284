//! What the runs of one environment share: its namespaces, and the ports that are forwarded to and from the host.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tollrun_completion::Reason;
use tollrun_egress::{Inside, Ports};
use tollrun_policy::Network;
use tollrun_spawn::SpawnError;

use super::namespaces::OpenNamespaces;
use crate::linux::failure::StartFailure;

/// It is empty until the namespaces have been made.
#[derive(Default)]
pub(crate) struct SharedNamespaces(Mutex<Option<NamespacesInUse>>);

struct NamespacesInUse {
    /// The rules that the namespaces were made for.
    rules: Network,
    namespaces: Arc<OpenNamespaces>,
    /// A port can be forwarded only once, so all runs use the same. They are closed when no run is left,
    /// because no connection may outlive its run.
    ports: Option<Ports>,
    runs: usize,
}

/// One run's use of the shared namespaces. Dropping it ends that.
pub(super) struct Membership {
    shared: Arc<SharedNamespaces>,
    pub(super) namespaces: Arc<OpenNamespaces>,
    /// The forwarded ports, in either direction.
    pub(super) ports: Vec<u16>,
    has_left: AtomicBool,
}

impl SharedNamespaces {
    /// Makes the namespaces, unless they exist.
    pub(crate) fn prepare(&self, rules: &Network) -> Result<(), StartFailure> {
        made_for(&mut self.lock(), rules).map(drop)
    }

    pub(super) fn join(self: Arc<Self>, rules: &Network) -> Result<Membership, StartFailure> {
        let mut guard = self.lock();
        let prepared = made_for(&mut guard, rules)?;
        let namespaces = Arc::clone(&prepared.namespaces);
        if prepared.ports.is_none() && !rules.unrestricted && Ports::are_needed(rules) {
            let opened = Ports::open(rules, &(namespaces.clone() as Arc<dyn Inside>));
            let failed = |error: tollrun_egress::PortError| {
                SpawnError::Failed(Reason::from(error.to_string()).with_source(error))
            };
            prepared.ports = Some(opened.map_err(failed)?);
        }
        prepared.runs += 1;
        let ports = prepared.ports.as_ref().map(|it| it.numbers().to_vec()).unwrap_or_default();
        drop(guard);
        Ok(Membership { shared: self, namespaces, ports, has_left: false.into() })
    }

    fn lock(&self) -> MutexGuard<'_, Option<NamespacesInUse>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn made_for<'a>(
    place: &'a mut Option<NamespacesInUse>,
    rules: &Network,
) -> Result<&'a mut NamespacesInUse, StartFailure> {
    match place {
        Some(prepared) if prepared.rules != *rules => Err(SpawnError::refused(
            "runs with different [network] rules cannot share; give each its own environment",
        )
        .into()),
        Some(prepared) => Ok(prepared),
        None => {
            let namespaces = Arc::new(OpenNamespaces::create(!rules.unrestricted)?);
            Ok(place.insert(NamespacesInUse {
                rules: rules.clone(),
                namespaces,
                ports: None,
                runs: 0,
            }))
        }
    }
}

impl Membership {
    /// If this was the last run, it calls `close` on the ports. That happens under the lock, so the
    /// ports are free before another run can ask for them.
    pub(super) fn leave<T>(&self, close: impl FnOnce(Ports) -> T) -> Option<T> {
        let mut guard = self.shared.lock();
        let prepared = guard.as_mut().filter(|_| !self.has_left.swap(true, Ordering::Relaxed))?;
        prepared.runs -= 1;
        prepared.ports.take_if(|_| prepared.runs == 0).map(close)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave(drop);
    }
}
