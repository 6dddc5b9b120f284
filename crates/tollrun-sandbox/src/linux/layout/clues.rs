//! Tells init what to look out for, so that a failure can be given its true cause.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tollrun_init::Clues;
use tollrun_spawn::Launch;

use super::paths::c_path;
use super::words;
use crate::linux::network::RunNetwork;

const MAX_TEMPORARY_FILES: usize = 16;

/// `origin` is the user's own workspace, without links.
pub(super) fn gather(launch: &Launch, origin: &Path, network: &RunNetwork) -> Clues {
    let named: BTreeSet<PathBuf> = words::temporary_files(words::of(launch.request().command()))
        .take(MAX_TEMPORARY_FILES)
        .collect();
    Clues {
        ways_out: network.ways_out(launch.policy().network()).collect(),
        temporary_files: named.iter().map(c_path).collect(),
        work_tree: launch.checkout().map(|_| c_path(origin)),
    }
}
