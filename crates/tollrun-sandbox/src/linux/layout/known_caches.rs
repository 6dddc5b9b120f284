//! Where tools keep what they download.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::variables::{Variables, path_in};

/// A tool's package cache, as this command's variables place it.
pub(super) struct KnownCache {
    pub(super) place: PathBuf,
    /// The variable that moves it.
    pub(super) variable: Option<&'static str>,
    pub(super) need: Need,
    /// Whether the command is to find it at the top of its home even if the host lacks it.
    pub(super) is_always_there: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Its tools fail unless they can write there.
    Writable,
    /// Its tools can build from a read-only one, and write there only what they download.
    Existing,
    /// It gets an overlay if that is possible, and is otherwise left as it is.
    Optional,
    /// It gets no overlay, and its tools are always sent elsewhere.
    Elsewhere,
}

/// Maven has no variable for its repository, but takes an option from this one.
pub(super) const MAVEN_OPTIONS: &str = "MAVEN_OPTS";

/// Each row has the variable, the usual place in the home directory, and the need. Either of the first two
/// may be empty.
const KNOWN: &[(&str, &str, Need)] = &[
    ("XDG_CACHE_HOME", ".cache", Need::Writable),
    ("npm_config_cache", ".npm", Need::Writable),
    ("PNPM_HOME", ".local/share/pnpm", Need::Writable),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", Need::Writable),
    ("YARN_CACHE_FOLDER", "", Need::Writable),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache", Need::Writable),
    ("CARGO_HOME", ".cargo", Need::Existing),
    ("GOCACHE", "", Need::Writable),
    ("GOPATH", "go/pkg", Need::Existing),
    ("GOMODCACHE", "", Need::Existing),
    ("GRADLE_USER_HOME", ".gradle", Need::Writable),
    (MAVEN_OPTIONS, ".m2", Need::Existing),
    ("NUGET_PACKAGES", ".nuget/packages", Need::Existing),
    ("BUNDLE_USER_HOME", ".bundle", Need::Existing),
    ("PIP_CACHE_DIR", "", Need::Writable),
    ("POETRY_CACHE_DIR", "", Need::Writable),
    ("UV_CACHE_DIR", "", Need::Writable),
    ("UV_TOOL_DIR", ".local/share/uv/tools", Need::Writable),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", Need::Existing),
    ("CONDA_PKGS_DIRS", "", Need::Writable),
    ("NVM_DIR", "", Need::Optional),
    // Chromium keeps its profile and its crash reports there.
    ("CHROME_CONFIG_HOME", ".config", Need::Elsewhere),
];

/// The settings that a tool keeps beside its cache. Where a variable moves the cache, these are linked there.
const SETTINGS: &[(&str, &[&str])] = &[
    ("BUNDLE_USER_HOME", &["config"]),
    ("CARGO_HOME", &["config", "config.toml", "credentials", "credentials.toml"]),
    ("GRADLE_USER_HOME", &["gradle.properties", "init.d", "init.gradle", "init.gradle.kts"]),
];

pub(super) fn settings_moved_by(variable: &str) -> &'static [&'static str] {
    SETTINGS.iter().find(|(it, _)| *it == variable).map_or(&[], |(_, names)| names)
}

/// The list is short, since each costs a mount.
const ALWAYS_THERE: [&str; 3] = [".cache", ".npm", ".cargo"];

pub(super) fn list(variables: &Variables, home: Option<&Path>) -> Vec<KnownCache> {
    let mut caches = Vec::new();
    for &(variable, in_home, need) in KNOWN {
        // Beside its downloads, `GOPATH` may hold the user's own sources.
        let below = if variable == "GOPATH" { "pkg" } else { "" };
        let moved = path_in(variables, variable).map(|path| path.join(below));
        let with_other_data =
            in_home.strip_prefix(".local/share/").zip(path_in(variables, "XDG_DATA_HOME"));
        let usual = with_other_data
            .map(|(name, data)| data.join(name))
            .or_else(|| Some(home?.join(in_home)));
        caches.extend(moved.or(usual.filter(|_| !in_home.is_empty())).map(|place| KnownCache {
            place: place.components().collect(),
            variable: Some(variable).filter(|name| !name.is_empty()),
            need,
            is_always_there: ALWAYS_THERE.contains(&in_home),
        }));
    }
    let programs: Vec<PathBuf> = variables
        .get(OsStr::new("PATH"))
        .into_iter()
        .flat_map(env::split_paths)
        .filter(|it| it.is_absolute())
        .collect();
    caches.extend(version_managers(&programs).map(KnownCache::optional));
    caches.extend(of_conda(&programs, variables, home));
    // A variable or an entry of `PATH` may name any directory.
    caches.retain(|cache| {
        cache.need != Need::Optional || home.is_none_or(|home| !home.starts_with(&cache.place))
    });
    caches
}

impl KnownCache {
    fn optional(place: PathBuf) -> Self {
        Self { place, variable: None, need: Need::Optional, is_always_there: false }
    }
}

/// pyenv, rbenv, asdf and their like put `ROOT/shims` on the path, and write in `ROOT` whenever a package
/// is installed.
fn version_managers(programs: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let roots =
        programs.iter().filter(|entry| entry.ends_with("shims")).filter_map(|it| it.parent());
    roots
        .filter(|root| ["versions", "installs"].iter().any(|name| root.join(name).is_dir()))
        .map(Path::to_owned)
}

/// conda and mamba keep packages and environments where they are installed. They also fail unless they can
/// write `~/.conda`, which no variable moves.
fn of_conda(programs: &[PathBuf], variables: &Variables, home: Option<&Path>) -> Vec<KnownCache> {
    let has_one =
        |entry: &&PathBuf| ["conda", "micromamba"].iter().any(|it| entry.join(it).exists());
    let prefix = programs.iter().find(has_one).and_then(|entry| entry.parent());
    let chosen = path_in(variables, "MAMBA_ROOT_PREFIX");
    let is_in_use = prefix.is_some() || chosen.is_some();
    let installation = prefix.filter(|prefix| prefix.join("conda-meta").is_dir());

    let in_the_home =
        home.into_iter().flat_map(|home| [".conda", ".mamba"].map(|name| home.join(name)));
    let mut caches: Vec<KnownCache> = in_the_home
        .map(|place| KnownCache { is_always_there: is_in_use, ..KnownCache::optional(place) })
        .collect();
    caches.extend(installation.map(|prefix| KnownCache::optional(prefix.to_owned())));
    // A micromamba that stands alone makes its own place.
    let usual = home.filter(|_| is_in_use && installation.is_none()).map(|home| {
        let older = home.join("micromamba");
        if older.exists() { older } else { home.join(".local/share/mamba") }
    });
    caches.extend(chosen.map(Path::to_owned).or(usual).map(|place| KnownCache {
        variable: Some("MAMBA_ROOT_PREFIX"),
        need: Need::Existing,
        ..KnownCache::optional(place)
    }));
    caches
}
