//! The system calls that are watched, and what their arguments mean.
#![expect(
    clippy::cast_possible_truncation,
    reason = "the kernel too reads an `int` from a register"
)]

use nix::libc::{self, c_long};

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Read,
    /// As `flock` opens its file.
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

pub(crate) fn is_watched(number: c_long) -> bool {
    Call::decode(number, [0; 6]).is_some()
}

impl Call {
    #[expect(clippy::many_single_char_names, reason = "arguments by position")]
    pub(super) fn decode(number: c_long, [a, b, c, d, e, f]: [u64; 6]) -> Option<Self> {
        use Intent::{Change, Create, Enter, Remove, Write};
        let at = |directory: u64, path| Name { directory: directory as i32, path, follow: false };
        let here = |path| Name { directory: libc::AT_FDCWD, path, follow: false };
        let unless_nofollow =
            |name: Name, flags: u64| name.following(flags as i32 & libc::AT_SYMLINK_NOFOLLOW == 0);
        Some(match number {
            libc::SYS_open => Self::open(here(a), b)?,
            libc::SYS_openat => Self::open(at(a, b), c)?,
            libc::SYS_openat2 => Self::OpenHow(at(a, b), c),
            libc::SYS_creat => Self::File(here(a).following(true), Write { creates: true }),
            libc::SYS_truncate => Self::File(here(a).following(true), Write { creates: false }),
            libc::SYS_chdir => Self::File(here(a).following(true), Enter),

            libc::SYS_mkdir | libc::SYS_mknod => Self::File(here(a), Create),
            libc::SYS_mkdirat | libc::SYS_mknodat => Self::File(at(a, b), Create),
            libc::SYS_symlink => Self::Symlink(here(b)),
            libc::SYS_symlinkat => Self::Symlink(at(b, c)),
            libc::SYS_unlink | libc::SYS_rmdir => Self::File(here(a), Remove),
            libc::SYS_unlinkat => Self::File(at(a, b), Remove),
            libc::SYS_link => Self::Link { from: here(a), to: here(b) },
            libc::SYS_linkat => {
                let from = at(a, b).following(e as i32 & libc::AT_SYMLINK_FOLLOW != 0);
                Self::Link { from, to: at(c, d) }
            }
            libc::SYS_rename => Self::rename(here(a), here(b), 0),
            libc::SYS_renameat => Self::rename(at(a, b), at(c, d), 0),
            libc::SYS_renameat2 => Self::rename(at(a, b), at(c, d), e as u32),

            libc::SYS_chmod
            | libc::SYS_chown
            | libc::SYS_utime
            | libc::SYS_utimes
            | libc::SYS_setxattr
            | libc::SYS_removexattr => Self::File(here(a).following(true), Change),
            libc::SYS_lchown | libc::SYS_lsetxattr | libc::SYS_lremovexattr => {
                Self::File(here(a), Change)
            }
            libc::SYS_fchmod | libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
                Self::File(at(a, 0), Change)
            }
            libc::SYS_fchmodat | libc::SYS_futimesat => {
                Self::File(at(a, b).following(true), Change)
            }
            libc::SYS_fchmodat2 | libc::SYS_utimensat => {
                Self::File(unless_nofollow(at(a, b), d), Change)
            }
            libc::SYS_fchownat => Self::File(unless_nofollow(at(a, b), e), Change),

            libc::SYS_connect => Self::Connect(Address { at: b, length: c as u32 }),
            libc::SYS_sendto => Self::Connect(Address { at: e, length: f as u32 }),
            libc::SYS_bind => Self::Bind(Address { at: b, length: c as u32 }),
            libc::SYS_socket => Self::Socket { family: a as i32 },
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
            Self::Connect(_) | Self::Socket { .. } => false,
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
    fn following(self, follow: bool) -> Self {
        Self { follow, ..self }
    }
}
