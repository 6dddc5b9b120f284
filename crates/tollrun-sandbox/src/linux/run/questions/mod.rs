//! Answers the questions that init cannot: whether a change to git's configuration is harmless, and
//! whether a pid file belongs to a process outside the sandbox.

mod git;
mod pid_file;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollrun_init::{Answer, Plan, Question};

use super::census::Census;
use crate::linux::layout::guarded::Guarded;
use git::GitChanges;

/// No more are kept, since a command can ask without end.
const MAX_NOTES: usize = 16;

/// One run's answers. All of its methods block.
pub(super) struct Answerer {
    guarded: Guarded,
    census: Census,
    started: SystemTime,
    git: GitChanges,
    notes: Vec<String>,
}

impl Answerer {
    pub(super) fn new(guarded: Guarded, census: Census, started: SystemTime) -> Self {
        Self { guarded, census, started, git: GitChanges::default(), notes: Vec::new() }
    }

    /// `message` is what init has written.
    pub(super) fn answer(&mut self, message: &[u8], plan: &Plan) -> Answer {
        let Some((question, path)) = Question::parse(message) else { return Answer::Refuse };
        let path = Path::new(OsStr::from_bytes(path));
        let (answer, notes) = match question {
            _ if self.guarded.is_unprotected(path) => return Answer::GoOn,
            Question::GitConfiguration => self.git.consider(path, &self.guarded, &plan.zones),
            Question::PidFile => match pid_file::owner(path, self.census, self.started) {
                Some(owner) => (Answer::Refuse, vec![pid_file::note(path, &owner)]),
                None => return Answer::GoOn,
            },
        };
        for note in notes {
            if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        answer
    }

    pub(super) fn notes(&self, plan: &Plan) -> Vec<String> {
        [self.notes.clone(), self.git.notes_on_urls(&plan.zones)].concat()
    }

    /// Checks the files that were changed with the host's consent once more. It gives those that are still
    /// harmless, and notes on new ones that are not, which it moves into the `state` directory.
    pub(super) fn check_again(&mut self, state: &Path) -> (Vec<PathBuf>, Vec<String>) {
        self.git.check_again(state)
    }
}
