//! The toolchains that are tried, and their installation.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::finish;

pub(super) struct Toolchain {
    /// The name of its job, which is `xtask/everyday/NAME.sh`.
    pub(super) name: &'static str,
    pub(super) from_debian: &'static str,
    pub(super) from_conda_forge: &'static str,
    /// Whether CI tries it.
    pub(super) is_quick: bool,
}

const fn debian(name: &'static str, packages: &'static str, is_quick: bool) -> Toolchain {
    Toolchain { name, from_debian: packages, from_conda_forge: "", is_quick }
}

const fn conda(name: &'static str, package: &'static str, from_debian: &'static str) -> Toolchain {
    Toolchain { name, from_debian, from_conda_forge: package, is_quick: false }
}

/// Debian's plug-ins are also what the index serves to Maven.
const MAVEN: &str = "maven default-jdk-headless junit4 libmaven-compiler-plugin-java \
    libmaven-resources-plugin-java libsurefire-java";

pub(super) const ALL: [Toolchain; 17] = [
    debian("git", "git", true),
    debian("make", "make gcc curl", true),
    conda("cmake", "cmake", "make gcc"),
    debian("cargo", "gcc", true),
    conda("go", "go-nocgo", "python3"),
    debian("pip", "python3-venv", true),
    conda("uv", "uv", "python3"),
    conda("poetry", "poetry", "python3"),
    conda("micromamba", "micromamba", "python3"),
    debian("npm", "nodejs", true),
    conda("pnpm", "pnpm", "nodejs"),
    conda("yarn", "yarn", "nodejs"),
    conda("bun", "bun", "nodejs"),
    debian("maven", MAVEN, false),
    conda("gradle", "gradle", "default-jdk-headless"),
    conda("bundler", "ruby", ""),
    debian("playwright", "chromium nodejs", false),
];

/// Installs what is missing of Debian's packages, and the others in `tools`, where any user can run them.
pub(super) fn install(chosen: &[&Toolchain], tools: &Path) -> Result<()> {
    crate::debian::install(chosen.iter().flat_map(|it| it.from_debian.split_whitespace()))?;

    let packages: Vec<&str> =
        chosen.iter().map(|it| it.from_conda_forge).filter(|it| !it.is_empty()).collect();
    if !packages.is_empty() && !tools.join("conda").exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
        finish(create.arg(tools.join("conda")).args(packages))?;
    }
    if chosen.iter().any(|it| it.name == "playwright") && !tools.join("playwright").exists() {
        std::fs::create_dir(tools.join("playwright"))?;
        let mut pack = Command::new("npm");
        finish(
            pack.args(["pack", "--silent", "playwright-core"])
                .current_dir(tools.join("playwright")),
        )?;
    }
    if chosen.iter().any(|it| it.name == "cargo") && !tools.join("rust").exists() {
        let sysroot = crate::output(crate::command("rustc").args(["--print", "sysroot"]))?;
        std::fs::create_dir(tools.join("rust"))?;
        let parts = ["bin", "lib"].map(|part| Path::new(sysroot.trim()).join(part));
        finish(Command::new("cp").arg("-r").args(parts).arg(tools.join("rust")))?;
    }
    Ok(())
}
