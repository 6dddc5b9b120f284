//! What a command may do at each path. The mounts, the Landlock rules and the denial reports are
//! all derived from this one map, so that they agree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tollrun_policy::PathRule;

use super::path_map::PathMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    Hidden,
    /// With the rule that makes it so.
    ReadOnly(PathRule),
    Writable,
    /// Writable, and the writes stay in tollrun's state.
    Cache,
    /// The run's own: nothing of the host's is there.
    Private,
}

/// Where no rule applies.
pub(crate) const OUTSIDE: Zone = Zone::ReadOnly(PathRule::AllowWrite);

/// What a rule says of a path and all below it. Of the last four, which decide reading, the
/// one on the nearest path wins, and on one path the later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Private,
    /// Brings the host's files into a private directory.
    Reveal,
    AllowWrite,
    Cache,
    DenyWrite,
    Protect,
    Unprotect,
    /// The host's sockets there may be connected to.
    Socket,
    Credential,
    AllowRead,
    /// tollrun's own state.
    State,
    DenyRead,
}

/// The marks on a set of paths, which are absolute and hold no links.
#[derive(Default)]
pub(crate) struct Marks(PathMap<u16>);

impl Mark {
    fn bit(self) -> u16 {
        1 << self as u16
    }
}

impl Marks {
    pub(crate) fn add(&mut self, path: &Path, mark: Mark) {
        self.0.insert(path, self.0.get(path).unwrap_or(&0) | mark.bit());
    }

    pub(crate) fn with(&self, mark: Mark) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(move |(_, marks)| *marks & mark.bit() != 0).map(|(path, _)| path)
    }

    /// Whether the mark is on `path` or above it.
    pub(crate) fn reaches(&self, path: &Path, mark: Mark) -> bool {
        self.0.above(path).any(|marks| marks & mark.bit() != 0)
    }

    pub(crate) fn zone(&self, path: &Path) -> Zone {
        let (mut all, mut reading) = (0, None);
        for marks in self.0.above(path) {
            let deciders = [Mark::DenyRead, Mark::State, Mark::AllowRead, Mark::Credential];
            reading = reading.or(deciders.into_iter().find(|mark| marks & mark.bit() != 0));
            all |= marks;
        }
        let has = |mark: Mark| all & mark.bit() != 0;
        match reading {
            Some(Mark::State | Mark::DenyRead) => Zone::Hidden,
            _ if has(Mark::Private) && !has(Mark::Reveal) => Zone::Private,
            Some(Mark::Credential) => Zone::Hidden,
            _ if has(Mark::DenyWrite) => Zone::ReadOnly(PathRule::DenyWrite),
            _ if !has(Mark::AllowWrite) && has(Mark::Cache) => Zone::Cache,
            _ if !has(Mark::AllowWrite) => OUTSIDE,
            _ if has(Mark::Protect) && !has(Mark::Unprotect) => Zone::ReadOnly(PathRule::Unprotect),
            _ => Zone::Writable,
        }
    }
}

/// A restricted path that does not exist.
pub(crate) struct Absent {
    /// Where it would be. `None` if its links lead nowhere.
    pub(crate) path: Option<PathBuf>,
    pub(crate) links: Vec<PathBuf>,
    pub(crate) rule: PathRule,
}

/// Init reads this too, so its queries do not allocate.
#[derive(Default)]
pub(crate) struct Zones {
    /// Each path whose zone is not its parent's.
    boundaries: PathMap<Zone>,
    /// Writable directories and links that lead to something restricted, and so must not move.
    pins: PathMap<PathRule>,
    /// Links that a rule goes through, in places where the host's own cannot be seen.
    links: BTreeSet<PathBuf>,
    sockets: PathMap<()>,
    /// Paths in writable directories that must not be created. No mount or Landlock rule can say so.
    absent: PathMap<PathRule>,
}

impl Zones {
    /// `routes` has each rule's real path, with the links that led there.
    pub(crate) fn new(
        marks: &Marks,
        routes: &[(PathBuf, Vec<PathBuf>)],
        absent: &[Absent],
    ) -> Self {
        let mut zones = Self::default();
        for (path, _) in marks.0.iter() {
            let zone = marks.zone(path);
            if zone != zones.at(path) {
                zones.boundaries.insert(path, zone);
            }
        }
        marks.with(Mark::Socket).for_each(|path| zones.sockets.insert(path, ()));
        for (real, links) in routes {
            let zone = zones.at(real);
            if let Some(rule) = zone.rule_against_writing().filter(|_| zone != OUTSIDE) {
                links.iter().chain([real]).for_each(|path| zones.pin_the_way_to(path, rule));
            }
            if zone != Zone::Hidden {
                let unseen = links.iter().filter(|link| zones.at(link).is_scaffolding());
                let unseen: Vec<PathBuf> = unseen.cloned().collect();
                zones.links.extend(unseen);
            }
        }
        for Absent { path, links, rule } in absent {
            links.iter().for_each(|link| zones.pin_the_way_to(link, *rule));
            if let Some(path) = path.as_ref().filter(|path| zones.at(path) == Zone::Writable) {
                zones.absent.insert(path, *rule);
            }
        }
        zones
    }

    fn pin_the_way_to(&mut self, path: &Path, rule: PathRule) {
        for step in path.ancestors() {
            if self.can_move(step) {
                self.pins.insert(step, rule);
            }
        }
    }

    /// The paths that must not be created.
    pub(crate) fn absent(&self) -> impl Iterator<Item = &Path> {
        self.absent.iter().map(|(path, _)| path)
    }

    /// Those of them that lie below `path`.
    pub(crate) fn absent_below(&self, path: &Path) -> impl Iterator<Item = (&Path, PathRule)> {
        self.absent.below(path).map(|(path, rule)| (path, *rule))
    }

    /// The rule against writing `path`, if it is one of them or lies in one.
    pub(crate) fn rule_against_creating(&self, path: &Path) -> Option<PathRule> {
        self.absent.above(path).next().copied()
    }

    pub(crate) fn at(&self, path: &Path) -> Zone {
        self.boundaries.above(path).next().copied().unwrap_or(OUTSIDE)
    }

    pub(crate) fn around(&self, path: &Path) -> Zone {
        path.parent().map_or(OUTSIDE, |parent| self.at(parent))
    }

    /// Parents come before their children.
    pub(crate) fn boundaries(&self) -> impl Iterator<Item = (&Path, Zone)> {
        self.boundaries.iter().map(|(path, zone)| (path, *zone))
    }

    pub(crate) fn boundaries_below(&self, path: &Path) -> impl Iterator<Item = (&Path, Zone)> {
        self.boundaries.below(path).map(|(path, zone)| (path, *zone))
    }

    pub(crate) fn pins(&self) -> impl Iterator<Item = &Path> {
        self.pins.iter().map(|(path, _)| path)
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Path> {
        self.links.iter().map(PathBuf::as_path)
    }

    /// The paths at and below which the host's sockets may be used.
    pub(crate) fn sockets(&self) -> impl Iterator<Item = &Path> {
        self.sockets.iter().map(|(path, ())| path)
    }

    pub(crate) fn may_connect(&self, socket: &Path) -> bool {
        self.sockets.above(socket).next().is_some() && self.at(socket) != Zone::Hidden
    }

    /// Whether it is hidden, and on the way to nothing that was reopened.
    pub(crate) fn is_dead_end(&self, path: &Path) -> bool {
        self.at(path) == Zone::Hidden
            && self.boundaries_below(path).next().is_none()
            && !self.links().any(|link| link.starts_with(path))
    }

    /// The rule against removing, renaming or replacing this very name.
    pub(crate) fn rule_against_moving(&self, path: &Path) -> Option<PathRule> {
        (self.at(path).rule_against_writing())
            .or_else(|| self.pins.get(path).copied())
            .or_else(|| self.around(path).rule_against_writing())
    }

    fn can_move(&self, path: &Path) -> bool {
        self.at(path) == Zone::Writable && self.around(path) == Zone::Writable
    }
}

impl Zone {
    pub(crate) fn rule_against_writing(self) -> Option<PathRule> {
        match self {
            Self::Hidden => Some(PathRule::DenyRead),
            Self::ReadOnly(rule) => Some(rule),
            Self::Writable | Self::Cache | Self::Private => None,
        }
    }

    /// Whether the full tier shows a file system of its own making there.
    pub(crate) fn is_scaffolding(self) -> bool {
        matches!(self, Self::Hidden | Self::Private)
    }
}
