//! Opens the directory that holds a path, without following a link.

use syscalls::Errno;

use super::sys::{self, Fd};
use crate::linux::bytes::path;
use crate::linux::bytes::text::Text;

/// The name of a file in its directory. It has room for the longest name, and a slash after that.
pub(crate) type FileName = Text<260>;

/// Gives that directory, as [`sys::locate`] does, and the path's name in it. No file need have the name.
pub(crate) fn locate_parent(path: &[u8]) -> sys::Result<(Fd, FileName)> {
    let (parent, name) = path::parent(path).zip(path::file_name(path)).ok_or(Errno::EINVAL)?;
    let parent: Text = Text::join(&[parent]).ok_or(Errno::ENAMETOOLONG)?;
    let name = Text::join(&[name]).ok_or(Errno::ENAMETOOLONG)?;
    Ok((sys::locate(parent.as_c_str())?, name))
}
