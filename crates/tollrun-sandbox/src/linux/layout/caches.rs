//! Lets commands write to package caches without touching the host's copies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tollrun_init::{Action, Zone};

use super::marks::Mark;
use super::paths::c_path;
use super::rules::Rules;
use super::variables::{Variables, path_in};
use crate::linux::host::CacheMethod;
use crate::linux::state::directories::make_directories;
use crate::linux::state::slot::Slot;

/// A tool's package cache.
struct KnownCache {
    /// The variable that moves it.
    variable: Option<&'static str>,
    /// Its usual place in the home directory.
    in_home: Option<&'static str>,
    need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// Its tools fail unless they can write there.
    Writable,
    /// Its tools can build from a read-only one, and make it if it is missing.
    Existing,
    /// It gets an overlay if that is possible, and is otherwise left as it is.
    Optional,
}

const KNOWN: [KnownCache; 12] = [
    KnownCache { variable: Some("XDG_CACHE_HOME"), in_home: Some(".cache"), need: Need::Writable },
    KnownCache { variable: Some("npm_config_cache"), in_home: Some(".npm"), need: Need::Writable },
    KnownCache { variable: Some("CARGO_HOME"), in_home: Some(".cargo"), need: Need::Existing },
    KnownCache {
        variable: Some("GRADLE_USER_HOME"),
        in_home: Some(".gradle"),
        need: Need::Writable,
    },
    KnownCache { variable: Some("GOCACHE"), in_home: None, need: Need::Writable },
    KnownCache { variable: Some("GOPATH"), in_home: Some("go/pkg"), need: Need::Existing },
    KnownCache { variable: Some("GOMODCACHE"), in_home: None, need: Need::Optional },
    KnownCache { variable: None, in_home: Some(".m2"), need: Need::Optional },
    KnownCache { variable: None, in_home: Some(".bun/install/cache"), need: Need::Optional },
    KnownCache { variable: None, in_home: Some(".local/share/pnpm/store"), need: Need::Optional },
    KnownCache { variable: None, in_home: Some(".yarn/berry"), need: Need::Optional },
    KnownCache { variable: None, in_home: Some(".nuget/packages"), need: Need::Optional },
];

/// The command finds these even if the host lacks them. The list is short, since each costs a mount.
const ALWAYS_THERE: [&str; 3] = [".cache", ".npm", ".cargo"];

#[derive(Default)]
pub(super) struct Caches {
    pub(super) overlays: Vec<Action>,
    /// For each directory that an overlay stands in for, where that overlay shows it.
    pub(super) sources: BTreeMap<PathBuf, PathBuf>,
    /// This must be held until the overlays are unmounted.
    pub(super) slot: Option<Slot>,
}

impl Caches {
    /// Gives each known cache an overlay, or else points its variable at a writable directory.
    /// `cache_directory` is the directory for this workspace's caches.
    pub(super) fn arrange(
        method: CacheMethod,
        cache_directory: &Path,
        rules: &mut Rules,
        variables: &mut Variables,
    ) -> io::Result<Self> {
        let home = path_in(variables, "HOME").and_then(|home| home.canonicalize().ok());
        let overlaid_home = home.as_deref().filter(|home| {
            method == CacheMethod::HomeOverlay
                && home.parent().is_some()
                && can_overlay(home, rules)
        });
        // To add a missing cache, the overlay stands in for the whole home. That puts a workspace
        // in there on another device than its parent, so it is worth it only for `~/.cache`.
        let holds_a_writable_path =
            |home: &Path| rules.marks.with(Mark::AllowWrite).any(|it| it.starts_with(home));
        let home_for_missing_caches = overlaid_home
            .filter(|home| !holds_a_writable_path(home) || !home.join(".cache").exists());
        if home_for_missing_caches.is_some_and(holds_a_writable_path) {
            variables.entry("GIT_DISCOVERY_ACROSS_FILESYSTEM".into()).or_insert("1".into());
        }
        let mut overlaid = BTreeSet::new();
        for KnownCache { variable, in_home, need } in KNOWN {
            let Some(written) = place(variable, in_home, variables, home.as_deref()) else {
                continue;
            };
            let real = written.exists().then(|| written.canonicalize().ok()).flatten();
            if real.is_some() {
                rules.reveal(&written);
            }
            let place = real.as_ref().unwrap_or(&written);
            let zone = rules.marks.zone(place);
            let takes_an_overlay = match &real {
                Some(real) => method != CacheMethod::Variables && can_overlay(real, rules),
                None => {
                    in_home.is_some_and(|name| ALWAYS_THERE.contains(&name))
                        && place.parent() == home_for_missing_caches
                        && !place.is_symlink()
                }
            };
            if takes_an_overlay && zone == Zone::DEFAULT {
                rules.marks.add(place, Mark::Cache);
                overlaid.insert(place.clone());
            } else if let Some(variable) = variable
                && (zone == Zone::DEFAULT || zone == Zone::Hidden)
                && (need == Need::Writable || need == Need::Existing && real.is_none())
            {
                let directory = substitute(cache_directory, overlaid.first(), rules)?;
                variables.insert(variable.into(), directory.join(variable).into());
            }
        }
        if overlaid.is_empty() {
            return Ok(Self::default());
        }
        Self::overlay(&overlaid, overlaid_home, Slot::take(cache_directory)?)
    }

    fn overlay(places: &BTreeSet<PathBuf>, home: Option<&Path>, slot: Slot) -> io::Result<Self> {
        let mut caches = Self::default();
        let mut merged: BTreeMap<&Path, PathBuf> = BTreeMap::new();
        for place in places {
            let covering = merged.keys().copied().find(|lower| place.starts_with(lower));
            let lower = covering.or(home.filter(|home| place.starts_with(home))).unwrap_or(place);
            if covering.is_none() {
                let (work, target) = slot.work_and_mount_point(merged.len())?;
                let lowers = slot.below(lower).into_iter().chain([lower.to_owned()]);
                caches.overlays.push(Action::Overlay {
                    lowers: lowers.map(c_path).collect(),
                    upper: c_path(slot.upper(lower)?),
                    work: c_path(work),
                    target: c_path(&target),
                });
                merged.insert(lower, target);
            }
            slot.upper(place)?;
            let root = &merged[lower];
            let within = place.strip_prefix(lower).unwrap_or(place);
            caches.sources.insert(place.clone(), root.iter().chain(within).collect());
            if !place.exists() {
                // A mount needs a target, and only the overlay's view of the home has one.
                caches.sources.insert(lower.to_owned(), root.clone());
            }
        }
        Ok(Self { slot: Some(slot), ..caches })
    }
}

fn place(
    variable: Option<&str>,
    in_home: Option<&str>,
    variables: &Variables,
    home: Option<&Path>,
) -> Option<PathBuf> {
    // Beside its downloads, `GOPATH` may hold the user's own sources.
    let below = if variable == Some("GOPATH") { "pkg" } else { "" };
    let moved = variable.and_then(|name| path_in(variables, name)).map(|path| path.join(below));
    let usual = || Some(home?.join(in_home?));
    Some(moved.or_else(usual)?.components().collect())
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
    overlaid: Option<&PathBuf>,
    rules: &mut Rules,
) -> io::Result<PathBuf> {
    if let Some(cache) = overlaid.filter(|cache| cache.ends_with(".cache")) {
        return Ok(cache.join("tollrun"));
    }
    let directory = cache_directory.join("own");
    if rules.marks.zone(&directory) == Zone::Hidden {
        make_directories(&directory)?;
        rules.lend(&directory);
    }
    Ok(directory)
}
