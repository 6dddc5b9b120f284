//! Opens new pseudo-terminals for the command. The user's own are in the same directory, and stay closed.

use syscalls::Errno;

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, Blank, Fd};

const MAX_TERMINALS: usize = 64;

/// The terminals that the command has made, each with its number.
///
/// A number is used again once its terminal is closed. The descriptor then leads to nothing, so it never
/// gives away the next owner's terminal. It does not keep a terminal open.
pub(super) struct Terminals([Option<(u32, Fd)>; MAX_TERMINALS]);

impl Terminals {
    pub(super) const NONE: Self = Self([const { None }; MAX_TERMINALS]);

    /// It gives `None` if `place` is neither the source of new terminals nor one of the command's.
    pub(super) fn open(&mut self, place: &Text, flags: i32) -> Option<sys::Result<Fd>> {
        let flags = flags & (libc::O_ACCMODE | libc::O_NOCTTY | libc::O_NONBLOCK);
        if matches!(place.as_bytes(), b"/dev/ptmx" | b"/dev/pts/ptmx") {
            return (flags & libc::O_ACCMODE == libc::O_RDWR).then(|| self.make(place, flags));
        }
        let number: u32 = text::parse_number(place.as_bytes().strip_prefix(b"/dev/pts/")?, 10)?;
        let (_, terminal) =
            self.0.iter().flatten().find(|(it, file)| *it == number && exists(file))?;
        Some(sys::open(text::descriptor_path(terminal.raw())?.as_c_str(), flags))
    }

    fn make(&mut self, source: &Text, flags: i32) -> sys::Result<Fd> {
        let is_free =
            |place: &&mut Option<(u32, Fd)>| place.as_ref().is_none_or(|(_, file)| !exists(file));
        let place = self.0.iter_mut().find(is_free).ok_or(Errno::ENOSPC)?;
        let (master, mut number) =
            (Fd::from_result(sys::files::open(source.as_c_str(), flags, 0)?), 0);
        sys::terminal_number(master.raw(), &mut number)?;
        let path = Text::<32>::join(&[b"/dev/pts/", text::decimal(number).as_bytes()])
            .ok_or(Errno::ENOSPC)?;
        *place = Some((number, sys::locate(path.as_c_str())?));
        Ok(master)
    }
}

fn exists(terminal: &Fd) -> bool {
    let mut stat = libc::stat::blank();
    sys::lstatat(terminal.raw(), c"", &mut stat).is_ok() && stat.st_nlink > 0
}
