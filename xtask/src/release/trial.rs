//! Builds, installs and uses what would be released, outside the checkout.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;

use crate::readme::first_example;
use crate::{command, finish, metadata, output, root};

pub(super) fn run(packages: &[Package]) -> Result<()> {
    let (scratch, target) = (tempfile::tempdir()?, metadata()?.target_directory);
    let (scratch, version) =
        (scratch.path(), &packages.first().context("there is no crate")?.version);
    let mut patches = "[patch.crates-io]\n".to_owned();
    for Package { name, .. } in packages {
        // A package's files are all dated 2006, so cargo would take an earlier rehearsal's build for theirs.
        finish(
            command("tar")
                .args(["--touch", "-xzf"])
                .arg(target.join(format!("package/{name}-{version}.crate")))
                .current_dir(scratch),
        )?;
        writeln!(patches, "{name}.path = {:?}", scratch.join(format!("{name}-{version}")))?;
    }
    fs::write(scratch.join("patches.toml"), patches)?;
    let cargo = |arguments: &[&str]| {
        finish(
            command("cargo").args(arguments).current_dir(scratch).env("CARGO_TARGET_DIR", &target),
        )
    };

    for Package { name, .. } in packages {
        eprintln!("xtask: building {name} from its package");
        let manifest = format!("--manifest-path={name}-{version}/Cargo.toml");
        cargo(&["build", "--quiet", "--all-features", "--config", "patches.toml", &manifest])?;
    }

    let (unpacked, url) =
        (format!("tollrun-cli-{version}"), format!("file://{}", root().canonicalize()?.display()));
    for source in [
        &["--config", "patches.toml", "--path", &unpacked][..],
        &["--locked", "--git", &url, "tollrun-cli"],
    ] {
        cargo(&[&["install", "--debug", "--force", "--root", "."], source].concat())?;
        does(
            scratch,
            &scratch.join("bin/tollrun"),
            &["run", "--json", "-c", "touch ../outside"],
            "filesystem.allow_write",
        )?;
    }

    fs::create_dir_all(scratch.join("fresh/src"))?;
    fs::write(scratch.join("fresh/src/main.rs"), first_example(".", "rust,no_run")?)?;
    let manifest = format!(
        "package = {{ name = 'fresh', edition = '2024' }}\n[dependencies]\ntollrun = '{version}'\n\
         tokio = {{ version = '1', features = ['macros', 'rt-multi-thread'] }}"
    );
    fs::write(scratch.join("fresh/Cargo.toml"), manifest)?;
    cargo(&["install", "--debug", "--root", ".", "--config", "patches.toml", "--path", "fresh"])?;
    does(scratch, &scratch.join("bin/fresh"), &[], "git version")
}

fn does(scratch: &Path, program: &Path, arguments: &[&str], expected: &str) -> Result<()> {
    let (home, workspace) = (scratch.join("home"), scratch.join("workspace"));
    [&home, &workspace].into_iter().try_for_each(fs::create_dir_all)?;
    let mut run = command("sh");
    run.args(["-c", r#""$0" "$@"; true"#]).arg(program).args(arguments).current_dir(workspace);
    let said = output(run.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin"))?;
    ensure!(said.contains(expected), "{program:?} did not say {expected:?}, but {said:?}");
    Ok(())
}
