//! Runs the tests in a container, on this machine's kernel.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::files::Files;
use super::{Job, summary_of};
use crate::cross::Processor;
use crate::{debian, finish};

#[derive(Clone, Copy)]
pub(super) enum Profile {
    /// podman with no flags.
    Podman,
    /// podman with Docker's default seccomp profile. Docker's engine itself is not run.
    Docker,
    /// podman with the flags that `doctor` gives for the full tier.
    Unconfined,
}

pub(super) fn prepare(files: &mut Files, profile: Profile) -> Result<Job> {
    let (userland, tests) =
        (files.userland(Processor::X86_64, true)?, files.tests(Processor::X86_64)?);
    let (options, tier) = match profile {
        Profile::Podman => (Vec::new(), "landlock"),
        Profile::Docker => {
            (vec![format!("seccomp={}", dockers_profile(files)?.display())], "landlock")
        }
        Profile::Unconfined => {
            (vec!["seccomp=unconfined".to_owned(), "unmask=ALL".to_owned()], "full")
        }
    };
    let mut podman = podman(files)?;
    podman.args(options.iter().flat_map(|option| ["--security-opt", option]));
    if matches!(profile, Profile::Unconfined) {
        // The tests keep their state there, and the caches' overlays cannot lie on the container's own.
        podman.args(["--volume", "/tmp"]);
    }
    podman.args(["--env", &format!("TIER={tier}")]);
    Ok(job(podman, &userland, &tests, &["/bin/bash", "/mnt/tests.sh", "everything"]))
}

/// The start of a `podman run`, to which options can be added.
pub(super) fn podman(files: &Files) -> Result<Command> {
    let mut podman = debian::as_root("podman")?;
    podman
        .args(["--runtime", "runc", "--cgroup-manager", "cgroupfs", "--root"])
        .arg(files.directory.join("podman"));
    podman.args("run --rm --network none --ulimit nofile=1024:4096 --ulimit nproc=4096".split(' '));
    Ok(podman)
}

/// Runs `command` in a container that has `root` as its files, and `tests` at `/mnt`.
pub(super) fn job(mut podman: Command, root: &Path, tests: &Path, command: &[&str]) -> Job {
    podman.args(["--volume", &format!("{}:/mnt:ro", tests.display())]);
    podman.arg("--rootfs").arg(format!("{}:O", root.display())).args(command);
    Box::new(move |log| {
        let file = File::create(log)?;
        finish(podman.stdout(file.try_clone()?).stderr(file))?;
        summary_of(log)
    })
}

/// It is in the package of Docker's source.
fn dockers_profile(files: &Files) -> Result<PathBuf> {
    let unpack = |source: &Path| {
        files.archive(Processor::X86_64)?.unpack("golang-github-docker-docker-dev", source)
    };
    let all = walkdir::WalkDir::new(files.kept("docker", unpack)?).into_iter().flatten();
    let mut paths = all.map(walkdir::DirEntry::into_path);
    paths
        .find(|path| path.ends_with("profiles/seccomp/default.json"))
        .context("Docker's source has no profile")
}
