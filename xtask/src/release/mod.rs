//! `cargo xtask release`. `docs/releasing.md` says what it does.

mod trial;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::semver::Version;

use crate::packages::{check_for_an_emulator, dist};
use crate::{cargo, command, finish, last_release, output, published, root};

const USAGE: &str = "usage: cargo xtask release [VERSION] [--no-verify] [--publish]";
const CHANGELOG: &str = "CHANGELOG.md";
const UNRELEASED: &str = "Unreleased";
/// The archives end in `musl.tar.gz`, and the source distribution in a digit and `.tar.gz`.
const PYTHON_FILES: &str = "*.whl *[0-9].tar.gz";
const RESUME: &str = "`cargo xtask release --publish` goes on from here";

pub(crate) fn run(arguments: impl Iterator<Item = String>) -> Result<()> {
    let (mut version, mut verify, mut publishes) = (None, true, false);
    for argument in arguments {
        match &*argument {
            "--no-verify" => verify = false,
            "--publish" => publishes = true,
            text if version.is_none() => version = Some(Version::parse(text).context(USAGE)?),
            _ => bail!(USAGE),
        }
    }
    if version.is_some() || publishes {
        let changes = git(&["status", "--porcelain"])?;
        ensure!(changes.is_empty(), "the tree is dirty; commit or remove these:\n{changes}");
    }
    match version {
        Some(version) => cut(&version, verify)?,
        None if publishes => {}
        None if verify => rehearse()?,
        None => bail!("--no-verify needs a version; {USAGE}"),
    }
    if publishes { publish() } else { Ok(()) }
}

fn rehearse() -> Result<()> {
    for tool in ["deny", "semver-checks"] {
        cargo(&format!("{tool} --version")).with_context(|| format!("install cargo-{tool}"))?;
    }
    check_for_an_emulator()?;
    crate::check("all")?;
    last_release::check_the_api(true)?;
    last_release::run_its_tests()?;
    let has_advisories = cargo("deny fetch db").is_ok();
    if has_advisories {
        cargo("deny --locked check advisories")?;
    }
    let packages = published()?;
    let chosen: Vec<String> = packages.iter().map(|it| format!("--package {}", it.name)).collect();
    // The trial builds the packages. Cargo's own check takes a version's content never to change, so it
    // would build each against the crates of the first rehearsal on this machine.
    cargo(&format!("package --locked --allow-dirty --no-verify {}", chosen.join(" ")))?;
    trial::run(&packages)?;
    dist::run()?;
    if !has_advisories {
        eprintln!("xtask: the advisory database cannot be reached, so advisories are NOT checked");
    }
    Ok(())
}

/// Python's versions have no other form that means the same as in Rust and npm.
fn suits_every_registry(version: &Version) -> bool {
    let is_a_pre_release = version.pre.split_once('.').is_some_and(|(kind, number)| {
        matches!(kind, "alpha" | "beta" | "rc") && number.parse::<u32>().is_ok()
    });
    version.build.is_empty() && (version.pre.is_empty() || is_a_pre_release)
}

/// It differs after any change to the checkout.
fn state_of_the_tree() -> Result<[String; 3]> {
    Ok([git(&["rev-parse", "HEAD"])?, git(&["status", "--porcelain"])?, git(&["diff", "HEAD"])?])
}

fn cut(version: &Version, verify: bool) -> Result<()> {
    let (old, tag) = (crate::version()?, format!("v{version}"));
    ensure!(
        version.cmp_precedence(&old).is_ge(),
        "{version} is older than {old}; choose that or a later one"
    );
    ensure!(
        git(&["tag", "--list", &tag])?.is_empty(),
        "the tag {tag} exists; choose another version"
    );
    ensure!(
        suits_every_registry(version),
        "{version} cannot name a Python package; after the three numbers, write nothing, or as in -rc.1, -beta.1 \
         or -alpha.1"
    );
    let name = version.to_string();
    rename_in_the_changelog(UNRELEASED, &name)?;
    let commit = || -> Result<()> {
        move_the_crates(&old, version)?;
        if verify {
            let rehearsed = state_of_the_tree()?;
            cargo("xtask release")?;
            ensure!(
                state_of_the_tree()? == rehearsed,
                "the tree has changed during the rehearsal; leave it alone, and try again"
            );
        }
        git(&["commit", "--all", "--message", &format!("Release {version}")]).map(drop)
    };
    if let Err(error) = commit() {
        // Each step is reversed, since to restore the files would also discard an edit that was made meanwhile.
        let reversed =
            rename_in_the_changelog(&name, UNRELEASED).and(move_the_crates(version, &old));
        if let Err(why) = reversed {
            eprintln!("xtask: the version was not put back in full, so see `git diff`: {why:#}");
        }
        return Err(error);
    }
    git(&["tag", "--annotate", "--message", &format!("tollrun {version}"), &tag]).map(drop)
}

fn rename_in_the_changelog(section: &str, new_name: &str) -> Result<()> {
    let (path, heading) = (root().join(CHANGELOG), format!("\n## {section}\n"));
    let text = fs::read_to_string(&path)?;
    ensure!(
        text.contains(&heading),
        "{CHANGELOG} has no section {:?}; say there what is new",
        heading.trim()
    );
    Ok(fs::write(path, text.replacen(&heading, &format!("\n## {new_name}\n"), 1))?)
}

fn move_the_crates(old: &Version, new: &Version) -> Result<()> {
    let path = root().join("Cargo.toml");
    fs::write(&path, moved(&fs::read_to_string(&path)?, old, new))?;
    cargo("update --workspace --offline")
}

fn moved(manifest: &str, old: &Version, new: &Version) -> String {
    let line = |line: &str| {
        let is_ours = line.starts_with("version = ") || line.starts_with("tollrun");
        if is_ours {
            line.replace(&format!("{old}\""), &format!("{new}\""))
        } else {
            line.to_owned()
        }
    };
    manifest.split_inclusive('\n').map(line).collect()
}

/// What a registry has already is passed over, so this also resumes.
fn publish() -> Result<()> {
    let version = crate::version()?;
    let is_tagged =
        git(&["tag", "--points-at", "HEAD"])?.lines().any(|it| it == format!("v{version}"));
    ensure!(is_tagged, "HEAD is not the release v{version}; check that out, or give a new version");
    // An upload cannot be taken back, so all that can fail without one comes first.
    cargo("xtask dist")?;
    let dist = dist::directory()?;
    let check = format!("twine check -- {PYTHON_FILES} && npm whoami");
    finish(command("sh").args(["-c", &check]).current_dir(&dist))
        .context("nothing more was uploaded; install twine, and log in with npm")?;
    for package in published()? {
        let mut look = command("cargo");
        look.args(["info", "--registry", "crates-io", &format!("{}@{version}", package.name)]);
        if output(&mut look).is_err() {
            finish(command("cargo").args(["publish", "--locked", "--package", &package.name]))
                .context(RESUME)?;
        }
    }
    publish_the_packages(&version, &dist).context(RESUME)
}

/// The registries are asked by their own tools, which also have the user's logins.
fn publish_the_packages(version: &Version, dist: &Path) -> Result<()> {
    let upload = format!("twine upload --skip-existing -- {PYTHON_FILES}");
    finish(command("sh").args(["-c", &upload]).current_dir(dist))?;
    let listed = output(command("npm").args(["view", &format!("tollrun@{version}"), "version"]));
    if listed.is_ok_and(|it| !it.trim().is_empty()) {
        return Ok(());
    }
    let tag = if version.pre.is_empty() { "latest" } else { "next" };
    finish(
        command("npm")
            .args(["publish", "--tag", tag])
            .arg(dist.join(format!("tollrun-{version}.tgz"))),
    )
}

fn git(arguments: &[&str]) -> Result<String> {
    output(command("git").args(arguments))
}
