//! The calls that init cannot judge alone, because that takes a parser or the host's view of processes.
//!
//! Init writes one [`Question`] to a socket, and the call waits until an [`Answer`] comes on the channel.

/// What init asks about a path, which is absolute and holds no links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// The command renames `PATH.lock` to this path, which is how git changes a configuration file.
    GitConfiguration,
    /// The command removes or overwrites this file, which starts with what may be a process id.
    PidFile,
}

/// What is to become of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is treated like any other call.
    GoOn,
    /// The host has done what it was to do, so it succeeds.
    Done,
    /// It fails, and counts as a denial.
    Refuse,
}

impl Question {
    /// No question is longer, no [`SocketCall`](crate::SocketCall), and no
    /// [`PendingChange`](crate::PendingChange), which can have two paths.
    pub const MAX_BYTES: usize = 2 * 4096 + 8;

    /// The byte that comes before the path.
    pub(crate) fn to_byte(self) -> u8 {
        self as u8
    }

    /// Reads a question and its path.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (first, path) = bytes.split_first()?;
        let question =
            [Self::GitConfiguration, Self::PidFile].into_iter().find(|it| it.to_byte() == *first);
        Some((question?, path))
    }
}
