//! The file through which a shell gets an earlier shell's state, and gives back its own and the statuses
//! of its last pipeline.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use tollrun_completion::Reason;
use tollrun_request::Command;
use tollrun_shell::{MAX_BYTES, NotKept, Pipeline, Script, Variables};

use crate::{Launch, Report, SpawnError};

/// The file of a launch that has shell text, if it has a [shell state](Launch::with_shell_state) or the
/// text ends in a pipeline. Dropping it removes the file.
///
/// Pass it to [`Exec::new`](crate::unix::Exec::new), and then to
/// [`Child::with_shell_file`](crate::Child::with_shell_file).
#[derive(Debug)]
pub struct ShellFile {
    file: NamedTempFile,
    /// This is set once the file has been written.
    script: Option<Script>,
    pipeline: Option<Pipeline>,
}

impl ShellFile {
    /// Makes the empty file in `directory`, which no other run may be able to reach. It gives `None` if
    /// the launch needs none.
    ///
    /// # Errors
    /// The file cannot be made.
    pub fn create(launch: &Launch, directory: &Path) -> Result<Option<Self>, SpawnError> {
        let Command::Shell(text) = launch.request().command() else { return Ok(None) };
        let pipeline = Pipeline::at_the_end_of(text);
        if launch.shell_state().is_none() && pipeline.is_none() {
            return Ok(None);
        }
        let prefix = prefix(launch.tag().unwrap_or_default());
        let made = tempfile::Builder::new().prefix(&prefix).tempfile_in(directory);
        match made {
            Ok(file) => Ok(Some(Self { file, script: None, pipeline })),
            // A note on the pipeline is not worth a run.
            Err(_) if launch.shell_state().is_none() => Ok(None),
            Err(error) => Err(unwritable(directory, error)),
        }
    }

    /// Removes from `directory` the file of the run with this [tag](Launch::with_tag), whose host died.
    pub fn remove_left_by(tag: &str, directory: &Path) {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(prefix(tag).as_bytes()) {
                // What stays is a few kilobytes that only its owner can read.
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// The file, which a sandbox must let the command read and write.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// The text that `shell` is to get in place of `text`, if it is to report on its pipeline.
    pub(crate) fn reporting(&self, shell: &Path, text: &str) -> Option<String> {
        let is_wanted = self.pipeline.is_some() && shell.ends_with("bash");
        is_wanted.then(|| Pipeline::reporting(text, self.path()))?
    }

    /// Writes the script for `text`, and gives the shell's arguments and variables.
    pub(crate) fn write(
        &mut self,
        script: Script,
        text: &str,
    ) -> Result<(Vec<OsString>, Variables), SpawnError> {
        self.file
            .write_all(&script.content(text))
            .map_err(|it| unwritable(self.file.path(), it))?;
        let script = self.script.insert(script);
        let arguments = script.arguments().into_iter().map(OsString::from).collect();
        Ok((arguments, script.variables(self.file.path(), text)))
    }

    /// Reads through the descriptor that was opened before the command ran, so the command cannot
    /// have put another file in its place. That descriptor stands at the end of the script.
    pub(crate) fn add_to(self, report: &mut Report) {
        let mut content = Vec::new();
        let read = self.file.as_file().take(MAX_BYTES as u64 + 1).read_to_end(&mut content);
        let mut appended = content.as_slice();
        report.diagnostics.extend(self.pipeline.and_then(|it| it.note(&mut appended)));
        report.shell_state = self.script.map(|script| match read {
            Ok(length) if length > MAX_BYTES => script.read_state(&content),
            Ok(_) => script.read_state(appended),
            Err(_) => Err(NotKept::Unreadable),
        });
    }
}

fn prefix(tag: &str) -> String {
    format!("tollrun-shell-{}-", tag.replace('/', "_"))
}

fn unwritable(path: &Path, error: io::Error) -> SpawnError {
    let reason = format!("the shell's state cannot be written to {path:?}: {error}; mend that");
    SpawnError::Failed(Reason::from(reason).with_source(error))
}
