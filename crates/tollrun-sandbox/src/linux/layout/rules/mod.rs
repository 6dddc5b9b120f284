//! Lays a policy and the built-in lists over the files that exist now.
//!
//! The result is [`Rules`], which is defined in `builder`. `policy` adds the policy's lists to it,
//! and `protect` the built-in protections. The other files find what a written path means.

mod builder;
mod git;
mod glob;
mod policy;
mod protect;
mod resolve;
mod search;

pub(super) use builder::Rules;
