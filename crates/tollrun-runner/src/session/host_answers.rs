//! What an approver has said about hosts, in one run or one session.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tollrun_completion::Reason;

#[derive(Default)]
pub(crate) struct HostAnswers {
    answers: Mutex<HashMap<String, Result<(), Reason>>>,
    /// Whoever holds this may ask. A person then sees one question at a time, and none twice.
    pub(crate) turn: tokio::sync::Mutex<()>,
}

impl HostAnswers {
    pub(crate) fn get(&self, host: &str) -> Option<Result<(), Reason>> {
        self.lock().get(host).cloned()
    }

    pub(crate) fn insert(&self, host: &str, answer: Result<(), Reason>) {
        self.lock().insert(host.to_owned(), answer);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Result<(), Reason>>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
