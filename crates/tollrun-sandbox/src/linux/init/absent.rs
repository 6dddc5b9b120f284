//! Keeps protected paths that did not exist at the start from coming to exist.
//!
//! A mount needs a target, so the kernel cannot refuse their creation. The watcher does, but a
//! command can get past it by changing a path after it was read. So init also looks at these paths,
//! and renames what it finds to a harmless name. The host later moves that out of the workspace.
//!
//! The user may create such a file during the run too, and that one must stay. The file does not
//! tell who made it, but the time does: the command can only have made it if one of its calls that
//! create a name was under way since the last look.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;

use super::call::is_watched;
use super::sys::{self, Fd};
use super::text::Text;

/// How often the paths are looked at while the command may be creating names.
const PERIOD: Duration = Duration::from_millis(25);
const THREADS_FOLLOWED: usize = 64;
const RENAMES_RECORDED: usize = 64;

/// The paths, and what became of them. The host makes this, and reads it when the run is over.
pub(crate) struct AbsentPaths {
    paths: Vec<AbsentPath>,
    renames: Vec<OnceLock<Rename>>,
    rename_count: AtomicUsize,
}

struct AbsentPath {
    path: CString,
    is_the_users: AtomicBool,
}

/// Something that init has renamed within its directory.
#[derive(Clone, Copy)]
struct Rename {
    /// The index of the protected path.
    path: usize,
    /// How many bytes of that path name it: all, or those up to a link on the way.
    length: usize,
    number: u64,
}

/// The same, for the host.
pub(crate) struct Renamed<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) new_name: Text<64>,
}

impl AbsentPaths {
    pub(crate) fn new(paths: impl Iterator<Item = CString>) -> Self {
        let paths = paths.map(|path| AbsentPath { path, is_the_users: false.into() });
        Self {
            paths: paths.collect(),
            renames: vec![OnceLock::new(); RENAMES_RECORDED],
            rename_count: AtomicUsize::new(0),
        }
    }

    pub(crate) fn renamed(&self) -> impl Iterator<Item = Renamed<'_>> {
        self.renames.iter().map_while(|rename| {
            let Rename { path, length, number } = *rename.get()?;
            let path = self.paths.get(path)?.path.as_bytes().get(..length)?;
            Some(Renamed { path, new_name: harmless_name(number)? })
        })
    }

    /// How many more there were than [`renamed`](Self::renamed) gives.
    pub(crate) fn unrecorded(&self) -> usize {
        self.rename_count.load(Relaxed).saturating_sub(RENAMES_RECORDED)
    }
}

/// Init's side: when to look, and whom to blame for what it finds.
pub(super) struct Sweeper<'a> {
    absent: &'a AbsentPaths,
    /// It fires each [`PERIOD`] while the command is suspected.
    pub(super) timer: Fd,
    /// Whether the command may have created a name since the last look.
    is_suspected: bool,
    /// Set if its calls cannot be followed, so that the suspicion never ends.
    is_blind: bool,
    /// The threads whose last call was one that creates a name. A zero is a free place.
    creating: [u32; THREADS_FOLLOWED],
}

impl<'a> Sweeper<'a> {
    pub(super) fn new(absent: &'a AbsentPaths) -> sys::Result<Self> {
        let (timer, creating) = (Fd::from_result(sys::make_timer()?), [0; THREADS_FOLLOWED]);
        Ok(Self { absent, timer, is_suspected: false, is_blind: false, creating })
    }

    /// For a command whose calls are not watched.
    pub(super) fn suspect_throughout(&mut self) {
        self.is_blind = true;
        self.suspect();
    }

    /// For each watched call, before it goes on. A thread that makes one has finished its last.
    pub(super) fn note_call(&mut self, thread: u32, may_create: bool) {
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
            None => self.is_blind = true,
        }
    }

    pub(super) fn on_timer(&mut self) {
        let _ = sys::read(self.timer.0, &mut [0; 8]);
        // This comes before the look, so that the look sees all that those calls did.
        self.forget_finished_calls();
        self.look();
        if !self.is_blind && self.creating.iter().all(|&thread| thread == 0) {
            self.is_suspected = false;
            let _ = sys::set_timer(self.timer.0, Duration::ZERO, Duration::ZERO);
        }
    }

    /// For when no process of the command is left.
    pub(super) fn finish(&self) {
        if self.is_suspected {
            self.look();
        }
    }

    fn suspect(&mut self) {
        self.is_suspected = true;
        if !self.absent.paths.is_empty() {
            // If this fails, the look at the end still finds everything.
            let _ = sys::set_timer(self.timer.0, PERIOD, PERIOD);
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
        for (index, absent) in self.absent.paths.iter().enumerate() {
            match self.find(&absent.path) {
                None => absent.is_the_users.store(false, Relaxed),
                Some(_) if !self.is_suspected => absent.is_the_users.store(true, Relaxed),
                Some(_) if absent.is_the_users.load(Relaxed) => {}
                // What cannot be renamed is still named by the host's own look at the end.
                Some(found) => drop(self.rename(index, &found)),
            }
        }
    }

    /// The path if it exists, or else a link on the way to it. That could lead to anything.
    fn find(&self, path: &CStr) -> Option<Text> {
        if matches!(sys::locate(path), Err(Errno::ENOENT | Errno::ENOTDIR)) {
            return None;
        }
        let mut place = Text::new();
        for name in path.to_bytes().split(|&byte| byte == b'/').skip(1) {
            let parent = place.as_bytes().len();
            place.push(b"/").and(place.push(name))?;
            let mut kind = sys::file_type(libc::AT_FDCWD, place.as_c_str());
            if kind == Err(Errno::EACCES) && self.is_suspected {
                unlock(place.as_bytes().get(..parent)?);
                kind = sys::file_type(libc::AT_FDCWD, place.as_c_str());
            }
            if kind.ok()? == libc::S_IFLNK {
                break;
            }
        }
        Some(place)
    }

    fn rename(&self, index: usize, found: &Text) -> Option<()> {
        let (mut parent, mut name, mut number) = (Text::<4096>::new(), Text::<256>::new(), [0; 8]);
        parent.push(found.as_path().parent()?.as_os_str().as_encoded_bytes())?;
        name.push(found.as_path().file_name()?.as_encoded_bytes())?;
        // The command cannot guess the new name, and so cannot put something in its way.
        sys::random(&mut number).ok()?;
        let number = u64::from_ne_bytes(number);
        let (directory, new_name) = (sys::locate(parent.as_c_str()).ok()?, harmless_name(number)?);
        let rename = || sys::rename_in(directory.0, name.as_c_str(), new_name.as_c_str());
        if rename().is_err() {
            unlock(parent.as_bytes());
            rename().ok()?;
        }
        let rename = Rename { path: index, length: found.as_bytes().len(), number };
        self.absent.renames.get(self.absent.rename_count.fetch_add(1, Relaxed))?.set(rename).ok()
    }
}

fn harmless_name(number: u64) -> Option<Text<64>> {
    Text::format(format_args!("tollrun-quarantined-{number:016x}"))
}

/// Gives a directory's owner the rights back that the command may have taken away.
fn unlock(directory: &[u8]) -> Option<()> {
    let mut path = Text::<4096>::new();
    path.push(directory)?;
    // Through a descriptor, so that a link that has taken its place is not followed.
    let directory = sys::locate(path.as_c_str()).ok()?;
    let mode =
        sys::file_mode(directory.0, c"").ok().filter(|it| it & libc::S_IFMT == libc::S_IFDIR)?;
    let by_descriptor = Text::<64>::format(format_args!("/proc/self/fd/{}", directory.0))?;
    sys::chmod(by_descriptor.as_c_str(), mode & 0o7777 | 0o700).ok().map(drop)
}

/// Whether the thread has ended, or sleeps outside any watched call. One that runs cannot be told.
fn has_left_its_call(thread: u32) -> Option<bool> {
    let path = Text::<64>::format(format_args!("/proc/{thread}/syscall"))?;
    let mut state = Text::<32>::new();
    match state.fill(|buffer| sys::read(sys::open(path.as_c_str(), libc::O_RDONLY)?.0, buffer)) {
        Err(errno) => Some(matches!(errno, Errno::ENOENT | Errno::ESRCH)),
        Ok(()) => {
            let number = state.as_c_str().to_str().ok()?.split(' ').next()?.parse().ok()?;
            Some(!is_watched(number))
        }
    }
}
