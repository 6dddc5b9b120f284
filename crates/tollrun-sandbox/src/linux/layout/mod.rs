//! Works out what a command is to see of the file system.
//!
//! [`rules`] lays the policy over the files that exist now, which leaves [`marks`] on paths. The marks
//! give a map of [`zones`]. From that one map come the [`mounts`] and the [`landlock`] rules, as actions
//! for init to perform. [`Layout::new`] does this from top to bottom.

mod caches;
mod clues;
mod credentials;
pub(super) mod guarded;
mod known_caches;
mod landlock;
mod marks;
pub(super) mod masks;
mod mounts;
pub(super) mod overlays;
pub(super) mod paths;
pub(super) mod remedies;
mod rules;
pub(super) mod snapshot;
pub(super) mod temporary;
mod variables;
mod watched_reads;
pub(super) mod words;
mod zones;

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, io, mem};

use tollrun_completion::Reason;
use tollrun_init::{
    AbsentPaths, Action, BrokerPlan, Clues, Copies, Isolation, Ruleset, Zone, Zones,
};
use tollrun_request::Command;
use tollrun_spawn::unix::{self, SecretFiles, ShellFile};
use tollrun_spawn::{Launch, SpawnError};

use super::cgroup::Cgroup;
use super::host::{CacheMethod, Host, LandlockVersion};
use super::locking::lock;
use super::network::RunNetwork;
use super::sockets;
use super::state::directories;
use super::state::overlays::MountedOverlays;
use super::state::slot::Slot;
use caches::Caches;
use guarded::Guarded;
use marks::Mark;
use masks::Masks;
use mounts::SharedMounts;
use overlays::ReusableOverlays;
use paths::c_path;
use remedies::FileRemedies;
use rules::Rules;
use snapshot::Snapshot;
use temporary::{SessionDirectory, TemporaryDirectory};
use variables::{SEARCH_PATHS, Variables};
use watched_reads::needs_watched_reads;

/// The file system as one run is to see it.
pub(super) struct Layout {
    /// What init does to build it: the mounts, and then the grants of Landlock's `ruleset`.
    pub(super) actions: Vec<Action>,
    pub(super) ruleset: Option<Ruleset>,
    pub(super) broker: Option<BrokerPlan>,
    pub(super) zones: Zones,
    pub(super) absent: AbsentPaths,
    pub(super) copies: Copies,
    /// If the host is to serve these, reads need not be watched.
    pub(super) masks: Option<Masks>,
    pub(super) clues: Clues,
    /// The home directory, if an overlay stands in for it.
    pub(super) overlaid_home: Option<CString>,
    pub(super) reusable_overlays: Option<ReusableOverlays>,
    pub(super) guarded: Guarded,
    pub(super) remedies: FileRemedies,
    /// What the completion is to say of this layout.
    pub(super) notes: Vec<String>,
    /// The command's variables, with those that lead to its proxy, caches and secrets.
    pub(super) variables: Variables,
    /// The built-in protections that this layout does not give.
    pub(super) unenforced: Vec<&'static str>,
    pub(super) snapshot: Snapshot,
    pub(super) secret_files: Option<SecretFiles>,
    pub(super) shell_file: Option<ShellFile>,
    pub(super) directories: RunDirectories,
}

/// The host's directories that a run uses. They must be kept until all of its processes are gone.
#[derive(Default)]
pub(super) struct RunDirectories {
    pub(super) cache_slot: Option<Slot>,
    pub(super) cgroup: Option<Arc<Cgroup>>,
    /// The command's `TMPDIR`, in a tier that has no private `/tmp`.
    temporary: Mutex<Option<Arc<TemporaryDirectory>>>,
    _lock_on_the_caches: Option<File>,
}

/// What a run may take over from the earlier ones of its environment.
pub(super) struct FromEarlierRuns<'a> {
    pub(super) session: Option<&'a SessionDirectory>,
    pub(super) overlays: Option<MountedOverlays>,
}

impl RunDirectories {
    /// This is the only part of dropping them that waits for a disk.
    pub(super) fn remove_temporary(&self) {
        drop(lock(&self.temporary).take());
    }
}

impl Layout {
    pub(super) fn new(
        host: &Host,
        launch: &Launch,
        isolation: Isolation,
        method: CacheMethod,
        network: &RunNetwork,
        FromEarlierRuns { session, overlays }: FromEarlierRuns<'_>,
        terminal: Option<&Path>,
    ) -> Result<Self, SpawnError> {
        if isolation == Isolation::Unconfined {
            return Self::unconfined(host, launch);
        }
        // These are the host's and the caller's. What a session has kept is a command's, and is added
        // only to the `Exec`, where it cannot move a mount.
        let mut variables = launch.variables();
        for (name, value) in network.variables() {
            if !launch.request().env().any(|(own, _)| own == name.as_str()) {
                variables.insert(name.into(), value.into());
            }
        }
        if let Some((credentials, _)) = &network.credentials {
            credentials::set_placeholders(credentials, &mut variables);
        }
        let state = host.make_state()?;
        let mut rules = gather_rules(host, launch, &state, &variables, isolation)?;
        add_the_networks_files(launch, network, isolation, &mut rules, &mut variables)?;
        let temporary = temporary_directory(launch, &mut rules, &mut variables, isolation, session)
            .map_err(|it| {
                failed(format!("no temporary directory can be made: {it}; set TMPDIR"), it)
            })?;
        let secret_files = SecretFiles::write(launch, &mut variables)?;
        secret_files
            .as_ref()
            .inspect(|files| let_it_read(files.directory(), isolation, &mut rules));
        let shell_file = shell_file(host, launch, &state)?;
        shell_file.as_ref().inspect(|file| rules.lend(file.path()));
        let cache_directory = directories::caches_of(&state, &rules.origin);
        let lock = directories::occupy(&cache_directory).map_err(|error| host.bad_state(error))?;
        let hosts = launch.policy().network();
        let can_download =
            hosts.unrestricted || network.proxy().is_some() || !hosts.host_ports.is_empty();
        let mut caches = Caches::arrange(
            method,
            &cache_directory,
            can_download,
            overlays,
            &mut rules,
            &mut variables,
        )
        .map_err(|error| host.bad_state(error))?;

        let zones = rules.zones();
        let mut actions = mem::take(&mut caches.overlays.actions);
        let mut masks = (host.may_serve_masks(launch, isolation)
            && !needs_watched_reads(launch, &caches, &variables, &zones))
        .then(Masks::new);
        let landlock = if isolation == Isolation::Namespaces {
            let tmp = network.namespaces().map(|namespaces| namespaces.mounts);
            let shared = SharedMounts { tmp, proc: network.pid_namespace().and(tmp) };
            let mounts = mounts::actions(
                &zones,
                &caches.overlays,
                &rules.copies,
                shared,
                terminal,
                masks.as_mut(),
            );
            actions.extend(mounts.map_err(|error| SpawnError::refused(error.to_string()))?);
            landlock::for_full_tier(host.landlock, &zones, network, terminal.is_some())
        } else {
            landlock::for_landlock_tier(
                host.landlock,
                &zones,
                &rules.marks,
                terminal,
                network,
                launch.policy().network().unrestricted,
            )?
        };
        actions.extend(landlock.grants);

        Ok(Self {
            actions,
            ruleset: landlock.ruleset,
            broker: landlock.broker,
            absent: AbsentPaths::new(zones.absent().map(c_path)),
            snapshot: Snapshot::take(
                &rules,
                &zones,
                !landlock.unenforced.contains(&"protected-paths"),
            ),
            guarded: Guarded::new(&rules, &zones),
            zones: zones.into_zones(masks.is_some()),
            masks,
            clues: clues::gather(launch, &rules.origin, network),
            overlaid_home: caches.overlays.home.map(c_path),
            reusable_overlays: caches.overlays.reusable,
            copies: Copies(rules.copies.into_iter().map(|(path, it)| (c_path(path), it)).collect()),
            remedies: FileRemedies::new(rules.marks, rules.origin, rules.sensitive),
            notes: rules.notes,
            variables,
            unenforced: landlock.unenforced,
            secret_files,
            shell_file,
            directories: RunDirectories {
                cache_slot: caches.overlays.slot,
                cgroup: None,
                temporary: Mutex::new(temporary),
                _lock_on_the_caches: Some(lock),
            },
        })
    }

    /// The host's files, just as they are.
    fn unconfined(host: &Host, launch: &Launch) -> Result<Self, SpawnError> {
        unix::check_needs_no_sandbox(launch.policy())?;
        let mut variables = launch.variables();
        Ok(Self {
            actions: Vec::new(),
            ruleset: None,
            broker: None,
            zones: Zones::default(),
            absent: AbsentPaths::new(std::iter::empty()),
            copies: Copies::default(),
            masks: None,
            clues: Clues::default(),
            overlaid_home: None,
            reusable_overlays: None,
            guarded: Guarded::default(),
            remedies: FileRemedies::default(),
            notes: Vec::new(),
            unenforced: unix::UNENFORCED_WITHOUT_A_SANDBOX.into(),
            snapshot: Snapshot::default(),
            secret_files: SecretFiles::write(launch, &mut variables)?,
            shell_file: shell_file(host, launch, &host.make_state()?)?,
            variables,
            directories: RunDirectories::default(),
        })
    }
}

fn add_the_networks_files(
    launch: &Launch,
    network: &RunNetwork,
    isolation: Isolation,
    rules: &mut Rules,
    variables: &mut Variables,
) -> Result<(), SpawnError> {
    if let Some(address) = network.name_server_address() {
        rules.lead_lookups_to(network.name_server(), address);
    }
    if let Some((credentials, trust)) = &network.credentials {
        let directory = credentials::trust_the_authority(launch, credentials, trust, variables);
        let directory = directory.map_err(|error| {
            failed(
                format!("credentials need a directory in /dev/shm: {error}; mount a tmpfs there"),
                error,
            )
        })?;
        let_it_read(&directory, isolation, rules);
    }
    Ok(())
}

/// This is for a directory in the host's `/dev/shm`, all of which the landlock tier can read.
fn let_it_read(directory: &Path, isolation: Isolation, rules: &mut Rules) {
    if isolation == Isolation::Namespaces {
        rules.reveal(directory);
        rules.marks.add(directory, Mark::AllowRead);
    }
}

/// It lies in the state directory, which is hidden from every other run.
fn shell_file(host: &Host, launch: &Launch, state: &Path) -> Result<Option<ShellFile>, SpawnError> {
    let directory = state.join(directories::SHELL_FILES);
    if matches!(launch.request().command(), Command::Shell(_)) {
        directories::make_directories(&directory).map_err(|error| host.bad_state(error))?;
    }
    ShellFile::create(launch, &directory)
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
        // A program, a library or a certificate in the host's `/tmp` would otherwise not be found.
        for path in searched_paths(launch, variables).filter(|path| path.starts_with("/tmp")) {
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
    rules.redact_settings(launch, variables).map_err(unusable)?;
    if has_mounts && !rustix::process::geteuid().is_root() {
        rules.copy_what_ssh_includes(launch);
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

/// Where the command's programs are, and what those load.
fn searched_paths(launch: &Launch, variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let program = match launch.request().command() {
        Command::Argv(words) => words.first().map(PathBuf::from),
        _ => launch.shell().map(Path::to_owned),
    };
    let lists = SEARCH_PATHS.iter().filter_map(|name| variables.get(OsStr::new(name)));
    lists.flat_map(env::split_paths).chain(program)
}

/// The host's `TMPDIR` cannot be written, so the command gets another, unless the request chose.
fn temporary_directory(
    launch: &Launch,
    rules: &mut Rules,
    variables: &mut Variables,
    isolation: Isolation,
    session: Option<&SessionDirectory>,
) -> io::Result<Option<Arc<TemporaryDirectory>>> {
    let create = || session.map_or_else(TemporaryDirectory::new, SessionDirectory::get);
    let made = (isolation == Isolation::LandlockOnly).then(create).transpose()?;
    let path = made.as_deref().map(TemporaryDirectory::path).inspect(|path| rules.lend(path));
    let path = path.unwrap_or(Path::new("/tmp"));
    if !launch.request().env().any(|(name, _)| name == "TMPDIR") {
        variables.insert("TMPDIR".into(), path.into());
    }
    if made.is_some() {
        // zsh and tmux ignore `TMPDIR`.
        variables.entry("TMUX_TMPDIR".into()).or_insert_with(|| path.into());
        variables.entry("TMPPREFIX".into()).or_insert_with(|| path.join("zsh").into());
    }
    Ok(made)
}
