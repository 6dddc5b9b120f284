//! Installs Debian's packages on this machine, or unpacks them for another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cross::Processor;
use crate::{finish, output};

/// Installs those that are missing.
pub(crate) fn install<'a>(packages: impl Iterator<Item = &'a str>) -> Result<()> {
    let is_missing = |package: &&str| {
        let status = Command::new("dpkg-query").args(["-W", "-f=${Status}", package]).output();
        !status.is_ok_and(|status| status.stdout.ends_with(b"ok installed"))
    };
    let missing: Vec<&str> = packages.filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let apt = ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
    finish(as_root("env")?.args(apt).arg("update"))?;
    finish(as_root("env")?.args(apt).args(["install", "--no-install-recommends"]).args(missing))
}

pub(crate) fn is_root() -> Result<bool> {
    Ok(output(Command::new("id").arg("-u"))?.trim() == "0")
}

pub(crate) fn as_root(program: &str) -> Result<Command> {
    let mut command = Command::new(if is_root()? { "env" } else { "sudo" });
    command.arg(program);
    Ok(command)
}

/// Sources of packages, as one processor sees them. It has its own lists and downloads.
pub(crate) struct Archive {
    directory: PathBuf,
    architecture: &'static str,
    /// The list of sources. With `None`, they are this machine's.
    sources: Option<PathBuf>,
}

impl Archive {
    pub(crate) fn open(directory: &Path, processor: Processor) -> Result<Self> {
        let architecture = if processor == Processor::Arm64 { "arm64" } else { "amd64" };
        Self {
            directory: directory.join(format!("apt-{architecture}")),
            architecture,
            sources: None,
        }
        .updated()
    }

    /// The packages of another release for x86-64, from the mirror that this machine uses.
    pub(crate) fn of_release(directory: &Path, release: &str) -> Result<Self> {
        let mut mirrors = Self::open(directory, Processor::X86_64)?.apt("apt-get");
        let mirrors =
            output(mirrors.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]))?;
        let mirror = mirrors.lines().next().context("this machine has no mirror of Debian")?;
        let (directory, sources) =
            (directory.join(format!("apt-{release}")), directory.join(format!("{release}.list")));
        fs::write(&sources, format!("deb {mirror} {release} main\n"))?;
        Self { directory, architecture: "amd64", sources: Some(sources) }.updated()
    }

    fn updated(self) -> Result<Self> {
        if !self.directory.join("updated").exists() {
            fs::create_dir_all(self.directory.join("lists/partial"))?;
            fs::write(self.directory.join("status"), "")?;
            finish(self.apt("apt-get").args(["-qq", "update"]))?;
            fs::write(self.directory.join("updated"), "")?;
        }
        Ok(self)
    }

    /// Debian's name for the processor.
    pub(crate) fn architecture(&self) -> &str {
        self.architecture
    }

    /// Unpacks these packages and all that they need. None of their scripts is run.
    pub(crate) fn unpack_with_dependencies(&self, packages: &str, into: &Path) -> Result<()> {
        let downloads = tempfile::tempdir_in(&self.directory)?;
        let mut get = self.apt("apt-get");
        get.arg(format!("-oDir::Cache::archives={}", downloads.path().display()));
        finish(
            get.args(["-qq", "install", "--download-only", "--no-install-recommends"])
                .args(packages.split_whitespace()),
        )?;
        unpack_all(downloads.path(), into)
    }

    pub(crate) fn unpack(&self, package: &str, into: &Path) -> Result<()> {
        let downloads = tempfile::tempdir_in(&self.directory)?;
        finish(
            self.apt("apt-get").args(["-qq", "download", package]).current_dir(downloads.path()),
        )?;
        unpack_all(downloads.path(), into)
    }

    /// The first package that this one depends on.
    pub(crate) fn first_dependency(&self, package: &str) -> Result<String> {
        let listed = output(self.apt("apt-cache").args(["depends", package]))?;
        let first = listed.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        first.map(str::to_owned).ok_or_else(|| anyhow::anyhow!("Debian has no {package}"))
    }

    fn apt(&self, program: &str) -> Command {
        let (directory, architecture) = (self.directory.display(), self.architecture);
        let mut apt = Command::new(program);
        apt.args([
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            format!("-oDir::State::Lists={directory}/lists"),
            format!("-oDir::State::status={directory}/status"),
            format!("-oDir::Cache={directory}"),
        ]);
        apt.args(["-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root"]);
        if let Some(sources) = &self.sources {
            apt.arg(format!("-oDir::Etc::SourceList={}", sources.display()))
                .arg("-oDir::Etc::SourceParts=-");
        }
        apt
    }
}

fn unpack_all(downloads: &Path, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    for entry in fs::read_dir(downloads)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "deb") {
            finish(Command::new("dpkg").arg("--extract").arg(path).arg(into))?;
        }
    }
    Ok(())
}
