//! Keeps the command's view of its home directory current while an overlay stands in for that.
//!
//! An overlay does not notice when the host changes the directory below it. The directories that the home
//! had at the start are mounted from the host's, so only names at the top can go stale. The kernel signals
//! when one of those changes, and init then [refreshes](super::setup::refresh_overlay) the overlay.
//!
//! This uses dnotify, because closing an inotify descriptor takes longer than a whole short run.

use core::ffi::CStr;
use core::time::Duration;

use super::setup::refresh_overlay;
use crate::linux::bytes::text::Text;
use crate::linux::kernel::sys::{self, Blank, Fd, RawFd};

/// No signal comes for a change in a directory that the host has added, so then the time counts.
const PERIOD: Duration = Duration::from_millis(100);

pub(super) struct HomeRefresher<'a> {
    path: &'a CStr,
    /// The host's own directory. It signals for as long as this is open.
    directory: Fd,
    /// Its count of links, which grows with each directory in it.
    links_at_the_start: u64,
    pub(super) signals: Fd,
    pub(super) timer: Fd,
}

impl<'a> HomeRefresher<'a> {
    pub(super) fn new(path: &'a CStr, host_root: RawFd) -> Option<Self> {
        let relative: Text = Text::join(&[b".", path.to_bytes()])?;
        let directory = sys::open_in(host_root, relative.as_c_str(), libc::O_DIRECTORY, 0);
        let directory = Fd::from_result(directory.ok()?);
        let signals = Fd::from_result(sys::signalfd(1 << (libc::SIGIO - 1)).ok()?);
        let timer = Fd::from_result(sys::make_timer().ok()?);
        if sys::signal_on_changes(directory.raw()).is_err() {
            sys::set_timer(timer.raw(), PERIOD, PERIOD).ok()?;
        }
        Some(Self { path, links_at_the_start: links(&directory), directory, signals, timer })
    }

    pub(super) fn on_signal(&self) {
        sys::drain_signals(&self.signals);
        self.refresh();
        // Some file systems give every directory one link.
        let links = links(&self.directory);
        if links != self.links_at_the_start || links == 1 {
            let _ = sys::set_timer(self.timer.raw(), PERIOD, PERIOD);
        }
    }

    pub(super) fn on_timer(&self) {
        let _ = sys::read(self.timer.raw(), &mut [0; 8]);
        self.refresh();
    }

    fn refresh(&self) {
        // If this fails, the view stays as it was, which is no danger.
        let _ = refresh_overlay(self.path);
    }
}

#[allow(clippy::useless_conversion, reason = "the field is narrower on arm64")]
fn links(directory: &Fd) -> u64 {
    let mut stat = libc::stat::blank();
    sys::lstatat(directory.raw(), c"", &mut stat).map_or(1, |_| stat.st_nlink.into())
}
