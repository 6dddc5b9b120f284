//! A static binary, with its manual pages and completions.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::{command, finish, output};

const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "tollrun.bash"), ("fish", "tollrun.fish"), ("zsh", "_tollrun")];

/// Writes `NAME.tar.gz` to `dist`. `runnable` is the same program as `binary`, for this machine.
pub(super) fn make(name: &str, binary: &Path, runnable: &Path, dist: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    let (top, tollrun) = (stage.path().join(name), || command(&runnable.to_string_lossy()));
    fs::create_dir_all(top.join("completions"))?;
    fs::copy(binary, top.join("tollrun"))?;
    finish(
        command("cp")
            .args(["-R", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"])
            .args(["LICENSE-APACHE", "LICENSE-MIT", "docs"])
            .arg(&top),
    )?;
    finish(tollrun().arg("manual").arg(top.join("man")))?;
    for (shell, file) in COMPLETIONS {
        let script = output(tollrun().args(["completions", shell]))?;
        fs::write(top.join("completions").join(file), script)?;
    }
    let archive = dist.join(format!("{name}.tar.gz"));
    finish(command("tar").arg("-czf").arg(archive).arg("-C").arg(stage.path()).arg(name))
}
