//! What the host needs of a layout to answer init's questions while the command runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tollrun_init::{Rule, Zone};

use super::marks::Mark;
use super::rules::Rules;
use super::zones::ZoneMap;

#[derive(Default)]
pub(crate) struct Guarded {
    /// The git directories whose configuration is protected.
    pub(crate) git_directories: BTreeSet<PathBuf>,
    /// The paths at and below which the policy lifts the built-in protections.
    unprotected: Vec<PathBuf>,
}

impl Guarded {
    pub(super) fn new(rules: &Rules, zones: &ZoneMap) -> Self {
        let is_protected =
            |it: &&PathBuf| zones.at(&it.join("config")) == Zone::ReadOnly(Rule::Unprotect);
        let lifted = rules.marks.with(Mark::Unprotect).map(Path::to_owned);
        Self {
            git_directories: rules.git_directories.iter().filter(is_protected).cloned().collect(),
            unprotected: lifted.chain(rules.unprotected.iter().cloned()).collect(),
        }
    }

    pub(crate) fn is_unprotected(&self, path: &Path) -> bool {
        self.unprotected.iter().any(|lifted| path.starts_with(lifted))
    }
}
