//! Decides whether a command may run, and in which directory.
//!
//! A [`Workspace`] turns a request's `cwd` into a [`Directory`] inside itself. A [`Gate`] then
//! sees the whole [`Proposal`] and gives a [`Verdict`]. [`CommandRules`] applies the policy's
//! rules, and an [`Approver`] answers when a gate asks. Make a gate from a closure with [`from_fn`]
//! or [`from_async_fn`], chain gates with [`GateExt::and`], or allow everything
//! explicitly with [`AllowAll`]. A gate that fails or panics denies.
//!
//! ```
//! use tollrun_gate::{GateExt, Proposal, Verdict, Workspace};
//! use tollrun_policy::Policy;
//! use tollrun_request::{Command, Request};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let no_shell = tollrun_gate::from_fn(|proposal| match proposal.request().command() {
//!     Command::Argv(_) => Verdict::Allow,
//!     _ => Verdict::deny("shell text is not allowed here; pass a program and its arguments"),
//! });
//!
//! let directory = Workspace::at(".").resolve("src")?;
//! let proposal = Proposal::new(Request::shell("ls"), Policy::default(), directory);
//! assert_ne!(no_shell.decide(&proposal).await, Verdict::Allow);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod approver;
mod gate;
mod gate_ext;
mod gates;
mod index;
mod matching;
mod proposal;
mod rules;
mod shell;
mod verdict;
mod workspace;

pub use approver::{Answer, Approver};
/// The attribute that an implementation of [`Gate`] or [`Approver`] needs.
pub use async_trait::async_trait;
pub use gate::Gate;
pub use gate_ext::GateExt;
pub use gates::{AllowAll, from_async_fn, from_fn};
pub use proposal::Proposal;
pub use rules::{CommandRules, Finding, Judgement};
pub use tollrun_completion::Reason;
pub use tollrun_policy::{CommandRule, Decision, Policy};
pub use tollrun_request::Request;
pub use tollrun_shell::ShellState;
pub use verdict::{GateError, Question, Verdict};
pub use workspace::{Directory, DirectoryError, DirectoryName, Workspace};
