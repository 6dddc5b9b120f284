//! A call's reply, and the shortening of a record so that it does not flood a model.

use serde_json::Value;
use tollrun::artifact::ArtifactError;
use tollrun::completion::{Details, RecordedCommand};
use tollrun::session::SessionError;
use tollrun::{LookupError, Status};

const MOST_COMMAND_CHARACTERS: usize = 500;
const MOST_NOTE_CHARACTERS: usize = 600;
const MOST_DENIALS: usize = 5;
const MOST_OTHER_NOTES: usize = 5;

/// A call's result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// For the model. It says what to do next.
    pub text: String,
    /// The same for a program, as the tool's output schema describes it. A call that could not be
    /// carried out has none.
    pub structured: Option<Value>,
    /// Whether the call, or the command that it ran or waited for, failed.
    pub is_error: bool,
}

/// Why a call could not be carried out, with the remedy.
pub(crate) struct CallError(String);

impl From<CallError> for Reply {
    fn from(CallError(text): CallError) -> Self {
        Self { text: clip(&text, MOST_NOTE_CHARACTERS), structured: None, is_error: true }
    }
}

impl From<String> for CallError {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for CallError {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<LookupError> for CallError {
    fn from(error: LookupError) -> Self {
        let advice = match error {
            LookupError::NotFound(_) => "; list_commands shows the `id` of each run",
            _ => "",
        };
        Self(format!("{error}{advice}"))
    }
}

impl From<ArtifactError> for CallError {
    fn from(error: ArtifactError) -> Self {
        Self(error.to_string())
    }
}

impl From<SessionError> for CallError {
    fn from(error: SessionError) -> Self {
        Self(error.to_string())
    }
}

pub(crate) fn command_of(details: &Details) -> String {
    match &details.command {
        RecordedCommand::Shell(text) => text.clone(),
        RecordedCommand::Argv(words) => words.join(" "),
        _ => String::new(),
    }
}

pub(crate) fn clip(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The run's record, without what a model has no use for: the end of a long command, all but the
/// first few denials and notes, and the output's checksum.
pub(crate) fn record(status: &Status) -> Value {
    let mut record = serde_json::to_value(status).unwrap_or_default();
    record.as_object_mut().map(|keys| keys.remove("outputChecksum"));
    let details = status.details();
    if details.denials.len() + details.diagnostics.len() > 2 * MOST_DENIALS + MOST_OTHER_NOTES {
        let dropped: Vec<String> =
            details.denials.iter().skip(MOST_DENIALS).map(ToString::to_string).collect();
        let notes =
            details.diagnostics.iter().filter(|note| !dropped.iter().any(|it| note.ends_with(it)));
        let mut notes: Vec<String> = notes.take(MOST_DENIALS + MOST_OTHER_NOTES).cloned().collect();
        notes.push(format!("{} more notes are left out", details.diagnostics.len() - notes.len()));
        record["diagnostics"] = notes.into();
        record["denials"]
            .as_array_mut()
            .into_iter()
            .for_each(|denials| denials.truncate(MOST_DENIALS));
    }
    for (key, value) in record.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "command" | "cwd" => clip_all(value, MOST_COMMAND_CHARACTERS),
            "tail" => {}
            _ => clip_all(value, MOST_NOTE_CHARACTERS),
        }
    }
    record
}

/// Shortens every string in `value` to `characters`, and every list to a tenth as many items.
fn clip_all(value: &mut Value, characters: usize) {
    match value {
        Value::String(text) => *text = clip(text, characters),
        Value::Array(items) => {
            items.truncate(characters / 10);
            for item in items {
                clip_all(item, characters);
            }
        }
        Value::Object(map) => map.values_mut().for_each(|item| clip_all(item, characters)),
        _ => {}
    }
}
