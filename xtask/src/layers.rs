//! Holds the crates to the layering that `docs/architecture.md` explains.

use std::fs;

use anyhow::{Result, ensure};
use cargo_metadata::{DependencyKind, Package};

/// Each crate, and the crates of ours that it may depend on, without the `tollrun-` prefix.
const EDGES: &[(&str, &[&str])] = &[
    ("tollrun-completion", &[]),
    ("tollrun-request", &["completion"]),
    ("tollrun-policy", &["request"]),
    ("tollrun-config", &["policy"]),
    ("tollrun-shell", &[]),
    ("tollrun-gate", &["completion", "request", "policy", "shell"]),
    ("tollrun-scrub", &[]),
    ("tollrun-settings", &["scrub"]),
    ("tollrun-changes", &["completion", "scrub"]),
    ("tollrun-init", &[]),
    ("tollrun-spawn", &["completion", "request", "policy", "shell", "scrub", "changes", "init"]),
    ("tollrun-spool", &[]),
    ("tollrun-ledger", &["completion"]),
    ("tollrun-artifact", &["completion", "spool"]),
    ("tollrun-socket", &[]),
    ("tollrun-input", &["completion", "spawn", "socket"]),
    ("tollrun-checkout", &["completion", "request", "policy", "spawn"]),
    ("tollrun-credentials", &[]),
    ("tollrun-egress", &["completion", "policy", "credentials"]),
    (
        "tollrun-sandbox",
        &["completion", "request", "policy", "settings", "changes", "init", "spawn", "egress"],
    ),
    (
        "tollrun-runner",
        &[
            "completion",
            "request",
            "policy",
            "gate",
            "spawn",
            "spool",
            "ledger",
            "artifact",
            "scrub",
            "changes",
            "checkout",
            "input",
        ],
    ),
    ("tollrun-session", &["completion", "request", "policy", "gate", "spawn", "socket", "runner"]),
    (
        "tollrun",
        &[
            "completion",
            "request",
            "policy",
            "gate",
            "spawn",
            "spool",
            "artifact",
            "ledger",
            "scrub",
            "egress",
            "sandbox",
            "runner",
            "session",
            "config",
            "changes",
            "input",
        ],
    ),
    ("tollrun-agents", &[]),
    ("tollrun-mcp", &["tollrun"]),
    ("tollrun-rpc", &["tollrun"]),
    ("tollrun-spool-s3", &["spool"]),
    ("tollrun-ledger-postgres", &["completion", "ledger"]),
    ("tollrun-temporal", &["completion", "request", "runner"]),
    (
        "tollrun-cli",
        &["tollrun", "agents", "mcp", "rpc", "spool-s3", "ledger-postgres", "temporal"],
    ),
];

const MAY_USE_UNSAFE: &[&str] = &["tollrun-init", "tollrun-spawn", "tollrun-sandbox"];

/// Names that must not appear in a crate's dependencies, nor in its code.
const STRANGERS: &[(&str, &[&str])] = &[
    ("tollrun-completion", &["tokio", "nix", "std::fs", "std::process"]),
    ("tollrun-request", &["tokio", "nix", "std::fs", "std::process"]),
    ("tollrun-policy", &["tokio", "nix", "std::process"]),
    ("tollrun-shell", &["tokio", "nix", "std::fs", "std::process"]),
    ("tollrun-settings", &["tokio", "nix"]),
    ("tollrun-gate", &["nix", "std::process"]),
    ("tollrun-spool", &["nix", "std::process"]),
    ("tollrun-ledger", &["std::process"]),
    ("tollrun-artifact", &["FileStore", "MemoryStore", "std::fs"]),
    (
        "tollrun-runner",
        &[
            "FileStore",
            "MemoryStore",
            "MemoryLedger",
            "SqliteLedger",
            "ProcessGroupSpawner",
            "nix",
            "std::fs",
        ],
    ),
];

struct Crate {
    name: String,
    dependencies: Vec<String>,
    source: String,
}

pub(crate) fn crate_names() -> impl Iterator<Item = &'static str> {
    EDGES.iter().map(|(name, _)| *name)
}

pub(crate) fn check() -> Result<()> {
    let mut faults = Vec::new();
    for package in &crate::published()? {
        faults.extend(faults_of(&read(package)?));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn read(package: &Package) -> Result<Crate> {
    let mut source = String::new();
    let mut paths = vec![package.manifest_path.with_file_name("src").into_std_path_buf()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                paths.push(entry?.path());
            }
        } else if !path.to_string_lossy().ends_with("tests.rs") {
            source += &fs::read_to_string(path)?;
        }
    }
    let needed = package.dependencies.iter().filter(|d| d.kind != DependencyKind::Development);
    let dependencies = needed.map(|dependency| dependency.name.clone()).collect();
    Ok(Crate { name: package.name.to_string(), dependencies, source })
}

fn faults_of(Crate { name, dependencies, source }: &Crate) -> Vec<String> {
    let row = |table: &[(&str, &'static [&'static str])]| {
        table.iter().find(|(listed, _)| listed == name).map(|(_, row)| *row)
    };
    let Some(allowed) = row(EDGES) else {
        return vec![format!("{name} has no place in xtask/src/layers.rs")];
    };
    let mut faults = Vec::new();
    for dependency in dependencies.iter().filter(|dependency| dependency.starts_with("tollrun")) {
        if !allowed.contains(&dependency.trim_start_matches("tollrun-")) {
            faults.push(format!("{name} must not depend on {dependency}"));
        }
    }
    let code = || source.lines().filter(|line| !line.trim_start().starts_with("//"));
    for stranger in row(STRANGERS).unwrap_or_default() {
        let is_crate = stranger.bytes().all(|byte| byte.is_ascii_lowercase());
        let in_code = !is_crate && code().any(|line| line.contains(stranger));
        if in_code || dependencies.iter().any(|dependency| dependency == stranger) {
            faults.push(format!("{name} must not know {stranger}"));
        }
    }
    if !MAY_USE_UNSAFE.contains(&name.as_str()) && !code().any(|l| l == "#![forbid(unsafe_code)]") {
        faults.push(format!("{name} must have #![forbid(unsafe_code)]"));
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_found() {
        let faulty = Crate {
            name: "tollrun-request".into(),
            dependencies: ["tollrun-completion", "tollrun-spawn", "tokio"].map(Into::into).into(),
            source: "// std::process\nuse std::fs;".into(),
        };
        let expected = [
            "must not depend on tollrun-spawn",
            "must not know tokio",
            "must not know std::fs",
            "must have #![forbid(unsafe_code)]",
        ];
        assert_eq!(faults_of(&faulty), expected.map(|fault| format!("tollrun-request {fault}")));
        assert!(faults_of(&Crate { name: "new".into(), ..faulty })[0].contains("has no place"));
    }
}
