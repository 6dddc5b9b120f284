//! The protected paths that did not exist at the start of a run, and what became of them.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::iter;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::set_once::SetOnce;
use crate::linux::bytes::text::{self, Text};

const RENAMES_RECORDED: usize = 64;

/// The protected paths that must not come to exist. Init renames any that the command creates all
/// the same, and the host reads here which those were.
#[derive(Debug)]
pub struct AbsentPaths {
    pub(crate) paths: Vec<AbsentPath>,
    renames: Vec<SetOnce<Rename>>,
    rename_count: AtomicUsize,
}

#[derive(Debug)]
pub(crate) struct AbsentPath {
    pub(crate) path: CString,
    /// It appeared while the command cannot have made it, so it stays.
    pub(crate) is_the_users: AtomicBool,
}

/// Something that init has renamed within its directory.
#[derive(Debug)]
pub(crate) struct Rename {
    /// The index of the protected path.
    pub(crate) index: usize,
    /// How many bytes of that path name it. That is all of them, or those up to a link on the way.
    pub(crate) length: usize,
    pub(crate) new_name: Text<64>,
}

/// A file that init has renamed within its directory.
#[derive(Clone, Copy, Debug)]
pub struct Renamed<'a> {
    /// Where it was.
    pub path: &'a [u8],
    /// Its name now.
    pub new_name: &'a [u8],
}

impl AbsentPaths {
    /// Takes paths that are absolute and hold no links.
    pub fn new(paths: impl Iterator<Item = CString>) -> Self {
        Self {
            paths: paths.map(|path| AbsentPath { path, is_the_users: false.into() }).collect(),
            renames: iter::repeat_with(SetOnce::default).take(RENAMES_RECORDED).collect(),
            rename_count: AtomicUsize::new(0),
        }
    }

    /// The first 64 files that init has renamed.
    pub fn renamed(&self) -> impl Iterator<Item = Renamed<'_>> {
        self.renames.iter().map_while(|rename| {
            let Rename { index, length, new_name } = rename.get()?;
            let path = self.paths.get(*index)?.path.as_bytes().get(..*length)?;
            Some(Renamed { path, new_name: new_name.as_bytes() })
        })
    }

    /// How many more there were than [`renamed`](Self::renamed) gives.
    pub fn unrecorded(&self) -> usize {
        self.rename_count.load(Relaxed).saturating_sub(RENAMES_RECORDED)
    }

    pub(crate) fn record(&self, rename: Rename) {
        self.renames.get(self.rename_count.fetch_add(1, Relaxed)).map(|place| place.set(rename));
    }
}

/// A name that no program looks for.
pub(crate) fn harmless_name(random: u64) -> Option<Text<64>> {
    Text::join(&[b"tollrun-quarantined-", &text::hexadecimal::<16>(random)])
}
