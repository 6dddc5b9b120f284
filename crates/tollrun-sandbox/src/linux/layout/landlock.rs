//! Each tier's Landlock rules, and what they leave open.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tollrun_init::{Action, FILE_RIGHTS, Rule, Ruleset, Zone};
use tollrun_spawn::SpawnError;

use super::marks::{Mark, Marks};
use super::paths::c_path;
use super::zones::ZoneMap;
use crate::builtin::{DEVICES, TERMINAL};
use crate::linux::host::LandlockVersion as Version;
use crate::linux::network::RunNetwork;

const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
/// Removing and making each kind of file.
const CHANGE_DIRECTORY: u64 = 0x1ff << 4;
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

const WRITE: u64 = WRITE_FILE | CHANGE_DIRECTORY | REFER | TRUNCATE;

pub(super) struct LandlockRules {
    pub(super) ruleset: Option<Ruleset>,
    pub(super) grants: Vec<Action>,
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
        return LandlockRules { ruleset: None, grants: Vec::new(), unenforced };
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
    LandlockRules { ruleset: Some(ruleset), grants, unenforced }
}

/// The rules for the landlock tier, which has no mounts.
pub(super) fn for_landlock_tier(
    version: Version,
    zones: &ZoneMap,
    marks: &Marks,
    terminal: Option<&Path>,
) -> Result<LandlockRules, SpawnError> {
    check_enforceable(zones, marks)?;
    let mut unenforced =
        vec!["protected-paths", "metadata", "listings", "shared-memory", "process-list"];
    unenforced.extend(version.lacks(&[
        (Version::TRUNCATE, "truncation"),
        (Version::SCOPES, "signals"),
        (Version::UNIX_SOCKETS, "unix-sockets"),
    ]));
    let is_exposed = |(path, zone)| zone == Zone::Hidden && is_in_a_grant(path, zones);
    unenforced.extend(zones.boundaries().any(is_exposed).then_some("credentials"));

    let mut readable = Vec::new();
    let reopened = zones.boundaries().filter(|(path, _)| zones.of_parent(path) == Zone::Hidden);
    for root in reopened.map(|(path, _)| path).chain([Path::new("/")]) {
        collect_readable(root, zones, &mut readable);
    }
    let ruleset = version.ruleset(WRITE | READ_FILE | IOCTL_DEV);
    let fixed = DEVICES.into_iter().chain(["/dev/shm"]).map(Path::new);
    let fixed = fixed.filter(|path| zones.at(path) == Zone::Private);
    let grants = writable(zones).chain(fixed).map(|path| (path, WRITE | READ_FILE | IOCTL_DEV));
    let grants = grants.chain(readable.iter().map(|path| (path.as_path(), READ_FILE)));
    let grants = grants.chain(terminal.map(|path| (path, WRITE_FILE | READ_FILE | IOCTL_DEV)));
    let grants = grant_actions(grants, zones, ruleset);
    Ok(LandlockRules { ruleset: Some(ruleset), grants, unenforced })
}

/// Landlock cannot take a subtree out of a grant.
fn check_enforceable(zones: &ZoneMap, marks: &Marks) -> Result<(), SpawnError> {
    for (rule, mark) in [(Rule::DenyWrite, Mark::DenyWrite), (Rule::DenyRead, Mark::DenyRead)] {
        if let Some(path) = marks.with(mark).find(|path| is_in_a_grant(path, zones)) {
            let rule = rule.key();
            return Err(SpawnError::refused(format!(
                "{rule} has {path:?}, but the landlock tier cannot restrict a part of a writable \
                 directory; remove the rule, or see `tollrun doctor` for the full tier"
            )));
        }
    }
    Ok(())
}

fn is_in_a_grant(path: &Path, zones: &ZoneMap) -> bool {
    path.ancestors().skip(1).any(|above| zones.at(above).rule_against_writing().is_none())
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
