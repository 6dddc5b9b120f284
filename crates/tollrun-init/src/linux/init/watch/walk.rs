//! Finds the file that a caller's path leads to, as the kernel is about to.

use core::ffi::CStr;
use core::mem;

use syscalls::Errno;

use super::call::Name;
use crate::linux::bytes::path::last_slash;
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys;
use crate::linux::shared::zones::{Zone, Zones};

const MAX_LINKS: usize = 40;
/// The smallest size that a page can have.
const PAGE_BYTES: u64 = 4096;

/// Gives the absolute path, without links, that a name in the caller's memory leads to. Its last part
/// need not exist. It gives `None` if the name leads nowhere, whatever the policy.
pub(super) fn name(thread: u32, name: Name, zones: &Zones) -> Option<Text> {
    let mut path = Text::new();
    if name.path != 0 {
        path.fill(|buffer| read_string(thread, name.path, buffer).ok_or(())).ok()?;
    }
    self::path(thread, name, path, zones)
}

/// As [`name`], for a path that has been read already.
pub(super) fn path(thread: u32, name: Name, path: Text, zones: &Zones) -> Option<Text> {
    let mut place = Text::new();
    if !is_absolute(&path) {
        let link = match name.directory {
            libc::AT_FDCWD if path.as_bytes().is_empty() => return None,
            libc::AT_FDCWD => text::proc_path(thread, b"cwd"),
            fd => {
                let file =
                    Text::<32>::join(&[b"fd/", text::decimal(fd.try_into().ok()?).as_bytes()]);
                text::proc_path(thread, file?.as_bytes())
            }
        }?;
        place.fill(|buffer| sys::readlink(link.as_c_str(), buffer)).ok()?;
        match place.as_bytes() {
            b"/" => place.truncate(0),
            [b'/', ..] => {}
            _ => return None,
        }
    }
    walk(thread, &mut place, path, name.follow, zones)?;
    if place.as_bytes().is_empty() {
        place.push(b"/")?;
    }
    Some(place)
}

/// Moves `place` along `path`. While this runs, the root is the empty text.
fn walk(thread: u32, place: &mut Text, mut path: Text, follow: bool, zones: &Zones) -> Option<()> {
    let (mut walked, mut links, mut link) = (0_usize, 0, Text::new());
    // While this is set, `place` has the caller's id as init knows it. In a session, the `/proc` that
    // the caller sees has other ids.
    let mut is_in_own_entry = false;
    loop {
        let ahead = path.as_bytes().get(walked..).unwrap_or_default();
        let Some(part) = ahead.split(|&byte| byte == b'/').next().filter(|_| !ahead.is_empty())
        else {
            return Some(());
        };
        let rest = ahead.get(part.len()..)?;
        walked = walked.saturating_add(part.len()).saturating_add(1);
        let parent = place.as_bytes().len();
        let is_last = rest.iter().all(|&byte| byte == b'/');
        match part {
            b"" | b"." => continue,
            // The kernel stops here too.
            b".." if zones.is_wholly_hidden(place.as_bytes()) => return Some(()),
            b".." => {
                place.truncate(last_slash(place.as_bytes()).unwrap_or(0));
                continue;
            }
            // A link at the end of a path in `/proc` may stand for a file that has no name.
            _ if is_last && place.as_bytes().starts_with(b"/proc/") => return None,
            // These two mean one thing to init and another to the caller.
            b"self" | b"thread-self" if place.as_bytes() == b"/proc" => {
                place.push_name(text::decimal(thread).as_bytes())?;
                is_in_own_entry = true;
            }
            _ => place.push_name(part)?,
        }
        if is_last && !follow {
            return Some(());
        }
        let in_proc = place.as_c_str().to_bytes_with_nul().strip_prefix(b"/proc/");
        let in_proc = in_proc.and_then(|path| CStr::from_bytes_with_nul(path).ok());
        let to_read = in_proc.filter(|_| is_in_own_entry).unwrap_or(place.as_c_str());
        match link.fill(|buffer| sys::readlink(to_read, buffer)) {
            Ok(()) if links < MAX_LINKS => {
                place.truncate(if is_absolute(&link) { 0 } else { parent });
                link.push(rest)?;
                mem::swap(&mut path, &mut link);
                (walked, links, is_in_own_entry) = (0, links + 1, false);
            }
            Err(Errno::EINVAL) => {}
            Err(Errno::ENOENT) if is_last => {}
            // The host may have what is missing in these two.
            Err(_) if zones.at(place.as_bytes()) == Zone::Hidden => {}
            Err(Errno::ENOENT)
                if place.as_bytes().starts_with(b"/tmp/")
                    && zones.at(place.as_bytes()) == Zone::Private
                    && !text::contains(rest, b"/..") => {}
            _ => return None,
        }
    }
}

fn is_absolute(path: &Text) -> bool {
    path.as_bytes().starts_with(b"/")
}

/// Reads a C string from the caller's memory, and gives its length. It reads one page at a time,
/// since the next one may not be mapped.
fn read_string(thread: u32, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let mut length: usize = 0;
    loop {
        let at = address.checked_add(length as u64)?;
        let in_page = usize::try_from(PAGE_BYTES - at % PAGE_BYTES).ok()?;
        let end = buffer.len().min(length.saturating_add(in_page));
        let piece = buffer.get_mut(length..end)?;
        sys::read_memory(thread, at, piece).ok().filter(|&count| count > 0)?;
        match piece.iter().position(|&byte| byte == 0) {
            Some(nul) => return length.checked_add(nul),
            None => length = end,
        }
    }
}
