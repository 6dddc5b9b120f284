//! The diagnostics that name processes.

use std::fmt::Display;

const NAMES_IN_A_NOTE: usize = 5;

/// A diagnostic for processes that outlived the command's first process, and were killed.
pub fn leftovers_note(processes: &[impl Display]) -> String {
    format!("killed what the command left running: {}", names(processes))
}

/// A diagnostic for processes that did not die when they were killed.
pub fn survivors_note(processes: &[impl Display]) -> String {
    format!("still running after SIGKILL: {}", names(processes))
}

pub(super) fn names(processes: &[impl Display]) -> String {
    let mut names: Vec<String> =
        processes.iter().take(NAMES_IN_A_NOTE).map(ToString::to_string).collect();
    if processes.len() > NAMES_IN_A_NOTE {
        names.push(format!("and {} more", processes.len() - NAMES_IN_A_NOTE));
    }
    names.join(", ")
}
