//! Reads and writes the memory of a thread whose call waits.

use syscalls::Errno;

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, Fd};

/// The smallest size that a page can have.
const PAGE_BYTES: u64 = 4096;
/// Most paths are shorter than this, and so come in one read.
const PIECE_BYTES: usize = 512;

/// Fills all of `buffer`.
pub(super) fn read(thread: u32, address: u64, buffer: &mut [u8]) -> sys::Result<()> {
    let count = match sys::read_memory(thread, address, buffer) {
        // Docker's older profiles refuse that call.
        Err(Errno::EPERM | Errno::ENOSYS) => {
            let memory = open(thread, libc::O_RDONLY)?;
            sys::files::read_at(memory.raw(), address, buffer).map_err(|_| Errno::EFAULT)
        }
        count => count,
    };
    (count? == buffer.len()).then_some(()).ok_or(Errno::EFAULT)
}

pub(super) fn read_words<const COUNT: usize>(
    thread: u32,
    address: u64,
) -> sys::Result<[u64; COUNT]> {
    let mut words = [[0; 8]; COUNT];
    read(thread, address, words.as_flattened_mut())?;
    Ok(words.map(u64::from_ne_bytes))
}

pub(super) fn read_string(thread: u32, address: u64) -> sys::Result<Text> {
    let mut string = Text::new();
    read_string_into(thread, address, &mut string).map(|()| string)
}

/// Reads a C string. No read goes past the end of a page, since the next one may not be mapped.
pub(super) fn read_string_into(thread: u32, address: u64, string: &mut Text) -> sys::Result<()> {
    string.fill(|buffer| {
        let mut length: usize = 0;
        loop {
            let at = address.checked_add(length as u64).ok_or(Errno::EFAULT)?;
            let in_page = usize::try_from(PAGE_BYTES - at % PAGE_BYTES).unwrap_or(0);
            let end = buffer.len().min(length.saturating_add(in_page.min(PIECE_BYTES)));
            let piece = buffer.get_mut(length..end).filter(|piece| !piece.is_empty());
            let piece = piece.ok_or(Errno::ENAMETOOLONG)?;
            read(thread, at, piece)?;
            match piece.iter().position(|&byte| byte == 0) {
                Some(nul) => return Ok(length.saturating_add(nul)),
                None => length = end,
            }
        }
    })
}

pub(super) fn write(thread: u32, address: u64, bytes: &[u8]) -> sys::Result<()> {
    let written = sys::files::write_at(open(thread, libc::O_WRONLY)?.raw(), address, bytes);
    (written == Ok(bytes.len())).then_some(()).ok_or(Errno::EFAULT)
}

fn open(thread: u32, flags: i32) -> sys::Result<Fd> {
    sys::open(text::proc_path(thread, b"mem").ok_or(Errno::ESRCH)?.as_c_str(), flags)
}
