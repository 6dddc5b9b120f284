//! Lists processes and threads.

use core::ffi::CStr;
use core::iter;

use super::sys;
use crate::linux::bytes::text;

/// Calls `visit` with each id in a directory such as `/proc`, from the lowest.
pub(crate) fn each_id(directory: &CStr, mut visit: impl FnMut(i32)) {
    let Ok(directory) = sys::open(directory, libc::O_RDONLY) else { return };
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = sys::getdents(directory.raw(), &mut buffer) {
        let names = names(buffer.get(..length).unwrap_or_default());
        names.filter_map(text::parse_decimal).for_each(&mut visit);
    }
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
