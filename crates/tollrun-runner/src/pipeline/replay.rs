//! Answers a request with an earlier attempt's completion and output.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tollrun_completion::{Completion, Status};
use tollrun_ledger::Entry;

use crate::config::Config;
use crate::execution::live::LiveSender;
use crate::history::{LookupError, StoredOutput};

/// The attempt's completion, marked as replayed. It gives `None` if that has not settled.
pub(super) fn completion_of(entry: &Entry) -> Option<Completion> {
    let Status::Settled(completion) = &entry.status else { return None };
    let mut details = completion.details().clone();
    details.replayed = true;
    if entry.output.is_none() && details.output_bytes > 0 {
        details.diagnostics.push("its output has been removed; only the tail is left".to_owned());
    }
    let replayed = Completion::new(completion.outcome().clone(), details);
    Some(replayed.unwrap_or_else(|_| completion.clone()))
}

/// A task that passes an attempt's stored output to the live reader, if there is one. Dropping it
/// stops the task.
pub(super) struct OutputReplay(Option<JoinHandle<()>>);

impl OutputReplay {
    pub(super) fn start(config: &Arc<Config>, entry: &Entry, live: Option<&LiveSender>) -> Self {
        Self(live.cloned().map(|live| {
            let mut output = StoredOutput::new(Arc::clone(config), entry.clone()).following();
            tokio::spawn(async move {
                let note_failure = |error: &LookupError| {
                    if let LookupError::Failed(reason) = error {
                        live.note_failure(reason.clone());
                    }
                };
                while let Ok(Some(chunk)) = output.next_chunk().await.inspect_err(note_failure)
                    && live.send(chunk, std::future::pending()).await
                {}
            })
        }))
    }

    /// Lets the task go on to the end of the output.
    pub(super) fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for OutputReplay {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|task| task.abort());
    }
}
