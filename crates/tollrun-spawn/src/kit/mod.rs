//! The parts that this workspace's spawners share. They are no public API: the crates that use
//! them pin this crate's exact version.
#![expect(missing_debug_implementations, reason = "no public API")]

mod deadline;
mod image;
mod pipes;
#[cfg(target_os = "linux")]
mod process;
mod removal;
mod secret_files;
#[cfg(target_os = "linux")]
mod survivors;
mod unrunnable;
mod usage;

use std::fmt::Display;
use std::io;

use nix::errno::Errno;

use crate::SpawnError;
pub use crate::signal::from_number as signal_from_number;
pub use deadline::Deadline;
pub use image::Image;
pub use pipes::{CommandEnds, PipeWatch, Pipes, above_stdio};
#[cfg(target_os = "linux")]
pub use process::{Process, all_pids, proc_is_ours, with_descendants};
pub use removal::{open_up, remove_tree};
pub(crate) use secret_files::remove_secret_files;
pub use secret_files::write_secret_files;
#[cfg(target_os = "linux")]
pub use survivors::{kill_survivors, trace_of};
pub use unrunnable::Unrunnable;
pub use usage::of as usage_of;

const NAMES_IN_A_NOTE: usize = 5;

pub fn leftovers_note(processes: &[impl Display]) -> String {
    format!("killed what the command left running: {}", names(processes))
}

pub fn survivors_note(processes: &[impl Display]) -> String {
    format!("still running after SIGKILL: {}", names(processes))
}

fn names(processes: &[impl Display]) -> String {
    let mut names: Vec<String> =
        processes.iter().take(NAMES_IN_A_NOTE).map(ToString::to_string).collect();
    if processes.len() > NAMES_IN_A_NOTE {
        names.push(format!("and {} more", processes.len() - NAMES_IN_A_NOTE));
    }
    names.join(", ")
}

pub fn cannot_start(error: &io::Error) -> SpawnError {
    let remedy = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::E2BIG) => "pass long text in a file or on stdin",
        Some(Errno::EMFILE | Errno::ENFILE) => "run fewer commands at once, or raise `ulimit -n`",
        Some(Errno::EAGAIN) => "run fewer commands at once, or raise `ulimit -u`",
        _ => "nothing ran, so it is safe to try again",
    };
    failed(format!("the command could not be started: {error}; {remedy}"))
}

pub fn failed(reason: impl Into<String>) -> SpawnError {
    SpawnError::Failed(reason.into().into())
}
