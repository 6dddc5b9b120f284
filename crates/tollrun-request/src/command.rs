//! The command: shell text, or a program with its arguments.

use std::ffi::OsString;

use tollrun_completion::RecordedCommand;

/// A program to run, or text for a shell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Command {
    /// Text that a shell interprets.
    Shell(String),
    /// A program and its arguments, which no shell sees.
    Argv(Vec<OsString>),
}

impl Command {
    /// Text that a shell interprets.
    pub fn shell(text: impl Into<String>) -> Self {
        Self::Shell(text.into())
    }

    /// A program and its arguments, which no shell sees.
    pub fn argv(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::Argv(words.into_iter().map(Into::into).collect())
    }
}

impl From<&Command> for RecordedCommand {
    fn from(command: &Command) -> Self {
        match command {
            Command::Shell(text) => Self::Shell(text.clone()),
            Command::Argv(words) => {
                Self::Argv(words.iter().map(|word| word.to_string_lossy().into_owned()).collect())
            }
        }
    }
}
