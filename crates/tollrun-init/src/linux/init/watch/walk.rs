//! Finds the file that a caller's path leads to, as the kernel is about to.

use core::ffi::CStr;
use core::mem;

use syscalls::Errno;

use super::call::Name;
use super::caller::Caller;
use super::memory;
use crate::linux::bytes::path::{last_slash, names};
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::procfs::in_proc;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::zones::{Zone, Zones};

const MAX_LINKS: usize = 40;
const TOO_LONG: Errno = Errno::ENAMETOOLONG;

/// The path that the caller has written.
pub(super) fn written(thread: u32, name: Name) -> sys::Result<Text> {
    let mut path = Text::new();
    read_path(thread, name, &mut path).map(|()| path)
}

/// As [`written`], into an empty `path`.
pub(super) fn read_path(thread: u32, name: Name, path: &mut Text) -> sys::Result<()> {
    if name.path != 0 {
        memory::read_string_into(thread, name.path, path)?;
    }
    (name.may_be_empty || !path.as_bytes().is_empty()).then_some(()).ok_or(Errno::ENOENT)
}

/// The path in `/proc` of the descriptor, or the working directory, at which a relative name starts.
pub(super) fn start(thread: u32, name: Name) -> sys::Result<Text<64>> {
    match name.directory {
        libc::AT_FDCWD => text::proc_path(thread, b"cwd"),
        fd => text::descriptor_of(thread, fd),
    }
    .ok_or(Errno::EBADF)
}

/// Gives the absolute path, without links, that the `path` of a name leads to. Its last part need not
/// exist. A link at the end of a path in `/proc` is left as it is, since it may stand for a file that has no
/// name.
pub(super) fn place(caller: &Caller<'_>, name: Name, mut path: Text) -> sys::Result<Text> {
    let mut place = Text::new();
    resolve(caller, name, &mut path, &mut place).map(|()| place)
}

/// As [`place`], into an empty `place`. It uses `path` up.
pub(super) fn resolve(
    caller: &Caller<'_>,
    name: Name,
    path: &mut Text,
    place: &mut Text,
) -> sys::Result<()> {
    if !is_absolute(path) {
        if !caller.descriptors.read(name.directory, place) {
            let link = start(caller.thread, name)?;
            place.fill(|buffer| in_proc(|| sys::readlink(link.as_c_str(), buffer)))?;
        }
        match place.as_bytes() {
            b"/" => place.truncate(0),
            [b'/', ..] => {}
            _ => return Err(Errno::ENOTDIR),
        }
    }
    walk(caller, place, path, name.follow)?;
    if place.as_bytes().is_empty() {
        place.push(b"/");
    }
    Ok(())
}

pub(super) fn is_in_proc(place: &Text) -> bool {
    place.as_bytes().starts_with(b"/proc/")
}

/// Moves `place` along `path`. While this runs, the root is the empty text.
fn walk(caller: &Caller<'_>, place: &mut Text, path: &mut Text, follow: bool) -> sys::Result<()> {
    let (thread, zones) = (caller.thread, &caller.plan.zones);
    let mut walked = pass_plain_directories(zones, place, path).unwrap_or(0);
    let (mut links, mut link) = (0, Text::new());
    // While this is set, `place` has the caller's id as init knows it. In a session, the `/proc` that
    // the caller sees has other ids.
    let mut is_in_own_entry = false;
    loop {
        let ahead = path.as_bytes().get(walked..).unwrap_or_default();
        let Some(part) = ahead.split(|&byte| byte == b'/').next().filter(|_| !ahead.is_empty())
        else {
            return Ok(());
        };
        let rest = ahead.get(part.len()..).unwrap_or_default();
        walked = walked.saturating_add(part.len()).saturating_add(1);
        let parent = place.as_bytes().len();
        let is_last = rest.iter().all(|&byte| byte == b'/');
        match part {
            b"" | b"." => continue,
            b".." if cannot_be_left(place, zones) => return Ok(()),
            b".." => {
                place.truncate(last_slash(place.as_bytes()).unwrap_or(0));
                continue;
            }
            _ if is_last && is_in_proc(place) => return place.push_name(part).ok_or(TOO_LONG),
            // These two mean one thing to init and another to the caller.
            b"self" | b"thread-self" if place.as_bytes() == b"/proc" => {
                place.push_name(text::decimal(thread).as_bytes()).ok_or(TOO_LONG)?;
                is_in_own_entry = true;
            }
            _ => place.push_name(part).ok_or(TOO_LONG)?,
        }
        if is_last && !follow {
            return Ok(());
        }
        // A look into a served mask would wait for the host, and it has no links but the known ones.
        let is_in_a_served_mask =
            zones.has_served_masks && zones.at(place.as_bytes()) == Zone::Hidden;
        if is_in_a_served_mask && zones.links.get(place.as_bytes()).is_none() {
            continue;
        }
        let (directory, prefix): (_, &[u8]) = match () {
            () if is_in_a_served_mask => (caller.shared.descriptors.host_root, b"/"),
            () if is_in_own_entry => (libc::AT_FDCWD, b"/proc/"),
            () => (libc::AT_FDCWD, b""),
        };
        let relative = place.as_c_str().to_bytes_with_nul().strip_prefix(prefix);
        let to_read = relative
            .and_then(|path| CStr::from_bytes_with_nul(path).ok())
            .unwrap_or(place.as_c_str());
        match link.fill(|buffer| sys::readlink_in(directory, to_read, buffer)) {
            Ok(()) if links < MAX_LINKS => {
                place.truncate(if is_absolute(&link) { 0 } else { parent });
                link.push(rest).ok_or(TOO_LONG)?;
                mem::swap(path, &mut link);
                (walked, links, is_in_own_entry) = (0, links + 1, false);
            }
            Ok(()) => return Err(Errno::ELOOP),
            Err(Errno::EINVAL) => {}
            Err(Errno::ENOENT) if is_last => {}
            // Init may have told mamba that it has made this directory.
            Err(Errno::ENOENT) if part == b".conda" && rest == b"/environments.txt" => {}
            // The host may have what is missing in these two.
            Err(_) if zones.at(place.as_bytes()) == Zone::Hidden => {}
            Err(Errno::ENOENT)
                if place.as_bytes().starts_with(b"/tmp/")
                    && zones.at(place.as_bytes()) == Zone::Private
                    && !text::contains(rest, b"/..") => {}
            Err(errno) => return Err(errno),
        }
    }
}

/// Most paths lead through no link, and one look can tell that for all of their directories. If so, this moves `place`
/// to the last of those, and gives how much of `path` that has used up.
fn pass_plain_directories(zones: &Zones, place: &mut Text, path: &Text) -> Option<usize> {
    let directories = path.as_bytes().get(..last_slash(path.as_bytes())?)?;
    // That look takes as long as two at single names.
    names(directories).nth(2)?;
    let start = place.as_bytes().len();
    let is_plain = names(directories)
        .all(|name| !matches!(name, b"." | b"..") && place.push_name(name).is_some())
        && !matches!(zones.at(place.as_bytes()), Zone::Hidden | Zone::Private)
        && sys::openat2(
            place.as_c_str(),
            libc::O_PATH | libc::O_DIRECTORY,
            libc::RESOLVE_NO_SYMLINKS,
        )
        .map(Fd::from_result)
        .is_ok();
    if !is_plain {
        place.truncate(start);
    }
    is_plain.then_some(directories.len())
}

/// Whether the kernel stops at `..` in this directory. It leaves the top of a served mask without asking.
fn cannot_be_left(place: &Text, zones: &Zones) -> bool {
    let is_a_served_mask =
        zones.has_served_masks && zones.boundaries.get(place.as_bytes()).is_some();
    zones.is_wholly_hidden(place.as_bytes()) && !is_a_served_mask
}

fn is_absolute(path: &Text) -> bool {
    path.as_bytes().starts_with(b"/")
}
