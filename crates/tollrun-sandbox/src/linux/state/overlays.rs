//! Keeps the overlays on a run's package caches mounted for a moment, so that the next run can take them over.
//!
//! To mount and unmount them takes a fifth of a short run's time. They stay in a mount namespace that only a descriptor
//! keeps alive, and they hold no [slot](super::slot). The next run takes a slot as usual, and uses them only if it would
//! mount the very same directories. Any other run that has had the slot meanwhile has replaced its work directories.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use crate::linux::files::open_namespace;
use crate::linux::locking::lock;

/// A run that starts later than this after the mount gets new overlays.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// A directory's device and inode, or `None` if it is missing. No other can get these while an overlay holds it.
type Identity = Option<(u64, u64)>;

/// Overlays that outlast the run which has mounted them. Dropping this unmounts them, unless a run is using them.
pub(crate) struct MountedOverlays {
    pub(crate) namespace: OwnedFd,
    /// Their layers, their work directories, and the host's caches in them.
    directories: Vec<PathBuf>,
    identities: Vec<Identity>,
    expires: Instant,
}

/// Holds an environment's overlays between its runs.
#[derive(Default)]
pub(crate) struct OverlayKeeper(Mutex<Keeping>);

#[derive(Default)]
struct Keeping {
    kept: Option<MountedOverlays>,
    /// When the last ones that were adopted expire.
    busy_until: Option<Instant>,
}

impl MountedOverlays {
    /// Whether they are made of these directories, and none of those has been replaced.
    pub(crate) fn are_made_of(&self, directories: &[PathBuf]) -> bool {
        self.directories == directories && self.identities == identities_of(directories)
    }
}

impl OverlayKeeper {
    /// Holds on to the mount namespace in which this init is about to mount overlays that are made of `directories`.
    ///
    /// It gives `None` if the last ones were given up before their time. Other runs are then likely to go on using the
    /// slot, and to keep overlays in vain costs time, and has the kernel warn when the next is mounted.
    pub(crate) fn adopt(
        self: &Arc<Self>,
        init: i32,
        directories: Vec<PathBuf>,
    ) -> Option<MountedOverlays> {
        let (now, mut keeping) = (Instant::now(), lock(&self.0));
        if keeping.busy_until.is_some_and(|it| now < it) {
            return None;
        }
        let expires = *keeping.busy_until.insert(now + KEPT_FOR);
        drop(keeping);
        let namespace = open_namespace(init, "mnt").ok()?;
        let keeper = Arc::downgrade(self);
        tokio::spawn(async move {
            sleep_until(expires).await;
            let overlays =
                lock(&keeper.upgrade()?.0).kept.take_if(|kept| kept.expires <= expires)?;
            // To unmount can wait for the disk.
            spawn_blocking(move || drop(overlays)).await.ok()
        });
        let identities = identities_of(&directories);
        Some(MountedOverlays { namespace, directories, identities, expires })
    }

    /// Call this once a run has started with them. It blocks.
    pub(crate) fn keep(&self, overlays: MountedOverlays) {
        if Instant::now() >= overlays.expires {
            return;
        }
        // The executor takes this lock too, and must not wait while those are unmounted.
        let left_over = lock(&self.0).kept.replace(overlays);
        drop(left_over);
    }

    /// It blocks.
    pub(crate) fn take(&self) -> Option<MountedOverlays> {
        let kept = lock(&self.0).kept.take();
        // A runtime that was idle has not removed them yet.
        kept.filter(|kept| Instant::now() < kept.expires)
    }
}

fn identities_of(directories: &[PathBuf]) -> Vec<Identity> {
    directories.iter().map(|it| it.metadata().ok().map(|it| (it.dev(), it.ino()))).collect()
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn adopt(keeper: &Arc<OverlayKeeper>) -> Option<MountedOverlays> {
        keeper.adopt(rustix::process::getpid().as_raw_pid(), Vec::new())
    }

    #[tokio::test(start_paused = true)]
    async fn overlays_are_let_go_after_their_time_although_no_run_comes() {
        let keeper = Arc::default();
        let overlays = adopt(&keeper).unwrap();
        keeper.keep(overlays);
        sleep(KEPT_FOR / 2).await;
        keeper.keep(keeper.take().unwrap());
        sleep(KEPT_FOR).await;
        assert!(lock(&keeper.0).kept.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn overlays_that_expire_while_a_run_starts_are_not_kept() {
        let keeper = Arc::default();
        let overlays = adopt(&keeper).unwrap();
        sleep(KEPT_FOR * 2).await;
        keeper.keep(overlays);
        assert!(lock(&keeper.0).kept.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn after_overlays_are_given_up_early_none_are_adopted_for_the_rest_of_their_time() {
        let keeper = Arc::default();
        drop(adopt(&keeper).unwrap());
        assert!(adopt(&keeper).is_none());
        sleep(KEPT_FOR).await;
        assert!(adopt(&keeper).is_some());
    }
}
