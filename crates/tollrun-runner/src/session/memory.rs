//! What one run of a session leaves for the next.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollrun_spawn::ShellState;

use super::host_answers::HostAnswers;

/// How many notices wait for the next completion. Further ones are only counted.
const MAX_NOTICES: usize = 20;

#[derive(Default)]
pub(crate) struct Memory {
    /// That of the first run, without links.
    pub(crate) workspace: Option<PathBuf>,
    /// The state in which the last shell ended.
    latest: Arc<ShellState>,
    /// The last state that no sandboxed command had a part in.
    latest_unsandboxed: Arc<ShellState>,
    pub(crate) host_answers: Arc<HostAnswers>,
    notices: Vec<String>,
    notices_left_out: usize,
}

impl Memory {
    pub(crate) fn directory(&self) -> Option<&Path> {
        self.latest.directory()
    }

    /// The state that a run is to start from.
    ///
    /// A sandboxed command could leave a `PATH` or a function that runs its code. So a run without a
    /// sandbox gets only the directory from such a command.
    pub(crate) fn state_for(&self, is_sandboxed: bool) -> Arc<ShellState> {
        if is_sandboxed || Arc::ptr_eq(&self.latest, &self.latest_unsandboxed) {
            return Arc::clone(&self.latest);
        }
        ShellState::clone(&self.latest_unsandboxed).with_directory_of(&self.latest).into()
    }

    pub(crate) fn keep(&mut self, state: ShellState, is_sandboxed: bool) {
        self.latest = state.into();
        if !is_sandboxed {
            self.latest_unsandboxed = Arc::clone(&self.latest);
        }
    }

    pub(crate) fn forget_directory(&mut self) {
        let nowhere = ShellState::default();
        self.latest = ShellState::clone(&self.latest).with_directory_of(&nowhere).into();
    }

    pub(crate) fn add_notice(&mut self, notice: String) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        } else {
            self.notices_left_out += 1;
        }
    }

    pub(crate) fn notices(&self) -> Vec<String> {
        let more = self.notices_left_out;
        let more = (more > 0).then(|| format!("[session] {more} more jobs have ended"));
        self.notices.iter().cloned().chain(more).collect()
    }

    pub(crate) fn clear_notices(&mut self) {
        (self.notices, self.notices_left_out) = (Vec::new(), 0);
    }
}
