//! Plans the overlays on a run's caches, which are either new or an earlier run's.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollrun_init::Action;

use super::paths::c_path;
use crate::linux::state::overlays::{MountedOverlays, OverlayKeeper};
use crate::linux::state::slot::Slot;

#[derive(Default)]
pub(super) struct Overlays {
    /// What mounts them.
    pub(super) actions: Vec<Action>,
    /// For each directory that an overlay stands in for, where that overlay shows it. A directory that is
    /// to be the host's own, although an overlay stands in for the home around it, is its own source.
    pub(super) sources: BTreeMap<PathBuf, PathBuf>,
    /// The home directory, if an overlay stands in for it.
    pub(super) home: Option<PathBuf>,
    /// This must be held for as long as the run has them mounted.
    pub(super) slot: Option<Slot>,
    /// This is `None` if they are of no use to a later run.
    pub(super) reusable: Option<ReusableOverlays>,
}

/// Overlays that the next run could take over.
pub(crate) enum ReusableOverlays {
    /// This run is to mount them, from these directories.
    New(Vec<PathBuf>),
    /// It has taken them over itself.
    Mounted(MountedOverlays),
}

impl ReusableOverlays {
    /// Gives what the keeper is to hold once the run has started. If they are new, `init` has to leave the namespace
    /// in which it has mounted them, so this adds that step to its `actions`.
    pub(crate) fn prepare_to_keep(
        self,
        keeper: &Arc<OverlayKeeper>,
        init: i32,
        actions: &mut Vec<Action>,
    ) -> Option<MountedOverlays> {
        match self {
            Self::Mounted(mounted) => Some(mounted),
            Self::New(directories) => keeper.adopt(init, directories).inspect(|_| {
                let mounts = actions.iter().take_while(|it| matches!(it, Action::Overlay { .. }));
                actions.insert(mounts.count(), Action::CopyNamespace);
            }),
        }
    }
}

impl Overlays {
    /// One overlay serves all the `places` in the `home`, if that is given. Those that an `earlier` run has left are
    /// used if they would show the same files as new ones.
    pub(super) fn plan(
        places: &BTreeSet<PathBuf>,
        home: Option<&Path>,
        slot: Slot,
        earlier: Option<MountedOverlays>,
    ) -> io::Result<Self> {
        let mut overlays = Self::default();
        let (mut lowers, mut directories) = (Vec::<&Path>::new(), Vec::new());
        for place in places {
            let nth = lowers.iter().position(|it| place.starts_with(it)).unwrap_or(lowers.len());
            if nth == lowers.len() {
                let lower = home.filter(|home| place.starts_with(home)).unwrap_or(place);
                directories.extend([lower.to_owned(), slot.upper(lower)?, slot.work(nth)]);
                lowers.push(lower);
            }
            slot.upper(place)?;
            directories.push(place.clone());
            overlays.show(place, lowers[nth], slot.mount_point(nth));
        }

        let others: Vec<Vec<PathBuf>> = lowers.iter().map(|lower| slot.below(lower)).collect();
        let has_no_other_layers = others.iter().all(Vec::is_empty);
        let earlier = earlier
            .filter(|it| has_no_other_layers && !slot.has_merged && it.are_made_of(&directories));
        for (nth, (lower, others)) in lowers.into_iter().zip(others).enumerate() {
            let target = c_path(slot.mount_point(nth));
            overlays.actions.push(if earlier.is_some() {
                Action::ReuseOverlay { target }
            } else {
                slot.prepare_to_mount(nth)?;
                let lowers = others.into_iter().chain([lower.to_owned()]).map(c_path).collect();
                let (upper, work) = (c_path(slot.upper(lower)?), c_path(slot.work(nth)));
                Action::Overlay { lowers, upper, work, target }
            });
        }
        let reusable =
            earlier.map_or(ReusableOverlays::New(directories), ReusableOverlays::Mounted);
        Ok(Self { slot: Some(slot), reusable: has_no_other_layers.then_some(reusable), ..overlays })
    }

    /// Has the command find the cache at `place` in the overlay on `lower`, which is mounted at `root`.
    fn show(&mut self, place: &Path, lower: &Path, root: PathBuf) {
        let within = place.strip_prefix(lower).unwrap_or(place);
        self.sources.insert(place.to_owned(), root.iter().chain(within).collect());
        if !place.exists() {
            // A mount needs a target, and only the overlay's view of the home has one.
            self.sources.insert(lower.to_owned(), root);
            self.home = Some(lower.to_owned());
        }
    }
}
