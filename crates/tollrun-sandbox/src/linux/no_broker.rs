//! Why the landlock tier has to do without its broker on some hosts.

use std::fmt;

use nix::errno::Errno;

use super::surroundings::sysctl;

#[derive(Clone, Copy, Debug)]
pub(crate) enum NoBroker {
    /// The kernel would not send a command's calls to init.
    Refused(Errno),
    /// Init could not read their arguments.
    Yama,
}

impl NoBroker {
    pub(super) fn by_the_hosts_settings() -> Option<Self> {
        const SYS_PTRACE: u32 = 1 << 19;
        let may_trace = tollrun_init::effective_capabilities() & SYS_PTRACE != 0;
        match sysctl("kernel/yama/ptrace_scope")?.as_str() {
            "2" if !may_trace => Some(Self::Yama),
            "3" => Some(Self::Yama),
            _ => None,
        }
    }
}

impl fmt::Display for NoBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            // A process can have only one listener above it.
            Self::Refused(Errno::EBUSY) => {
                "an outer sandbox, or WSL2's mirrored networking, already watches system calls"
            }
            Self::Refused(errno) => errno.desc(),
            Self::Yama => "kernel.yama.ptrace_scope keeps tollrun from reading its commands' calls",
        })
    }
}
