//! Decides which targets a policy allows, and records the refusals. Nothing here does I/O.

pub(crate) mod address;
pub(crate) mod approver;
pub(crate) mod log;
pub(crate) mod rules;
pub(crate) mod target;

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use approver::HostApprover;
use log::Log;
use rules::{Refusal, Rules};
use target::{Host, Target};

/// All that decides where one proxy's clients may go.
#[derive(Default)]
pub(crate) struct Access {
    pub(crate) rules: Arc<Rules>,
    /// A target must pass these too, if there are any.
    further_rules: Mutex<Option<Arc<Rules>>>,
    approver: Option<Arc<dyn HostApprover>>,
    log: Mutex<Log>,
}

/// Leave to dial one target, at those of its addresses that pass.
pub(crate) struct Permit {
    rules: Vec<Arc<Rules>>,
    port: u16,
    /// Whether the approver has said yes to an address, which then need not be public.
    is_an_approved_address: bool,
}

impl Access {
    pub(crate) fn new(rules: Rules, approver: Option<Arc<dyn HostApprover>>) -> Self {
        Self { rules: rules.into(), approver, ..Self::default() }
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn further_rules(&self) -> MutexGuard<'_, Option<Arc<Rules>>> {
        self.further_rules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn all_rules(&self) -> Vec<Arc<Rules>> {
        [Arc::clone(&self.rules)].into_iter().chain(self.further_rules().clone()).collect()
    }

    /// Checks a target by its name, and asks the approver if the rules say so. Call it before any lookup,
    /// because a DNS query alone can carry data out.
    pub(crate) async fn permit(&self, target: &Target) -> Result<Permit, Refusal> {
        let (rules, mut must_ask) = (self.all_rules(), false);
        for rules in &rules {
            match rules.check(target) {
                Err(Refusal::Unlisted) if rules.asks => must_ask = true,
                checked => checked?,
            }
        }
        if must_ask {
            let answer = match &self.approver {
                Some(approver) => approver.approve(&target.host.to_string(), target.port).await,
                None => Err("there is no approver to ask".into()),
            };
            if let Err(why) = answer {
                self.log().note(format!("{} was not approved: {why}", target.host));
                return Err(Refusal::Unlisted);
            }
        }
        let is_an_address = matches!(target.host, Host::Address(_)) || target.host.is_localhost();
        Ok(Permit { rules, port: target.port, is_an_approved_address: must_ask && is_an_address })
    }

    /// Checks a host whose port is not yet known. It passes if some port may.
    pub(crate) fn check_host(&self, host: &Host) -> Result<(), Refusal> {
        self.all_rules().iter().try_for_each(|rules| rules.check_host(host))
    }
}

impl Permit {
    pub(crate) fn check(&self, address: IpAddr) -> Result<(), Refusal> {
        self.rules.iter().try_for_each(|rules| match rules.check_address(address, self.port) {
            Err(Refusal::NotPublic(_)) if self.is_an_approved_address => Ok(()),
            checked => checked,
        })
    }
}
