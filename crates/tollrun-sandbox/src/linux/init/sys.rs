//! System calls that go around libc, whose `errno` belongs to a thread of the host.
#![expect(unsafe_code, reason = "this is the interface to the kernel")]
#![expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "register values")]

use std::arch::asm;
use std::ffi::CStr;
use std::os::fd::RawFd;
use std::time::Duration;
use std::{mem, ptr};

use nix::errno::Errno;
use nix::libc::{self, c_long};

pub(crate) type Result<T> = std::result::Result<T, Errno>;

/// A descriptor that is closed on drop.
pub(crate) struct Fd(pub(crate) RawFd);

impl Fd {
    pub(crate) fn from_result(value: usize) -> Self {
        Self(signed(value))
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// A result that is a pid or a descriptor.
pub(crate) fn signed(value: usize) -> i32 {
    (value as u32).cast_signed()
}

trait Register {
    fn register(self) -> usize;
}

macro_rules! integer_registers {
    ($($integer:ty),*) => {$(
        impl Register for $integer {
            fn register(self) -> usize {
                self as usize
            }
        }
    )*};
}
integer_registers!(i32, u32, u64);

impl Register for usize {
    fn register(self) -> usize {
        self
    }
}

impl<T: ?Sized> Register for &T {
    fn register(self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }
}

impl<T: ?Sized> Register for &mut T {
    fn register(self) -> usize {
        ptr::from_mut(self).expose_provenance()
    }
}

/// # Safety
/// The arguments must be what the call expects, and its effect must leave memory valid.
unsafe fn syscall(number: c_long, arguments: &[usize]) -> Result<usize> {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the kernel changes only the registers that are named here.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    checked(result)
}

fn checked(result: isize) -> Result<usize> {
    usize::try_from(result).map_err(|_| Errno::from_raw(-result as i32))
}

/// Starts a process that runs `entry` on `stack`, in the caller's memory.
///
/// # Safety
/// `stack` is the aligned top of memory that nothing else uses. It and `argument` must stay valid
/// until the process has ended or called `exec`. All signals are blocked.
pub(crate) unsafe fn clone<T: Sync>(
    flags: i32,
    stack: usize,
    pidfd: &mut RawFd,
    entry: extern "C" fn(&T) -> !,
    argument: &T,
) -> Result<i32> {
    let result: isize;
    // SAFETY: the child never comes back to this frame, and the parent sees a plain system call.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "xor ebp, ebp",
            "mov rdi, r12",
            "call r13",
            "2:",
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") (flags | libc::CLONE_VM) as usize, in("rsi") stack,
            in("rdx") pidfd.register(), in("r10") 0_usize, in("r8") 0_usize,
            in("r12") argument.register(), in("r13") entry,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    checked(result).map(signed)
}

/// Defines a safe function for each `signature = SYS_name(arguments)`.
macro_rules! calls {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident: $type:ty),*)
        = $number:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        pub(crate) fn $name($($parameter: $type),*) -> Result<usize> {
            // SAFETY: each pointer is a reference to the type that the call takes, `&mut` where
            // the kernel writes, and each length is its slice's own. Addresses that are passed as
            // numbers are only read by the kernel, which checks them.
            unsafe { syscall(libc::$number, &[$(Register::register($argument)),*]) }
        }
    )*};
}

const SIGNAL_SET_BYTES: usize = 8;
const LANDLOCK_VERSION: u32 = 1;
const LANDLOCK_PATH_BENEATH: u32 = 1;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const NOTIFY_SYNC_WAKE_UP: u32 = 1;

/// `struct landlock_ruleset_attr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Ruleset {
    pub(crate) files: u64,
    pub(crate) network: u64,
    pub(crate) scopes: u64,
}

#[repr(C, packed)]
struct PathBeneath(u64, RawFd);

/// `struct ifreq`, holding flags.
#[repr(C, align(8))]
struct InterfaceFlags([u8; 16], i32, [u8; 20]);

calls! {
    fn exit_group() = SYS_exit_group(0);
    fn getpid() = SYS_getpid();
    fn getpgid(pid: i32) = SYS_getpgid(pid);
    fn setsid() = SYS_setsid();
    fn unshare(flags: i32) = SYS_unshare(flags);
    fn setns(namespace: RawFd, kind: i32) = SYS_setns(namespace, kind);
    fn kill(pid: i32, signal: i32) = SYS_kill(pid, signal);
    fn set_name(name: &CStr) = SYS_prctl(libc::PR_SET_NAME, name);
    fn die_with_parent() = SYS_prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    fn become_subreaper() = SYS_prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    fn wait_any(status: &mut i32, flags: i32) = SYS_wait4(-1, status, flags | libc::__WALL);
    /// Fails unless `pid` is a child.
    fn look_at_child(pid: i32) = SYS_waitid(
        libc::P_PID, pid, 0, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL
    );
    fn usage_of_children(usage: &mut libc::rusage) = SYS_getrusage(libc::RUSAGE_CHILDREN, usage);
    /// Each list holds the addresses of C strings, and a zero.
    fn execve(path: &CStr, arguments: &[usize], environment: &[usize])
        = SYS_execve(path, arguments, environment);

    fn set_signal_mask(mask: u64, old: &mut u64)
        = SYS_rt_sigprocmask(libc::SIG_SETMASK, &mask, old, SIGNAL_SET_BYTES);
    fn set_default_action(signal: i32) = SYS_rt_sigaction(signal, &[0_u64; 4], 0, SIGNAL_SET_BYTES);
    fn signalfd(mask: u64) = SYS_signalfd4(-1, &mask, SIGNAL_SET_BYTES, libc::SFD_CLOEXEC);

    fn close(fd: RawFd) = SYS_close(fd);
    fn close_range(first: RawFd, last: RawFd) = SYS_close_range(first, last);
    fn dup2(from: RawFd, to: RawFd) = SYS_dup2(from, to);
    fn read(fd: RawFd, buffer: &mut [u8]) = SYS_read(fd, &mut *buffer, buffer.len());
    fn write(fd: RawFd, bytes: &[u8]) = SYS_write(fd, bytes, bytes.len());
    fn poll(fds: &mut [libc::pollfd]) = SYS_poll(&mut *fds, fds.len(), -1);
    fn make_timer() = SYS_timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC | libc::TFD_NONBLOCK);
    /// It fires after `first`, and then each `period`. A zero for either means never.
    fn set_timer(timer: RawFd, first: Duration, period: Duration)
        = SYS_timerfd_settime(timer, 0, &[timespec(period), timespec(first)], 0);
    fn random(buffer: &mut [u8]) = SYS_getrandom(&mut *buffer, buffer.len(), libc::GRND_INSECURE);
    fn socket(family: i32, kind: i32) = SYS_socket(family, kind | libc::SOCK_CLOEXEC);
    fn raise_loopback(socket: RawFd) = SYS_ioctl(
        socket, libc::SIOCSIFFLAGS, &InterfaceFlags(*b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0", libc::IFF_UP, [0; 20])
    );

    fn openat2(path: &CStr, flags: i32, resolve: u64) = SYS_openat2(
        libc::AT_FDCWD, path, &[(flags | libc::O_CLOEXEC) as u64, 0, resolve], 24
    );
    fn chdir(path: &CStr) = SYS_chdir(path);
    fn mkdir(path: &CStr, mode: u32) = SYS_mkdir(path, mode);
    fn make_file(path: &CStr) = SYS_mknod(path, libc::S_IFREG);
    fn symlink(content: &CStr, path: &CStr) = SYS_symlink(content, path);
    fn chmod(path: &CStr, mode: u32) = SYS_chmod(path, mode);
    fn rename_in(directory: RawFd, from: &CStr, to: &CStr) = SYS_renameat(directory, from, directory, to);
    fn readlink(path: &CStr, buffer: &mut [u8]) = SYS_readlink(path, &mut *buffer, buffer.len());
    fn getdents(fd: RawFd, buffer: &mut [u8]) = SYS_getdents64(fd, &mut *buffer, buffer.len());
    fn lstatat(directory: RawFd, path: &CStr, stat: &mut libc::stat)
        = SYS_newfstatat(directory, path, stat, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH);

    fn mount(kind: &CStr, target: &CStr, flags: u64, options: &CStr)
        = SYS_mount(kind, target, kind, flags, options);
    fn clone_tree(root: RawFd) = SYS_open_tree(
        root, c"", libc::AT_EMPTY_PATH | libc::AT_RECURSIVE | libc::O_CLOEXEC | 1 /* CLONE */
    );
    fn attach_tree(tree: RawFd, target: RawFd)
        = SYS_move_mount(tree, c"", target, c"", 0x44 /* both paths are empty */);
    /// Also cuts the mounts off from the host's later ones.
    fn restrict_mount(root: RawFd, attributes: u64, flags: i32) = SYS_mount_setattr(
        root, c"", libc::AT_EMPTY_PATH | flags, &[attributes, 0, libc::MS_PRIVATE, 0], 32
    );

    fn forgo_new_privileges() = SYS_prctl(libc::PR_SET_NO_NEW_PRIVS, 1);
    /// Gives the effective, permitted and inheritable sets: their low halves, then the high ones.
    fn capabilities(sets: &mut [u32; 6]) = SYS_capget(&mut [CAPABILITY_VERSION_3, 0], sets);
    fn keep_capabilities(set: u32) = SYS_capset(&mut [CAPABILITY_VERSION_3, 0], &[set, set, 0, 0, 0, 0]);

    fn landlock_version() = SYS_landlock_create_ruleset(0, 0, LANDLOCK_VERSION);
    fn landlock_create(ruleset: &Ruleset) = SYS_landlock_create_ruleset(ruleset, size_of::<Ruleset>());
    fn landlock_grant(ruleset: RawFd, path: RawFd, rights: u64)
        = SYS_landlock_add_rule(ruleset, LANDLOCK_PATH_BENEATH, &PathBeneath(rights, path));
    fn landlock_restrict(ruleset: RawFd) = SYS_landlock_restrict_self(ruleset);

    fn seccomp(filter: &[libc::sock_filter], flags: u64)
        = SYS_seccomp(libc::SECCOMP_SET_MODE_FILTER, flags, &[filter.len(), filter.register()]);
    fn wake_on_same_cpu(listener: RawFd)
        = SYS_ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    fn receive_call(listener: RawFd, call: &mut libc::seccomp_notif)
        = SYS_ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, call);
    fn answer_call(listener: RawFd, answer: &libc::seccomp_notif_resp)
        = SYS_ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, answer);
    fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) = SYS_process_vm_readv(
        pid, &[(&mut *buffer).register(), buffer.len()], 1, &[address as usize, buffer.len()], 1
    );
}

/// A `struct timespec`.
fn timespec(duration: Duration) -> [i64; 2] {
    [duration.as_secs().try_into().unwrap_or(i64::MAX), duration.subsec_nanos().into()]
}

/// A structure that the kernel fills in.
pub(crate) trait Blank {
    fn blank() -> Self;
}

macro_rules! blanks {
    ($($structure:ty),*) => {$(
        impl Blank for $structure {
            fn blank() -> Self {
                // SAFETY: it holds nothing but integers.
                unsafe { mem::zeroed() }
            }
        }
    )*};
}
blanks!(libc::rusage, libc::stat, libc::seccomp_notif);

pub(crate) fn exit() -> ! {
    loop {
        let _ = exit_group();
    }
}

pub(crate) fn open(path: &CStr, flags: i32) -> Result<Fd> {
    openat2(path, flags, 0).map(Fd::from_result)
}

/// Opens exactly this path. It had no links when the host looked, and must not have gained any.
pub(crate) fn locate(path: &CStr) -> Result<Fd> {
    openat2(path, libc::O_PATH | libc::O_NOFOLLOW, libc::RESOLVE_NO_SYMLINKS).map(Fd::from_result)
}

pub(crate) fn file_mode(directory: RawFd, path: &CStr) -> Result<u32> {
    let mut stat = libc::stat::blank();
    lstatat(directory, path, &mut stat).map(|_| stat.st_mode)
}

/// The `S_IFMT` bits of a file.
pub(crate) fn file_type(directory: RawFd, path: &CStr) -> Result<u32> {
    file_mode(directory, path).map(|mode| mode & libc::S_IFMT)
}
