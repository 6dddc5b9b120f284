//! Builds for musl, on x86-64 and arm64: `cargo xtask static` makes the two static binaries.
//!
//! Zig links, and compiles SQLite. If the toolchain has no standard library for a target, that is built from
//! its source.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{command, finish, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    X86_64,
    Arm64,
}

impl Processor {
    pub(crate) const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];

    /// The name that Rust, qemu and `uname` have for it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// The name that Node has for it, with the system's.
    pub(crate) fn in_node(self) -> &'static str {
        match self {
            Self::X86_64 => "linux-x64",
            Self::Arm64 => "linux-arm64",
        }
    }

    pub(crate) fn target(self) -> String {
        format!("{}-unknown-linux-musl", self.name())
    }
}

pub(crate) fn run() -> Result<()> {
    for processor in Processor::ALL {
        println!("{}", static_binary(processor)?.display());
    }
    Ok(())
}

pub(crate) fn static_binary(processor: Processor) -> Result<PathBuf> {
    finish(cargo("build", processor)?.args(["--release", "--package", "tollrun-cli"]))?;
    let binary = directory()?.join(processor.target()).join("release/tollrun");
    let headers =
        output(Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(&binary))?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "{binary:?} is not static");
    Ok(binary)
}

/// A cargo command, such as `test`, for this processor.
pub(crate) fn cargo(verb: &str, processor: Processor) -> Result<Command> {
    let (directory, target) = (directory()?, processor.target());
    let zig = install_zig(&directory)?;
    let path = std::env::var("PATH").context("PATH is not set")?;
    let mut cargo = command(&zig.join("cargo-zigbuild").to_string_lossy());
    cargo.env("PATH", format!("{}:{path}", zig.display()));
    cargo.args([verb, "--locked", "--target", &target, "--target-dir"]).arg(&directory);

    let libraries =
        output(command("rustc").args(["--print", "target-libdir", "--target", &target]))?;
    if !Path::new(libraries.trim()).exists() {
        cargo
            .arg("-Zbuild-std")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTFLAGS", "-Clink-self-contained=no");
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", install_the_standard_librarys_source(&directory)?);
    }
    Ok(cargo)
}

fn directory() -> Result<PathBuf> {
    Ok(crate::metadata()?.target_directory.join("cross").into())
}

/// Gives the directory that has its programs.
fn install_zig(directory: &Path) -> Result<PathBuf> {
    let programs = directory.join("zig/bin");
    if !programs.join("cargo-zigbuild").exists() {
        finish(Command::new("python3").args(["-m", "venv"]).arg(directory.join("zig")))?;
        finish(Command::new(programs.join("pip")).args([
            "install",
            "--quiet",
            "cargo-zigbuild",
            "ziglang<0.16",
        ]))?;
    }
    Ok(programs)
}

fn install_the_standard_librarys_source(directory: &Path) -> Result<PathBuf> {
    let version = output(command("rustc").arg("--version"))?;
    let version = version.split(' ').nth(1).context("rustc has no version")?;
    let prefix = directory.join(format!("rust-src-{version}"));
    if !prefix.exists() {
        let mut create = Command::new("micromamba");
        create.args([
            "create",
            "--yes",
            "--quiet",
            "--no-deps",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        finish(create.arg(&prefix).arg(format!("rust-src={version}")))?;
    }
    Ok(prefix.join("lib/rustlib/src/rust/library"))
}
