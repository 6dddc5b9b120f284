//! Why there is no checkout, or why it is still there.

use std::error::Error;
use std::fmt;

use tollrun_completion::Reason;

/// Why there is no checkout, or why it is still there. If another error caused it, that is its
/// `source`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckoutError {
    /// There is no such commit to check out, or no sandbox to do it in.
    Refused(Reason),
    /// Git or the system failed.
    Failed(Reason),
}

impl CheckoutError {
    fn reason(&self) -> &Reason {
        let (Self::Refused(reason) | Self::Failed(reason)) = self;
        reason
    }
}

impl fmt::Display for CheckoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.reason())
    }
}

impl Error for CheckoutError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason().source()
    }
}

pub(crate) fn refused(reason: impl Into<Reason>) -> CheckoutError {
    CheckoutError::Refused(reason.into())
}

pub(crate) fn failed(reason: impl Into<Reason>) -> CheckoutError {
    CheckoutError::Failed(reason.into())
}
