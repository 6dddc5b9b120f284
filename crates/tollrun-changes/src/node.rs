//! What a path holds at one moment.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::files::Handle;
use crate::stored_path;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Node {
    /// Sockets and devices count as this too, since neither can be put back.
    Absent,
    Directory(Access),
    File(FileState),
    Symlink(#[serde(with = "stored_path")] PathBuf),
    Fifo(Access),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileState {
    pub(crate) access: Access,
    pub(crate) size: u64,
    pub(crate) modified: Time,
    pub(crate) inode: Inode,
    /// How many names it has.
    pub(crate) links: u64,
    /// The XXH3 of its content, if that was read. A CRC would be the same for all files that end in their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checksum: Option<u64>,
    /// This is set only for new content, which is then not kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) binary: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kept: Option<Kept>,
}

/// Nanoseconds since 1970.
pub(crate) type Time = u64;

/// A file's identity. Inode numbers are reused, so the time of its birth is a part of that. Where
/// that time is coarse or unknown, a new file can still have the identity of a deleted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Inode {
    pub(crate) device: u64,
    pub(crate) number: u64,
    born: Time,
}

/// Where a file's content can be found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kept {
    /// At this offset in the run's pack of small files.
    Packed(u64),
    /// In a copy, whose name is this number.
    Copied(u64),
    /// In the file itself, under a further name that is this number.
    Linked(u64),
    /// In the user's own file at this path, to which the run has moved it.
    Moved(#[serde(with = "stored_path")] PathBuf),
}

impl Node {
    pub(crate) fn of(handle: Option<&Handle>) -> io::Result<Self> {
        let Some(handle @ Handle { metadata, .. }) = handle else { return Ok(Self::Absent) };
        Ok(match metadata.file_type() {
            kind if kind.is_file() => Self::File(FileState::of(handle)),
            kind if kind.is_dir() => Self::Directory(Access::of(metadata)),
            kind if kind.is_symlink() => Self::Symlink(handle.target()?),
            kind if kind.is_fifo() => Self::Fifo(Access::of(metadata)),
            _ => Self::Absent,
        })
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn is_directory(&self) -> bool {
        matches!(self, Self::Directory(_))
    }

    pub(crate) fn is_file_or_link(&self) -> bool {
        matches!(self, Self::File(_) | Self::Symlink(_))
    }

    /// Times and owners do not count. `has_the_same_content` is asked only about two files of one size.
    pub(crate) fn equals(
        &self,
        other: &Self,
        has_the_same_content: impl FnOnce(&FileState, &FileState) -> bool,
    ) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::Directory(one), Self::Directory(other))
            | (Self::Fifo(one), Self::Fifo(other)) => one.mode == other.mode,
            // `Path` would take `a/` and `a` for the same.
            (Self::Symlink(one), Self::Symlink(other)) => one.as_os_str() == other.as_os_str(),
            (Self::File(one), Self::File(other)) => {
                (one.access.mode, one.size) == (other.access.mode, other.size)
                    && has_the_same_content(one, other)
            }
            _ => false,
        }
    }
}

impl Access {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self { mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() }
    }
}

impl FileState {
    pub(crate) fn of(file: &Handle) -> Self {
        let metadata = &file.metadata;
        Self {
            access: Access::of(metadata),
            size: metadata.len(),
            modified: modified(metadata),
            inode: Inode::of(file),
            links: metadata.nlink(),
            checksum: None,
            binary: false,
            kept: None,
        }
    }
}

impl Inode {
    pub(crate) fn of(Handle { metadata, born, .. }: &Handle) -> Self {
        Self { device: metadata.dev(), number: metadata.ino(), born: born.map_or(0, time) }
    }

    /// Whether a file that is made from this time on could get the same identity.
    pub(crate) fn may_recur_after(self, time: Time) -> bool {
        const COARSEST_TICK: Time = 2_000_000_000;
        self.born == 0 || self.born.saturating_add(COARSEST_TICK) >= time
    }
}

pub(crate) fn modified(metadata: &Metadata) -> Time {
    metadata.modified().map_or(0, time)
}

pub(crate) fn time(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().try_into().unwrap_or(Time::MAX)
}

pub(crate) fn now() -> Time {
    time(SystemTime::now())
}
