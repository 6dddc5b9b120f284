//! Lets commands write to package caches without touching the host's copies.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tollrun_init::Zone;

use super::known_caches::{self, KnownCache, MAVEN_OPTIONS, Need};
use super::marks::Mark;
use super::overlays::Overlays;
use super::rules::Rules;
use super::variables::{Variables, path_in};
use crate::linux::files;
use crate::linux::host::CacheMethod;
use crate::linux::state::directories::make_directories;
use crate::linux::state::overlays::MountedOverlays;
use crate::linux::state::slot::Slot;

/// An overlay stands in only for a home with at most this many directories, since each takes a mount.
const MAX_DIRECTORIES_IN_THE_HOME: usize = 100;

#[derive(Default)]
pub(super) struct Caches {
    pub(super) overlays: Overlays,
    /// Whether conda or mamba is installed.
    pub(super) has_conda: bool,
}

impl Caches {
    /// Gives each known cache an overlay, or else points its variable at a writable directory.
    /// `cache_directory` is the directory for this workspace's caches. `can_download` says whether the
    /// policy allows any host.
    pub(super) fn arrange(
        method: CacheMethod,
        cache_directory: &Path,
        can_download: bool,
        earlier: Option<MountedOverlays>,
        rules: &mut Rules,
        variables: &mut Variables,
    ) -> io::Result<Self> {
        let home = path_in(variables, "HOME").and_then(|home| home.canonicalize().ok());
        let overlaid_home = home.as_deref().filter(|home| {
            method == CacheMethod::HomeOverlay
                && home.parent().is_some()
                && can_overlay(home, rules)
        });
        let known = known_caches::list(variables, home.as_deref());
        let has_conda = known.iter().any(|it| it.is_always_there && it.place.ends_with(".conda"));
        // To add a missing cache, the overlay stands in for the whole home. That puts a workspace in
        // there on another device than its parent, so then it is done only for the caches that tools
        // look for in spite of any variable.
        let holds_a_writable_path =
            |home: &Path| rules.marks.with(Mark::AllowWrite).any(|it| it.starts_with(home));
        let home_for_missing_caches = overlaid_home.filter(|&home| {
            let wanted =
                known.iter().filter(|it| it.is_always_there && it.place.parent() == Some(home));
            let mut missing = wanted.filter(|it| !it.place.exists());
            let cannot_move =
                |it: &KnownCache| it.place.ends_with(".cache") || it.place.ends_with(".conda");
            missing.any(|it| cannot_move(it) || !holds_a_writable_path(home))
        });
        let hosts_directories = home_for_missing_caches.and_then(directories_in);
        let home_for_missing_caches =
            home_for_missing_caches.filter(|_| hosts_directories.is_some());
        if home_for_missing_caches.is_some_and(holds_a_writable_path) {
            variables.entry("GIT_DISCOVERY_ACROSS_FILESYSTEM".into()).or_insert("1".into());
        }
        let mut overlaid = BTreeSet::new();
        for KnownCache { place: written, variable, need, is_always_there } in known {
            let real = written.exists().then(|| written.canonicalize().ok()).flatten();
            if real.is_some() {
                rules.reveal(&written);
            }
            let place = real.as_ref().unwrap_or(&written);
            let zone = rules.marks.zone(place);
            let takes_an_overlay = match &real {
                _ if need == Need::Elsewhere => false,
                Some(real) => method != CacheMethod::Variables && can_overlay(real, rules),
                None => {
                    is_always_there
                        && place.parent() == home_for_missing_caches
                        && !place.is_symlink()
                }
            };
            if takes_an_overlay && zone == Zone::DEFAULT {
                rules.marks.add(place, Mark::Cache);
                overlaid.insert(place.clone());
            } else if let Some(variable) = variable
                && (zone == Zone::DEFAULT || zone == Zone::Hidden)
                && (matches!(need, Need::Writable | Need::Elsewhere)
                    || need == Need::Existing && (real.is_none() || can_download))
            {
                let directory = substitute(cache_directory, &overlaid, rules)?;
                if directory.starts_with(cache_directory) {
                    furnish(
                        &directory.join(variable),
                        &written,
                        known_caches::settings_moved_by(variable),
                    );
                }
                point_to(&directory, variable, variables);
            }
        }
        if overlaid.is_empty() {
            return Ok(Self { has_conda, ..Self::default() });
        }
        let slot = Slot::take(cache_directory)?;
        let mut overlays = Overlays::plan(&overlaid, overlaid_home, slot, earlier)?;
        // An overlay would not show the host's later changes in these.
        for directory in hosts_directories.into_iter().flatten().filter(|_| overlays.home.is_some())
        {
            if matches!(rules.marks.zone(&directory), Zone::ReadOnly(_)) {
                overlays.sources.insert(directory.clone(), directory);
            }
        }
        Ok(Self { overlays, has_conda })
    }
}

/// The directories at the top of the home. It gives `None` if there are too many.
fn directories_in(home: &Path) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(home).ok()?.flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let found: Vec<PathBuf> =
        directories.take(MAX_DIRECTORIES_IN_THE_HOME + 1).map(|it| it.path()).collect();
    (found.len() <= MAX_DIRECTORIES_IN_THE_HOME).then_some(found)
}

/// Makes the directory that stands in for the `original` cache, with links to the user's settings in that.
/// Commands can write there, so no link is followed. If something fails, the tool's own error says what.
fn furnish(directory: &Path, original: &Path, settings: &[&str]) {
    let _ = fs::create_dir(directory);
    for name in settings.iter().filter(|name| original.join(name).exists()) {
        if let Ok((parent, name)) = files::open_parent(&directory.join(name)) {
            let _ = rustix::fs::symlinkat(original.join(name), parent, name);
        }
    }
}

fn point_to(directory: &Path, variable: &str, variables: &mut Variables) {
    if variable == "MAMBA_ROOT_PREFIX" {
        // mamba would otherwise insist on `~/.mamba/pkgs` too.
        variables
            .entry("CONDA_PKGS_DIRS".into())
            .or_insert_with(|| directory.join(variable).join("pkgs").into());
    }
    if variable != MAVEN_OPTIONS {
        variables.insert(variable.into(), directory.join(variable).into());
    } else if let Some(path) = directory.to_str().filter(|it| !it.contains(char::is_whitespace)) {
        // The user's own options come last, so that they win.
        let mut options = OsString::from(format!("-Dmaven.repo.local={path}/maven"));
        variables.get(OsStr::new(variable)).inspect(|own| options.extend([OsStr::new(" "), own]));
        variables.insert(variable.into(), options);
    }
}

/// It must be the user's own. An overlay cannot copy up another user's files, since the namespace has no id for their owner.
fn can_overlay(directory: &Path, rules: &Rules) -> bool {
    let user = rustix::process::geteuid();
    let is_ours = |owner: u32| user.is_root() || owner == user.as_raw();
    rules.marks.zone(directory) == Zone::DEFAULT
        && directory.metadata().is_ok_and(|metadata| metadata.is_dir() && is_ours(metadata.uid()))
}

/// A writable directory for the caches that cannot stay in their place.
fn substitute(
    cache_directory: &Path,
    overlaid: &BTreeSet<PathBuf>,
    rules: &mut Rules,
) -> io::Result<PathBuf> {
    if let Some(cache) = overlaid.iter().find(|cache| cache.ends_with(".cache")) {
        return Ok(cache.join("tollrun"));
    }
    let directory = cache_directory.join("own");
    if rules.marks.zone(&directory) == Zone::Hidden {
        make_directories(&directory)?;
        rules.lend(&directory);
    }
    Ok(directory)
}
