//! Opens, makes, removes and renames files in the writable directories.

use core::ffi::CStr;

use syscalls::Errno;

use super::handle::{Entry, Handle};
use super::terminals::Terminals;
use super::{Outcome, Reply, Request};
use crate::linux::bytes::text::Text;
use crate::linux::init::watch::call::{Effect, Intent, Name};
use crate::linux::init::watch::{memory, walk};
use crate::linux::kernel::sys::{self, Fd};

/// `open` ignores other flags, and `openat2` would refuse them.
const KNOWN_FLAGS: i32 = 0o37_777_703;
/// The access mode 3. musl's `O_ACCMODE` has a further bit, and so is not the same.
const FOR_IOCTL_ALONE: i32 = 3;
/// A terminal must not become init's, and a named pipe must not block it.
const HARMLESS: i32 = libc::O_NOCTTY | libc::O_NONBLOCK;

impl Request<'_> {
    pub(super) fn use_file(
        &self,
        name: Name,
        effect: Effect,
        terminals: &mut Terminals,
    ) -> Outcome {
        let make = |call: &dyn Fn(i32, &CStr) -> sys::Result<usize>| match self
            .brokered_entry(name, effect.intent())
        {
            Some(entry) => call(entry.directory.raw(), entry.name.as_c_str()).map(Reply::Done),
            None => Ok(Reply::GoOn),
        };
        match effect {
            // Landlock's older versions let an open truncate a file that it only reads. They also let a device be
            // opened for `ioctl` alone.
            Effect::Open { flags, .. }
                if flags & libc::O_TRUNC != 0 && !writes(flags)
                    || flags & FOR_IOCTL_ALONE == FOR_IOCTL_ALONE =>
            {
                let reply = self.open(name, effect, terminals)?;
                if matches!(reply, Reply::GoOn) { Err(Errno::EACCES) } else { Ok(reply) }
            }
            Effect::Open { .. } if effect.intent() != Intent::Read => {
                self.open(name, effect, terminals)
            }
            Effect::MakeDirectory { mode } => {
                make(&|directory, name| sys::files::make_directory(directory, name, mode))
            }
            Effect::MakeNode { mode } => {
                make(&|directory, name| sys::files::make_node(directory, name, mode))
            }
            Effect::Remove { flags } => {
                make(&|directory, name| sys::files::remove(directory, name, flags))
            }
            Effect::Open { .. } | Effect::Enter | Effect::Change(_) => Ok(Reply::GoOn),
        }
    }

    pub(super) fn symlink(&self, name: Name, content: u64) -> Outcome {
        match self.brokered_entry(name, Intent::Create) {
            Some(Entry { directory, name, place }) if self.may_place(None, &place) => {
                let content = memory::read_string(self.caller.thread, content)?;
                sys::files::make_link(directory.raw(), name.as_c_str(), content.as_c_str())
                    .map(Reply::Done)
            }
            _ => Ok(Reply::GoOn),
        }
    }

    pub(super) fn link(&self, from: Name, to: Name) -> Outcome {
        let (Ok(from), Some(to)) = (self.handle(from), self.entry(to)) else {
            return Ok(Reply::GoOn);
        };
        if !self.is_brokered(&from.place) && !self.is_brokered(&to.place)
            || !self.permits(&to.place, Intent::Create)
            || !self.may_place(Some(&from.place), &to.place)
        {
            return Ok(Reply::GoOn);
        }
        if !self.permits(&from.place, Intent::Change) {
            // The full tier says the same, and tools then make a copy.
            return Err(Errno::EXDEV);
        }
        sys::files::add_name(to.directory.raw(), to.name.as_c_str(), from.path()).map(Reply::Done)
    }

    pub(super) fn rename(&self, from: Name, to: Name, flags: u32) -> Outcome {
        let (Some(from), Some(to)) = (self.entry(from), self.entry(to)) else {
            return Ok(Reply::GoOn);
        };
        let is_permitted = (self.is_brokered(&from.place) || self.is_brokered(&to.place))
            && self.permits(&from.place, Intent::Move)
            && self.permits(&to.place, Intent::Replace)
            && self.may_place(Some(&from.place), &to.place)
            && (flags & libc::RENAME_EXCHANGE == 0 || self.may_place(Some(&to.place), &from.place));
        if !is_permitted {
            return Ok(Reply::GoOn);
        }
        let (old, new) = (from.name.as_c_str(), to.name.as_c_str());
        sys::files::rename(from.directory.raw(), old, to.directory.raw(), new, flags)
            .map(Reply::Done)
    }

    fn open(&self, name: Name, effect: Effect, terminals: &mut Terminals) -> Outcome {
        let Effect::Open { flags, mode, resolve } = effect else { return Ok(Reply::GoOn) };
        let Some(place) = self.place_to_open(name, effect.intent()) else { return Ok(Reply::GoOn) };
        let (behind_a_link, flags) = (walk::is_in_proc(&place) && name.follow, flags & KNOWN_FLAGS);
        let handle = behind_a_link
            .then(|| Handle::at(Text::join(&[place.as_bytes()])?, true).ok())
            .flatten();
        let place = handle.as_ref().map_or(&place, |handle| &handle.place);
        if let Some(terminal) = terminals.open(place, flags | HARMLESS) {
            return self.give(&terminal?, flags);
        }
        if !self.is_brokered(place) || !self.permits(place, effect.intent()) {
            return Ok(Reply::GoOn);
        }
        if resolve != 0 {
            // Programs then do without these restrictions, as on an older kernel.
            return Err(Errno::ENOSYS);
        }
        let creates = flags & libc::O_CREAT != 0 || effect.intent() == Intent::Change;
        let opened = match &handle {
            Some(handle) => sys::open_in(libc::AT_FDCWD, handle.path(), flags | HARMLESS, mode),
            None => sys::files::open(
                place.as_c_str(),
                flags | HARMLESS,
                if creates { mode & 0o7777 } else { 0 },
            ),
        };
        let is_a_pipe = || sys::file_type(libc::AT_FDCWD, place.as_c_str()) == Ok(libc::S_IFIFO);
        let may_wait = flags & libc::O_NONBLOCK == 0;
        match opened {
            // A named pipe has no reader yet, or the file has a lease that is being broken.
            Err(Errno::ENXIO) if may_wait && is_a_pipe() => Ok(Reply::Later),
            Err(Errno::EAGAIN) if may_wait => Ok(Reply::Later),
            opened => self.give(&Fd::from_result(opened?), flags),
        }
    }

    /// It gives `None` if the open is bound to fail.
    fn place_to_open(&self, name: Name, intent: Intent) -> Option<Text> {
        let path = walk::written(self.caller.thread, name).ok()?;
        let names_a_directory = path.as_bytes().ends_with(b"/") || path.as_bytes().ends_with(b"/.");
        if names_a_directory && intent != Intent::Change {
            return None;
        }
        walk::place(&self.caller, name, path).ok()
    }

    /// `flags` are those that the caller has asked for.
    fn give(&self, file: &Fd, flags: i32) -> Outcome {
        sys::files::set_status_flags(file.raw(), flags & !libc::O_ASYNC)?;
        self.received.give(file, flags, None).map(Reply::Done)
    }

    fn brokered_entry(&self, name: Name, intent: Intent) -> Option<Entry> {
        self.entry(name)
            .filter(|entry| self.is_brokered(&entry.place) && self.permits(&entry.place, intent))
    }

    fn may_place(&self, source: Option<&Text>, place: &Text) -> bool {
        self.caller.rules().rule_against_placing(source, place).is_none()
    }
}

fn writes(flags: i32) -> bool {
    matches!(flags & libc::O_ACCMODE, libc::O_WRONLY | libc::O_RDWR)
}
