//! The system calls that are watched, and what their arguments mean.
#![expect(
    clippy::cast_possible_truncation,
    reason = "the kernel too reads an `int` from a register"
)]

use syscalls::Sysno;

/// A watched call, reduced to what the policy cares about.
#[derive(Clone, Copy)]
pub(super) enum Call {
    File(Name, Intent),
    /// `openat2`, whose flags are in memory.
    OpenHow(Name, u64),
    Rename {
        from: Name,
        to: Name,
        replaces: bool,
        /// Whether the two trade places.
        exchanges: bool,
    },
    Link {
        from: Name,
        to: Name,
    },
    Symlink(Name),
    Connect(Address),
    Bind(Address),
    /// Watched only where there is no network namespace, and only for IP.
    Socket {
        family: i32,
    },
    /// `clone` or `unshare`, which are watched only if they ask for a user namespace.
    NewUserNamespace,
}

/// A path in the caller's memory. A null or empty one means `directory` itself.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub(super) directory: i32,
    pub(super) path: u64,
    /// Whether a link at the end is followed.
    pub(super) follow: bool,
}

/// A socket address in the caller's memory.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) at: u64,
    pub(super) length: u32,
}

/// What a call wants to do with a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Read,
    /// To read a file, and create it if it is missing, as `flock` does.
    ReadOrCreate,
    /// To pass through a directory.
    Enter,
    /// To write a file's content.
    Write {
        creates: bool,
    },
    /// To change a file's metadata, or make a nameless file in a directory.
    Change,
    Create,
    Remove,
    /// To give the file another name.
    Move,
    /// To take the name, whether or not it is in use.
    Replace,
}

/// Whether init can explain this call's denial, whatever its arguments are.
pub fn is_watched(call: Sysno) -> bool {
    Call::decode(call, [0; 6]).is_some()
}

impl Call {
    #[expect(clippy::many_single_char_names, reason = "arguments by position")]
    pub(super) fn decode(call: Sysno, arguments: [u64; 6]) -> Option<Self> {
        use Intent::{Change, Create, Enter, Remove, Write};
        let ([a, b, c, d, e, f], at, here) = (arguments, Name::in_directory, Name::in_cwd);
        let unless_nofollow =
            |name: Name, flags: u64| name.following(flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0);
        Some(match call {
            Sysno::openat => Self::open(at(a, b), c)?,
            Sysno::openat2 => Self::OpenHow(at(a, b), c),
            Sysno::truncate => Self::File(here(a).following(true), Write { creates: false }),
            Sysno::chdir => Self::File(here(a).following(true), Enter),

            Sysno::mkdirat | Sysno::mknodat => Self::File(at(a, b), Create),
            Sysno::symlinkat => Self::Symlink(at(b, c)),
            Sysno::unlinkat => Self::File(at(a, b), Remove),
            Sysno::linkat => {
                let from = at(a, b).following(e as i32 & libc::AT_SYMLINK_FOLLOW != 0);
                Self::Link { from, to: at(c, d) }
            }
            Sysno::renameat => Self::rename(at(a, b), at(c, d), 0),
            Sysno::renameat2 => Self::rename(at(a, b), at(c, d), e as u32),

            Sysno::setxattr | Sysno::removexattr => Self::File(here(a).following(true), Change),
            Sysno::lsetxattr | Sysno::lremovexattr => Self::File(here(a), Change),
            Sysno::fchmod | Sysno::fchown | Sysno::fsetxattr | Sysno::fremovexattr => {
                Self::File(at(a, 0), Change)
            }
            Sysno::fchmodat => Self::File(at(a, b).following(true), Change),
            Sysno::fchmodat2 | Sysno::utimensat => Self::File(unless_nofollow(at(a, b), d), Change),
            Sysno::fchownat => Self::File(unless_nofollow(at(a, b), e), Change),

            Sysno::connect => Self::Connect(Address { at: b, length: c as u32 }),
            Sysno::sendto => Self::Connect(Address { at: e, length: f as u32 }),
            Sysno::bind => Self::Bind(Address { at: b, length: c as u32 }),
            Sysno::socket => Self::Socket { family: a as i32 },
            Sysno::clone | Sysno::unshare if a as i32 & libc::CLONE_NEWUSER != 0 => {
                Self::NewUserNamespace
            }
            #[cfg(target_arch = "x86_64")]
            _ => Self::decode_legacy(call, arguments)?,
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }

    /// Decodes the older calls that arm64 does not have, since those that end in `at` replace them.
    #[cfg(target_arch = "x86_64")]
    fn decode_legacy(call: Sysno, [first, second, ..]: [u64; 6]) -> Option<Self> {
        use Intent::{Change, Create, Remove, Write};
        let (name, other) = (Name::in_cwd(first), Name::in_cwd(second));
        Some(match call {
            Sysno::open => Self::open(name, second)?,
            Sysno::creat => Self::File(name.following(true), Write { creates: true }),
            Sysno::mkdir | Sysno::mknod => Self::File(name, Create),
            Sysno::symlink => Self::Symlink(other),
            Sysno::unlink | Sysno::rmdir => Self::File(name, Remove),
            Sysno::link => Self::Link { from: name, to: other },
            Sysno::rename => Self::rename(name, other, 0),
            Sysno::chmod | Sysno::chown | Sysno::utime | Sysno::utimes => {
                Self::File(name.following(true), Change)
            }
            Sysno::lchown => Self::File(name, Change),
            Sysno::futimesat => {
                Self::File(Name::in_directory(first, second).following(true), Change)
            }
            _ => return None,
        })
    }

    /// Whether it may give a file a name. This goes by the registers alone, which the caller
    /// cannot change while the call waits.
    pub(super) fn may_create(self) -> bool {
        match self {
            Self::File(_, intent) => matches!(
                intent,
                Intent::ReadOrCreate | Intent::Write { creates: true } | Intent::Create
            ),
            Self::OpenHow(..)
            | Self::Rename { .. }
            | Self::Link { .. }
            | Self::Symlink(_)
            | Self::Bind(_) => true,
            Self::Connect(_) | Self::Socket { .. } | Self::NewUserNamespace => false,
        }
    }

    fn rename(from: Name, to: Name, flags: u32) -> Self {
        let has = |flag: u32| flags & flag != 0;
        let (replaces, exchanges) = (!has(libc::RENAME_NOREPLACE), has(libc::RENAME_EXCHANGE));
        Self::Rename { from, to, replaces, exchanges }
    }

    pub(super) fn open(name: Name, flags: u64) -> Option<Self> {
        let has = |wanted: i32| flags as i32 & wanted == wanted;
        let writes = has(libc::O_WRONLY) || has(libc::O_RDWR) || has(libc::O_TRUNC);
        let intent = match () {
            () if has(libc::O_PATH) => return None,
            () if has(libc::O_TMPFILE) => Intent::Change,
            () if has(libc::O_CREAT | libc::O_EXCL) => Intent::Create,
            () if writes => Intent::Write { creates: has(libc::O_CREAT) },
            () if has(libc::O_CREAT) => Intent::ReadOrCreate,
            () => Intent::Read,
        };
        Some(Self::File(name.following(!has(libc::O_NOFOLLOW) && intent != Intent::Create), intent))
    }
}

impl Name {
    fn in_directory(directory: u64, path: u64) -> Self {
        Self { directory: directory as i32, path, follow: false }
    }

    fn in_cwd(path: u64) -> Self {
        Self { directory: libc::AT_FDCWD, path, follow: false }
    }

    fn following(self, follow: bool) -> Self {
        Self { follow, ..self }
    }
}
