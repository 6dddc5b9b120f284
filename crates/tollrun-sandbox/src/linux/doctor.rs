//! Finds out what this host can enforce, by running a command that oversteps.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use nix::errno::Errno;
use tempfile::TempDir;
use tollrun_completion::{Exit, Sandbox};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::unix::remove_tree;
use tollrun_spawn::{Launch, Report, SpawnError};

use super::cgroup::Cgroup;
use super::environment::{SandboxEnvironment, SandboxTier, TIERS, on_a_blocking_thread};
use super::host::{CacheMethod, Host, LandlockVersion};
use super::missing_tier::MissingTier;
use super::run::NOT_REPORTED;
use super::state::directories::caches_of;
use super::surroundings::Surroundings;
use crate::{Check, Diagnosis};

/// It succeeds if it can write in its workspace, and cannot write beside it.
const TRIAL: &str = "echo >inside && ! (echo >../outside) 2>/dev/null";

/// What a trial run that succeeded has shown.
struct Trial {
    unenforced: Vec<String>,
    report: Report,
}

pub(super) async fn diagnose(host: &Arc<Host>) -> Diagnosis {
    let (surroundings, mut checks, mut best) = (Surroundings::find(), Vec::new(), None);
    for tier in TIERS {
        let name = tier.in_a_policy.to_string();
        checks.push(match try_in_a_scratch_workspace(host, tier).await {
            Ok(Ok(trial)) => {
                let detail = match trial.unenforced.as_slice() {
                    [] => "enforces everything".to_owned(),
                    gaps => format!("enforces all but {}", gaps.join(", ")),
                };
                best.get_or_insert(Some((tier.in_a_completion, trial)));
                Check::new(&name, &detail, None)
            }
            Ok(Err(why)) => Check::new(&name, &why.to_string(), Some(&why.remedy(&surroundings))),
            Err(error) => {
                // A run would end with this error too, and never try a weaker tier.
                best.get_or_insert(None);
                Check::new(&name, &error.to_string(), Some("mend that, and try again"))
            }
        });
    }
    checks.push(kernel(host, &surroundings));
    let Some((sandbox, Trial { unenforced, report })) = best.flatten() else {
        return Diagnosis { sandbox: Sandbox::None, unenforced: Vec::new(), checks };
    };
    checks.extend([denials(&report, &surroundings), caches(host, sandbox), limits(&surroundings)]);
    checks.push(reads(host, sandbox));
    Diagnosis { sandbox, unenforced, checks }
}

async fn try_in_a_scratch_workspace(
    host: &Arc<Host>,
    tier: SandboxTier,
) -> Result<Result<Trial, MissingTier>, SpawnError> {
    let make = || -> io::Result<(TempDir, PathBuf)> {
        let scratch = tempfile::tempdir()?;
        let workspace = scratch.path().canonicalize()?.join("workspace");
        // Only a cache that exists shows whether overlays work here.
        fs::create_dir_all(workspace.with_file_name("home").join(".cache"))?;
        fs::create_dir(&workspace).map(|()| (scratch, workspace))
    };
    let (scratch, workspace) = on_a_blocking_thread(move || make().map_err(trial_failed)).await?;
    let request = Request::argv(["/bin/sh", "-c", TRIAL]);
    let request = request.with_env("HOME", workspace.with_file_name("home"));
    let launch = Launch::new(request, Policy::default(), &workspace);
    let tried = try_tier(host, tier, launch).await;

    let caches = caches_of(&host.state, &workspace);
    on_a_blocking_thread(move || {
        remove_tree(&caches);
        drop(scratch);
        tried
    })
    .await
}

async fn try_tier(
    host: &Arc<Host>,
    tier: SandboxTier,
    launch: Launch,
) -> Result<Result<Trial, MissingTier>, SpawnError> {
    let environment = SandboxEnvironment::for_one(host, &launch);
    let mut child = match on_a_blocking_thread(move || environment.start_in(tier, &launch)).await? {
        Ok(child) => child,
        Err(why) => return Ok(Err(why)),
    };
    let (exit, unenforced) = (child.wait().await, child.unenforced().to_vec());
    let report = child.finish().await;
    match exit.map_err(trial_failed)? {
        Exit::Code(0) => Ok(Ok(Trial { unenforced, report })),
        exit => Err(SpawnError::failed(format!("the trial run ended with {exit:?}"))),
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn trial_failed(error: io::Error) -> SpawnError {
    SpawnError::failed(format!("the trial run failed: {error}"))
}

/// What an older kernel leaves open is named with each tier.
fn kernel(host: &Host, surroundings: &Surroundings) -> Check {
    if host.landlock == LandlockVersion::NONE {
        let remedy = MissingTier::no_landlock().remedy(surroundings);
        return Check::new(
            "kernel",
            &format!("is {surroundings}, and has no Landlock"),
            Some(&remedy),
        );
    }
    Check::new(
        "kernel",
        &format!("is {surroundings}, and has Landlock version {}", host.landlock.0),
        None,
    )
}

fn limits(surroundings: &Surroundings) -> Check {
    let Err(why) = Cgroup::create(None) else {
        return Check::new("limits", "are held by a cgroup", None);
    };
    let remedy = if surroundings.container.is_some() {
        "to stop bursts too, give the container itself limits, with `--memory` and `--pids-limit`"
    } else {
        "to stop bursts too, work in a shell from `systemd-run --user --shell -p Delegate=yes \
         -p DelegateSubgroup=host`, on a host with cgroup v2 and systemd 254"
    };
    Check::new("limits", &format!("are held by sampling: {why}"), Some(remedy))
}

fn caches(host: &Host, sandbox: Sandbox) -> Check {
    if sandbox == Sandbox::Full && *host.cache_method() != CacheMethod::Variables {
        return Check::new("caches", "start with what the host has downloaded", None);
    }
    let remedy = if sandbox == Sandbox::Full {
        "put the state directory on ext4, XFS or Btrfs, which in a container takes a volume"
    } else {
        "use the full tier"
    };
    let detail = "start empty, unless the policy allows no host: cargo's, Go's and Maven's are then the host's, read-only";
    Check::new("caches", detail, Some(remedy))
}

fn reads(host: &Host, sandbox: Sandbox) -> Check {
    let (why, remedy) = match host.fuse() {
        _ if sandbox != Sandbox::Full => {
            ("this tier has no mounts".to_owned(), "use the full tier")
        }
        Ok(()) => return Check::new("reads", "run at full speed", None),
        Err(errno) => (format!("FUSE cannot be used: {}", errno.desc()), remedy_for_fuse(errno)),
    };
    Check::new(
        "reads",
        &format!("are watched, which slows a search of many files: {why}"),
        Some(remedy),
    )
}

fn remedy_for_fuse(errno: Errno) -> &'static str {
    if errno == Errno::EACCES {
        "run `chmod 666 /dev/fuse` as root, on the host if this is a container"
    } else {
        "run `modprobe fuse` as root, or start the container with `--device /dev/fuse`"
    }
}

fn denials(report: &Report, surroundings: &Surroundings) -> Check {
    if !report.denials.is_empty() {
        return Check::new("denials", "are reported", None);
    }
    let why = report.diagnostics.iter().find_map(|note| note.strip_prefix(NOT_REPORTED));
    let detail = format!("are not reported{}", why.unwrap_or(": commands' memory cannot be read"));
    let remedy = match why {
        Some(_) if surroundings.is_wsl2() => {
            "set `networkingMode=nat` in .wslconfig, and run `wsl --shutdown`"
        }
        Some(_) => "run tollrun outside of any other sandbox",
        None => "run `sysctl -w kernel.yama.ptrace_scope=1` as root",
    };
    Check::new("denials", &detail, Some(remedy))
}
