//! Decides which targets a policy allows, and records the refusals. Nothing here does I/O.

mod address;
pub(crate) mod log;
pub(crate) mod rules;
pub(crate) mod target;
