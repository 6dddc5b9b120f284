//! The parts with which tollrun's own spawners start and follow processes on this machine.
//!
//! To start a command, take the launch's [variables](crate::Launch::variables), add its
//! [`SecretFiles`] to them, and make an [`Exec`] of the two. Give the process the [`CommandEnds`] of
//! its [`Pipes`], and the [`Child`](crate::Child) the other ends. When it has ended, fill in its
//! [`Report`](crate::Report) with [`usage()`], [`leftovers_note`] and [`survivors_note`].
//!
//! Most of these touch files, so call them on a thread that may block.

mod blocked;
mod exec;
mod failed_exec;
mod idle;
#[cfg_attr(not(target_os = "linux"), path = "inspect_unsupported.rs")]
pub(crate) mod inspect;
#[cfg(target_os = "linux")]
pub(crate) mod lost;
mod notes;
mod open_input;
mod output;
mod pipes;
#[cfg(target_os = "linux")]
pub(crate) mod procfs;
mod removal;
pub(crate) mod secret_files;
mod unconfined;
mod usage;

pub use crate::shell_file::ShellFile;
pub use exec::Exec;
pub use idle::release_idle_memory;
#[cfg(target_os = "linux")]
pub use lost::trace_of;
pub use notes::{leftovers_note, survivors_note};
pub use output::PipeWatch;
pub use pipes::{CommandEnds, Pipes, above_stdio};
#[cfg(target_os = "linux")]
pub use procfs::{ProcessInfo, all_processes, descendants, proc_is_ours};
pub use removal::{make_accessible, remove_tree};
pub use secret_files::SecretFiles;
pub use unconfined::{UNENFORCED_WITHOUT_A_SANDBOX, check_needs_no_sandbox};
pub use usage::usage;
