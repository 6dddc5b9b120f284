//! The kinds of path rule that a policy has.

use std::fmt;

/// One of a policy's lists of paths.
///
/// A relative path starts at the workspace, and `~` is the home directory. A glob matches what
/// exists when the run starts. A rule on a directory holds for all that is in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PathRule {
    /// What may be written. By default, the workspace.
    AllowWrite,
    /// What may not be written, whatever allows it. Nor may it be created, if it does not exist.
    DenyWrite,
    /// What may be neither read nor written, beyond the built-in list.
    DenyRead,
    /// What may be read although it lies in something that may not.
    AllowRead,
    /// Where the built-in write protections are lifted.
    Unprotect,
}

impl PathRule {
    /// The list's key in a policy file, such as `filesystem.allow_write`.
    pub fn key(self) -> &'static str {
        match self {
            Self::AllowWrite => "filesystem.allow_write",
            Self::DenyWrite => "filesystem.deny_write",
            Self::DenyRead => "filesystem.deny_read",
            Self::AllowRead => "filesystem.allow_read",
            Self::Unprotect => "filesystem.unprotect",
        }
    }
}

impl fmt::Display for PathRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.key())
    }
}
