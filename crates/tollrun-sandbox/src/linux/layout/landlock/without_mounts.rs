//! The Landlock rules of the landlock tier, and what they leave open.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollrun_init::{BrokerPlan, FILE_RIGHTS, Rule, Ruleset, Zone};
use tollrun_spawn::SpawnError;

use super::rights::{
    BIND_AND_CONNECT_TCP, BIND_UDP, IOCTL_DEV, LandlockRules, MAKE_SOCKET, READ_FILE, WRITE,
    WRITE_FILE, grant_actions, writable,
};
use crate::builtin::DEVICES;
use crate::linux::host::LandlockVersion as Version;
use crate::linux::layout::marks::{Mark, Marks};
use crate::linux::layout::paths::{c_path, path_of};
use crate::linux::layout::zones::ZoneMap;
use crate::linux::network::{BrokeredNetwork, RunNetwork};

/// The rules for the landlock tier, which has no mounts.
///
/// Landlock cannot take a subtree out of a grant. So if there is a broker, that does all writing in the
/// policy's writable directories, and the command may only read there.
pub(in crate::linux::layout) fn for_landlock_tier(
    version: Version,
    zones: &ZoneMap,
    marks: &Marks,
    terminal: Option<&Path>,
    network: &RunNetwork,
    has_host_network: bool,
) -> Result<LandlockRules, SpawnError> {
    let broker = network.brokered.as_ref();
    let is_brokered = |path: &Path| broker.is_some() && zones.at(path) == Zone::Writable;
    check_enforceable(zones, marks, is_brokered)?;

    let mut readable = Vec::new();
    let reopened = zones.boundaries().filter(|(path, _)| zones.of_parent(path) == Zone::Hidden);
    for root in reopened.map(|(path, _)| path).chain([Path::new("/")]) {
        collect_readable(root, zones, &mut readable);
    }
    let mut ruleset = version.ruleset(WRITE | READ_FILE | IOCTL_DEV);
    if broker.is_some() && !has_host_network && version >= Version::TCP {
        ruleset.network = BIND_AND_CONNECT_TCP | if version >= Version::UDP { BIND_UDP } else { 0 };
    }
    let fixed = DEVICES.into_iter().chain(["/dev/shm"]).map(Path::new);
    let writable: Vec<&Path> =
        writable(zones).chain(fixed.filter(|path| zones.at(path) == Zone::Private)).collect();
    // Where the broker leaves Unix sockets alone, it cannot bind them either.
    let beside_a_broker = if version < Version::UNIX_SOCKETS { 0 } else { MAKE_SOCKET };
    let rights_on =
        |path| READ_FILE | IOCTL_DEV | if is_brokered(path) { beside_a_broker } else { WRITE };
    let grants = writable.iter().map(|&path| (path, rights_on(path)));
    let grants = grants.chain(readable.iter().map(|path| (path.as_path(), READ_FILE)));
    let grants = grants.chain(terminal.map(|path| (path, WRITE_FILE | READ_FILE | IOCTL_DEV)));

    let is_protected = broker.is_some()
        && !writable
            .iter()
            .any(|path| is_brokered(path) && is_in_a_direct_grant(path, zones, is_brokered));
    let is_exposed = |(path, zone)| zone == Zone::Hidden && is_in_a_grant(path, zones);
    let lacks = |since: Version| broker.is_none() && version < since;
    let gaps = [
        ("protected-paths", !is_protected),
        ("metadata", broker.is_none()),
        ("listings", true),
        ("shared-memory", true),
        ("process-list", true),
        ("loopback", broker.is_some() && !has_host_network),
        ("truncation", lacks(Version::TRUNCATE)),
        ("devices", lacks(Version::IOCTL_DEV)),
        ("signals", lacks(Version::SCOPES)),
        ("unix-sockets", lacks(Version::UNIX_SOCKETS)),
        ("credentials", zones.boundaries().any(is_exposed)),
    ];
    Ok(LandlockRules {
        ruleset: Some(ruleset),
        grants: grant_actions(grants, zones, ruleset),
        broker: broker.map(|network| broker_plan(network, &writable)),
        unenforced: gaps
            .into_iter()
            .filter_map(|(name, is_open)| is_open.then_some(name))
            .collect(),
    })
}

/// The broker may write where the policy says so, to new terminals, and to its callers' memory.
fn broker_plan(network: &BrokeredNetwork, writable: &[&Path]) -> BrokerPlan {
    let known = network.landlock.ruleset(WRITE).files & WRITE;
    let own = ["/dev/ptmx", "/dev/pts", "/proc"].map(|path| (c_path(path), known & FILE_RIGHTS));
    let is_no_link = |(path, _): &(CString, u64)| !path_of(path.as_bytes()).is_symlink();
    BrokerPlan {
        ruleset: Ruleset { files: known, network: 0, scopes: 0 },
        grants: writable
            .iter()
            .map(|path| (c_path(path), known))
            .chain(own.into_iter().filter(is_no_link))
            .collect(),
        open_addresses: network.open_addresses.clone(),
        own_sockets: Arc::clone(&network.own_sockets),
        covers_unix_sockets: network.landlock < Version::UNIX_SOCKETS,
    }
}

/// Even a broker cannot hide a part of a writable directory, since programs in there have to be executable,
/// and that is the kernel's own reading.
fn check_enforceable(
    zones: &ZoneMap,
    marks: &Marks,
    is_brokered: impl Fn(&Path) -> bool,
) -> Result<(), SpawnError> {
    let unprotected = marks
        .with(Mark::DenyWrite)
        .find(|path| is_in_a_direct_grant(path, zones, &is_brokered))
        .map(|path| (Rule::DenyWrite, path));
    let exposed = marks
        .with(Mark::DenyRead)
        .find(|path| is_in_a_grant(path, zones))
        .map(|path| (Rule::DenyRead, path));
    let Some((rule, path)) = unprotected.or(exposed) else { return Ok(()) };
    Err(SpawnError::refused(format!(
        "{} has {path:?}, but the landlock tier cannot restrict a part of a writable directory in \
         that way; remove the rule, or see `tollrun doctor` for the full tier",
        rule.key()
    )))
}

fn is_granted(path: &Path, zones: &ZoneMap) -> bool {
    zones.at(path).rule_against_writing().is_none()
}

fn is_in_a_grant(path: &Path, zones: &ZoneMap) -> bool {
    path.ancestors().skip(1).any(|above| is_granted(above, zones))
}

/// Whether the command can write there by itself, so that no broker could stop it.
fn is_in_a_direct_grant(path: &Path, zones: &ZoneMap, is_brokered: impl Fn(&Path) -> bool) -> bool {
    path.ancestors().skip(1).any(|above| is_granted(above, zones) && !is_brokered(above))
}

/// Lists the paths whose grants together cover all of `path` that may be read. Landlock cannot make an
/// exception, so to hide `/a/b` it has to grant each other entry of `/` and of `/a`.
fn collect_readable(path: &Path, zones: &ZoneMap, readable: &mut Vec<PathBuf>) {
    // The host's disks and terminals are in `/dev`.
    let is_closed = |path: &Path, zone: Zone| zone == Zone::Hidden || path == Path::new("/dev");
    if is_closed(path, zones.at(path)) {
        return;
    }
    if !zones.boundaries_below(path).any(|(path, zone)| is_closed(path, zone)) {
        return readable.push(path.to_owned());
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    // A directory that cannot be listed may still be passed through.
    let on_the_way = zones.boundaries_below(path).filter_map(|(below, _)| {
        below.ancestors().find(|child| child.parent() == Some(path)).map(Path::to_owned)
    });
    for child in entries.map(|entry| entry.path()).chain(on_the_way).collect::<BTreeSet<_>>() {
        collect_readable(&child, zones, readable);
    }
}
