//! Each tier's Landlock rules.

mod rights;
mod with_mounts;
mod without_mounts;

pub(super) use with_mounts::for_full_tier;
pub(super) use without_mounts::for_landlock_tier;
