//! A safe function for each system call that this crate makes.
#![expect(unsafe_code, reason = "this is the interface to the kernel")]
#![expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "register values")]

use core::ffi::CStr;
use core::net::{Ipv4Addr, Ipv6Addr};
use core::time::Duration;
use core::{mem, ptr};

use libc::AT_FDCWD;
use syscalls::{Errno, Sysno};

pub(crate) type Result<T> = core::result::Result<T, Errno>;

/// The number of a descriptor that something else owns.
pub(crate) type RawFd = i32;

/// A descriptor that is closed on drop.
pub(crate) struct Fd(RawFd);

impl Fd {
    /// Takes over the descriptor that a call has returned.
    pub(crate) fn from_result(value: usize) -> Self {
        Self(to_int(value))
    }

    /// Takes over a descriptor that a call has stored.
    pub(crate) fn own(fd: RawFd) -> Self {
        Self(fd)
    }

    pub(crate) fn raw(&self) -> RawFd {
        self.0
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// Narrows the result of a call that returns a process id or a descriptor.
pub(crate) fn to_int(value: usize) -> i32 {
    (value as u32).cast_signed()
}

/// A value that can be an argument of a system call. A reference is passed as its address.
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
integer_registers!(i32, u32, i64, u64);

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

impl<T> Register for Option<&T> {
    fn register(self) -> usize {
        self.map_or(0, Register::register)
    }
}

/// # Safety
/// The arguments must be what the call expects, and its effect must leave memory valid.
unsafe fn syscall(call: Sysno, arguments: &[usize]) -> Result<usize> {
    let nth = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller has promised just that.
    unsafe { syscalls::syscall6(call, nth(0), nth(1), nth(2), nth(3), nth(4), nth(5)) }
}

/// Defines a safe function for each `signature = call(arguments)`.
macro_rules! calls {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident: $type:ty),*)
        = $number:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        pub(crate) fn $name($($parameter: $type),*) -> Result<usize> {
            // SAFETY: each pointer is a reference to the type that the call takes, `&mut` where
            // the kernel writes, and each length is its slice's own. Addresses that are passed as
            // numbers are only read by the kernel, which checks them.
            unsafe { syscall(Sysno::$number, &[$(Register::register($argument)),*]) }
        }
    )*};
}

pub(crate) mod children;
pub(crate) mod files;
pub(crate) mod ids;
pub(crate) mod net;

const SIGNAL_SET_BYTES: usize = 8;
/// On x86-64, the kernel calls no handler that lacks this flag.
const SA_RESTORER: usize = 0x0400_0000;
const LANDLOCK_VERSION: u32 = 1;
const LANDLOCK_PATH_BENEATH: u32 = 1;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
const NOTIFY_SYNC_WAKE_UP: u32 = 1;
/// `DN_CREATE | DN_DELETE | DN_MULTISHOT`. A rename counts as both.
const NAMES_CHANGE: u32 = 0x8000_000c;
const FSPICK_CLOEXEC: u32 = 1;
const FSCONFIG_RECONFIGURE: u32 = 7;
const OPEN_TREE_CLONE: i32 = 1;
/// `MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH`.
const BOTH_PATHS_ARE_EMPTY: u32 = 0x44;

/// What a Landlock ruleset restricts. This is the kernel's `struct landlock_ruleset_attr`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ruleset {
    /// The rights over files that are refused wherever no rule grants them.
    pub files: u64,
    /// The same for the network.
    pub network: u64,
    /// The kinds of contact with processes outside the sandbox that are refused.
    pub scopes: u64,
}

/// `struct landlock_path_beneath_attr`: the rights, and the path that they are granted on.
#[repr(C, packed)]
struct PathBeneath(u64, RawFd);

/// `struct ifreq`, holding flags.
#[repr(C, align(8))]
struct InterfaceFlags([u8; 16], i32, [u8; 20]);

/// `struct ifreq`, holding a `struct sockaddr_in`: the family, the port and the address.
#[repr(C, align(8))]
struct InterfaceAddress([u8; 16], i16, u16, [u8; 4], [u8; 16]);

/// `struct in6_ifreq`: an address, the length of its prefix, and the interface's number.
#[repr(C)]
struct InterfaceAddress6([u8; 16], u32, i32);

calls! {
    fn exit_group(code: i32) = exit_group(code);
    fn getpid() = getpid();
    fn getpgid(pid: i32) = getpgid(pid);
    fn setsid() = setsid();
    fn take_terminal(terminal: RawFd) = ioctl(terminal, libc::TIOCSCTTY, 0);
    fn terminal_number(master: RawFd, number: &mut u32) = ioctl(master, libc::TIOCGPTN, number);
    fn unshare(flags: i32) = unshare(flags);
    fn setns(namespace: RawFd, kind: i32) = setns(namespace, kind);
    fn kill(pid: i32, signal: i32) = kill(pid, signal);
    fn set_name(name: &CStr) = prctl(libc::PR_SET_NAME, name);
    fn die_with_parent() = prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    fn become_subreaper() = prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    /// `process` is a pidfd, or the process's directory in `/proc`.
    fn send_signal(process: RawFd, signal: i32) = pidfd_send_signal(process, signal);
    fn pidfd_open(pid: i32) = pidfd_open(pid);
    /// Gives a copy of another process's descriptor.
    fn take_descriptor(process: RawFd, number: RawFd) = pidfd_getfd(process, number);
    /// Each list holds the addresses of C strings, and a zero.
    fn execve(path: &CStr, arguments: &[usize], environment: &[usize])
        = execve(path, arguments, environment);

    fn set_signal_mask(mask: u64, old: &mut u64)
        = rt_sigprocmask(libc::SIG_SETMASK, &mask, old, SIGNAL_SET_BYTES);
    fn set_default_action(signal: i32) = rt_sigaction(signal, &[0_u64; 4], 0, SIGNAL_SET_BYTES);
    /// The handler must never return, since it is given no code to return to.
    fn set_handler(signal: i32, handler: extern "C" fn(i32) -> !)
        = rt_sigaction(signal, &[handler as usize, SA_RESTORER, 0, 0], 0, SIGNAL_SET_BYTES);
    fn signalfd(mask: u64) = signalfd4(-1, &mask, SIGNAL_SET_BYTES, libc::SFD_CLOEXEC);

    fn close(fd: RawFd) = close(fd);
    fn close_range(first: RawFd, last: RawFd) = close_range(first, last);
    /// Gives this process a table of its own, with only the descriptors below `first`.
    fn unshare_and_close_from(first: RawFd) = close_range(first, u32::MAX, libc::CLOSE_RANGE_UNSHARE);
    fn duplicate(from: RawFd, to: RawFd) = dup3(from, to);
    fn read(fd: RawFd, buffer: &mut [u8]) = read(fd, &mut *buffer, buffer.len());
    fn write(fd: RawFd, bytes: &[u8]) = write(fd, bytes, bytes.len());
    fn poll(fds: &mut [libc::pollfd]) = ppoll(&mut *fds, fds.len());
    /// The kernel counts `left` down while it waits.
    fn poll_for(fds: &mut [libc::pollfd], left: &mut [i64; 2]) = ppoll(&mut *fds, fds.len(), left);
    fn make_epoll() = epoll_create1(libc::EPOLL_CLOEXEC);
    /// The epoll reports each change of the descriptor once, and not for as long as it can be read.
    fn watch_changes(epoll: RawFd, fd: RawFd) = epoll_ctl(
        epoll, libc::EPOLL_CTL_ADD, fd,
        &libc::epoll_event { events: (libc::EPOLLIN | libc::EPOLLET) as u32, u64: 0 }
    );
    /// The epoll can then be read for as long as the descriptor can.
    fn add_to_epoll(epoll: RawFd, fd: RawFd) = epoll_ctl(
        epoll, libc::EPOLL_CTL_ADD, fd, &libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 }
    );
    /// Waits for a change, and takes it.
    fn take_change(epoll: RawFd) = epoll_pwait(epoll, &mut [0_u64; 2], 1, -1);
    fn make_timer() = timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC | libc::TFD_NONBLOCK);
    /// It fires after `first`, and then each `period`. A zero for either means never.
    fn set_timer(timer: RawFd, first: Duration, period: Duration)
        = timerfd_settime(timer, 0, &[timespec(period), timespec(first)], 0);
    fn random(buffer: &mut [u8]) = getrandom(&mut *buffer, buffer.len(), libc::GRND_INSECURE);
    fn socket(family: i32, kind: i32) = socket(family, kind | libc::SOCK_CLOEXEC);
    fn set_loopback_up(socket: RawFd) = ioctl(
        socket, libc::SIOCSIFFLAGS, &InterfaceFlags(*b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0", libc::IFF_UP, [0; 20])
    );
    fn add_loopback_address(socket: RawFd, address: Ipv4Addr) = ioctl(
        socket, libc::SIOCSIFADDR,
        &InterfaceAddress(*b"lo:1\0\0\0\0\0\0\0\0\0\0\0\0", libc::AF_INET as i16, 0, address.octets(), [0; 16])
    );
    fn add_loopback_address6(socket: RawFd, address: Ipv6Addr)
        = ioctl(socket, libc::SIOCSIFADDR, &InterfaceAddress6(address.octets(), 128, 1));

    fn open_in(directory: RawFd, path: &CStr, flags: i32, mode: u32)
        = openat(directory, path, flags | libc::O_CLOEXEC, mode);
    fn make_memory_file() = memfd_create(c"tollrun-copy", libc::MFD_CLOEXEC);
    fn rewind(fd: RawFd) = lseek(fd, 0, libc::SEEK_SET);
    /// Asks for SIGIO whenever a name in the directory comes or goes.
    fn signal_on_changes(directory: RawFd) = fcntl(directory, libc::F_NOTIFY, NAMES_CHANGE);
    /// The number is `F_SETSIG`.
    fn choose_the_signal(directory: RawFd, signal: i32) = fcntl(directory, 10, signal);
    fn openat2(path: &CStr, flags: i32, resolve: u64) = openat2(
        AT_FDCWD, path, &[(flags | libc::O_CLOEXEC) as u64, 0, resolve], 24
    );
    fn can_execute(path: &CStr) = faccessat(AT_FDCWD, path, libc::X_OK);
    fn chdir(path: &CStr) = chdir(path);
    fn chmod(path: &CStr, mode: u32) = fchmodat(AT_FDCWD, path, mode);
    fn rename_in(directory: RawFd, from: &CStr, to: &CStr) = renameat(directory, from, directory, to);
    fn readlink(path: &CStr, buffer: &mut [u8])
        = readlinkat(AT_FDCWD, path, &mut *buffer, buffer.len());
    fn readlink_in(directory: RawFd, path: &CStr, buffer: &mut [u8])
        = readlinkat(directory, path, &mut *buffer, buffer.len());
    fn getdents(fd: RawFd, buffer: &mut [u8]) = getdents64(fd, &mut *buffer, buffer.len());
    #[cfg(target_arch = "aarch64")]
    fn lstatat(directory: RawFd, path: &CStr, stat: &mut libc::stat)
        = fstatat(directory, path, stat, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH);
    #[cfg(target_arch = "x86_64")]
    fn lstatat(directory: RawFd, path: &CStr, stat: &mut libc::stat)
        = newfstatat(directory, path, stat, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH);

    /// The kernel's `struct statx` for the file that a path leads to, with its inode and its mount.
    fn describe_target(path: &CStr, description: &mut [u64; 32])
        = statx(AT_FDCWD, path, libc::AT_STATX_DONT_SYNC, libc::STATX_MNT_ID | libc::STATX_INO, description);

    fn mount(kind: &CStr, target: &CStr, flags: u64, options: &CStr)
        = mount(kind, target, kind, flags, options);
    /// It fails with `EXDEV` if the name is a mount point, and then asks that file system nothing.
    fn locate_within_a_mount(directory: RawFd, name: &CStr) = openat2(
        directory, name, &[(libc::O_PATH | libc::O_NOFOLLOW | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_NO_XDEV], 24
    );
    /// The kernel's `struct statfs`, whose eleventh word has the mount's flags.
    fn describe_mount(path: &CStr, description: &mut [u64; 15]) = statfs(path, description);
    fn pick_file_system(path: &CStr) = fspick(AT_FDCWD, path, FSPICK_CLOEXEC);
    fn reconfigure(file_system: RawFd) = fsconfig(file_system, FSCONFIG_RECONFIGURE);
    fn clone_tree(root: RawFd) = open_tree(
        root, c"", libc::AT_EMPTY_PATH | libc::AT_RECURSIVE | libc::O_CLOEXEC | OPEN_TREE_CLONE
    );
    fn attach_tree(tree: RawFd, target: RawFd)
        = move_mount(tree, c"", target, c"", BOTH_PATHS_ARE_EMPTY);
    /// It also makes the mounts private, so that the host's later mounts do not appear in them.
    fn restrict_mount(root: RawFd, attributes: u64, flags: i32) = mount_setattr(
        root, c"", libc::AT_EMPTY_PATH | flags, &[attributes, 0, libc::MS_PRIVATE, 0], 32
    );

    fn get_segment(key: i32, size: u64, flags: i32) = shmget(key, size, flags);
    fn remove_segment(id: i32) = shmctl(id, libc::IPC_RMID, 0);

    fn forgo_new_privileges() = prctl(libc::PR_SET_NO_NEW_PRIVS, 1);
    /// Has the next `exec` take the capability with this number away, even from root.
    fn lose_at_exec(capability: u32) = prctl(libc::PR_CAPBSET_DROP, capability);
    /// Gives the effective, permitted and inheritable sets: their low halves, then the high ones.
    fn capabilities(sets: &mut [u32; 6]) = capget(&mut [CAPABILITY_VERSION_3, 0], sets);
    fn set_capabilities(sets: &[u32; 6]) = capset(&mut [CAPABILITY_VERSION_3, 0], sets);

    fn ask_landlock_version() = landlock_create_ruleset(0, 0, LANDLOCK_VERSION);
    fn landlock_create(ruleset: &Ruleset) = landlock_create_ruleset(ruleset, size_of::<Ruleset>());
    fn landlock_grant(ruleset: RawFd, path: RawFd, rights: u64)
        = landlock_add_rule(ruleset, LANDLOCK_PATH_BENEATH, &PathBeneath(rights, path));
    fn landlock_restrict(ruleset: RawFd) = landlock_restrict_self(ruleset);

    /// It gives 0 if this process has no filter.
    fn seccomp_mode() = prctl(libc::PR_GET_SECCOMP);
    fn seccomp(filter: &[libc::sock_filter], flags: u64)
        = seccomp(libc::SECCOMP_SET_MODE_FILTER, flags, &[filter.len(), filter.register()]);
    fn wake_on_same_cpu(listener: RawFd)
        = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    fn receive_call(listener: RawFd, call: &mut libc::seccomp_notif)
        = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, call);
    fn answer_call(listener: RawFd, answer: &libc::seccomp_notif_resp)
        = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, answer);
    /// It fails if the call's thread has been killed or interrupted.
    fn still_waits(listener: RawFd, call: u64)
        = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &call);
    /// Gives the caller a copy of one of init's descriptors, and returns its number there.
    fn give_descriptor(listener: RawFd, gift: &libc::seccomp_notif_addfd)
        = ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, gift);
    fn read_memory(pid: u32, address: u64, buffer: &mut [u8]) = process_vm_readv(
        pid, &[(&mut *buffer).register(), buffer.len()], 1, &[address as usize, buffer.len()], 1
    );
}

/// A `struct timespec`.
pub(crate) fn timespec(duration: Duration) -> [i64; 2] {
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
blanks!(libc::rusage, libc::stat, libc::seccomp_notif, libc::siginfo_t);

pub(crate) fn exit() -> ! {
    exit_with(0)
}

pub(crate) fn exit_with(code: i32) -> ! {
    loop {
        let _ = exit_group(code);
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

/// The id of the mount and the number of the inode at which a path ends, after all of its links.
pub(crate) fn mount_and_inode(path: &CStr) -> Result<(u64, u64)> {
    const INODE: usize = 4;
    const MOUNT: usize = 18;
    let mut description = [0; 32];
    describe_target(path, &mut description).map(|_| (description[MOUNT], description[INODE]))
}

/// An entry for [`poll`] that waits until the descriptor can be read. A negative one is ignored.
pub(crate) fn readable(fd: RawFd) -> libc::pollfd {
    libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
}

pub(crate) fn drain_signals(signals: &Fd) {
    let _ = read(signals.raw(), &mut [0; size_of::<libc::signalfd_siginfo>()]);
}

/// The loopback's second IPv6 address. It is from the range for private use.
pub(crate) const SECOND_LOOPBACK: Ipv6Addr = Ipv6Addr::new(0xfd74, 0x6f6c, 0x6c72, 0, 0, 0, 0, 1);

/// Switches on the loopback interface, which is off in a new network namespace.
///
/// It also gets a second address of each family. With `AI_ADDRCONFIG`, libc takes a machine that has
/// only `127.0.0.1` to lack IPv4, and then finds no address even for `localhost`.
pub(crate) fn raise_loopback() -> Result<usize> {
    let open = |family: i32| socket(family, libc::SOCK_DGRAM).map(Fd::from_result);
    let socket = open(libc::AF_INET)?;
    set_loopback_up(socket.raw())?;
    // The kernel may have no IPv6.
    let _ = open(libc::AF_INET6).and_then(|it| add_loopback_address6(it.raw(), SECOND_LOOPBACK));
    add_loopback_address(socket.raw(), Ipv4Addr::new(127, 0, 0, 2))
}

/// Mounts a new `/proc`. In a user namespace, it must treat access times as the host's does.
pub(crate) fn mount_proc(options: &CStr) -> Result<usize> {
    const ST_RELATIME: u64 = 4096;
    let mut description = [0; 15];
    describe_mount(c"/proc", &mut description)?;
    let [.., hosts, _, _, _, _] = description;
    // These two have the same values in `statfs` as in `mount`.
    let kept = hosts & (libc::MS_NOATIME | libc::MS_NODIRATIME);
    let strict =
        if hosts & (libc::MS_NOATIME | ST_RELATIME) == 0 { libc::MS_STRICTATIME } else { 0 };
    mount(c"proc", c"/proc", libc::MS_NOSUID | kept | strict, options)
}

/// Gives up all other capabilities for good. Those that are `unused` stay permitted, but have no effect.
pub(crate) fn keep_capabilities(set: u32, unused: u32) -> Result<usize> {
    set_capabilities(&[set, set | unused, 0, 0, 0, 0])
}

pub(crate) fn write_all(file: &Fd, mut bytes: &[u8]) -> Result<usize> {
    while !bytes.is_empty() {
        bytes = bytes.get(write(file.raw(), bytes)?..).unwrap_or_default();
    }
    Ok(0)
}

/// The version of this kernel's Landlock interface, or 0 if it has none.
pub fn landlock_version() -> usize {
    ask_landlock_version().unwrap_or(0)
}

/// The first 32 capabilities of the calling thread, each as a bit.
pub fn effective_capabilities() -> u32 {
    let mut sets = [0; 6];
    let asked = capabilities(&mut sets);
    let [effective, ..] = sets;
    asked.map_or(0, |_| effective)
}
