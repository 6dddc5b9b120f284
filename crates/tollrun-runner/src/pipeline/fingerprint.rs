//! What makes two requests the same request.

use std::fmt::Write;

use sha2::{Digest, Sha256};
use tollrun_completion::SessionName;
use tollrun_gate::DirectoryName;
use tollrun_request::{Command, Request};
use tollrun_scrub::Secrets;

/// A hash of the command, workspace, directory, variables, secret names, revision, brought directories and
/// session.
///
/// Ledgers keep it, so it must never change for a request that can be made today. A new part is
/// added only where a request uses it.
pub(crate) fn of(
    request: &Request,
    secrets: &Secrets,
    directory: &DirectoryName,
    session: Option<&SessionName>,
) -> String {
    let mut hash = Sha256::new();
    let mut part = |kind: &str, bytes: &[u8]| {
        let mut scrubber = secrets.scrubber();
        let bytes = [scrubber.push(bytes.to_vec().into()), scrubber.finish()].concat();
        hash.update(format!("{kind} {}\n", bytes.len()));
        hash.update(bytes);
    };
    // The id serves as salt, so that a variable's value cannot be guessed for many runs at once.
    part("id", request.id().map_or("", |id| id.as_str()).as_bytes());
    match request.command() {
        Command::Shell(text) => part("shell", text.as_bytes()),
        Command::Argv(words) => words.iter().for_each(|it| part("word", it.as_encoded_bytes())),
        other => part("other", format!("{other:?}").as_bytes()),
    }
    part("workspace", directory.workspace().as_os_str().as_encoded_bytes());
    part("directory", directory.relative().as_os_str().as_encoded_bytes());
    for (name, value) in request.env() {
        part("name", name.as_encoded_bytes());
        part("value", value.as_encoded_bytes());
    }
    request
        .secrets()
        .filter(|it| !it.is_withheld())
        .for_each(|secret| part("secret", secret.name().as_bytes()));
    request.revision().inspect(|revision| part("revision", revision.as_bytes()));
    request.brought_directories().for_each(|directory| part("brought", directory.as_bytes()));
    if let Some(name) = session.filter(|name| !name.is_generated()) {
        part("session", name.as_str().as_bytes());
    }
    hash.finalize().iter().fold(String::from("1:"), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
