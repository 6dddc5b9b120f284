//! Makes the map of zones from the marks, and asks it about std's paths.

use std::path::{Path, PathBuf};

use tollrun_init::{PathMap, Rule, Zone, Zones};

use super::marks::{Mark, Marks};
use super::paths::{bytes_of, path_of};

/// The real path of something that a rule names, with the links that led there.
pub(super) struct Reached {
    pub(super) real: PathBuf,
    pub(super) links: Vec<PathBuf>,
}

/// A restricted path that does not exist.
pub(super) struct Absent {
    /// Where it would be. This is `None` if its links lead nowhere.
    pub(super) path: Option<PathBuf>,
    pub(super) links: Vec<PathBuf>,
    pub(super) rule: Rule,
}

/// [`Zones`], with the questions that the host asks of them.
pub(super) struct ZoneMap(Zones);

impl ZoneMap {
    pub(super) fn new(marks: &Marks, reached: &[Reached], absent: &[Absent]) -> Self {
        let zone_of_parent = |path: &Path| path.parent().map_or(Zone::DEFAULT, |it| marks.zone(it));
        let zones = marks.paths().map(|path| (path, marks.zone(path)));
        let boundaries = map_of(zones.filter(|&(path, zone)| zone != zone_of_parent(path)));
        let map = Self(Zones { boundaries, ..Zones::default() });

        let visible = reached.iter().filter(|it| map.at(&it.real) != Zone::Hidden);
        let links = visible.flat_map(|it| &it.links).filter(|link| is_made_by_us(map.at(link)));
        let creatable = absent.iter().filter_map(|it| Some((it.path.as_deref()?, it.rule)));
        Self(Zones {
            pinned: map.paths_to_pin(reached, absent),
            links: map_of(links.map(|link| (link.as_path(), ()))),
            sockets: map_of(marks.with(Mark::Socket).map(|path| (path, ()))),
            absent: map_of(creatable.filter(|(path, _)| map.at(path) == Zone::Writable)),
            ..map.0
        })
    }

    /// Everything that a command could rename on the way to a restricted path.
    fn paths_to_pin(&self, reached: &[Reached], absent: &[Absent]) -> PathMap<Rule> {
        let mut restricted: Vec<(&PathBuf, Rule)> = Vec::new();
        for Reached { real, links } in reached {
            let zone = self.at(real);
            if let Some(rule) = zone.rule_against_writing().filter(|_| zone != Zone::DEFAULT) {
                restricted.extend(links.iter().chain([real]).map(|path| (path, rule)));
            }
        }
        restricted.extend(absent.iter().flat_map(|it| it.links.iter().map(|link| (link, it.rule))));
        let on_the_way = (restricted.into_iter())
            .flat_map(|(path, rule)| path.ancestors().map(move |above| (above, rule)));
        let can_move =
            |path: &Path| self.at(path) == Zone::Writable && self.of_parent(path) == Zone::Writable;
        map_of(on_the_way.filter(|(path, _)| can_move(path)))
    }

    pub(super) fn into_zones(self, has_served_masks: bool) -> Zones {
        Zones { has_served_masks, ..self.0 }
    }

    pub(super) fn at(&self, path: &Path) -> Zone {
        self.0.at(bytes_of(path))
    }

    pub(super) fn of_parent(&self, path: &Path) -> Zone {
        self.0.of_parent(bytes_of(path))
    }

    pub(super) fn is_wholly_hidden(&self, path: &Path) -> bool {
        self.0.is_wholly_hidden(bytes_of(path))
    }

    /// Each path whose zone differs from its parent's. Parents come before their children.
    pub(super) fn boundaries(&self) -> impl Iterator<Item = (&Path, Zone)> {
        self.0.boundaries.entries().map(|(path, zone)| (path_of(path), zone))
    }

    pub(super) fn boundaries_below(&self, path: &Path) -> impl Iterator<Item = (&Path, Zone)> {
        self.0.boundaries.below(bytes_of(path)).map(|(path, zone)| (path_of(path), zone))
    }

    pub(super) fn pinned(&self) -> impl Iterator<Item = &Path> {
        paths_in(&self.0.pinned)
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Path> {
        paths_in(&self.0.links)
    }

    pub(super) fn sockets(&self) -> impl Iterator<Item = &Path> {
        paths_in(&self.0.sockets)
    }

    pub(super) fn is_absent(&self, path: &Path) -> bool {
        self.0.absent.get(bytes_of(path)).is_some()
    }

    pub(super) fn absent(&self) -> impl Iterator<Item = &Path> {
        paths_in(&self.0.absent)
    }
}

/// Whether the full tier shows a file system of its own making in this zone, and not the host's.
pub(super) fn is_made_by_us(zone: Zone) -> bool {
    matches!(zone, Zone::Hidden | Zone::Private)
}

fn map_of<'a, T>(entries: impl Iterator<Item = (&'a Path, T)>) -> PathMap<T> {
    entries.map(|(path, value)| (bytes_of(path).to_vec(), value)).collect()
}

fn paths_in<T: Copy>(map: &PathMap<T>) -> impl Iterator<Item = &Path> {
    map.entries().map(|(path, _)| path_of(path))
}
