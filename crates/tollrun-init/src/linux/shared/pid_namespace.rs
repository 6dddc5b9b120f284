//! The PID namespace of a session, and what its first process tells the inits of its runs.

use alloc::sync::Arc;
use core::iter;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::set_once::SetOnce;
use crate::linux::kernel::sys::{self, RawFd};

/// How many deaths an init can fall behind. If it misses some, it only lacks their wait statuses.
const DEATHS_KEPT: usize = 1024;

/// A PID namespace that many runs share. None of its descriptors may be below 3.
///
/// Their inits stay outside it, where no command can see or signal them. Orphans therefore go to the
/// namespace's first process, the *reaper*, and not to the init of their run.
#[derive(Clone, Debug)]
pub struct PidNamespace {
    /// The namespace itself.
    pub namespace: RawFd,
    /// A pidfd of the reaper.
    pub reaper: RawFd,
    /// What the reaper reports.
    pub log: Arc<ReaperLog>,
}

/// What a reaper reports.
#[derive(Debug)]
pub struct ReaperLog {
    /// An eventfd, which nobody reads. The reaper adds to it whenever it has something new to report.
    pub(crate) event: RawFd,
    /// Whether the reaper could mount the namespace's `/proc`.
    pub started: SetOnce<sys::Result<()>>,
    /// A ring of the latest deaths. Each has a process id in its high half, and a wait status.
    deaths: [AtomicU64; DEATHS_KEPT],
    count: AtomicUsize,
}

impl ReaperLog {
    /// An empty log. The eventfd must stay open for as long as a process may be started with this.
    pub fn new(event: RawFd) -> Self {
        let deaths = [const { AtomicU64::new(0) }; DEATHS_KEPT];
        Self { event, started: SetOnce::default(), deaths, count: AtomicUsize::new(0) }
    }

    pub(crate) fn announce(&self) {
        // This fails only if the counter is full, which no number of deaths can bring about.
        let _ = sys::write(self.event, &1_u64.to_ne_bytes());
    }

    pub(crate) fn record(&self, pid: i32, status: i32) {
        let death = u64::from(pid.cast_unsigned()) << 32 | u64::from(status.cast_unsigned());
        self.place(self.count()).inspect(|place| place.store(death, SeqCst));
        self.count.fetch_add(1, SeqCst);
    }

    /// How many deaths have been recorded.
    pub(crate) fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    /// The id and the wait status of each death after the first `seen`. It advances `seen`.
    pub(crate) fn since(&self, seen: &mut usize) -> impl Iterator<Item = (i32, i32)> {
        *seen = self.count().saturating_sub(DEATHS_KEPT).max(*seen);
        iter::from_fn(move || {
            let place = self.place(*seen).filter(|_| *seen < self.count())?;
            *seen = seen.wrapping_add(1);
            let [a, b, c, d, status @ ..] = place.load(SeqCst).to_be_bytes();
            Some((i32::from_be_bytes([a, b, c, d]), i32::from_be_bytes(status)))
        })
    }

    fn place(&self, nth: usize) -> Option<&AtomicU64> {
        self.deaths.get(nth % DEATHS_KEPT)
    }
}
