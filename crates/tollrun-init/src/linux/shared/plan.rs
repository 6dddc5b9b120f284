//! All that init is to do for one run. The host works it out, so init has no decisions to make.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::fmt;
use core::time::Duration;

use super::absent::AbsentPaths;
use super::broker::BrokerPlan;
use super::socket_call::HandedOver;
use super::tracking::KnownPaths;
use super::zones::Zones;
use crate::linux::kernel::sys::{RawFd, Ruleset};

/// How many trees of mounts can be detached at once. Each takes a descriptor, of which a process
/// usually has 1024.
pub const MAX_TREES: usize = 256;
/// Each layer of an overlay slows its mount and each look-up in it.
pub const MAX_LOWER_LAYERS: usize = 17;

/// The Landlock rights that can be granted on a file that is no directory: `WRITE_FILE`,
/// `READ_FILE`, `TRUNCATE` and `IOCTL_DEV`.
pub const FILE_RIGHTS: u64 = 1 << 1 | 1 << 2 | 1 << 14 | 1 << 15;

/// All that init is to do for one run.
#[derive(Debug)]
pub struct Plan {
    /// What Landlock is to restrict, if it is used.
    pub ruleset: Option<Ruleset>,
    /// This is set if init is to make the calls that Landlock cannot judge.
    pub broker: Option<BrokerPlan>,
    /// Whether the completion is to have the denials.
    pub reports_denials: bool,
    /// This is set if changes to files are tracked.
    pub known_paths: Option<KnownPaths>,
    /// The calls on sockets that the host is to make.
    pub handed_over: HandedOver,
    /// What builds the sandbox, in order.
    pub actions: Vec<Action>,
    /// What to start in it.
    pub command: Command,
    /// What the command may do where. Init reads this to explain denials.
    pub zones: Zones,
    /// The protected paths that must not come to exist.
    pub absent: AbsentPaths,
    /// The files that the command gets in place of the host's.
    pub copies: Copies,
    /// What init is to look out for, beside denials.
    pub clues: Clues,
    /// The home directory, if an overlay stands in for it.
    pub overlaid_home: Option<CString>,
    /// If the command has a timeout, this is [`Deadline::wait_before_sigterm`](crate::Deadline) of it.
    pub wait_before_sigterm: Option<Duration>,
    /// This is set if what outlives the first process may go on as a job.
    pub job: Option<JobPlan>,
}

/// Files that the command gets in place of the host's, each with its path.
///
/// A mount shows each in the full tier. In the other, init hands it to whoever opens the path.
#[derive(Default)]
pub struct Copies(pub Vec<(CString, Vec<u8>)>);

impl Copies {
    pub(crate) fn of(&self, path: &[u8]) -> Option<&[u8]> {
        self.0.iter().find(|(it, _)| it.as_bytes() == path).map(|(_, content)| content.as_slice())
    }
}

impl fmt::Debug for Copies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(path, _)| path)).finish()
    }
}

/// What init needs to know to make its [observations](crate::Observation).
#[derive(Debug, Default)]
pub struct Clues {
    /// The ports on the command's loopback that lead to the outside.
    pub ways_out: Vec<u16>,
    /// The paths in `/tmp` that the command's text names. A look at one may be no watched call.
    pub temporary_files: Vec<CString>,
    /// If the command is in a checkout, this is the work tree that it stands in for.
    pub work_tree: Option<CString>,
}

/// The terms on which a run's other processes go on, once the first has exited by itself.
#[derive(Clone, Copy, Debug)]
pub struct JobPlan {
    /// This takes the place of the [plan's own](Plan::wait_before_sigterm), and counts from that exit.
    pub wait_before_sigterm: Option<Duration>,
}

/// One thing that init does to build a sandbox.
///
/// Paths are absolute and hold no links. `attributes` are the `MOUNT_ATTR_*` flags to add, and
/// `tree` is a number below [`MAX_TREES`] by which a later action finds a detached tree.
#[derive(Debug)]
#[expect(missing_docs, reason = "the fields are explained above")]
pub enum Action {
    /// Mounts a new file system of this kind, such as `tmpfs`.
    Mount { kind: &'static CStr, target: CString, options: &'static CStr },
    /// Mounts an overlay with up to [`MAX_LOWER_LAYERS`], from the topmost.
    Overlay { lowers: Vec<CString>, upper: CString, work: CString, target: CString },
    /// Goes on in a copy of its mount namespace. The host can then keep the original, with the overlays in it.
    CopyNamespace,
    /// Mounts the overlay that the [kept namespace](crate::Descriptors::kept_overlays) has at `target`, and has it
    /// forget the names that it has looked up.
    ReuseOverlay { target: CString },
    /// Mounts the FUSE file system that has the masks. It sends the host two descriptors: the one by which to
    /// serve that, and the sandbox's `/tmp`.
    MountMasks { target: CString, options: CString },
    /// Makes a detached copy of a tree of mounts, while that can still be reached and written.
    Detach { tree: usize, source: CString, attributes: u64 },
    /// Makes a detached copy of a tree of mounts in another mount namespace.
    DetachFrom { tree: usize, namespace: RawFd, source: &'static CStr },
    /// Mounts a detached tree.
    Attach { tree: usize, target: CString },
    /// Mounts `source` read-only on `target`, unless that is gone.
    Cover { source: CString, target: CString },
    /// Mounts the mask with this name in the FUSE file system on `target`, unless that is gone. Init does so again
    /// if the host replaces `target`.
    Mask { name: CString, target: CString },
    /// Adds attributes to a mount.
    Restrict { target: CString, attributes: u64, recursive: bool },
    /// Makes a directory, unless it exists.
    MakeDirectory { path: CString, mode: u32 },
    /// Makes an empty file, unless it exists.
    MakeFile(CString),
    /// Makes a file with the content of the plan's nth [copy](Copies).
    WriteCopy { path: CString, nth: usize },
    /// Makes a symbolic link, unless it exists.
    MakeLink { path: CString, content: CString },
    /// Adds a Landlock rule, unless the path is gone or out of the user's reach.
    Grant { path: CString, rights: u64 },
}

/// The program to start, and how to confine its process.
pub struct Command {
    /// The program's possible paths, in the order of `PATH`.
    pub candidates: Vec<CString>,
    /// Its arguments, from the program's name on.
    pub arguments: CStringArray,
    /// Its variables, each as `NAME=value`.
    pub variables: CStringArray,
    /// Where it starts.
    pub directory: CString,
    /// Whether to open the sandbox's own `/dev/null` as standard input. Through a descriptor of the
    /// host's, root could change that file's mode.
    pub reopen_stdin: bool,
    /// The `cgroup.procs` of the cgroup that it is to join, relative to the root. Init stays out of that, since its
    /// memory is the host's.
    pub cgroup: Option<CString>,
    /// Whether its standard input is to become its controlling terminal.
    pub has_terminal: bool,
    /// It is `None` under [`Isolation::Unconfined`](crate::Isolation).
    pub confinement: Option<Confinement>,
}

/// What a command's process gives up before its `exec`.
#[derive(Debug)]
pub struct Confinement {
    /// The capabilities that it keeps, each as a bit.
    pub capabilities: u32,
    /// The seccomp filter to use if its calls are not to be watched, or cannot be.
    pub filter: &'static [libc::sock_filter],
    /// The filter that also sends calls to init, if that has denials to report or calls to make.
    pub watching_filter: Option<&'static [libc::sock_filter]>,
}

/// The arguments and variables are left out, because they may hold secrets.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("candidates", &self.candidates).finish_non_exhaustive()
    }
}

/// Strings in the form that `exec` takes: their addresses, and then a zero.
#[expect(missing_debug_implementations, reason = "the strings may hold secrets")]
pub struct CStringArray {
    addresses: Vec<usize>,
    _strings: Vec<CString>,
}

impl CStringArray {
    pub(crate) fn addresses(&self) -> &[usize] {
        &self.addresses
    }
}

impl From<Vec<CString>> for CStringArray {
    fn from(strings: Vec<CString>) -> Self {
        let addresses = strings.iter().map(|string| string.as_ptr().expose_provenance());
        Self { addresses: addresses.chain([0]).collect(), _strings: strings }
    }
}
