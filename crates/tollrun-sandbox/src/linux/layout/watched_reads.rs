//! Finds the runs whose reads must be watched, though the host could serve their masks.

use tollrun_init::Zone;
use tollrun_spawn::Launch;

use super::caches::Caches;
use super::variables::{Variables, path_in};
use super::words;
use super::zones::ZoneMap;

pub(super) fn needs_watched_reads(
    launch: &Launch,
    caches: &Caches,
    variables: &Variables,
    zones: &ZoneMap,
) -> bool {
    hides_a_file_in_a_writable_directory(zones)
        || names_all_of_tmp(launch)
        || needs_mambas_list(launch, caches, variables, zones)
}

/// When the user saves such a file, as `.env`, a server that reloads it could open it before its mask is back.
fn hides_a_file_in_a_writable_directory(zones: &ZoneMap) -> bool {
    let mut hidden = zones.boundaries().filter(|&(_, zone)| zone == Zone::Hidden);
    hidden.any(|(path, _)| zones.of_parent(path) == Zone::Writable && path.is_file())
}

/// After `cd /tmp`, neither the text nor the output has the whole path of a file that only the host has there.
fn names_all_of_tmp(launch: &Launch) -> bool {
    words::of(launch.request().command()).any(|word| matches!(word, "/tmp" | "/tmp/"))
}

/// mamba fails unless it can read a list in `~/.conda`. Where it cannot make one, init has to give it an empty one, and
/// so must watch its reads.
fn needs_mambas_list(
    launch: &Launch,
    caches: &Caches,
    variables: &Variables,
    zones: &ZoneMap,
) -> bool {
    let may_run =
        caches.has_conda || words::of(launch.request().command()).any(|it| it.ends_with("mamba"));
    let home = path_in(variables, "HOME").filter(|_| may_run).and_then(|it| it.canonicalize().ok());
    let list = home.map(|home| home.join(".conda/environments.txt"));
    list.is_some_and(|list| zones.at(&list) == Zone::DEFAULT && !list.exists())
}
