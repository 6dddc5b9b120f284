//! The request, with its builder methods and accessors.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt;

use bytes::Bytes;

use crate::{Command, RunId, Secret, TerminalSize, Timeout};

/// One command to run, and what its caller chooses about it.
///
/// # Serialized form
///
/// Keys are in camelCase. `version` and `command` are required, other keys are written only if they
/// differ from the default, and an unknown key is an error. An argument, a variable or input that is
/// not UTF-8 is written as `{"bytes": [255, 0]}`.
///
/// A secret is written without its value, and is read back [without one](Secret#serialized-form).
/// Serializing fails if a secret's value also appears elsewhere in the request.
///
/// ```
/// use tollrun_request::{Request, Secret};
///
/// let request = Request::shell("./deploy").with_secret(Secret::new("TOKEN", "open sesame"));
/// let json = serde_json::to_string(&request)?;
/// assert_eq!(
///     json,
///     r#"{"version":1,"command":{"shell":"./deploy"},"secrets":[{"name":"TOKEN","kind":"variable"}]}"#
/// );
///
/// let received: Request = serde_json::from_str(&json)?;
/// assert_eq!(received.with_secret(Secret::new("TOKEN", "open sesame")), request);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct Request {
    command: Command,
    id: Option<RunId>,
    cwd: String,
    variables: BTreeMap<OsString, OsString>,
    secrets: BTreeMap<String, Secret>,
    revision: Option<String>,
    brought: BTreeSet<String>,
    stdin: Option<Bytes>,
    terminal: Option<TerminalSize>,
    open_stdin: bool,
    timeout: Option<Timeout>,
    tail: usize,
    split: bool,
    idempotent: bool,
}

impl Request {
    /// The characters in a completion's tail, unless the request says otherwise.
    pub const DEFAULT_TAIL: usize = 4096;
    /// The longest tail that a request may ask for. A tail is held in memory.
    pub const MAX_TAIL: usize = 1_000_000;

    /// Runs `command` at the workspace's root, with no input and the policy's timeout.
    pub fn new(command: Command) -> Self {
        Self {
            command,
            id: None,
            cwd: String::new(),
            variables: BTreeMap::new(),
            secrets: BTreeMap::new(),
            revision: None,
            brought: BTreeSet::new(),
            stdin: None,
            terminal: None,
            open_stdin: false,
            timeout: None,
            tail: Self::DEFAULT_TAIL,
            split: false,
            idempotent: false,
        }
    }

    /// Runs text in a shell.
    pub fn shell(text: impl Into<String>) -> Self {
        Self::new(Command::shell(text))
    }

    /// Runs a program with arguments, without a shell.
    pub fn argv(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(Command::argv(words))
    }

    /// Names the run, so that it executes at most once. Otherwise it gets a fresh id.
    pub fn with_id(self, id: RunId) -> Self {
        Self { id: Some(id), ..self }
    }

    /// Says that running twice does no harm, so an id whose outcome is `unknown` may run again.
    pub fn with_idempotent(self, idempotent: bool) -> Self {
        Self { idempotent, ..self }
    }

    /// Runs in this directory, relative to the workspace.
    pub fn with_cwd(self, cwd: impl Into<String>) -> Self {
        Self { cwd: cwd.into(), ..self }
    }

    /// Sets a variable. It overrides any value that the command would otherwise get.
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Gives the command a secret. It overrides any variable or earlier secret of that name.
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secrets.insert(secret.name().to_owned(), secret);
        self
    }

    /// The same request without any secret.
    #[doc(hidden)]
    pub fn without_secrets(self) -> Self {
        Self { secrets: BTreeMap::new(), ..self }
    }

    /// Runs in a disposable checkout of this git revision, instead of in the work tree.
    pub fn with_revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Copies this directory, which is relative to the workspace, from the work tree into the checkout of
    /// the [revision](Self::with_revision). That is for one that git ignores, such as `node_modules`.
    pub fn with_brought_directory(mut self, directory: impl Into<String>) -> Self {
        self.brought.insert(directory.into());
        self
    }

    /// Gives the command these bytes as standard input, then end-of-file.
    pub fn with_stdin(self, input: impl Into<Bytes>) -> Self {
        Self { stdin: Some(input.into()), ..self }
    }

    /// Gives the command a pseudo-terminal of this size as all three of its streams. It can then be sent
    /// input while it runs. Its output cannot be [split](Self::with_split).
    pub fn with_terminal(self, size: TerminalSize) -> Self {
        Self { terminal: Some(size), ..self }
    }

    /// Keeps standard input open, so that the command can be sent input while it runs.
    pub fn with_open_stdin(self, open_stdin: bool) -> Self {
        Self { open_stdin, ..self }
    }

    /// Asks for this timeout. The policy may cap it.
    pub fn with_timeout(self, timeout: impl Into<Timeout>) -> Self {
        Self { timeout: Some(timeout.into()), ..self }
    }

    /// Keeps this many characters in the completion's tail, up to [`Self::MAX_TAIL`].
    pub fn with_tail(self, characters: usize) -> Self {
        Self { tail: characters, ..self }
    }

    /// Keeps stdout and stderr apart, at the cost of the exact order between them.
    pub fn with_split(self, split: bool) -> Self {
        Self { split, ..self }
    }

    /// What to run.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// The caller's id for the run.
    pub fn id(&self) -> Option<&RunId> {
        self.id.as_ref()
    }

    /// Whether it may run again after an `unknown` outcome.
    pub fn idempotent(&self) -> bool {
        self.idempotent
    }

    /// The directory, as written.
    pub fn cwd(&self) -> &str {
        &self.cwd
    }

    /// The variables that the request sets, by name.
    pub fn env(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The secrets, by name.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.values()
    }

    /// The revision to run at, as written.
    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    /// The directories to copy into the checkout, as written.
    pub fn brought_directories(&self) -> impl Iterator<Item = &str> {
        self.brought.iter().map(String::as_str)
    }

    /// The command's standard input.
    pub fn stdin(&self) -> Option<&Bytes> {
        self.stdin.as_ref()
    }

    /// The size of the terminal that it asks for.
    pub fn terminal(&self) -> Option<TerminalSize> {
        self.terminal
    }

    /// Whether standard input is to stay open.
    pub fn open_stdin(&self) -> bool {
        self.open_stdin
    }

    /// Whether the command can be sent input while it runs.
    pub fn takes_input(&self) -> bool {
        self.terminal.is_some() || self.open_stdin
    }

    /// The timeout that was asked for.
    pub fn timeout(&self) -> Option<Timeout> {
        self.timeout
    }

    /// The characters to keep in the tail.
    pub fn tail(&self) -> usize {
        self.tail
    }

    /// Whether stdout and stderr are kept apart.
    pub fn split(&self) -> bool {
        self.split && self.terminal.is_none()
    }
}

/// Leaves out the values of variables and the input, which are often credentials, and any text that
/// has a secret in it.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut texts = vec![self.cwd.as_bytes()];
        texts.extend(
            self.id
                .iter()
                .map(RunId::as_str)
                .chain(self.revision())
                .chain(self.brought_directories())
                .map(str::as_bytes),
        );
        match &self.command {
            Command::Shell(text) => texts.push(text.as_bytes()),
            Command::Argv(words) => texts.extend(words.iter().map(|it| it.as_encoded_bytes())),
        }
        let mut shown = f.debug_struct("Request");
        shown.field("secrets", &self.secrets.keys());
        if self.secrets().any(|secret| texts.iter().any(|text| secret.appears_in(text))) {
            return shown.finish_non_exhaustive();
        }
        shown
            .field("command", &self.command)
            .field("id", &self.id)
            .field("idempotent", &self.idempotent)
            .field("cwd", &self.cwd)
            .field("revision", &self.revision)
            .field("brought", &self.brought)
            .field("env", &self.variables.keys())
            .field("stdin_bytes", &self.stdin.as_ref().map(Bytes::len))
            .field("terminal", &self.terminal)
            .field("open_stdin", &self.open_stdin)
            .field("timeout", &self.timeout)
            .field("tail", &self.tail)
            .field("split", &self.split)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_no_values() {
        for command in ["true", "echo hunter2"] {
            let request = Request::shell(command).with_env("A", "hunter2").with_stdin("hunter2");
            let secret = Secret::new("TOKEN", "hunter2");
            let shown = format!("{secret:?} {:?}", request.with_secret(secret.clone()));
            assert!(shown.contains("TOKEN") && !shown.contains("hunter2"), "{shown}");
        }
    }
}
