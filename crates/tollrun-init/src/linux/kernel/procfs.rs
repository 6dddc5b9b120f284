//! Reads the lists and tables in `/proc`.

use core::ffi::CStr;
use core::iter;

use syscalls::Errno;

use super::sys;
use crate::linux::bytes::text::{self, Text};

/// Calls `visit` with each id in a directory such as `/proc`, from the lowest.
pub(crate) fn each_id(directory: &CStr, mut visit: impl FnMut(i32)) {
    let Ok(directory) = sys::open(directory, libc::O_RDONLY) else { return };
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = sys::getdents(directory.raw(), &mut buffer) {
        let names = names(buffer.get(..length).unwrap_or_default());
        names.filter_map(text::parse_decimal).for_each(&mut visit);
    }
}

/// Calls `visit` with each line of a file, until that returns false. A line of over 4 KiB is an error.
pub(crate) fn each_line(file: &CStr, mut visit: impl FnMut(&[u8]) -> bool) -> sys::Result<()> {
    let file = sys::open(file, libc::O_RDONLY)?;
    let (mut buffer, mut line) = ([0; 4096], Text::<4096>::new());
    while let length @ 1.. = sys::read(file.raw(), &mut buffer)? {
        for piece in buffer.get(..length).unwrap_or_default().split_inclusive(|&byte| byte == b'\n')
        {
            line.push(piece).ok_or(Errno::EOVERFLOW)?;
            if let Some(whole) = line.as_bytes().strip_suffix(b"\n") {
                if !visit(whole) {
                    return Ok(());
                }
                line.truncate(0);
            }
        }
    }
    Ok(())
}

/// Makes a call on a path below a process's `fd` directory. If that process has changed its user, the directory
/// is root's, and init may have taken on the same user.
pub(crate) fn in_proc<T>(mut call: impl FnMut() -> sys::Result<T>) -> sys::Result<T> {
    const DAC_OVERRIDE: u32 = 1 << 1;
    call().or_else(|errno| {
        if errno != Errno::EACCES {
            return Err(errno);
        }
        let before = sys::effective_capabilities();
        if before & DAC_OVERRIDE != 0 {
            return Err(errno);
        }
        sys::ids::use_capabilities(before | DAC_OVERRIDE)?;
        let result = call();
        sys::ids::use_capabilities(before).and(result)
    })
}

/// The words of a line.
pub(crate) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The names in a list of `struct linux_dirent64`, each of which has its length at byte 16 and its
/// name from byte 19.
fn names(mut entries: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = u16::from_ne_bytes(*entries.get(16..)?.first_chunk()?);
        let (entry, rest) = entries.split_at_checked(length.into())?;
        entries = rest;
        entry.get(19..)?.split(|&byte| byte == 0).next()
    })
}
