//! Picks the calls that the host has to judge.

use super::call::Intent;
use crate::linux::bytes::path;
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys;
use crate::linux::shared::question::Question;
use crate::linux::shared::zones::{Zone, Zones};

const GIT_CONFIGURATIONS: [&[u8]; 3] = [b"config", b"config.worktree", b".gitmodules"];

pub(super) fn on_a_file(place: &Text, intent: Intent, zones: &Zones) -> Option<Question> {
    let destroys =
        matches!(intent, Intent::Remove | Intent::Write { .. } | Intent::Move | Intent::Replace);
    (destroys && is_like_a_pid_file(place, zones) == Some(true)).then_some(Question::PidFile)
}

/// Also gives the path that the question is about.
pub(super) fn on_a_rename<'a>(
    from: &'a Text,
    to: &'a Text,
    zones: &Zones,
) -> Option<(Question, &'a Text)> {
    if from.as_bytes().strip_suffix(b".lock") == Some(to.as_bytes())
        && GIT_CONFIGURATIONS.contains(&path::file_name(to.as_bytes())?)
    {
        return Some((Question::GitConfiguration, to));
    }
    [from, to].into_iter().find_map(|place| Some((on_a_file(place, Intent::Move, zones)?, place)))
}

/// Whether it has such a name, and a number as its first line.
fn is_like_a_pid_file(place: &Text, zones: &Zones) -> Option<bool> {
    let name = path::file_name(place.as_bytes())?;
    let has_the_name =
        name.ends_with(b".pid") || name.ends_with(b".lock") || name == b"pid" || name == b"pidfile";
    if !has_the_name
        || zones.at(place.as_bytes()) != Zone::Writable
        || sys::file_type(libc::AT_FDCWD, place.as_c_str()) != Ok(libc::S_IFREG)
    {
        return None;
    }
    let flags = libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = sys::Fd::from_result(
        sys::openat2(place.as_c_str(), flags, libc::RESOLVE_NO_SYMLINKS).ok()?,
    );
    let mut start = Text::<16>::new();
    start.fill(|buffer| sys::read(file.raw(), buffer)).ok()?;
    let line = start.as_bytes().split(|&byte| byte == b'\n').next()?;
    Some(text::parse_decimal(line.trim_ascii()).is_some())
}
