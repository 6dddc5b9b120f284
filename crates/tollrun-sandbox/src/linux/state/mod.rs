//! What the sandbox keeps in the state directory between runs.

pub(super) mod directories;
pub(super) mod overlays;
pub(super) mod placeholder_key;
pub(super) mod quarantine;
pub(super) mod retention;
pub(super) mod slot;
