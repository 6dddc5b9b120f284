//! An open for reading that has run into a mask, as the host describes it to init.
//!
//! Where the host serves the masks over hidden paths, the seccomp filter lets reads pass. The host sees each one
//! that touches a mask, and has init note it while its thread waits.

use syscalls::Sysno;

/// An open with none of these flags changes nothing, so a filter may let it pass.
pub const WRITING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// The number, which is also the name, of the mask that every wholly hidden file shares.
pub const CLOSED_FILE: u32 = 2;
/// The same for directories.
pub const CLOSED_DIRECTORY: u32 = 3;

/// One open for reading, whose thread waits for the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaskedRead {
    /// The kernel's number for the request to the host.
    pub request: u64,
    pub(crate) thread: u32,
    /// The first three arguments of `openat`.
    pub(crate) arguments: [u64; 3],
}

impl MaskedRead {
    /// It gives `None` for any other call. Init has then seen it already, or does not report it.
    pub fn of_call(request: u64, thread: u32, call: Sysno, arguments: [u64; 3]) -> Option<Self> {
        let arguments = match (call, arguments) {
            (Sysno::openat, _) => arguments,
            #[cfg(target_arch = "x86_64")]
            (Sysno::open, [path, flags, _]) => [libc::AT_FDCWD.cast_unsigned().into(), path, flags],
            _ => return None,
        };
        let [.., flags] = arguments;
        (flags & u64::from((WRITING_FLAGS | libc::O_PATH).cast_unsigned()) == 0).then_some(Self {
            request,
            thread,
            arguments,
        })
    }

    /// The message for init.
    pub fn encode(&self) -> [[u8; 8]; 5] {
        let [directory, path, flags] = self.arguments;
        [self.request, self.thread.into(), directory, path, flags].map(u64::to_ne_bytes)
    }

    pub(crate) fn parse(message: [[u8; 8]; 5]) -> Option<Self> {
        let [request, thread, arguments @ ..] = message.map(u64::from_ne_bytes);
        Some(Self { request, thread: thread.try_into().ok()?, arguments })
    }

    /// What init sends back once it has noted the read. `is_refused` says whether the policy stops it.
    pub fn answer(&self, is_refused: bool) -> [[u8; 8]; 2] {
        [self.request, is_refused.into()].map(u64::to_ne_bytes)
    }
}
