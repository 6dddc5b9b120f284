//! Runs the tests that start PostgreSQL, S3 and Temporal servers.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};

const SERVERS: [(&str, &str); 3] = [
    ("initdb", "PostgreSQL"),
    ("weed", "SeaweedFS (conda-forge's seaweedfs)"),
    ("temporal", "Temporal's CLI (conda-forge's temporalio-cli)"),
];

/// Further arguments go to the test program.
pub(crate) fn run(arguments: impl Iterator<Item = String>) -> Result<()> {
    // Debian keeps PostgreSQL's programs off the path.
    let debians = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut path: Vec<PathBuf> = debians.map(|version| version.path().join("bin")).collect();
    path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    for (program, package) in SERVERS {
        let has_it = |directory: &PathBuf| Path::is_file(&directory.join(program));
        ensure!(path.iter().any(has_it), "`{program}` is not on the path; install {package}");
    }

    let targets = "--locked --workspace --all-features --test fleet";
    crate::cargo(&format!("build {targets} --example workflow"))?;
    let mut test = crate::command("cargo");
    test.arg("test").args(targets.split(' ')).args(["--", "--test-threads=2"]).args(arguments);
    // The developer's own settings must not send a test to a real server.
    for (name, _) in env::vars_os() {
        let variable = name.to_string_lossy();
        if ["PG", "AWS_", "TEMPORAL_"].iter().any(|prefix| variable.starts_with(prefix)) {
            test.env_remove(&name);
        }
    }
    let passed = test.env("PATH", env::join_paths(path)?).status()?.success();
    ensure!(passed, "the fleet's tests failed");
    // The default build leaves the adapters' own tests out.
    crate::cargo(
        "test --locked --workspace --all-features --lib -- settings:: error:: passfile::",
    )?;
    crate::cargo("test --locked --workspace --all-features --doc")
}
