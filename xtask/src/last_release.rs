//! Holds this tree to the last release: its public items, and its own tests of the library.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{HEAVY, command, finish, metadata, output, published, root};

/// This commit was released before any tag.
const FIRST_RELEASE: &str = "de9d091";
/// They serve only other crates of ours, which pin their exact versions.
const OUTSIDE_THE_PROMISE: [&str; 3] = ["tollrun-init", "tollrun-socket", "tollrun-credentials"];
/// How the names of the variables start that choose a tool's certificates or index.
const OVERRIDES: [&str; 5] =
    ["GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_", "NPM_"];

/// `cargo xtask api`. The fleet's adapters take minutes to document, so only `--all` and a release include them.
pub(crate) fn check_the_api(with_the_adapters: bool) -> Result<()> {
    let released = unpack("api")?;
    let mut check = command("cargo");
    // It ignores the lock file, and the newest dependencies may need a later Rust.
    check.env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback");
    // It would otherwise build the dependencies anew for each crate.
    check.env("CARGO_BUILD_BUILD_DIR", released.with_file_name("api-build"));
    // Nothing is ever removed, whatever the version says.
    check.args(["semver-checks", "--release-type", "minor", "--baseline-root"]).arg(&released);
    for package in published()? {
        let name = package.name.as_str();
        if released.join("crates").join(name).join("src/lib.rs").exists()
            && !OUTSIDE_THE_PROMISE.contains(&name)
            && (with_the_adapters || !HEAVY.contains(&name))
        {
            check.args(["--package", name]);
        }
    }
    finish(&mut check)
}

/// `cargo xtask released-tests`: that release's tests of the library, against today's crates.
pub(crate) fn run_its_tests() -> Result<()> {
    let released = unpack("tests")?;
    for part in ["crates", "xtask"] {
        fs::remove_dir_all(released.join(part))?;
        symlink(root().canonicalize()?.join(part), released.join(part))?;
    }
    for file in ["Cargo.toml", "Cargo.lock"] {
        fs::copy(root().join(file), released.join(file))?;
    }
    let mut test = command("cargo");
    test.args(["test", "--package", "tollrun-tests", "--test", "library"]);
    // Commands now inherit these, so this machine's certificates and indexes would override the tests' own.
    for (name, _) in env::vars_os() {
        if OVERRIDES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            test.env_remove(name);
        }
    }
    finish(test.current_dir(&released).env("CARGO_TARGET_DIR", released.with_file_name("target")))
}

/// Gives a fresh copy of the last release's tree.
fn unpack(purpose: &str) -> Result<PathBuf> {
    let tag = output(command("git").args(["describe", "--tags", "--abbrev=0", "--match=v*"]));
    let revision = tag.as_deref().map_or(FIRST_RELEASE, str::trim);
    let directory: PathBuf = metadata()?.target_directory.join("last-release").join(purpose).into();
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    fs::create_dir_all(&directory)?;
    let archive = directory.with_extension("tar");
    finish(command("git").args(["archive", revision, "--output"]).arg(&archive)).with_context(
        || format!("this clone lacks {revision}; run `git fetch --unshallow --tags`"),
    )?;
    finish(command("tar").arg("-xf").arg(&archive).current_dir(&directory))?;
    Ok(directory)
}
