//! Keeps old content in a run's directory, and reads it back.
//!
//! Small files are appended to one pack, which is cheaper than a file for each. A large file that is about to
//! lose its only name gets a hard link. Any other is copied, which shares its blocks where the file system can.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::files::{Files, Handle, open_despite_a_lease};
use crate::node::{FileState, Kept, modified};

const PACK: &str = "pack";
pub(crate) const LARGEST_PACKED: u64 = 1 << 20;
/// Up to this size, a copy in the pack costs less than a link.
const SMALLEST_LINKED: u64 = 64 << 10;
/// A larger file is known by its size and time alone, so that no run waits while gigabytes are read.
pub(crate) const LARGEST_CHECKSUMMED: u64 = 64 << 20;
/// So much of the disk is left to the command, or a twentieth if that is less.
const RESERVED_BYTES: u64 = 256 << 20;

/// Why old content was not kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum NotKept {
    OverTheLimit,
    DiskFull,
    Failed(String),
}

impl From<io::Error> for NotKept {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// Writes one run's kept content.
pub(crate) struct Keeper {
    directory: PathBuf,
    /// How many more bytes may be kept.
    room: u64,
    pack: Option<File>,
    packed_bytes: u64,
    next_number: u64,
}

impl Keeper {
    pub(crate) fn new(directory: PathBuf, room: u64) -> Self {
        Self { directory, room, pack: None, packed_bytes: 0, next_number: 0 }
    }

    pub(crate) fn room(&self) -> u64 {
        self.room
    }

    /// Keeps a file that is about to lose a name. It gives the place, and the checksum if it has read the file.
    pub(crate) fn link_or_copy(&mut self, file: &Handle) -> Result<(Kept, Option<u64>), NotKept> {
        let FileState { size, links, .. } = FileState::of(file);
        match links {
            // A file that has another name can still be written, and a link would not keep it from that.
            2.. => self.copy(file),
            // A file that cannot be read can still be linked.
            _ if size < SMALLEST_LINKED => {
                self.copy(file).or_else(|why| self.link(file).map_err(|_| why))
            }
            _ => self.link(file).or_else(|_| self.copy(file)),
        }
    }

    fn link(&mut self, file: &Handle) -> Result<(Kept, Option<u64>), NotKept> {
        // On a full disk, the command may be deleting this file to make room.
        self.check_room(file.metadata.len(), 0)?;
        let (number, name) = self.new_name()?;
        file.link_as(&name)?;
        self.room -= file.metadata.len();
        Ok((Kept::Linked(number), None))
    }

    pub(crate) fn copy(&mut self, file: &Handle) -> Result<(Kept, Option<u64>), NotKept> {
        let size = file.metadata.len();
        self.check_room(size, size)?;
        if size <= LARGEST_PACKED {
            let content = read_whole(file.open()?, size)?;
            return Ok((self.pack(&content)?, Some(XxHash3_64::oneshot(&content))));
        }
        let (number, name) = self.new_name()?;
        let copy = || {
            copy_exactly(file.open()?.take(size), &mut create(&name)?)?;
            (size <= LARGEST_CHECKSUMMED).then(|| checksum(open_kept(&name)?)).transpose()
        };
        let checksum = copy().inspect_err(|_| drop(fs::remove_file(&name)))?;
        self.room -= size;
        Ok((Kept::Copied(number), checksum))
    }

    pub(crate) fn pack(&mut self, content: &[u8]) -> Result<Kept, NotKept> {
        let (offset, size) = (self.packed_bytes, content.len() as u64);
        let room = self.room.checked_sub(size).ok_or(NotKept::OverTheLimit)?;
        if size > 0 {
            if self.pack.is_none() {
                make_directory(&self.directory)?;
                self.pack = Some(create(&self.directory.join(PACK))?);
            }
            self.pack.iter().try_for_each(|pack| pack.write_all_at(content, offset))?;
        }
        (self.room, self.packed_bytes) = (room, offset + size);
        Ok(Kept::Packed(offset))
    }

    /// Gives up a copy or a link. What is in the pack stays there.
    pub(crate) fn release(&mut self, state: &mut FileState) {
        if let Some(Kept::Copied(number) | Kept::Linked(number)) = state.kept {
            // If it stays, it is removed with the rest of the run.
            let _ = fs::remove_file(self.directory.join(number.to_string()));
            (self.room, state.kept) = (self.room.saturating_add(state.size), None);
        }
    }

    /// A linked file has the mode that the user gave it, which may not even allow reading.
    pub(crate) fn make_readable(&self, state: &FileState) {
        if let (Some(Kept::Linked(number)), 0) = (&state.kept, state.access.mode & 0o400) {
            let name = self.directory.join(number.to_string());
            // If this fails, an undo says that the file cannot be read.
            let _ = fs::set_permissions(name, Permissions::from_mode(0o400));
        }
    }

    fn check_room(&self, size: u64, written: u64) -> Result<(), NotKept> {
        if size > self.room {
            return Err(NotKept::OverTheLimit);
        }
        let store = self.directory.parent().unwrap_or(&self.directory);
        let disk = rustix::fs::statvfs(store).map_err(io::Error::from)?;
        let [free, all] = [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        // Some file systems give no size at all.
        let is_full = all > 0 && free < written + RESERVED_BYTES.min(all / 20);
        if is_full && size > 0 { Err(NotKept::DiskFull) } else { Ok(()) }
    }

    fn new_name(&mut self) -> io::Result<(u64, PathBuf)> {
        if self.next_number == 0 {
            make_directory(&self.directory)?;
        }
        self.next_number += 1;
        Ok((self.next_number, self.directory.join(self.next_number.to_string())))
    }
}

/// Reads one run's kept content.
#[derive(Clone, Copy)]
pub(crate) struct KeptContent<'a> {
    pub(crate) directory: &'a Path,
    /// This is `None` if the workspace is gone, and with it the files that were only moved.
    pub(crate) files: Option<&'a Files>,
}

impl KeptContent<'_> {
    /// The name under which an undo holds a moved file, between taking it from one place and putting it in another.
    pub(crate) fn name_in_transit(&self, state: &FileState) -> PathBuf {
        self.directory.join(format!("moved-{}-{}", state.inode.device, state.inode.number))
    }

    pub(crate) fn open(&self, state: &FileState) -> io::Result<Take<File>> {
        let file = match state.kept.as_ref().ok_or(io::ErrorKind::NotFound)? {
            Kept::Packed(_) if state.size == 0 => File::open("/dev/null")?,
            Kept::Packed(offset) => {
                let mut pack = File::open(self.directory.join(PACK))?;
                pack.seek(SeekFrom::Start(*offset))?;
                return Ok(pack.take(state.size));
            }
            Kept::Copied(number) | Kept::Linked(number) => {
                open_kept(&self.directory.join(number.to_string()))?
            }
            Kept::Moved(path) => open_kept(&self.name_in_transit(state))
                .or_else(|error| self.files.ok_or(error)?.get(path)?.open())?,
        };
        let found = file.metadata()?;
        // These two can be written by whoever has them open, or knows their name.
        let is_exposed = matches!(state.kept, Some(Kept::Linked(_) | Kept::Moved(_)));
        if found.len() != state.size
            || is_exposed && state.checksum.is_none() && modified(&found) != state.modified
        {
            return Err(has_changed());
        }
        Ok(file.take(state.size))
    }

    /// It reads all that has a checksum.
    pub(crate) fn is_intact(&self, state: &FileState) -> bool {
        self.open(state).is_ok_and(|content| {
            state.checksum.is_none_or(|expected| checksum(content).ok() == Some(expected))
        })
    }

    pub(crate) fn read(&self, state: &FileState) -> io::Result<Vec<u8>> {
        let content = read_whole(self.open(state)?, state.size)?;
        let is_intact = state.checksum.is_none_or(|it| it == XxHash3_64::oneshot(&content));
        is_intact.then_some(content).ok_or_else(has_changed)
    }

    /// Whether `file` has the content that `state` describes. The two have the same size.
    pub(crate) fn matches(&self, state: &FileState, file: &FileState, handle: &Handle) -> bool {
        let expected = match state.checksum {
            None if (state.inode, state.modified) == (file.inode, file.modified) => return true,
            None => self.open(state).and_then(checksum).ok(),
            known => known,
        };
        match expected {
            Some(_) => expected == file.checksum.or_else(|| handle.open().and_then(checksum).ok()),
            // An undo gives such a file its old time again.
            None => state.modified == file.modified,
        }
    }
}

pub(crate) fn checksum(content: impl Read) -> io::Result<u64> {
    let (mut reader, mut hasher) =
        (BufReader::with_capacity(128 << 10, content), XxHash3_64::new());
    while let piece @ [_, ..] = reader.fill_buf()? {
        let length = piece.len();
        hasher.write(piece);
        reader.consume(length);
    }
    Ok(hasher.finish())
}

pub(crate) fn read_whole(mut file: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut content = vec![0; size.try_into().map_err(io::Error::other)?];
    file.read_exact(&mut content).map(|()| content)
}

pub(crate) fn copy_exactly(mut from: Take<File>, to: &mut File) -> io::Result<()> {
    io::copy(&mut from, to)?;
    if from.limit() == 0 { Ok(()) } else { Err(has_changed()) }
}

/// A kept file may be a link to the user's own, on which a command can hold a lease.
fn open_kept(path: &Path) -> io::Result<File> {
    open_despite_a_lease(File::options().read(true), path)
}

/// Makes a new file that only the user can read.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub(crate) fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn has_changed() -> io::Error {
    io::Error::other("its content is not what was recorded")
}
