//! Carries a shell's directory, variables and functions from one process to the next.
//!
//! A [`ShellState`] is what a shell has changed. A [`Script`] runs shell text in a new shell that
//! starts from such a state, and has it append its last state to a file. This crate starts no process
//! and opens no file: both are the caller's to do.
//!
//! ```
//! use std::{fs, path::Path, process::Command};
//! use tollrun_shell::{Script, ShellState, Variables};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let file = scratch.path().join("state");
//! let (bash, base) = (Path::new("/bin/bash"), Variables::new());
//! let (mut state, mut printed) = (ShellState::default(), Vec::new());
//! for text in ["greet() { echo hello, $NAME; }; export NAME=world", "greet"] {
//!     let script = Script::new(bash, state, base.clone(), Variables::new()).ok_or("no shell")?;
//!     let content = script.content(text);
//!     fs::write(&file, &content)?;
//!     let mut shell = Command::new(bash);
//!     shell.args(script.arguments()).env_clear().envs(script.variables(&file, text));
//!     printed = shell.output()?.stdout;
//!     state = script.read_state(&fs::read(&file)?[content.len()..])?;
//! }
//! assert_eq!(printed, b"hello, world\n");
//! # Ok(())
//! # }
//! ```
//!
//! # The state is untrusted
//!
//! The command can write anything to that file. So no part of a state is run as code while the next
//! bash or sh starts. Values are quoted. Functions go through bash's own import from the variables,
//! which takes a definition and nothing else. Names that the shell itself acts on are dropped. zsh and
//! ksh evaluate what is assigned to their numeric variables, such as `HISTSIZE`.

#![forbid(unsafe_code)]

mod dialect;
mod pipeline;
mod quoting;
mod record;
mod script;
mod state;

#[doc(hidden)]
pub use pipeline::Pipeline;
pub use record::{MAX_BYTES, NotKept};
pub use script::Script;
pub use state::{Function, ShellState, Variables};
