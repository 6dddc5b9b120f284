//! Keeps protected paths that did not exist at the start from coming to exist.
//!
//! A mount needs a target, so the kernel cannot refuse their creation. The watcher does, but a
//! command can get past it by changing a path after it was read. So init also looks at these paths,
//! and renames what it finds to a harmless name. The host later moves that out of the workspace.
//!
//! The user may create such a file during the run too, and that one must stay. The file does not
//! tell who made it, but the time does: the command can only have made it if one of its calls that
//! create a name was under way since the last look.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use syscalls::{Errno, Sysno};

use super::watch::Answered;
use super::watch::call::is_watched;
use crate::linux::bytes::path;
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::parent::locate_parent;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::absent::{AbsentPaths, Rename, harmless_name};

/// How often the paths are looked at while the command may be creating names.
const PERIOD: Duration = Duration::from_millis(25);
const THREADS_FOLLOWED: usize = 64;

/// Decides when to look at the paths, and whether what it finds there is the command's.
pub(super) struct AbsentMonitor<'a> {
    absent: &'a AbsentPaths,
    /// It fires each [`PERIOD`] while the command is suspected.
    pub(super) timer: Fd,
    /// Whether the command may have created a name since the last look.
    is_suspected: bool,
    /// This is set if the command's calls cannot be followed, so that the suspicion never ends.
    is_always_suspected: bool,
    /// The threads whose last call was one that creates a name. A zero is a free place.
    creating: [u32; THREADS_FOLLOWED],
}

impl<'a> AbsentMonitor<'a> {
    pub(super) fn new(absent: &'a AbsentPaths) -> sys::Result<Self> {
        let (timer, creating) = (Fd::from_result(sys::make_timer()?), [0; THREADS_FOLLOWED]);
        Ok(Self { absent, timer, is_suspected: false, is_always_suspected: false, creating })
    }

    /// Call this if the command's calls are not watched.
    pub(super) fn suspect_throughout(&mut self) {
        self.is_always_suspected = true;
        self.suspect();
    }

    /// Call this before each watched call goes on. A thread that makes a call has finished its
    /// previous one.
    pub(super) fn note_call(&mut self, &Answered { thread, may_create, written }: &Answered<'_>) {
        // The host has checked the content of a file that it writes, so that may stay.
        let accepted = self.absent.paths.iter().filter(|it| Some(it.path.as_bytes()) == written);
        accepted.for_each(|absent| absent.is_the_users.store(true, Relaxed));
        self.creating.iter_mut().filter(|it| **it == thread).for_each(|it| *it = 0);
        if !may_create {
            return;
        }
        if !self.is_suspected {
            self.look();
            self.suspect();
        }
        if !self.creating.contains(&0) {
            self.forget_finished_calls();
        }
        match self.creating.iter_mut().find(|it| **it == 0) {
            Some(place) => *place = thread,
            None => self.is_always_suspected = true,
        }
    }

    pub(super) fn on_timer(&mut self) {
        let _ = sys::read(self.timer.raw(), &mut [0; 8]);
        // This comes before the look, so that the look sees all that those calls did.
        self.forget_finished_calls();
        self.look();
        if !self.is_always_suspected && self.creating.iter().all(|&thread| thread == 0) {
            self.is_suspected = false;
            let _ = sys::set_timer(self.timer.raw(), Duration::ZERO, Duration::ZERO);
        }
    }

    /// Call this before the host reads what was renamed.
    pub(super) fn catch_up(&self) {
        if self.is_suspected {
            self.look();
        }
    }

    fn suspect(&mut self) {
        self.is_suspected = true;
        if !self.absent.paths.is_empty() {
            // If this fails, the look at the end still finds everything.
            let _ = sys::set_timer(self.timer.raw(), PERIOD, PERIOD);
        }
    }

    fn forget_finished_calls(&mut self) {
        for thread in self.creating.iter_mut().filter(|thread| **thread != 0) {
            if has_left_its_call(*thread) == Some(true) {
                *thread = 0;
            }
        }
    }

    fn look(&self) {
        for (index, absent) in (0..self.absent.paths.len()).zip(&self.absent.paths) {
            match self.find(&absent.path) {
                None => absent.is_the_users.store(false, Relaxed),
                Some(_) if !self.is_suspected => absent.is_the_users.store(true, Relaxed),
                Some(_) if absent.is_the_users.load(Relaxed) => {}
                // What cannot be renamed is still named by the host's own look at the end.
                Some(found) => drop(self.rename(index, &found)),
            }
        }
    }

    /// Finds what has to be renamed: the path if it exists, or else a link on the way to it, since
    /// that could be aimed at anything.
    fn find(&self, path: &CStr) -> Option<Text> {
        if matches!(sys::locate(path), Err(Errno::ENOENT | Errno::ENOTDIR)) {
            return None;
        }
        let mut place = Text::new();
        for name in path::names(path.to_bytes()) {
            let parent = place.as_bytes().len();
            place.push_name(name)?;
            let mut kind = sys::file_type(libc::AT_FDCWD, place.as_c_str());
            if kind == Err(Errno::EACCES) && self.is_suspected {
                restore_owner_rights(place.as_bytes().get(..parent)?);
                kind = sys::file_type(libc::AT_FDCWD, place.as_c_str());
            }
            if kind.ok()? == libc::S_IFLNK {
                break;
            }
        }
        Some(place)
    }

    fn rename(&self, index: usize, found: &Text) -> Option<()> {
        let (directory, name) = locate_parent(found.as_bytes()).ok()?;
        // The command cannot guess the new name, and so cannot put something in its way.
        let mut random = [0; 8];
        sys::random(&mut random).ok()?;
        let new_name = harmless_name(u64::from_ne_bytes(random))?;
        let rename = || sys::rename_in(directory.raw(), name.as_c_str(), new_name.as_c_str());
        if rename().is_err() {
            restore_owner_rights(path::parent(found.as_bytes())?);
            rename().ok()?;
        }
        self.absent.record(Rename { index, length: found.as_bytes().len(), new_name });
        Some(())
    }
}

/// Gives a directory's owner the rights back that the command may have taken away.
fn restore_owner_rights(directory: &[u8]) -> Option<()> {
    let path: Text = Text::join(&[directory])?;
    // It is changed through a descriptor, so that a link that has taken its place is not followed.
    let directory = sys::locate(path.as_c_str()).ok()?;
    let mode = sys::file_mode(directory.raw(), c"")
        .ok()
        .filter(|it| it & libc::S_IFMT == libc::S_IFDIR)?;
    let by_descriptor = text::descriptor_path(directory.raw())?;
    sys::chmod(by_descriptor.as_c_str(), mode & 0o7777 | 0o700).ok().map(drop)
}

/// Whether the thread has ended, or sleeps outside any watched call. One that runs cannot be told.
fn has_left_its_call(thread: u32) -> Option<bool> {
    let path = text::proc_path(thread, b"syscall")?;
    let mut state = Text::<32>::new();
    let read =
        |buffer: &mut [u8]| sys::read(sys::open(path.as_c_str(), libc::O_RDONLY)?.raw(), buffer);
    if let Err(errno) = state.fill(read) {
        return Some(matches!(errno, Errno::ENOENT | Errno::ESRCH));
    }
    // The first word is the call's number, `-1` outside any call, or `running`.
    let first_word = state.as_bytes().split(|&byte| byte == b' ').next()?;
    if first_word == b"-1" {
        return Some(true);
    }
    let call = Sysno::new(text::parse_decimal(first_word)?.try_into().ok()?);
    Some(!call.is_some_and(is_watched))
}
