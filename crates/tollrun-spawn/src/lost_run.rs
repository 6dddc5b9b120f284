//! What is known of a run whose host has died.

/// What is known of a run whose host died.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LostRun {
    /// Its launch's [tag](crate::Launch::with_tag).
    pub tag: Option<String>,
    /// Its child's [trace](crate::Child::trace), if the host lived to record that.
    pub trace: Option<String>,
}
