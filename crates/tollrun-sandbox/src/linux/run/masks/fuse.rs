//! As much of the kernel's FUSE protocol as a read-only tree that never changes needs.
//!
//! The crates for FUSE each take a thread for a mount, and an idle run is to have none. The layouts here are those of
//! `linux/fuse.h`, in version 7.31.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::libc::{S_IFDIR, S_IFLNK, S_IFREG, W_OK, X_OK};
use rustix::process::{getegid, geteuid};

use crate::linux::layout::masks::{Inode, Masks, Node};

/// The kernel refuses to write a request into a smaller buffer.
pub(super) const REQUEST_BYTES: usize = 8192;
const REQUEST_HEADER_BYTES: usize = 40;
const REPLY_HEADER_BYTES: usize = 16;

const LOOKUP: u32 = 1;
const FORGET: u32 = 2;
const GETATTR: u32 = 3;
const READLINK: u32 = 5;
const OPEN: u32 = 14;
const READ: u32 = 15;
const STATFS: u32 = 17;
const RELEASE: u32 = 18;
const LISTXATTR: u32 = 23;
const INIT: u32 = 26;
const OPENDIR: u32 = 27;
const ACCESS: u32 = 34;
const INTERRUPT: u32 = 36;
const BATCH_FORGET: u32 = 42;

/// Without this, one look-up that waits would hold up all others in its directory.
const PARALLEL_LOOKUPS: u32 = 1 << 18;
const KEEP_CACHED_CONTENT: u32 = 1 << 1;
/// The kernel may keep names and attributes for this many seconds, which is longer than any run.
const FOR_EVER: u64 = 1 << 30;

pub(super) struct Request<'a> {
    opcode: u32,
    /// The kernel's number for it.
    pub(super) id: u64,
    inode: Inode,
    /// The thread that waits for the reply, by its id in init's PID namespace.
    pub(super) thread: u32,
    body: &'a [u8],
}

pub(super) type Reply = Result<Vec<u8>, Errno>;

impl<'a> Request<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(Self {
            opcode: u32_at(bytes, 4)?,
            id: u64_at(bytes, 8)?,
            inode: u64_at(bytes, 16)?,
            thread: u32_at(bytes, 32)?,
            body: bytes.get(REQUEST_HEADER_BYTES..)?,
        })
    }

    /// Whether this is as far as an open would get in the masks.
    pub(super) fn may_end_an_open(&self, reply: &Reply) -> bool {
        matches!(self.opcode, OPEN | OPENDIR) || self.opcode == LOOKUP && reply.is_err()
    }

    /// It gives `None` for the requests that take no reply.
    pub(super) fn reply_from(&self, masks: &Masks) -> Option<Reply> {
        Some(match (self.opcode, masks.get(self.inode)) {
            (FORGET | BATCH_FORGET | INTERRUPT, _) => return None,
            (INIT, _) => Ok(u32s(&[7, 31, 0, PARALLEL_LOOKUPS, 0, 4096])),
            // `df` leaves out a file system that has no blocks. The two numbers are the sizes of a block and a name.
            (STATFS, _) => Ok([u64s(&[0; 5]), u32s(&[4096, 255]), u64s(&[0; 4])].concat()),
            // The caller asks for the size of the list, which is 0, and then for the list.
            (LISTXATTR, _) if u32_at(self.body, 0) == Some(0) => Ok(u32s(&[0, 0])),
            (LOOKUP, Some(Node::Passage(_))) => self.look_up(masks).ok_or(Errno::ENOENT),
            (GETATTR, Some(node)) => {
                Ok([u64s(&[FOR_EVER, 0]), attributes(self.inode, node, masks.made)].concat())
            }
            (READLINK, Some(Node::Link(content))) => Ok(content.as_os_str().as_bytes().to_vec()),
            (OPEN, Some(Node::Copy(_))) => Ok(u32s(&[0, 0, KEEP_CACHED_CONTENT, 0])),
            (READ, Some(Node::Copy(content))) => self.read(content).ok_or(Errno::EINVAL),
            (ACCESS, Some(node)) if self.may_access(node) => Ok(Vec::new()),
            (LISTXATTR | RELEASE, _) => Ok(Vec::new()),
            (LOOKUP | OPEN | OPENDIR | ACCESS, _) => Err(Errno::EACCES),
            // The kernel does not ask again for what is missing.
            _ => Err(Errno::ENOSYS),
        })
    }

    fn look_up(&self, masks: &Masks) -> Option<Vec<u8>> {
        let name = OsStr::from_bytes(CStr::from_bytes_until_nul(self.body).ok()?.to_bytes());
        let inode = masks.look_up(self.inode, name)?;
        Some(
            [
                u64s(&[inode, 0, FOR_EVER, FOR_EVER, 0]),
                attributes(inode, masks.get(inode)?, masks.made),
            ]
            .concat(),
        )
    }

    fn read(&self, content: &[u8]) -> Option<Vec<u8>> {
        let offset = usize::try_from(u64_at(self.body, 8)?).ok()?;
        let size = usize::try_from(u32_at(self.body, 16)?).ok()?;
        Some(content.iter().skip(offset).take(size).copied().collect())
    }

    /// A hidden file seems readable, so that a tool goes on to open it, and the denial is reported.
    fn may_access(&self, node: &Node) -> bool {
        let wanted = u32_at(self.body, 0).unwrap_or(u32::MAX).cast_signed();
        match node {
            Node::Passage(_) => wanted & !X_OK == 0,
            Node::ClosedDirectory => false,
            Node::ClosedFile | Node::Copy(_) | Node::Link(_) => wanted & (W_OK | X_OK) == 0,
        }
    }
}

/// The bytes to write to the device for the request with this number.
pub(super) fn encode(id: u64, reply: Reply) -> Vec<u8> {
    let error = reply.as_ref().err().map_or(0, |&errno| -(errno as i32));
    let body = reply.unwrap_or_default();
    let length = u32::try_from(REPLY_HEADER_BYTES + body.len()).unwrap_or(u32::MAX);
    [u32s(&[length, error.cast_unsigned()]), u64s(&[id]), body].concat()
}

/// `struct fuse_attr`.
fn attributes(inode: Inode, node: &Node, time: SystemTime) -> Vec<u8> {
    let (mode, size) = match node {
        Node::ClosedFile => (S_IFREG | 0o400, 0),
        Node::ClosedDirectory => (S_IFDIR | 0o500, 0),
        Node::Passage(_) => (S_IFDIR | 0o111, 0),
        Node::Link(content) => (S_IFLNK | 0o777, content.as_os_str().len() as u64),
        Node::Copy(content) => (S_IFREG | 0o644, content.len() as u64),
    };
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let time = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let sizes_and_times = u64s(&[inode, size, size.div_ceil(512), time, time, time]);
    [sizes_and_times, u32s(&[0, 0, 0, mode, 1, user, group, 0, 0, 0])].concat()
}

fn u64s(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn u32s(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    bytes.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
}
