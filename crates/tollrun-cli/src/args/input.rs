//! The flags of `tollrun send` and `tollrun wait`.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use tollrun::{Condition, Key, LookupError, RunId, Timeout};

use super::shared::{IdArgs, RunChoice};

#[derive(Debug, Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct SendArgs {
    /// The run's id
    #[arg(value_name = "ID", required_unless_present = "last")]
    id: Option<OsString>,
    /// Text to send as it is; no line end is added
    #[arg(allow_negative_numbers = true)]
    text: Option<OsString>,
    /// A key to press after the text, such as enter, tab, up, escape or ctrl-c; repeat it for more
    #[arg(long = "key", value_name = "NAME")]
    pub(crate) keys: Vec<Key>,
    /// End the input afterwards
    #[arg(long)]
    pub(crate) eof: bool,
    /// Take the text from standard input, where other users cannot see it
    #[arg(long)]
    pub(crate) stdin: bool,
    /// This workspace's newest run, in place of an id
    #[arg(long)]
    last: bool,
    /// The workspace for --last [default: the current directory]
    #[arg(long, value_name = "DIR", requires = "last")]
    workspace: Option<PathBuf>,
    /// Print the running record on one line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct WaitArgs {
    #[command(flatten)]
    pub(crate) id: IdArgs,
    /// Only until this matches a line that was written since the last `send`
    #[arg(long = "for", value_name = "REGEX", group = "condition", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Only until the run listens on this port
    #[arg(long, value_name = "N", group = "condition")]
    port: Option<NonZeroU16>,
    /// Only until the command waits for input
    #[arg(long, group = "condition")]
    input: bool,
    /// Give up after this long, with status 124; the run goes on
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub(crate) timeout: Option<Timeout>,
}

impl SendArgs {
    /// With `--last`, the first word is already the text.
    pub(crate) fn run_and_text(&self) -> anyhow::Result<(RunChoice, Option<&OsString>)> {
        let (id, text) = if self.last {
            ensure!(self.text.is_none(), "--last stands for the id; give only the text");
            (None, self.id.as_ref())
        } else {
            (self.id.as_ref(), self.text.as_ref())
        };
        ensure!(!self.stdin || text.is_none(), "give the text, or --stdin, and not both");
        ensure!(
            text.is_some() || self.stdin || self.eof || !self.keys.is_empty(),
            "there is nothing to send; give text, --key or --eof"
        );
        let id = id.map(|id| RunId::new(id.to_string_lossy())).transpose().context("the id")?;
        Ok((RunChoice { id, last: self.last, workspace: self.workspace.clone() }, text))
    }
}

impl WaitArgs {
    pub(crate) fn condition(&self) -> Result<Option<Condition>, LookupError> {
        let port = self.port.map(|port| Condition::ListensOn(port.get()));
        let prints = self.pattern.as_deref().map(Condition::prints).transpose()?;
        Ok(prints.or(port).or(self.input.then_some(Condition::WaitsForInput)))
    }
}
