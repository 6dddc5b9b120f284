//! Holds on to what a path has led to, so that a check and the call after it are about the same file.

use core::ffi::CStr;

use syscalls::Errno;

use super::Request;
use crate::linux::bytes::path;
use crate::linux::bytes::text::{self, Text};
use crate::linux::init::watch::call::Name;
use crate::linux::init::watch::walk;
use crate::linux::kernel::parent::{FileName, locate_parent};
use crate::linux::kernel::procfs::in_proc;
use crate::linux::kernel::sys::{self, Fd};

/// A file that exists.
pub(super) struct Handle {
    pub(super) file: Fd,
    /// Where it is. For a pipe and its like, this is no absolute path.
    pub(super) place: Text,
    /// A path that leads to this very file.
    path: Text<64>,
}

/// A name in a directory. No file need have it.
pub(super) struct Entry {
    pub(super) directory: Fd,
    /// It ends in a slash if the caller's did, so that the kernel insists on a directory.
    pub(super) name: FileName,
    pub(super) place: Text,
}

impl Handle {
    /// `place` comes from a [`walk`].
    pub(super) fn at(place: Text, follow: bool) -> sys::Result<Self> {
        if follow && walk::is_in_proc(&place) {
            return Self::behind(place.as_c_str());
        }
        let file = sys::locate(place.as_c_str())?;
        Ok(Self { path: text::descriptor_path(file.raw()).ok_or(Errno::EBADF)?, file, place })
    }

    /// The file that a link in `/proc` stands for.
    fn behind(link: &CStr) -> sys::Result<Self> {
        let file = in_proc(|| sys::open(link, libc::O_PATH))?;
        let (path, mut place) =
            (text::descriptor_path(file.raw()).ok_or(Errno::EBADF)?, Text::new());
        place.fill(|buffer| sys::readlink(path.as_c_str(), buffer))?;
        Ok(Self { file, place, path })
    }

    pub(super) fn path(&self) -> &CStr {
        self.path.as_c_str()
    }
}

impl Entry {
    /// `place` comes from a [`walk`].
    pub(super) fn at(place: Text) -> Option<Self> {
        let (directory, name) = locate_parent(place.as_bytes()).ok()?;
        Some(Self { directory, name, place })
    }
}

impl Request<'_> {
    pub(super) fn handle(&self, name: Name) -> sys::Result<Handle> {
        let thread = self.caller.thread;
        let path = walk::written(thread, name)?;
        if path.as_bytes().is_empty() {
            let handle = Handle::behind(walk::start(thread, name)?.as_c_str());
            return handle
                .map_err(|errno| if errno == Errno::ENOENT { Errno::EBADF } else { errno });
        }
        let name = name.following(name.follow || path.as_bytes().ends_with(b"/"));
        Handle::at(walk::place(&self.caller, name, path)?, name.follow)
    }

    /// It gives `None` if no call could make or remove a file by this name.
    pub(super) fn entry(&self, name: Name) -> Option<Entry> {
        let path = walk::written(self.caller.thread, name).ok()?;
        path::names(path.as_bytes()).last().filter(|last| !matches!(*last, b"." | b".."))?;
        let wants_a_directory = path.as_bytes().ends_with(b"/");
        let mut entry = Entry::at(walk::place(&self.caller, name, path).ok()?)?;
        entry.name.push(if wants_a_directory { b"/" } else { b"" })?;
        Some(entry)
    }
}
