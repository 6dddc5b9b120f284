//! Landlock's rights, and the full tier's rules. The other tier's are in [`without_mounts`].

mod without_mounts;

use std::path::Path;

use tollrun_init::{Action, BrokerPlan, FILE_RIGHTS, Ruleset, Zone};

use super::paths::c_path;
use super::zones::ZoneMap;
use crate::builtin::TERMINAL;
use crate::linux::host::LandlockVersion as Version;
use crate::linux::network::RunNetwork;
pub(super) use without_mounts::for_landlock_tier;

const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
/// Removing and making each kind of file.
const CHANGE_DIRECTORY: u64 = 0x1ff << 4;
const MAKE_SOCKET: u64 = 1 << 9;
/// Moving a file between directories. On a kernel that lacks this right, that always fails.
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
/// Calling `ioctl` on a device, which can be opened for that without the right to read or write.
const IOCTL_DEV: u64 = 1 << 15;
/// Connecting to a named socket that was made outside the sandbox.
const RESOLVE_UNIX: u64 = 1 << 16;
/// These two refuse contact with any process outside the run.
const SCOPE_ABSTRACT_SOCKETS: u64 = 1;
const SCOPE_SIGNALS: u64 = 1 << 1;
const ALL_SCOPES: u64 = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS;

const BIND_AND_CONNECT_TCP: u64 = 0b11;
const BIND_UDP: u64 = 1 << 2;

const WRITE: u64 = WRITE_FILE | CHANGE_DIRECTORY | REFER | TRUNCATE;

pub(super) struct LandlockRules {
    pub(super) ruleset: Option<Ruleset>,
    pub(super) grants: Vec<Action>,
    pub(super) broker: Option<BrokerPlan>,
    pub(super) unenforced: Vec<&'static str>,
}

impl Version {
    /// A ruleset that restricts those of `rights` that this version knows.
    fn ruleset(self, rights: u64) -> Ruleset {
        let newer = [
            (Self::REFER, REFER),
            (Self::TRUNCATE, TRUNCATE),
            (Self::IOCTL_DEV, IOCTL_DEV),
            (Self::UNIX_SOCKETS, RESOLVE_UNIX),
        ];
        let unknown: u64 = newer.iter().filter(|(since, _)| self < *since).map(|(_, it)| it).sum();
        let scopes = if self < Self::SCOPES { 0 } else { ALL_SCOPES };
        Ruleset { files: (rights | RESOLVE_UNIX) & !unknown, network: 0, scopes }
    }

    /// Each gap is a name for `unenforced`, with the version that closes it.
    fn lacks(self, gaps: &[(Self, &'static str)]) -> impl Iterator<Item = &'static str> {
        gaps.iter().filter(move |(since, _)| self < *since).map(|(_, gap)| *gap)
    }
}

/// The rules for the full tier. Mounts do most of the work there, but a read-only mount still lets
/// sockets and named pipes be used.
pub(super) fn for_full_tier(
    version: Version,
    zones: &ZoneMap,
    network: &RunNetwork,
    has_terminal: bool,
) -> LandlockRules {
    let gaps = [(Version::REFER, "named-pipes"), (Version::UNIX_SOCKETS, "unix-sockets")];
    let unenforced = version.lacks(&gaps).collect();
    if version < Version::REFER {
        return LandlockRules { ruleset: None, grants: Vec::new(), broker: None, unenforced };
    }
    let mut ruleset = version.ruleset(WRITE);
    // A session's runs are to reach each other. Its namespaces keep them from the host's processes.
    if network.pid_namespace().is_some() {
        let has_own_loopback = network.namespaces().is_some_and(|it| it.network.is_some());
        ruleset.scopes &= if has_own_loopback { 0 } else { SCOPE_ABSTRACT_SOCKETS };
    }
    let scratch = ["/tmp", "/dev/shm"].map(Path::new).into_iter();
    let whole = writable(zones).chain(scratch.filter(|path| zones.at(path) == Zone::Private));
    let files = ["/dev", "/proc"].map(|path| (Path::new(path), FILE_RIGHTS));
    // `/dev/stderr` leads to the terminal through the host's mount, which the grant for `/dev` misses.
    let terminal = has_terminal.then_some((Path::new(TERMINAL), WRITE_FILE));
    let grants = whole.map(|path| (path, WRITE)).chain(files).chain(terminal);
    // Runs that share a `/tmp` may connect to each other's sockets in it. That is not granted if any
    // of the host's entries shows in there, because the grant would cover those too.
    let tmp = Path::new("/tmp");
    let is_all_ours =
        zones.at(tmp) == Zone::Private && zones.boundaries_below(tmp).next().is_none();
    let grants =
        grant_actions(grants.chain(is_all_ours.then_some((tmp, RESOLVE_UNIX))), zones, ruleset);
    LandlockRules { ruleset: Some(ruleset), grants, broker: None, unenforced }
}

fn writable(zones: &ZoneMap) -> impl Iterator<Item = &Path> {
    let is_writable = |zone: Zone| matches!(zone, Zone::Writable | Zone::Cache);
    zones.boundaries().filter(move |&(_, zone)| is_writable(zone)).map(|(path, _)| path)
}

/// Adds the sockets that the policy allows, and drops what the kernel does not know.
fn grant_actions<'a>(
    grants: impl Iterator<Item = (&'a Path, u64)>,
    zones: &'a ZoneMap,
    ruleset: Ruleset,
) -> Vec<Action> {
    let grants = grants.chain(zones.sockets().map(|path| (path, RESOLVE_UNIX)));
    let known = grants.map(|(path, rights)| (c_path(path), rights & ruleset.files));
    known
        .filter(|(_, rights)| *rights != 0)
        .map(|(path, rights)| Action::Grant { path, rights })
        .collect()
}
