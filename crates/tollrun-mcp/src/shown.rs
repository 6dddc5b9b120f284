//! Remembers how much output a model has been shown, of each run that takes input.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tollrun::{RunId, Status};

/// A run that is forgotten only has its output shown from the last input on.
const MOST_REMEMBERED: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Shown(Arc<Mutex<BTreeMap<RunId, u64>>>);

impl Shown {
    /// Notes that the model is shown the output up to this byte, and says how far it had seen it before.
    pub(crate) fn advance(&self, status: &Status, bytes: u64) -> u64 {
        let (mut all, details) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), status.details());
        let before = all.remove(&details.id);
        if all.len() >= MOST_REMEMBERED {
            all.pop_first();
        }
        if matches!(status, Status::Running(_)) && details.takes_input() {
            all.insert(details.id.clone(), bytes);
        }
        before.or(details.last_input_at_byte).unwrap_or(0)
    }
}
