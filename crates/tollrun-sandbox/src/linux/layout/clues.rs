//! Tells init what to look out for, so that a failure can be given its true cause.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use tollrun_init::Clues;
use tollrun_request::Command;
use tollrun_spawn::Launch;

use super::paths::c_path;
use super::words;
use crate::linux::network::RunNetwork;

const MAX_TEMPORARY_FILES: usize = 16;

/// `origin` is the user's own workspace, without links.
pub(super) fn gather(launch: &Launch, origin: &Path, network: &RunNetwork) -> Clues {
    Clues {
        ways_out: network.ways_out(launch.policy().network()).collect(),
        temporary_files: temporary_files(launch.request().command()).iter().map(c_path).collect(),
        work_tree: launch.checkout().map(|_| c_path(origin)),
    }
}

/// The words of the command that look like paths in `/tmp`.
fn temporary_files(command: &Command) -> BTreeSet<PathBuf> {
    let paths = words::of(command).filter(|word| word.starts_with("/tmp/")).map(Path::new);
    let plain = paths.filter(|path| !path.components().any(|it| it == Component::ParentDir));
    plain.take(MAX_TEMPORARY_FILES).map(|path| path.components().collect()).collect()
}
