//! Answers a command's look-ups, without ever passing one on.
//!
//! An allowed name gets a stand-in address, which is no real server's. The name is resolved only when the command
//! connects to that. So the address that is checked is the one that is dialled, and a look-up sends nothing anywhere.

mod hosts_file;
mod missing;
mod search;
mod stand_ins;

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use tollrun_completion::Denial;
use tollrun_policy::Domain;

use crate::access::Access;
use crate::access::target::Host;
use search::Search;
use stand_ins::{MAX_NAMES, StandIns};

/// A stand-in holds for one proxy only, so nothing should keep it for long.
const TTL_SECONDS: u32 = 5;

/// The name server of a [`Proxy`](crate::Proxy). Clones are cheap.
#[derive(Clone)]
pub struct NameServer {
    access: Arc<Access>,
    stand_ins: Arc<Mutex<StandIns>>,
    search: Search,
    /// The names in the command's `/etc/hosts`. libc still asks about those, for the family that they lack there.
    in_the_hosts_file: Arc<OnceLock<BTreeSet<String>>>,
}

impl NameServer {
    pub(crate) fn new(access: Arc<Access>) -> Self {
        let (stand_ins, search, in_the_hosts_file) = Default::default();
        Self { access, stand_ins, search, in_the_hosts_file }
    }

    /// One for a command that has no proxy, which only notes the names that it refuses. It takes the content of
    /// that command's `/etc/resolv.conf`, to tell a name from the search domain after it, and of its `/etc/hosts`.
    #[doc(hidden)]
    pub fn refusing_all(resolv_conf: &str, hosts: &str) -> Self {
        let in_the_hosts_file = Arc::new(hosts_file::names(hosts).into());
        Self { search: Search::of(resolv_conf), in_the_hosts_file, ..Self::new(Arc::default()) }
    }

    /// The reply to one DNS message, unless that is no query. A name that the policy does not allow is said not to
    /// exist, and counts as a denial.
    pub fn answer(&self, message: &[u8]) -> Option<Vec<u8>> {
        let message = Message::from_vec(message).ok()?;
        let (asked, [query]) = (message.metadata, message.queries.as_slice()) else { return None };
        if asked.message_type != MessageType::Query || asked.op_code != OpCode::Query {
            return None;
        }
        let mut reply = Message::response(asked.id, OpCode::Query);
        reply.metadata.recursion_desired = asked.recursion_desired;
        reply.metadata.recursion_available = true;
        reply.add_query(query.clone());
        match self.look_up(&query.name.to_ascii(), query.query_type) {
            Ok(address) if query.query_type == RecordType::A => {
                let data = RData::A(address.into());
                reply.add_answer(Record::from_rdata(query.name.clone(), TTL_SECONDS, data));
            }
            Ok(_) => {}
            Err(code) => reply.metadata.response_code = code,
        }
        reply.to_vec().ok()
    }

    /// The content that the command's `/etc/hosts` is to have, given the host's. A name in there is never asked of
    /// a name server, so only those stay that mean the command's own loopback.
    #[doc(hidden)]
    pub fn hosts_file(&self, hosts: &str) -> String {
        let reaches_localhost = self.access.rules.localhost_ports().next().is_some();
        let kept = hosts_file::keep(hosts, |name, address| {
            let means_the_host = reaches_localhost && self.access.check_host(name).is_ok();
            is_this_machine(&name.to_string())
                || (Host::Address(address).is_localhost() || address.is_unspecified())
                    && !means_the_host
        });
        self.in_the_hosts_file.get_or_init(|| hosts_file::names(&kept));
        kept
    }

    /// The name for which this address stands, if it is a stand-in.
    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address.to_canonical() else { return None };
        self.stand_ins().name_of(address).map(str::to_owned)
    }

    /// The first 50 names that it refused. A proxy's name server shares that list with its proxy.
    pub fn denials(&self) -> Vec<Denial> {
        self.access.log().denials.clone()
    }

    /// The fewest entries to add to `allowed_domains`, so that the connection of this denial would pass. It takes the
    /// content of the host's `/etc/hosts`. It gives `None` for an address at which a cloud may serve credentials.
    #[doc(hidden)]
    pub fn missing_domains(&self, denial: &Denial, hosts: &str) -> Option<Vec<Domain>> {
        let private_address = self.access.log().private_addresses.get(&denial.target).copied();
        missing::entries(&denial.target, private_address, hosts)
    }

    fn look_up(&self, name: &str, kind: RecordType) -> Result<Ipv4Addr, ResponseCode> {
        let host = Host::parse(name).ok_or(ResponseCode::NXDomain)?;
        let name = match &host {
            Host::Name(name) if kind != RecordType::PTR => name.as_str(),
            // Programs ask for an address's name in passing, and do without.
            _ => return Err(ResponseCode::NXDomain),
        };
        let short = self.search.without_the_domain(name);
        if is_this_machine(short.unwrap_or(name)) {
            return Ok(Ipv4Addr::LOCALHOST);
        }
        let has = |names: &BTreeSet<String>| {
            names.contains(name) || short.is_some_and(|it| names.contains(it))
        };
        if kind == RecordType::AAAA && self.in_the_hosts_file.get().is_some_and(has) {
            return Err(ResponseCode::NoError);
        }
        // `git.corp` is as likely to have been asked for as `git`, and says more.
        let name = short.filter(|short| short.contains('.')).unwrap_or(name);
        if let Err(refusal) = self.access.check_host(&host) {
            // Most look-ups ask for both families, and are to count once.
            if kind != RecordType::AAAA || !self.denials().iter().any(|it| it.target == name) {
                self.access.log().deny(&name, refusal);
            }
            return Err(ResponseCode::NXDomain);
        }
        let address = self.stand_ins().address_for(name);
        address.ok_or_else(|| {
            let note = format!(
                "a run can look up {MAX_NAMES} names; for more, use the proxy in $HTTPS_PROXY"
            );
            self.access.log().note(note);
            ResponseCode::ServFail
        })
    }

    fn stand_ins(&self) -> MutexGuard<'_, StandIns> {
        self.stand_ins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Java, Ruby and others look these up as they start.
fn is_this_machine(name: &str) -> bool {
    let own = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    ["localhost", "localhost.localdomain", &own].contains(&name) || name.ends_with(".localhost")
}

impl fmt::Debug for NameServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NameServer").finish_non_exhaustive()
    }
}
