//! Works out what a command is to see of the file system.
//!
//! [`rules`] lays the policy over the files that exist now, which leaves [`marks`] on paths. The marks
//! give a map of [`zones`]. From that one map come the [`mounts`] and the [`landlock`] rules, as actions
//! for init to perform. [`Layout::new`] does this from top to bottom.

mod caches;
mod landlock;
mod marks;
mod mounts;
pub(super) mod paths;
mod rules;
pub(super) mod snapshot;
mod variables;
mod zones;

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, io, mem};

use tempfile::TempDir;
use tollrun_completion::Reason;
use tollrun_init::{AbsentPaths, Action, Isolation, Ruleset, Zone, Zones};
use tollrun_request::Command;
use tollrun_spawn::unix::SecretFiles;
use tollrun_spawn::{Launch, SpawnError};

use super::host::{CacheMethod, Host, LandlockVersion};
use super::network::RunNetwork;
use super::sockets;
use super::state::directories;
use super::state::slot::Slot;
use caches::Caches;
use marks::Mark;
use paths::c_path;
use rules::Rules;
use snapshot::Snapshot;
use variables::Variables;

/// The file system as one run is to see it.
pub(super) struct Layout {
    /// What init does to build it: the mounts, and then the grants of Landlock's `ruleset`.
    pub(super) actions: Vec<Action>,
    pub(super) ruleset: Option<Ruleset>,
    pub(super) zones: Zones,
    pub(super) absent: AbsentPaths,
    /// The command's variables, with those that lead to its proxy, caches and secrets.
    pub(super) variables: Variables,
    /// The built-in protections that this layout does not give.
    pub(super) unenforced: Vec<&'static str>,
    pub(super) snapshot: Snapshot,
    pub(super) secret_files: Option<SecretFiles>,
    pub(super) directories: RunDirectories,
}

/// The host's directories that a run uses. They must be kept until all of its processes are gone.
pub(super) struct RunDirectories {
    pub(super) cache_slot: Option<Slot>,
    /// The command's `TMPDIR`, in a tier that has no private `/tmp`.
    temporary: Mutex<Option<TempDir>>,
    _lock_on_the_caches: File,
}

impl RunDirectories {
    /// This is the only part of dropping them that waits for a disk.
    pub(super) fn remove_temporary(&self) {
        drop(self.temporary.lock().unwrap_or_else(PoisonError::into_inner).take());
    }
}

impl Layout {
    pub(super) fn new(
        host: &Host,
        launch: &Launch,
        isolation: Isolation,
        method: CacheMethod,
        network: &RunNetwork,
    ) -> Result<Self, SpawnError> {
        let mut variables = launch.variables();
        for (name, value) in network.variables() {
            if !launch.request().env().any(|(own, _)| own == name.as_str()) {
                variables.insert(name.into(), value.into());
            }
        }
        let state = host.make_state()?;
        let mut rules = gather_rules(host, launch, &state, &variables, isolation)?;
        let temporary = temporary_directory(launch, &mut rules, &mut variables, isolation)
            .map_err(|it| {
                failed(format!("no temporary directory can be made: {it}; set TMPDIR"), it)
            })?;
        let secret_files = SecretFiles::write(launch, &mut variables)?;
        if let (Some(files), Isolation::Namespaces) = (&secret_files, isolation) {
            rules.reveal(files.directory());
            rules.marks.add(files.directory(), Mark::AllowRead);
        }
        let cache_directory = directories::caches_of(&state, &rules.origin);
        let lock = directories::occupy(&cache_directory).map_err(|error| host.bad_state(error))?;
        let mut caches = Caches::arrange(method, &cache_directory, &mut rules, &mut variables)
            .map_err(|error| host.bad_state(error))?;

        let zones = rules.zones();
        let mut actions = mem::take(&mut caches.overlays);
        let landlock = match isolation {
            Isolation::Namespaces => {
                let mounts =
                    mounts::actions(&zones, &caches, network.namespaces().map(|it| it.mounts));
                actions.extend(mounts.map_err(|error| SpawnError::refused(error.to_string()))?);
                landlock::for_full_tier(host.landlock, &zones)
            }
            Isolation::LandlockOnly => {
                landlock::for_landlock_tier(host.landlock, &zones, &rules.marks)?
            }
        };
        actions.extend(landlock.grants);

        Ok(Self {
            actions,
            ruleset: landlock.ruleset,
            absent: AbsentPaths::new(zones.absent().map(c_path)),
            snapshot: Snapshot::take(&rules, &zones, isolation),
            zones: zones.into_zones(),
            variables,
            unenforced: landlock.unenforced,
            secret_files,
            directories: RunDirectories {
                cache_slot: caches.slot,
                temporary: Mutex::new(temporary),
                _lock_on_the_caches: lock,
            },
        })
    }
}

fn failed(reason: String, source: io::Error) -> SpawnError {
    SpawnError::Failed(Reason::from(reason).with_source(source))
}

fn gather_rules(
    host: &Host,
    launch: &Launch,
    state: &Path,
    variables: &Variables,
    isolation: Isolation,
) -> Result<Rules, SpawnError> {
    let unusable =
        |error: io::Error| failed(format!("the sandbox cannot be planned: {error}"), error);
    let mut rules =
        Rules::new(launch.workspace(), host.home.as_deref(), isolation).map_err(|error| {
            failed(format!("the workspace {:?} cannot be used: {error}", launch.workspace()), error)
        })?;
    rules.apply(launch)?;
    rules.hide_credentials(variables).map_err(unusable)?;
    for path in launch.hidden().chain([state]) {
        rules.hide_own(path).map_err(unusable)?;
    }
    let has_mounts = isolation == Isolation::Namespaces;
    if has_mounts {
        // A program in the host's `/tmp` would otherwise not be found.
        for path in program_paths(launch, variables).filter(|path| path.starts_with("/tmp")) {
            rules.reveal(&path);
        }
    }
    // Where Landlock cannot refuse the host's sockets, they are hidden.
    if has_mounts && host.landlock < LandlockVersion::UNIX_SOCKETS {
        for socket in sockets::named() {
            if !rules.marks.reaches(&socket, Mark::Socket) {
                rules.mark_existing(&socket, Mark::HiddenUnlessAllowed).map_err(unusable)?;
            }
        }
    }

    let directory = launch.directory();
    if directory.canonicalize().is_ok_and(|real| rules.marks.zone(&real) == Zone::Hidden) {
        return Err(SpawnError::refused(format!(
            "the command's directory {directory:?} is hidden by filesystem.deny_read, or holds \
             tollrun's state; deny only a directory above it and add it to \
             filesystem.allow_read, or keep the state elsewhere"
        )));
    }
    Ok(rules)
}

/// Where the command's programs are.
fn program_paths(launch: &Launch, variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let program = match launch.request().command() {
        Command::Argv(words) => words.first().map(PathBuf::from),
        _ => launch.shell().map(Path::to_owned),
    };
    variables.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths).chain(program)
}

/// The host's `TMPDIR` cannot be written, so the command gets another, unless the request chose.
fn temporary_directory(
    launch: &Launch,
    rules: &mut Rules,
    variables: &mut Variables,
    isolation: Isolation,
) -> io::Result<Option<TempDir>> {
    let mut private = tempfile::Builder::new();
    private.prefix("tollrun-").permissions(Permissions::from_mode(0o700));
    let made = (isolation == Isolation::LandlockOnly).then(|| private.tempdir()).transpose()?;
    let path = made.as_ref().map_or(Ok("/tmp".into()), |made| made.path().canonicalize())?;
    if made.is_some() {
        for mark in [Mark::Reveal, Mark::AllowRead, Mark::Cache] {
            rules.marks.add(&path, mark);
        }
    }
    if !launch.request().env().any(|(name, _)| name == "TMPDIR") {
        variables.insert("TMPDIR".into(), path.into());
    }
    Ok(made)
}
