//! Where a holder listens, and who may talk to it.

pub(crate) mod directory;
pub(crate) mod peer;
