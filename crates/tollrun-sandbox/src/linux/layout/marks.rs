//! What the rules say of each path, and the zone that follows where several say something.

use std::collections::BTreeMap;
use std::path::Path;

use tollrun_init::{Rule, Zone, ancestors};

use super::paths::{bytes_of, path_of};

/// What one rule says of a path and all below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// The sandbox has a directory of its own there.
    Private,
    /// The host's files are brought into a private directory there.
    Reveal,
    AllowWrite,
    /// It is writable, but holds none of the user's files: a package cache, or the landlock tier's
    /// `TMPDIR`.
    Cache,
    DenyWrite,
    /// It has a built-in write protection.
    Protect,
    Unprotect,
    /// The host's sockets there may be connected to.
    Socket,
    /// It is hidden, as credentials are, unless `allow_read` names this very path or one below it.
    HiddenUnlessAllowed,
    AllowRead,
    /// It is tollrun's own state.
    State,
    DenyRead,
}

/// These marks decide about reading. The one on the nearest path wins, and on one path the first.
const ON_READING: [Mark; 4] =
    [Mark::DenyRead, Mark::State, Mark::AllowRead, Mark::HiddenUnlessAllowed];

/// The marks on a set of paths, which are absolute and hold no links. Each mark is a bit.
#[derive(Default)]
pub(super) struct Marks(BTreeMap<Vec<u8>, u16>);

impl Mark {
    fn bit(self) -> u16 {
        1 << self as u16
    }
}

impl Marks {
    pub(super) fn add(&mut self, path: &Path, mark: Mark) {
        *self.0.entry(bytes_of(path).to_vec()).or_default() |= mark.bit();
    }

    /// The paths that have any mark.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(|path| path_of(path))
    }

    /// The paths that have this mark.
    pub(super) fn with(&self, mark: Mark) -> impl Iterator<Item = &Path> {
        let marked = self.0.iter().filter(move |(_, marks)| *marks & mark.bit() != 0);
        marked.map(|(path, _)| path_of(path))
    }

    /// Whether the mark is on `path` or above it.
    pub(super) fn reaches(&self, path: &Path, mark: Mark) -> bool {
        self.at_and_above(path).any(|marks| marks & mark.bit() != 0)
    }

    pub(super) fn zone(&self, path: &Path) -> Zone {
        let (mut all, mut reading) = (0, None);
        for marks in self.at_and_above(path) {
            reading = reading.or(ON_READING.into_iter().find(|mark| marks & mark.bit() != 0));
            all |= marks;
        }
        let has = |mark: Mark| all & mark.bit() != 0;
        match reading {
            Some(Mark::State | Mark::DenyRead) => Zone::Hidden,
            _ if has(Mark::Private) && !has(Mark::Reveal) => Zone::Private,
            Some(Mark::HiddenUnlessAllowed) => Zone::Hidden,
            _ if has(Mark::DenyWrite) => Zone::ReadOnly(Rule::DenyWrite),
            _ if !has(Mark::AllowWrite) && has(Mark::Cache) => Zone::Cache,
            _ if !has(Mark::AllowWrite) => Zone::DEFAULT,
            _ if has(Mark::Protect) && !has(Mark::Unprotect) => Zone::ReadOnly(Rule::Unprotect),
            _ => Zone::Writable,
        }
    }

    /// The marks of the path and of each directory above it, from the nearest.
    fn at_and_above(&self, path: &Path) -> impl Iterator<Item = u16> {
        ancestors(bytes_of(path)).filter_map(|path| self.0.get(path).copied())
    }
}
