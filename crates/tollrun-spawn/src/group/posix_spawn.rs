//! `posix_spawn`, with the extensions that neither std nor nix exposes.
#![expect(unsafe_code, reason = "this file wraps C calls")]

use std::ffi::{CString, c_char, c_int, c_short};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::SigSet;
use rustix::process::Pid;

use crate::unix::{CommandEnds, Exec};

#[cfg(not(target_vendor = "apple"))]
const PLATFORM_FLAGS: c_int = libc::POSIX_SPAWN_SETSID as c_int;
/// The libc crate lacks Apple's `POSIX_SPAWN_SETSID`; `<sys/spawn.h>` gives 0x400.
#[cfg(target_vendor = "apple")]
const PLATFORM_FLAGS: c_int = 0x400 | libc::POSIX_SPAWN_CLOEXEC_DEFAULT;

const FIRST_OTHER_DESCRIPTOR: RawFd = 3;

/// Starts `program` as the leader of a new session, with default signal handling and no
/// descriptors but the standard three.
pub(super) fn spawn(
    program: &Path,
    exec: &Exec,
    ends: &CommandEnds,
    terminal: Option<&Path>,
) -> Result<Pid, Errno> {
    let mut actions = FileActions::new()?;
    for (from, to) in ends.stdio().into_iter().zip(0..) {
        actions.duplicate(from.as_raw_fd(), to)?;
    }
    if let Some(terminal) = terminal {
        // The first terminal that a session's leader opens becomes its controlling one.
        actions.open(0, terminal)?;
    }
    actions.change_directory(&exec.directory)?;
    if cfg!(not(target_vendor = "apple")) {
        actions.close_others()?;
    }
    let attributes = Attributes::clean_session()?;
    let program = c_path(program)?;
    let (arguments, variables) = (pointers(exec.arguments()), pointers(exec.variables()));

    let mut pid: libc::pid_t = 0;
    // SAFETY: both objects are initialized, and both arrays end in null and point into C strings
    // that outlive the call.
    check(unsafe {
        libc::posix_spawn(
            &raw mut pid,
            program.as_ptr(),
            actions.0.as_ptr(),
            attributes.0.as_ptr(),
            arguments.as_ptr(),
            variables.as_ptr(),
        )
    })?;
    Pid::from_raw(pid).ok_or(Errno::ESRCH)
}

/// Initialized, and boxed because POSIX does not allow moving it.
struct FileActions(Box<MaybeUninit<libc::posix_spawn_file_actions_t>>);

impl FileActions {
    fn new() -> Result<Self, Errno> {
        let mut actions = Box::new_uninit();
        // SAFETY: the pointer is valid for writing one such object.
        check(unsafe { libc::posix_spawn_file_actions_init(actions.as_mut_ptr()) })?;
        Ok(Self(actions))
    }

    fn duplicate(&mut self, from: RawFd, to: RawFd) -> Result<(), Errno> {
        // SAFETY: the object is initialized.
        check(unsafe { libc::posix_spawn_file_actions_adddup2(self.0.as_mut_ptr(), from, to) })
    }

    fn open(&mut self, descriptor: RawFd, path: &Path) -> Result<(), Errno> {
        let (actions, path) = (self.0.as_mut_ptr(), c_path(path)?);
        // SAFETY: the object is initialized, and the call copies the string.
        check(unsafe {
            libc::posix_spawn_file_actions_addopen(
                actions,
                descriptor,
                path.as_ptr(),
                libc::O_RDWR,
                0,
            )
        })
    }

    fn change_directory(&mut self, directory: &Path) -> Result<(), Errno> {
        let directory = c_path(directory)?;
        // SAFETY: the object is initialized, and the call copies the string.
        check(unsafe {
            libc::posix_spawn_file_actions_addchdir_np(self.0.as_mut_ptr(), directory.as_ptr())
        })
    }

    /// Looked up at run time, because musl and glibc before 2.34 lack the call.
    fn close_others(&mut self) -> Result<(), Errno> {
        type CloseFrom =
            unsafe extern "C" fn(*mut libc::posix_spawn_file_actions_t, c_int) -> c_int;
        let name = c"posix_spawn_file_actions_addclosefrom_np";
        // SAFETY: the name is a C string. The result is null, which becomes `None`, or the
        // function of that name, which has this signature.
        let close_from: Option<CloseFrom> =
            unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) };
        match close_from {
            // SAFETY: the object is initialized.
            Some(call) => check(unsafe { call(self.0.as_mut_ptr(), FIRST_OTHER_DESCRIPTOR) }),
            None => inheritable_descriptors()?.into_iter().try_for_each(|fd| self.close(fd)),
        }
    }

    fn close(&mut self, descriptor: RawFd) -> Result<(), Errno> {
        // SAFETY: the object is initialized.
        check(unsafe { libc::posix_spawn_file_actions_addclose(self.0.as_mut_ptr(), descriptor) })
    }
}

impl Drop for FileActions {
    fn drop(&mut self) {
        // SAFETY: the object is initialized, and is not used again.
        unsafe { libc::posix_spawn_file_actions_destroy(self.0.as_mut_ptr()) };
    }
}

/// Initialized, and boxed because POSIX does not allow moving it.
struct Attributes(Box<MaybeUninit<libc::posix_spawnattr_t>>);

impl Attributes {
    fn clean_session() -> Result<Self, Errno> {
        let mut raw = Box::new_uninit();
        // SAFETY: the pointer is valid for writing one such object.
        check(unsafe { libc::posix_spawnattr_init(raw.as_mut_ptr()) })?;
        let mut attributes = Self(raw);
        let raw = attributes.0.as_mut_ptr();

        let flags = c_int::from(libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK);
        let flags = c_short::try_from(flags | PLATFORM_FLAGS).map_err(|_| Errno::EINVAL)?;
        // `sigfillset` leaves out glibc's own two signals, which it then starts ignored.
        let mut every_signal = MaybeUninit::<libc::sigset_t>::uninit();
        // SAFETY: the object is initialized, and a signal set is plain bits.
        unsafe {
            every_signal.as_mut_ptr().write_bytes(0xff, 1);
            check(libc::posix_spawnattr_setsigdefault(raw, every_signal.as_ptr()))?;
            check(libc::posix_spawnattr_setsigmask(raw, SigSet::empty().as_ref()))?;
            check(libc::posix_spawnattr_setflags(raw, flags))?;
        }
        Ok(attributes)
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the object is initialized, and is not used again.
        unsafe { libc::posix_spawnattr_destroy(self.0.as_mut_ptr()) };
    }
}

fn inheritable_descriptors() -> Result<Vec<RawFd>, Errno> {
    // A minimal Linux has no link at `/dev/fd`.
    let list = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = std::fs::read_dir(list).map_err(|_| Errno::ENOSYS)?;
    let open = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // SAFETY: `F_GETFD` only reads, and gives -1, with every bit set, for a closed descriptor.
    let survives_exec =
        |fd: RawFd| unsafe { libc::fcntl(fd, libc::F_GETFD) } & libc::FD_CLOEXEC == 0;
    Ok(open.filter(|&fd| fd >= FIRST_OTHER_DESCRIPTOR && survives_exec(fd)).collect())
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn c_path(path: &Path) -> Result<CString, Errno> {
    CString::new(path.as_os_str().as_bytes()).map_err(|_| Errno::EINVAL)
}

/// These calls return their error, and leave `errno` alone.
fn check(result: c_int) -> Result<(), Errno> {
    if result == 0 { Ok(()) } else { Err(Errno::from_raw(result)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_descriptors_that_survive_exec_are_listed() {
        let closing = tempfile::tempfile().unwrap();
        let surviving = nix::unistd::dup(&closing).unwrap();
        let listed = inheritable_descriptors().unwrap();
        assert!(listed.contains(&surviving.as_raw_fd()) && !listed.contains(&closing.as_raw_fd()));
    }
}
