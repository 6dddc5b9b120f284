//! Why a call has no result. A command that fails or is denied has a result, which is its completion.

use std::fmt::Display;

use serde::Serialize;
use tollrun::LookupError;
use tollrun::artifact::ArtifactError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize)]
pub(crate) struct Error {
    code: Code,
    /// The parameter that is wrong. The message leaves its name out, since each language spells that its own way.
    #[serde(skip_serializing_if = "Option::is_none")]
    argument: Option<String>,
    message: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Code {
    InvalidArgument,
    NotFound,
    Cancelled,
    /// The client has not kept to the protocol.
    Protocol,
    Failed,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Display) -> Self {
        Self { code, argument: None, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(Code::Failed, message)
    }

    pub(crate) fn argument(name: &str, message: impl Display) -> Self {
        Self { argument: Some(name.to_owned()), ..Self::new(Code::InvalidArgument, message) }
    }
}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::NotFound(_) | LookupError::OutputRemoved(_) => {
                Self::new(Code::NotFound, error)
            }
            _ => Self::failed(error),
        }
    }
}

impl From<ArtifactError> for Error {
    fn from(error: ArtifactError) -> Self {
        match error {
            ArtifactError::BadPattern(_) => Self::argument("grep", error),
            _ => Self::failed(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("the result cannot be written as JSON: {error}"))
    }
}
