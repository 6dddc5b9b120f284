//! Makes what the hosts run: a userland, the tests, kernels and disks.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::Message;

use crate::cross::{self, Processor};
use crate::debian::Archive;
use crate::{command, finish, output};

const USERLAND: &str = "base-files bash coreutils curl dash diffutils findutils git grep gzip libc-bin make \
    mount procps python3 sed strace tar util-linux zsh";
/// Only the containers are quick enough for these.
const MORE_FOR_CONTAINERS: &str = "nodejs npm";
const SETTINGS: [(&str, &str); 4] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n"),
    ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
    ("etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
];

pub(super) struct Files {
    pub(super) directory: PathBuf,
    /// What has been made anew since this task started.
    fresh: BTreeSet<PathBuf>,
}

impl Files {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory, fresh: BTreeSet::new() }
    }

    pub(super) fn archive(&self, processor: Processor) -> Result<Archive> {
        Archive::open(&self.directory, processor)
    }

    /// Makes a file or directory, unless an earlier task has finished that.
    pub(super) fn kept(
        &self,
        name: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = self.directory.join(name);
        if !path.exists() {
            let scratch = tempfile::tempdir_in(&self.directory)?;
            make(&scratch.path().join(name))?;
            fs::rename(scratch.path().join(name), &path)?;
        }
        Ok(path)
    }

    /// Makes it once for this task.
    pub(super) fn renewed(
        &mut self,
        name: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        if self.fresh.insert(self.directory.join(name)) {
            finish(Command::new("rm").arg("-rf").arg(self.directory.join(name)))?;
        }
        self.kept(name, make)
    }

    pub(super) fn userland(
        &self,
        processor: Processor,
        is_for_a_container: bool,
    ) -> Result<PathBuf> {
        let (kind, more) =
            if is_for_a_container { ("container", MORE_FOR_CONTAINERS) } else { ("guest", "") };
        let packages = format!("{USERLAND} {more}");
        // One that was kept from another list of packages is not used.
        let list = crc32fast::hash(packages.as_bytes());
        self.kept(&format!("{kind}-{}-{list:08x}", processor.name()), |root| {
            self.archive(processor)?.unpack_with_dependencies(&packages, root)?;
            SETTINGS.iter().try_for_each(|(file, content)| fs::write(root.join(file), content))?;
            fs::create_dir_all(root.join("mnt"))?;
            // Without this, each start of Python would compile its library.
            finish(
                Command::new("/usr/bin/python3")
                    .args(["-m", "compileall", "-qq"])
                    .arg(root.join("usr/lib/python3.11")),
            )
        })
    }

    /// A directory with the static binary, the tests and their script.
    pub(super) fn tests(&mut self, processor: Processor) -> Result<PathBuf> {
        self.renewed(&format!("tests-{}", processor.name()), |tests| {
            fs::create_dir(tests)?;
            fs::copy(cross::static_binary(processor)?, tests.join("tollrun"))?;
            for name in ["tests.sh", "guest.sh", "distribution.sh"] {
                fs::copy(script(name), tests.join(name))?;
            }
            for (name, built) in build_the_tests(processor)? {
                fs::copy(built, tests.join(name))?;
            }
            finish(Command::new("chmod").args(["-R", "a+rX"]).arg(tests))
        })
    }

    /// A directory with `vmlinuz`, and with what an initial RAM disk needs in `initrd`: busybox, and the
    /// modules, numbered in the order in which to load them.
    pub(super) fn kernel(&self, version: &str, processor: Processor) -> Result<PathBuf> {
        self.kept(&format!("linux-{version}-{}", processor.name()), |kernel| {
            let (archive, unpacked) =
                (self.archive(processor)?, tempfile::tempdir_in(&self.directory)?);
            let series = if version == "6.1" { String::new() } else { format!("-{version}") };
            let package = archive.first_dependency(&format!(
                "linux-image{series}-cloud-{}",
                archive.architecture()
            ))?;
            let release = package.trim_start_matches("linux-image-");
            anyhow::ensure!(
                release.starts_with(&format!("{version}.")),
                "this takes Debian 12, whose kernel is 6.1"
            );
            archive.unpack(&package, unpacked.path())?;
            archive.unpack("busybox-static", unpacked.path())?;
            // Without the last two, the broker has to read the kernel's tables, and 6.1 is to show that it can.
            let diagnostics: &[&str] =
                if version == "6.1" { &[] } else { &["tcp_diag", "udp_diag"] };
            let mut gather = Command::new("bash");
            gather.arg(script("gather-kernel.sh")).args([unpacked.path(), kernel]).arg(release);
            finish(
                gather
                    .args(["virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "overlay", "fuse"])
                    .args(diagnostics),
            )
        })
    }
}

pub(super) fn script(name: &str) -> PathBuf {
    crate::root().join("xtask/vm").join(name)
}

/// Packs the kernel's `initrd` directory, with these further files at its top.
pub(super) fn make_an_initrd(kernel: &Path, more: &[(&str, &Path)], initrd: &Path) -> Result<()> {
    let root = tempfile::tempdir()?;
    finish(Command::new("cp").arg("-a").arg(kernel.join("initrd/.")).arg(root.path()))?;
    more.iter().try_for_each(|(name, file)| fs::copy(file, root.path().join(name)).map(drop))?;
    let pack = "chmod 755 . init && find . | cpio --create --format=newc --owner=0:0 --quiet";
    finish(
        Command::new("sh")
            .args(["-c", pack])
            .current_dir(root.path())
            .stdout(fs::File::create(initrd)?),
    )
}

/// `content` is `None` for an empty one.
pub(super) fn make_a_disk(content: Option<&Path>, size: &str, disk: &Path) -> Result<()> {
    let mut make = Command::new("/sbin/mke2fs");
    make.args(["-q", "-F", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0"]);
    make.args(content.iter().flat_map(|content| [Path::new("-d"), content]));
    output(make.arg(disk).arg(size)).map(drop)
}

/// Gives the name and the path of each of the two programs.
fn build_the_tests(processor: Processor) -> Result<Vec<(String, PathBuf)>> {
    let mut build = command("cargo");
    if processor.name() == std::env::consts::ARCH {
        // These have been built already, for this machine's own tests.
        build.args(["test", "--locked"]);
    } else {
        build = cross::cargo("test", processor)?;
        build
            .args(["--package", "tollrun-cli", "--package", "tollrun-sandbox"])
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
    }
    build.args(["--no-run", "--lib", "--test", "cli", "--message-format=json-render-diagnostics"]);
    let messages = output(build.stderr(Stdio::inherit()))?;
    let programs =
        Message::parse_stream(messages.as_bytes()).flatten().filter_map(|message| match message {
            Message::CompilerArtifact(it) if it.profile.test => {
                Some((it.target.name, it.executable?.into()))
            }
            _ => None,
        });
    let wanted: Vec<(String, PathBuf)> =
        programs.filter(|(name, _)| name == "cli" || name == "tollrun_sandbox").collect();
    Some(wanted).filter(|it| it.len() == 2).context("cargo has not built both")
}
