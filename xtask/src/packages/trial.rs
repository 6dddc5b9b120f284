//! Installs what `dist` has made as a new user would, outside the checkout and with no cargo, and uses it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cargo_metadata::semver::Version;

use super::{NODE, PYTHON};
use crate::cross::Processor;
use crate::output;
use crate::readme::first_example;

/// The last line of each README's first example prints this, which only a sandbox gives.
const DENIED: &str = "filesystem.allow_write";

pub(super) fn run(version: &Version, dist: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [home, project] = ["home", "project"].map(|name| scratch.path().join(name));
    [&home, &project].into_iter().try_for_each(fs::create_dir)?;
    let path = path_without_cargo()?;
    let says = |text: &str, expected: &str| -> Result<()> {
        let mut shell = Command::new("sh");
        shell.args(["-ec", text]).current_dir(&project).env_clear();
        let said = output(shell.env("HOME", &home).env("PATH", &path).env("DIST", dist))?;
        ensure!(said.contains(expected), "`{text}` did not say {expected:?}, but {said:?}");
        Ok(())
    };
    let own_version = format!("tollrun {version}");

    fs::write(project.join("example.py"), first_example(PYTHON, "python")?)?;
    says(
        r#"python3 -m venv ../venv; . ../venv/bin/activate
           pip install --quiet --no-index --find-links "$DIST" tollrun; tollrun --version"#,
        &own_version,
    )?;
    says("../venv/bin/python example.py", DENIED)?;

    fs::write(project.join("example.mjs"), first_example(NODE, "js")?)?;
    says(
        r#"echo {} >package.json; npm install --offline --ignore-scripts --silent "$DIST"/*.tgz
           node_modules/.bin/tollrun --version"#,
        &own_version,
    )?;
    says("node example.mjs", DENIED)?;

    let unpack = |processor: &str| {
        format!(
            r#"mkdir {processor}; tar -xzf "$DIST"/*-{processor}-*.tar.gz -C {processor} --strip-components 1"#
        )
    };
    let own = env::consts::ARCH;
    says(&format!("{}; {own}/tollrun --version", unpack(own)), &own_version)?;
    says(&format!("! {own}/tollrun run --json -c 'touch ../outside'"), DENIED)?;

    if let Err(error) = check_for_an_emulator() {
        eprintln!("xtask: the other processor's binaries are NOT tried; {error}");
        return Ok(());
    }
    // An emulator of one process has no sandbox to give, so these only show that they load and start.
    let (other, in_node) = (other_processor().name(), other_processor().in_node());
    let install_the_wheel = format!(
        r#"../venv/bin/pip install --quiet --no-index --find-links "$DIST" --only-binary :all: \
           --platform manylinux2014_{other} --target wheel tollrun"#
    );
    for (install, binary) in [
        (unpack(other), format!("{other}/tollrun")),
        (install_the_wheel, "wheel/bin/tollrun".to_owned()),
        ("true".to_owned(), format!("node_modules/tollrun/bin/{in_node}/tollrun")),
    ] {
        says(&format!("{install}; qemu-{other} {binary} --version"), &own_version)?;
    }
    Ok(())
}

/// The binaries for the other processor are tried under one.
pub(crate) fn check_for_an_emulator() -> Result<()> {
    let emulator = format!("qemu-{}", other_processor().name());
    let tried = output(Command::new(&emulator).arg("--version"));
    tried.map(drop).with_context(|| format!("install {emulator}, which Debian has in qemu-user"))
}

fn other_processor() -> Processor {
    if cfg!(target_arch = "x86_64") { Processor::Arm64 } else { Processor::X86_64 }
}

/// A version manager's stand-ins for Python may need the user's own home, so the real one's directory comes first.
fn path_without_cargo() -> Result<std::ffi::OsString> {
    let own = "import os, sys; print(os.path.dirname(sys.executable))";
    let python = PathBuf::from(output(Command::new("python3").args(["-c", own]))?.trim());
    let path = env::var_os("PATH").unwrap_or_default();
    let others = env::split_paths(&path).filter(|directory| !directory.join("cargo").exists());
    Ok(env::join_paths([python].into_iter().chain(others))?)
}
