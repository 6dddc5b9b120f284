//! Finds the file that a caller's path leads to, as the kernel is about to.

use std::fmt::Write;
use std::mem;

use nix::errno::Errno;
use nix::libc;

use super::call::Name;
use super::sys;
use super::text::Text;
use crate::linux::zones::{Zone, Zones};

const MAX_LINKS: usize = 40;
const PAGE_BYTES: u64 = 4096;

/// `None` if the path leads nowhere, whatever the policy. Its last part need not exist.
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
    if !path.as_path().is_absolute() {
        let link = match name.directory {
            libc::AT_FDCWD if path.as_bytes().is_empty() => return None,
            libc::AT_FDCWD => Text::<64>::format(format_args!("/proc/{thread}/cwd")),
            fd => Text::format(format_args!("/proc/{thread}/fd/{fd}")),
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
    let (mut walked, mut links, mut link) = (0, 0, Text::new());
    loop {
        let ahead = path.as_bytes().get(walked..).unwrap_or_default();
        let Some(part) = ahead.split(|&byte| byte == b'/').next().filter(|_| !ahead.is_empty())
        else {
            return Some(());
        };
        let rest = ahead.get(part.len()..)?;
        walked += part.len() + 1;
        let parent = place.as_bytes().len();
        let is_last = rest.iter().all(|&byte| byte == b'/');
        match part {
            b"" | b"." => continue,
            // The kernel stops here too.
            b".." if zones.is_dead_end(place.as_path()) => return Some(()),
            b".." => {
                let slash = place.as_bytes().iter().rposition(|&byte| byte == b'/');
                place.truncate(slash.unwrap_or(0));
                continue;
            }
            // A link at the end of a path in `/proc` may stand for a file that has no name.
            _ if is_last && place.as_bytes().starts_with(b"/proc/") => return None,
            // These two mean one thing to init and another to the caller.
            b"self" | b"thread-self" if place.as_bytes() == b"/proc" => {
                write!(place, "/{thread}").ok()?;
            }
            _ => place.push(b"/").and(place.push(part))?,
        }
        if is_last && !follow {
            return Some(());
        }
        match link.fill(|buffer| sys::readlink(place.as_c_str(), buffer)) {
            Ok(()) if links < MAX_LINKS => {
                place.truncate(if link.as_path().is_absolute() { 0 } else { parent });
                link.push(rest)?;
                mem::swap(&mut path, &mut link);
                (walked, links) = (0, links + 1);
            }
            Err(Errno::EINVAL) => {}
            Err(Errno::ENOENT) if is_last => {}
            Err(_) if zones.at(place.as_path()) == Zone::Hidden => {}
            _ => return None,
        }
    }
}

/// Gives the string's length. It is read by the page, since the next one may not be mapped.
fn read_string(thread: u32, address: u64, buffer: &mut [u8]) -> Option<usize> {
    let mut length = 0;
    loop {
        let at = address.checked_add(length as u64)?;
        let in_page = usize::try_from(PAGE_BYTES - at % PAGE_BYTES).ok()?;
        let end = buffer.len().min(length + in_page);
        let piece = buffer.get_mut(length..end)?;
        sys::read_memory(thread, at, piece).ok().filter(|&count| count > 0)?;
        match piece.iter().position(|&byte| byte == 0) {
            Some(nul) => return Some(length + nul),
            None => length = end,
        }
    }
}
