//! The tests of the Python and Node packages, against this binary. `cargo xtask packages` installs what they need.
#![cfg(test)]

use std::path::Path;
use std::process::Command;

use tollrun_tests::{Scratch, host_has};

const PYTHON: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../python/bin/python");
const EARLIER_DEEPAGENTS: &str =
    concat!(env!("CARGO_TARGET_TMPDIR"), "/../python/earlier-deepagents");
const TYPESCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/node_modules/.bin/tsc");

/// Gives what it has printed.
fn passes(package: &str, words: &[&str]) -> String {
    let (scratch, mut tests) = (Scratch::default(), Command::new("env"));
    tests.args(words).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(package));
    tests.env_clear().envs(scratch.env()).env("TOLLRUN_BINARY", env!("CARGO_BIN_EXE_tollrun"));
    let output = tests.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout.into_owned()
}

#[test]
fn the_python_package_passes_its_tests() {
    if host_has(&["full", PYTHON]) {
        passes("python", &[PYTHON, "-m", "pytest"]);
    }
}

#[test]
fn all_of_langchains_suite_passes_with_the_deepagents_that_it_describes() {
    if host_has(&["full", PYTHON]) {
        let earlier = format!("PYTHONPATH={EARLIER_DEEPAGENTS}");
        let printed =
            passes("python", &[&earlier, PYTHON, "-m", "pytest", "tests/test_deepagents.py"]);
        assert!(!printed.contains("xfailed") && !printed.contains("skipped"), "{printed}");
    }
}

#[test]
fn the_node_package_passes_its_tests() {
    if host_has(&["full", "npm", TYPESCRIPT]) {
        passes("node", &["npm", "test", "--no-update-notifier"]);
    }
}
