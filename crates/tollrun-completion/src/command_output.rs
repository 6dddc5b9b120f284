//! The smaller JSON view of a completion, for workflow engines.

use serde::{Deserialize, Serialize};

use crate::optional_key::present;
use crate::{Completion, Outcome, Reason, Signal};

/// The small view of a [`Completion`], for workflow engines that route on four outcomes.
///
/// In each form, `tail` is the end of the output, and `dirty` is present when the command ran at
/// a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase", deny_unknown_fields)]
#[expect(missing_docs, reason = "the fields repeat in each form, and are explained once above")]
#[non_exhaustive]
pub enum CommandOutput {
    /// The program ended by itself with `code`.
    #[non_exhaustive]
    Exited {
        code: u8,
        tail: String,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        dirty: Option<bool>,
    },
    /// It ran past its timeout.
    #[non_exhaustive]
    Timeout {
        tail: String,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        dirty: Option<bool>,
    },
    /// `signal` ended it, or was sent because of a cancellation or a limit.
    #[non_exhaustive]
    Killed {
        signal: Signal,
        tail: String,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        dirty: Option<bool>,
    },
    /// None of the other forms would be true, for this `reason`.
    #[non_exhaustive]
    Unknown { reason: Reason },
}

/// The command was never spawned, and no form of [`CommandOutput`] says that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NeverSpawned(Outcome);

impl TryFrom<&Completion> for CommandOutput {
    type Error = NeverSpawned;

    fn try_from(completion: &Completion) -> Result<Self, NeverSpawned> {
        let outcome = completion.outcome();
        if !outcome.spawned() {
            return Err(NeverSpawned(outcome.clone()));
        }
        let tail = completion.tail().to_owned();
        let dirty = completion.details().checkout.as_ref().map(|checkout| checkout.dirty);
        Ok(match (outcome, outcome.signal_sent().or(outcome.killed_by())) {
            (Outcome::Exited { code }, _) => Self::Exited { code: *code, tail, dirty },
            (Outcome::Timeout { .. }, _) => Self::Timeout { tail, dirty },
            (_, Some(signal)) => Self::Killed { signal: signal.clone(), tail, dirty },
            (_, None) => Self::Unknown {
                reason: outcome.reason().cloned().unwrap_or_else(|| outcome.to_string().into()),
            },
        })
    }
}
