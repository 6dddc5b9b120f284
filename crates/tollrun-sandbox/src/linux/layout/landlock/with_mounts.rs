//! The Landlock rules of the full tier, and what they leave open.

use std::path::Path;

use tollrun_init::{FILE_RIGHTS, Zone};

use super::rights::{
    LandlockRules, RESOLVE_UNIX, SCOPE_ABSTRACT_SOCKETS, WRITE, WRITE_FILE, grant_actions, writable,
};
use crate::builtin::TERMINAL;
use crate::linux::host::LandlockVersion as Version;
use crate::linux::layout::zones::ZoneMap;
use crate::linux::network::RunNetwork;

/// The rules for the full tier. Mounts do most of the work there, but a read-only mount still lets
/// sockets and named pipes be used.
pub(in crate::linux::layout) fn for_full_tier(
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
