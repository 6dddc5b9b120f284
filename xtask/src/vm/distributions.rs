//! Runs the static binary in containers whose C library is not the one that it was built beside.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::files::Files;
use super::{Job, containers};
use crate::cross::Processor;
use crate::debian::Archive;
use crate::output;

#[derive(Clone, Copy)]
pub(super) enum Distribution {
    /// Debian 11, with a user and a host that only modules of its C library know.
    OldDebian,
    /// It is like Alpine: busybox and musl's loader, with no glibc and no bash.
    Busybox,
}

pub(super) fn prepare(files: &mut Files, distribution: Distribution) -> Result<Job> {
    let root = match distribution {
        Distribution::OldDebian => files.kept("debian-11", |root| {
            let packages =
                "base-files bash coreutils dash libc-bin libnss-extrausers libnss-myhostname util-linux";
            let archive = Archive::of_release(&files.directory, "bullseye")?;
            archive.unpack_with_dependencies(packages, root)?;
            archive.unpack("busybox-static", root)?;
            finish_with_busybox(root)
        })?,
        Distribution::Busybox => files.kept("busybox", |root| {
            let archive = files.archive(Processor::X86_64)?;
            archive.unpack("musl", root)?;
            archive.unpack("busybox-static", root)?;
            finish_with_busybox(root)
        })?,
    };
    let tests = files.tests(Processor::X86_64)?;
    let mut podman = containers::podman(files)?;
    podman
        .args("--security-opt seccomp=unconfined --security-opt unmask=ALL --no-hosts".split(' '));
    Ok(containers::job(podman, &root, &tests, &["/bin/sh", "/mnt/distribution.sh"]))
}

/// Gives busybox the name of each of its programs that `root` lacks.
fn finish_with_busybox(root: &Path) -> Result<()> {
    for directory in ["etc", "mnt", "tmp"] {
        fs::create_dir_all(root.join(directory))?;
    }
    for program in output(Command::new(root.join("bin/busybox")).arg("--list"))?.lines() {
        let link = root.join("bin").join(program);
        if link.symlink_metadata().is_err() {
            symlink("busybox", link)?;
        }
    }
    Ok(())
}
