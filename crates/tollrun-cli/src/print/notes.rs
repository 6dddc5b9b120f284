//! What tollrun itself says on stderr.

use tollrun::completion::Reason;
use tollrun::{Completion, Outcome};

use super::text;

/// The notes on how a run ended. There are none for a command that simply exited.
pub(crate) fn about(completion: &Completion) -> String {
    let (outcome, details) = (completion.outcome(), completion.details());
    let headline = match outcome {
        Outcome::Exited { .. } => None,
        Outcome::Timeout { .. } if details.replayed => {
            Some(format!("{outcome}; an id runs only once, so use a new id to try again"))
        }
        Outcome::Timeout { .. }
            if details.takes_input() && details.last_input_at_byte.is_none() =>
        {
            Some(format!("{outcome}; if it wanted input, give that with --stdin or `tollrun send`"))
        }
        Outcome::Timeout { .. } => Some(format!("{outcome}; --timeout gives it longer")),
        _ => Some(outcome.to_string()),
    };
    let reason = outcome.reason().map(Reason::as_str);
    let others = completion.diagnostics().iter().filter(|note| Some(note.as_str()) != reason);
    let remedies: Vec<String> =
        completion.remedies().map(|remedy| format!("remedy: {remedy}")).collect();
    let replayed = details.replayed.then(|| {
        let advice = if remedies.is_empty() { "" } else { "; after a remedy, use a new id" };
        format!("replayed from an earlier call with this id{advice}")
    });
    replayed.iter().chain(&headline).chain(others).chain(&remedies).map(|note| line(note)).collect()
}

pub(crate) fn undelivered(completion: &Completion, why: &str) -> String {
    let id = completion.id().as_str();
    line(&format!("not all output was passed on: {why}; `tollrun output` has it under {id:?}"))
}

pub(crate) fn lines(reasons: &[Reason]) -> String {
    reasons.iter().map(|reason| line(reason.as_str())).collect()
}

pub(crate) fn line(note: &str) -> String {
    format!("tollrun: {}\n", text::visible(note))
}
