//! Works out all that init is to do for one launch.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use tempfile::TempDir;
use tollrun_request::Command as Requested;
use tollrun_spawn::kit::{Deadline, Image, failed, write_secret_files};
use tollrun_spawn::{Launch, SpawnError};

use super::caches::slot::Slot;
use super::caches::{Caches, Method, store};
use super::init::{AbsentPaths, Command, Plan};
use super::landlock::{self, Version};
use super::namespaces::Namespaces;
use super::network::Links;
use super::rules::Rules;
use super::tripwires::Tripwires;
use super::zones::{Mark, Zone};
use super::{Environment, Host, c_path, filter, identity, mounts, sockets};
use crate::spawner::refusal;

/// A plan, and what the host keeps beside it.
pub(super) struct Prepared {
    pub(super) plan: Plan,
    pub(super) image: Image,
    pub(super) unenforced: Vec<&'static str>,
    pub(super) tripwires: Tripwires,
    pub(super) secret_files: Option<TempDir>,
    /// What the run uses until it is gone.
    pub(super) resources: (Option<Slot>, Option<TempDir>, File),
}

pub(super) fn prepare(
    host: &Host,
    launch: &Launch,
    links: &Links,
    isolated: bool,
    method: Method,
) -> Result<Prepared, SpawnError> {
    let mut environment = launch.environment();
    for (name, value) in links.proxy.iter().flat_map(tollrun_egress::Proxy::variables) {
        if !launch.request().env().any(|(own, _)| own == name.as_str()) {
            environment.insert(name.into(), value.into());
        }
    }
    let state = host.state().map_err(|error| host.bad_state(&error))?;
    let mut rules = rules(host, launch, &state, &environment, isolated)?;
    let temporary =
        temporary_directory(launch, &mut rules, &mut environment, isolated).map_err(|error| {
            failed(format!("no temporary directory can be made: {error}; set TMPDIR"))
        })?;
    let secret_files = write_secret_files(launch, &mut environment)?;
    if let Some(directory) = secret_files.as_ref().filter(|_| isolated) {
        rules.reveal(directory.path());
        rules.marks.add(directory.path(), Mark::AllowRead);
    }
    let store = store::of(&state, &rules.origin);
    let occupied = store::occupy(&store).map_err(|error| host.bad_state(&error))?;
    let mut caches = Caches::arrange(method, &store, &mut rules, &mut environment)
        .map_err(|error| host.bad_state(&error))?;

    let zones = rules.zones();
    let mut steps = std::mem::take(&mut caches.overlays);
    let confinement = if isolated {
        let view =
            mounts::steps(&zones, &caches, links.namespaces.as_deref().map(Namespaces::mounts));
        steps.extend(view.map_err(|error| refusal(error.to_string()))?);
        landlock::beside_mounts(host.landlock, &zones)
    } else {
        landlock::alone(host.landlock, &zones, &rules.marks)?
    };
    steps.extend(confinement.grants);

    let image = Image::of(launch, &environment)?;
    let has_ip = isolated || launch.policy().network().unrestricted;
    let filter = |watching: bool| filter::get(isolated, has_ip, watching);
    let command = Command {
        candidates: image.candidates().into_iter().map(c_path).collect(),
        arguments: image.arguments.clone().into(),
        environment: image.environment.clone().into(),
        directory: c_path(launch.directory()),
        reopen_stdin: isolated && !launch.piped_stdin(),
        capabilities: identity::capabilities(isolated),
        filter: filter(false),
        watching_filter: launch.policy().report_denials().then(|| filter(true)),
    };
    let absent = AbsentPaths::new(zones.absent().map(c_path));
    let waits = launch.timeout().map(Deadline::waits);
    Ok(Prepared {
        plan: Plan { ruleset: confinement.ruleset, steps, command, zones, absent, waits },
        image,
        unenforced: confinement.unenforced,
        tripwires: Tripwires::set(&rules, isolated),
        secret_files,
        resources: (caches.slot, temporary, occupied),
    })
}

fn rules(
    host: &Host,
    launch: &Launch,
    state: &Path,
    environment: &Environment,
    isolated: bool,
) -> Result<Rules, SpawnError> {
    let unusable = |error: io::Error| failed(format!("the sandbox cannot be planned: {error}"));
    let mut rules =
        Rules::new(launch.workspace(), host.home.as_deref(), isolated).map_err(|error| {
            failed(format!("the workspace {:?} cannot be used: {error}", launch.workspace()))
        })?;
    rules.apply(launch)?;
    rules.hide_credentials(environment).map_err(unusable)?;
    for path in launch.hidden().chain([state]) {
        rules.hide_own(path).map_err(unusable)?;
    }
    if isolated {
        for path in program_paths(launch, environment).filter(|path| path.starts_with("/tmp")) {
            rules.reveal(&path);
        }
    }
    if isolated && host.landlock < Version::UNIX_SOCKETS {
        for socket in sockets::named() {
            if !rules.marks.reaches(&socket, Mark::Socket) {
                rules.mark_existing(&socket, Mark::Credential).map_err(unusable)?;
            }
        }
    }

    let directory = launch.directory();
    if directory.canonicalize().is_ok_and(|real| rules.marks.zone(&real) == Zone::Hidden) {
        return Err(refusal(format!(
            "the command's directory {directory:?} is hidden by filesystem.deny_read, or holds \
             tollrun's state; deny only a directory above it and add it to \
             filesystem.allow_read, or keep the state elsewhere"
        )));
    }
    Ok(rules)
}

/// Where the command's programs are.
fn program_paths(launch: &Launch, environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let program = match launch.request().command() {
        Requested::Argv(words) => words.first().map(PathBuf::from),
        _ => launch.shell().map(Path::to_owned),
    };
    environment.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths).chain(program)
}

/// The host's `TMPDIR` cannot be written, so the command gets another, unless the request chose.
fn temporary_directory(
    launch: &Launch,
    rules: &mut Rules,
    environment: &mut Environment,
    isolated: bool,
) -> io::Result<Option<TempDir>> {
    let mut private = tempfile::Builder::new();
    private.prefix("tollrun-").permissions(Permissions::from_mode(0o700));
    let made = (!isolated).then(|| private.tempdir()).transpose()?;
    let path = made.as_ref().map_or(Ok("/tmp".into()), |made| made.path().canonicalize())?;
    if made.is_some() {
        for mark in [Mark::Reveal, Mark::AllowRead, Mark::Cache] {
            rules.marks.add(&path, mark);
        }
    }
    if !launch.request().env().any(|(name, _)| name == "TMPDIR") {
        environment.insert("TMPDIR".into(), path.into());
    }
    Ok(made)
}
