//! The error for settings that cannot be used.

/// Why a URL, or the variables and files that complete it, cannot be used. The message quotes none
/// of them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the spool's {0}")]
pub struct InvalidUrl(String);

impl InvalidUrl {
    pub(super) fn new(complaint: impl Into<String>) -> Self {
        Self(complaint.into())
    }
}
