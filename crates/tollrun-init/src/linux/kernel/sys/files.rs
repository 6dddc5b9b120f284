//! The calls by which init changes files for a command.

use core::ffi::CStr;

use libc::{AT_EMPTY_PATH, AT_FDCWD};
use syscalls::Sysno;

use super::{RawFd, Register, Result, syscall};

calls! {
    /// It fails if the path holds a link.
    fn open(path: &CStr, flags: i32, mode: u32) = openat2(
        AT_FDCWD, path, &[(flags | libc::O_CLOEXEC) as u64, mode.into(), libc::RESOLVE_NO_SYMLINKS], 24
    );
    fn make_directory(directory: RawFd, name: &CStr, mode: u32) = mkdirat(directory, name, mode);
    fn make_node(directory: RawFd, name: &CStr, mode: u32) = mknodat(directory, name, mode);
    fn make_link(directory: RawFd, name: &CStr, content: &CStr) = symlinkat(content, directory, name);
    /// It follows a link at the end of `file`.
    fn add_name(directory: RawFd, name: &CStr, file: &CStr)
        = linkat(AT_FDCWD, file, directory, name, libc::AT_SYMLINK_FOLLOW);
    fn remove(directory: RawFd, name: &CStr, flags: i32) = unlinkat(directory, name, flags);
    fn rename(from: RawFd, old: &CStr, to: RawFd, new: &CStr, flags: u32)
        = renameat2(from, old, to, new, flags);
    fn enter(directory: RawFd) = fchdir(directory);

    fn truncate(path: &CStr, length: i64) = truncate(path, length);
    fn set_owner(file: RawFd, user: u32, group: u32) = fchownat(file, c"", user, group, AT_EMPTY_PATH);
    /// Each of the two times has seconds and nanoseconds. `None` stands for now.
    fn set_times(file: RawFd, times: Option<&[i64; 4]>) = utimensat(file, c"", times, AT_EMPTY_PATH);
    fn set_attribute(path: &CStr, name: &CStr, value: &[u8], flags: i32)
        = setxattr(path, name, value, value.len(), flags);
    fn remove_attribute(path: &CStr, name: &CStr) = removexattr(path, name);
    /// The kernel's `struct statx`, with the basic fields and the time of birth.
    fn describe(file: RawFd, description: &mut [u64; 32])
        = statx(file, c"", AT_EMPTY_PATH, 0xfff, description);

    fn status_flags(file: RawFd) = fcntl(file, libc::F_GETFL);
    fn set_status_flags(file: RawFd, flags: i32) = fcntl(file, libc::F_SETFL, flags);
    fn read_at(file: RawFd, offset: u64, buffer: &mut [u8])
        = pread64(file, &mut *buffer, buffer.len(), offset);
    fn write_at(file: RawFd, offset: u64, bytes: &[u8]) = pwrite64(file, bytes, bytes.len(), offset);
}
