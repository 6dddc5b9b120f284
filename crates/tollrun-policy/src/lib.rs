//! What a command may do, as data. Other crates enforce it.
//!
//! Build a [`Policy`] in code, starting from the default, or read one from TOML or JSON. With serde,
//! a policy is written and read in the form of the policy file.
//!
//! A policy names the [`Tier`] of its sandbox, and has a list of paths for each [`PathRule`]. Its
//! [`Network`] lists each [`Domain`] and [`Preset`] that a command may reach, and a [`Credential`] is a
//! token for some of those hosts. Each [`CommandRule`] has a [`Decision`]. A [`Grant`] widens a policy
//! by one path, host or port.
//!
//! ```
//! use tollrun_policy::{Policy, Tier};
//!
//! let from_text = Policy::from_toml("limits.output = '1 MiB'\nsandbox.tier = 'none'")?;
//! assert_eq!(from_text, Policy::default().with_output_limit(1 << 20).with_tier(Tier::None));
//! # Ok::<(), tollrun_policy::PolicyError>(())
//! ```

#![forbid(unsafe_code)]

mod commands;
mod credential;
mod domain;
mod error;
mod file;
mod grant;
mod network;
mod paths;
mod policy;
mod preset;
mod tier;

pub use commands::{CommandRule, Decision};
pub use credential::Credential;
pub use domain::Domain;
pub use error::PolicyError;
pub use file::PolicyRule;
pub use grant::{Grant, GrantSource};
pub use network::{Network, Unlisted};
pub use paths::PathRule;
pub use policy::Policy;
pub use preset::Preset;
pub use tier::{InvalidTier, Tier};
pub use tollrun_request::Timeout;
