//! The lists of a policy that a denial can name.

/// The list in the policy that would have to change for a denied call to succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The path is outside all that may be written.
    AllowWrite,
    /// The policy forbids writing the path.
    DenyWrite,
    /// The path is hidden.
    DenyRead,
    /// The path has a built-in protection, which the policy has not lifted.
    Unprotect,
    /// The address is on another machine.
    AllowedDomains,
    /// The port is on the host's loopback.
    HostPorts,
    /// The socket is one of the host's.
    UnixSockets,
}

impl Rule {
    /// The list's key in a policy file.
    pub const fn key(self) -> &'static str {
        match self {
            Self::AllowWrite => "filesystem.allow_write",
            Self::DenyWrite => "filesystem.deny_write",
            Self::DenyRead => "filesystem.deny_read",
            Self::Unprotect => "filesystem.unprotect",
            Self::AllowedDomains => "network.allowed_domains",
            Self::HostPorts => "network.host_ports",
            Self::UnixSockets => "network.unix_sockets",
        }
    }
}
