//! What a command may do at each path.
//!
//! The mounts, the Landlock rules and the denial reports are all derived from this one map, so they
//! agree with each other.

use super::rule::Rule;
use crate::linux::bytes::path;
use crate::linux::bytes::path_map::PathMap;

/// What a command may do at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// It can be neither read nor written.
    Hidden,
    /// It can be read, and this rule keeps it from being written.
    ReadOnly(Rule),
    /// It can be read and written.
    Writable,
    /// It can be written, but the writes go to tollrun's state and not to the host's files.
    Cache,
    /// It belongs to the sandbox, and nothing of the host's is there.
    Private,
}

impl Zone {
    /// The zone of a path that no rule names.
    pub const DEFAULT: Self = Self::ReadOnly(Rule::AllowWrite);

    /// The rule that forbids writing here, if one does.
    pub fn rule_against_writing(self) -> Option<Rule> {
        match self {
            Self::Hidden => Some(Rule::DenyRead),
            Self::ReadOnly(rule) => Some(rule),
            Self::Writable | Self::Cache | Self::Private => None,
        }
    }
}

/// The zone of every path, and the restrictions that a zone cannot express.
#[derive(Debug, Default)]
pub struct Zones {
    /// Each path whose zone differs from its parent's.
    pub boundaries: PathMap<Zone>,
    /// Writable directories and links on the way to something restricted. They must not be renamed
    /// or removed, because another file could then take the restricted one's place.
    pub pinned: PathMap<Rule>,
    /// Links that a rule goes through, and that lie where the host's files cannot be seen. The
    /// sandbox makes a copy of each.
    pub links: PathMap<()>,
    /// The paths at and below which the host's sockets may be used.
    pub sockets: PathMap<()>,
    /// Paths in writable directories that must not be created. No mount or Landlock rule can say so.
    pub absent: PathMap<Rule>,
    /// Whether the host serves all that is hidden, through FUSE.
    pub has_served_masks: bool,
}

impl Zones {
    /// The zone of `path`.
    pub fn at(&self, path: &[u8]) -> Zone {
        self.boundaries.nearest(path).unwrap_or(Zone::DEFAULT)
    }

    /// The zone of the directory that holds `path`.
    pub fn of_parent(&self, path: &[u8]) -> Zone {
        path::parent(path).map_or(Zone::DEFAULT, |parent| self.at(parent))
    }

    /// Whether `path` is hidden, and nothing below it was made readable again.
    pub fn is_wholly_hidden(&self, path: &[u8]) -> bool {
        self.at(path) == Zone::Hidden
            && self.boundaries.below(path).next().is_none()
            && self.links.get(path).is_none()
            && self.links.below(path).next().is_none()
    }

    /// The rule against writing `path`, if it is or lies in a path that must not be created.
    pub(crate) fn rule_against_creating(&self, path: &[u8]) -> Option<Rule> {
        self.absent.nearest(path)
    }

    /// The rule against removing, renaming or replacing this very name.
    pub(crate) fn rule_against_moving(&self, path: &[u8]) -> Option<Rule> {
        (self.at(path).rule_against_writing())
            .or_else(|| self.pinned.get(path))
            .or_else(|| self.of_parent(path).rule_against_writing())
    }

    pub(crate) fn may_connect(&self, socket: &[u8]) -> bool {
        self.sockets.nearest(socket).is_some() && self.at(socket) != Zone::Hidden
    }
}
