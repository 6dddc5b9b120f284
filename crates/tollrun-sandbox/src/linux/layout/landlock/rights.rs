//! Landlock's rights, and what the rules of both tiers are made of.

use std::path::Path;

use tollrun_init::{Action, BrokerPlan, Ruleset, Zone};

use crate::linux::host::LandlockVersion as Version;
use crate::linux::layout::paths::c_path;
use crate::linux::layout::zones::ZoneMap;

pub(super) const WRITE_FILE: u64 = 1 << 1;
pub(super) const READ_FILE: u64 = 1 << 2;
/// Removing and making each kind of file.
pub(super) const CHANGE_DIRECTORY: u64 = 0x1ff << 4;
pub(super) const MAKE_SOCKET: u64 = 1 << 9;
/// Moving a file between directories. On a kernel that lacks this right, that always fails.
pub(super) const REFER: u64 = 1 << 13;
pub(super) const TRUNCATE: u64 = 1 << 14;
/// Calling `ioctl` on a device, which can be opened for that without the right to read or write.
pub(super) const IOCTL_DEV: u64 = 1 << 15;
/// Connecting to a named socket that was made outside the sandbox.
pub(super) const RESOLVE_UNIX: u64 = 1 << 16;
/// These two refuse contact with any process outside the run.
pub(super) const SCOPE_ABSTRACT_SOCKETS: u64 = 1;
pub(super) const SCOPE_SIGNALS: u64 = 1 << 1;
pub(super) const ALL_SCOPES: u64 = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS;

pub(super) const BIND_AND_CONNECT_TCP: u64 = 0b11;
pub(super) const BIND_UDP: u64 = 1 << 2;

pub(super) const WRITE: u64 = WRITE_FILE | CHANGE_DIRECTORY | REFER | TRUNCATE;

pub(crate) struct LandlockRules {
    pub(crate) ruleset: Option<Ruleset>,
    pub(crate) grants: Vec<Action>,
    pub(crate) broker: Option<BrokerPlan>,
    pub(crate) unenforced: Vec<&'static str>,
}

impl Version {
    /// A ruleset that restricts those of `rights` that this version knows.
    pub(super) fn ruleset(self, rights: u64) -> Ruleset {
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
    pub(super) fn lacks(self, gaps: &[(Self, &'static str)]) -> impl Iterator<Item = &'static str> {
        gaps.iter().filter(move |(since, _)| self < *since).map(|(_, gap)| *gap)
    }
}

pub(super) fn writable(zones: &ZoneMap) -> impl Iterator<Item = &Path> {
    let is_writable = |zone: Zone| matches!(zone, Zone::Writable | Zone::Cache);
    zones.boundaries().filter(move |&(_, zone)| is_writable(zone)).map(|(path, _)| path)
}

/// Adds the sockets that the policy allows, and drops what the kernel does not know.
pub(super) fn grant_actions<'a>(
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
