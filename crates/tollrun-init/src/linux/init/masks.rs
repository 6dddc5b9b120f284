//! Puts a mask back when the host has replaced the hidden file under it.
//!
//! The kernel unmounts a mask when its mount point is removed or renamed over, and moves it along when that is renamed.
//! Editors save files in both ways. If reads are not watched, nothing else would keep the command from the new file.

use core::cell::Cell;
use core::ffi::CStr;
use core::time::Duration;
use core::{iter, mem};

use syscalls::Errno;

use super::setup;
use crate::linux::bytes::path;
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::parent::locate_parent;
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::masked_read::{CLOSED_DIRECTORY, CLOSED_FILE};
use crate::linux::shared::plan::Action;

/// Where the kernel cannot be relied on to say that a hidden path has changed, the time counts.
const PERIOD: Duration = Duration::from_millis(100);
/// Each directory takes a descriptor.
const MAX_DIRECTORIES: usize = 64;
/// The kernel's usual signal for a change in a directory, `SIGIO`, is taken by the home's overlay.
const SIGNAL: i32 = libc::SIGURG;

pub(super) struct MaskKeeper<'a> {
    actions: &'a [Action],
    /// The root of the masks' file system.
    masks: Fd,
    /// It polls with `POLLPRI` once after each change to the sandbox's mounts.
    pub(super) mount_table: Fd,
    /// One comes when a name changes in a directory above a hidden path.
    pub(super) signals: Fd,
    /// It is cleared once a mask was lost, since a directory that signals may have been replaced too.
    do_all_directories_signal: Cell<bool>,
    pub(super) timer: Fd,
}

impl<'a> MaskKeeper<'a> {
    pub(super) fn new(actions: &'a [Action], masks: Fd, host_root: RawFd) -> sys::Result<Self> {
        let keeper = Self {
            actions,
            masks,
            mount_table: sys::open(c"self/mountinfo", libc::O_RDONLY)?,
            signals: Fd::from_result(sys::signalfd(1 << (SIGNAL - 1))?),
            do_all_directories_signal: Cell::new(ask_for_signals(actions, host_root)),
            timer: Fd::from_result(sys::make_timer()?),
        };
        // The host may have replaced a file just now.
        keeper.put_back();
        Ok(keeper)
    }

    pub(super) fn on_signal(&self) {
        sys::drain_signals(&self.signals);
        self.put_back();
    }

    pub(super) fn put_back(&self) {
        for (name, target) in
            masks_in(self.actions).filter(|(_, it)| is_a_mount_point(it) != Some(true))
        {
            // A directory may have taken a file's place, or the reverse. After an error, or if the path is gone, the
            // timer brings another try.
            let [file, directory] = [CLOSED_FILE, CLOSED_DIRECTORY].map(text::decimal);
            let _ = [name, file.as_c_str(), directory.as_c_str()]
                .into_iter()
                .find(|name| setup::mask(&self.masks, name, target).is_ok());
            self.do_all_directories_signal.set(false);
        }
        let wait = if self.do_all_directories_signal.get() { Duration::ZERO } else { PERIOD };
        let _ = sys::set_timer(self.timer.raw(), wait, Duration::ZERO);
    }
}

fn is_a_mount_point(target: &CStr) -> Option<bool> {
    let (directory, name) = locate_parent(target.to_bytes()).ok()?;
    let found = sys::locate_within_a_mount(directory.raw(), name.as_c_str()).map(Fd::from_result);
    Some(matches!(found, Err(Errno::EXDEV)))
}

/// Each mask's name, and the path that it hides.
fn masks_in(actions: &[Action]) -> impl Iterator<Item = (&CStr, &CStr)> {
    actions.iter().filter_map(|action| match action {
        Action::Mask { name, target } => Some((name.as_c_str(), target.as_c_str())),
        _ => None,
    })
}

/// It gives false unless each directory above a hidden path will signal its changes.
fn ask_for_signals(actions: &[Action], host_root: RawFd) -> bool {
    let ask = |directory: &[u8]| {
        let relative: Text = Text::join(&[b".", directory]).ok_or(Errno::ENAMETOOLONG)?;
        let opened =
            Fd::from_result(sys::open_in(host_root, relative.as_c_str(), libc::O_DIRECTORY, 0)?);
        sys::choose_the_signal(opened.raw(), SIGNAL)?;
        sys::signal_on_changes(opened.raw())?;
        // It signals for as long as it is open, which is until init exits.
        mem::forget(opened);
        Ok(())
    };
    // Neighbours mostly follow each other. To ask twice for one directory does no harm.
    let mut last: &[u8] = b"";
    let mut directories = masks_in(actions).flat_map(|(_, target)| {
        let previous = mem::replace(&mut last, target.to_bytes());
        let above = iter::successors(path::parent(last), |directory| path::parent(directory));
        above.take_while(move |directory| !path::is_below(previous, directory))
    });
    let mut do_all_signal = true;
    for (_, directory) in (0..MAX_DIRECTORIES).zip(&mut directories) {
        do_all_signal &= match ask(directory) {
            // The user renames nothing in a directory further up that is closed to them, as `/home` can be.
            Err(Errno::EACCES) => {
                !masks_in(actions).any(|(_, it)| path::parent(it.to_bytes()) == Some(directory))
            }
            asked => asked.is_ok(),
        };
    }
    do_all_signal && directories.next().is_none()
}
