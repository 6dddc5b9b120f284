//! Says which changes to files the policy allows.

use super::Request;
use crate::linux::bytes::path;
use crate::linux::bytes::text::Text;
use crate::linux::init::watch::call::Intent;
use crate::linux::kernel::sys::{self, Blank};
use crate::linux::shared::zones::{Zone, Zones};

impl Request<'_> {
    /// Whether Landlock leaves this place to the broker. The command can write caches and `/dev/shm` by
    /// itself, as nothing in them is protected.
    pub(super) fn is_brokered(&self, place: &Text) -> bool {
        self.caller.plan.zones.at(place.as_bytes()) == Zone::Writable
    }

    /// `intent` must be one that changes something.
    pub(super) fn permits(&self, place: &Text, intent: Intent) -> bool {
        let (zones, path) = (&self.caller.plan.zones, place.as_bytes());
        let moves = matches!(intent, Intent::Remove | Intent::Move | Intent::Replace);
        // The rest of `/dev` and all of `/proc` are private only in name here.
        (zones.at(path) != Zone::Private || path::is_below(path, b"/dev/shm"))
            && self.caller.rules().rule_against(place, intent).is_none()
            && !(moves && zones.boundaries.below(path).next().is_some())
            && !path::ancestors(path).any(|part| is_another_spelling(zones, part) == Some(true))
    }
}

/// Whether `place` is a restricted file under another name, as `.GIT` is on a file system that ignores case.
fn is_another_spelling(zones: &Zones, place: &[u8]) -> Option<bool> {
    let (directory, name) = (path::parent(place)?, path::file_name(place)?);
    if zones.at(directory) != Zone::Writable {
        return None;
    }
    let (boundaries, pinned) = (zones.boundaries.below(directory), zones.pinned.below(directory));
    let mut restricted = boundaries.map(|(path, _)| path).chain(pinned.map(|(path, _)| path));
    Some(restricted.any(|other| {
        other != place
            && path::parent(other) == Some(directory)
            && path::file_name(other).is_some_and(|other| may_be_the_same(name, other))
            && identity(place).is_some_and(|file| identity(other) == Some(file))
    }))
}

/// File systems differ in what else they fold, so only plain names are told apart without a look.
fn may_be_the_same(one: &[u8], other: &[u8]) -> bool {
    let is_plain = |name: &[u8]| {
        !name.ends_with(b".")
            && name.iter().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'.' | b'_' | b'-'))
    };
    one.eq_ignore_ascii_case(other) || !is_plain(one) || !is_plain(other)
}

fn identity(path: &[u8]) -> Option<(u64, u64)> {
    let (path, mut stat): (Text, _) = (Text::join(&[path])?, libc::stat::blank());
    sys::lstatat(libc::AT_FDCWD, path.as_c_str(), &mut stat)
        .ok()
        .map(|_| (stat.st_dev, stat.st_ino))
}
