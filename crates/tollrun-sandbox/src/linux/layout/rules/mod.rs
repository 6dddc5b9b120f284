//! Lays a policy and the built-in lists over the files that exist now.
//!
//! The result is [`Rules`], which is defined in `builder`. `policy` adds the policy's lists to it,
//! `protect` the built-in protections, and `settings` and `ssh` the files that are copied. The other files find what a written path means.

mod builder;
mod git;
mod glob;
mod names;
mod policy;
mod protect;
mod resolve;
mod search;
mod settings;
mod ssh;

pub(super) use builder::Rules;
