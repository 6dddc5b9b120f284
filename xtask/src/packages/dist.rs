//! `cargo xtask dist`: the wheels, the npm tarball and the archives, around the static binaries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cargo_metadata::semver::Version;
use tempfile::TempDir;

use super::tools::{self, npm, python};
use super::{NODE, PYTHON, archive, trial};
use crate::cross::{self, Processor};
use crate::{command, finish, metadata, output, root, version};

/// It stands in the packages' manifests for the workspace's version, so that there is only one to move.
const NO_VERSION: &str = "\"0.0.0\"";

pub(crate) fn directory() -> Result<PathBuf> {
    Ok(metadata()?.target_directory.join("dist").into())
}

pub(crate) fn run() -> Result<()> {
    tools::install()?;
    let (version, dist, mut binaries) = (version()?, directory()?, Vec::new());
    for processor in Processor::ALL {
        binaries.push((processor, cross::static_binary(processor)?));
    }
    let own = binaries.iter().find(|(processor, _)| processor.name() == std::env::consts::ARCH);
    let (_, runnable) = own.context("this takes Linux on x86-64 or arm64")?;

    // An earlier version's files would otherwise be published with these.
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    for (processor, binary) in &binaries {
        let name = format!("tollrun-{version}-{}", processor.target());
        archive::make(&name, binary, runnable, &dist)?;
    }
    wheels(&version, &binaries, &dist)?;
    npm_tarball(&version, &binaries, &dist)?;
    let sums = output(command("sh").args(["-c", "sha256sum -- *"]).current_dir(&dist))?;
    fs::write(dist.join("SHA256SUMS"), sums)?;
    trial::run(&version, &dist)?;
    eprintln!("xtask: made and tried {}", dist.display());
    Ok(())
}

/// With them comes a source distribution, whose only use is to tell pip's users elsewhere what is supported.
fn wheels(version: &Version, binaries: &[(Processor, PathBuf)], dist: &Path) -> Result<()> {
    let stage = stage(PYTHON, "pyproject.toml", &["hatch_build.py", "src"], version)?;
    let build = |target: &str| {
        let mut build = python()?;
        build.args(["-m", "hatchling", "build", "--target", target, "--directory"]).arg(dist);
        build.current_dir(&stage);
        anyhow::Ok(build)
    };
    for (processor, binary) in binaries {
        let mut build = build("wheel")?;
        finish(
            build
                .env("TOLLRUN_WHEEL_BINARY", binary)
                .env("TOLLRUN_WHEEL_PROCESSOR", processor.name()),
        )?;
    }
    finish(&mut build("sdist")?)
}

/// One tarball has both binaries. A package for each would be an optional dependency, and npm silently leaves those
/// out, as when the lock file was made on another processor.
fn npm_tarball(version: &Version, binaries: &[(Processor, PathBuf)], dist: &Path) -> Result<()> {
    let built = root().join(NODE).join("dist");
    if built.exists() {
        fs::remove_dir_all(built)?;
    }
    finish(npm().args(["run", "--silent", "build"]))?;
    let stage = stage(NODE, "package.json", &["bin", "dist"], version)?;
    for (processor, binary) in binaries {
        let directory = stage.path().join("bin").join(processor.in_node());
        fs::create_dir(&directory)?;
        fs::copy(binary, directory.join("tollrun"))?;
    }
    finish(npm().args(["pkg", "delete", "scripts", "devDependencies"]).current_dir(&stage))?;
    finish(npm().args(["pack", "--silent", "--pack-destination"]).arg(dist).current_dir(&stage))
}

/// Copies a package's manifest with the version in it, its README, the licences, and these other `entries`.
fn stage(package: &str, manifest: &str, entries: &[&str], version: &Version) -> Result<TempDir> {
    let (stage, package) = (tempfile::tempdir()?, root().join(package));
    let entries = entries.iter().chain(&["README.md"]).map(|entry| package.join(entry));
    finish(
        command("cp").args(["-R", "LICENSE-APACHE", "LICENSE-MIT"]).args(entries).arg(stage.path()),
    )?;
    let text = fs::read_to_string(package.join(manifest))?;
    ensure!(text.matches(NO_VERSION).count() == 1, "{manifest} must have the version {NO_VERSION}");
    fs::write(stage.path().join(manifest), text.replace(NO_VERSION, &format!("\"{version}\"")))?;
    Ok(stage)
}
