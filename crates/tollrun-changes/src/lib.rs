//! Records what a command changes in a tree of files, and undoes that.
//!
//! There is no snapshot and no overlay. A [`Recorder`] is told of each [`Operation`] just before it
//! happens. It notes what is at the path, and keeps the content that would be lost. When it is
//! finished, it looks at those paths again, and saves the net effect in a [`ChangeStore`]. That gives a
//! [`ChangeSet`], which lists the changes, prints them as a patch, and makes an [`UndoPlan`].
//!
//! ```
//! # #[cfg(not(target_os = "linux"))] fn main() {}
//! # #[cfg(target_os = "linux")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::fs;
//! use tollrun_changes::{ChangeStore, Limits, Operation, Scope, UndoOptions};
//!
//! # let (state, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let (store, workspace) = (ChangeStore::new(state.path()), project.path().canonicalize()?);
//! let notes = workspace.join("notes");
//! fs::write(&notes, "a day's work")?;
//!
//! let recorder = store.recorder("mistake", Limits::new(1 << 30));
//! recorder.begin(Scope::new(&workspace).with(&workspace))?;
//! recorder.before(Operation::Remove(&notes));
//! fs::remove_file(&notes)?;
//! assert_eq!(recorder.finish().changes.map(|it| it.deleted), Some(1));
//!
//! let undo = store.recorder("undo", Limits::new(1 << 30));
//! store.open("mistake")?.plan_undo(&UndoOptions::new())?.apply(&undo)?;
//! undo.finish();
//! assert_eq!(fs::read_to_string(&notes)?, "a day's work");
//! # Ok(())
//! # }
//! ```
//!
//! In tollrun, the sandbox tells the recorder, while the command's system call waits.
//!
//! The paths come from an untrusted command, and this crate has the host's rights. So it follows no
//! link, and stays within the [`Scope`]. Its functions block. It records and undoes on Linux only.

#![forbid(unsafe_code)]

// Each module uses only those above it in this list.
//
// error, stored_path, scope   small values
// files       reaches the user's files without following a link
// node        what a path holds at one moment
// content     keeps old content, and reads it back
// git_index   tells a change to git's index from a mere refresh
// skip        recognises the trees that a build remakes
// manifest    the stored form of a finished recording
// journal     the stored form of one in progress
// summary     the completion's account of a manifest
// diff        prints a manifest as a patch
// recording   turns operations into a journal, and that into a manifest
// recorder    the public handle on a recording
// undo        puts back what a manifest says was there
// change_set, store   the public ways to those
mod change_set;
mod concealment;
mod content;
mod diff;
mod error;
mod files;
mod git_index;
mod journal;
mod manifest;
mod node;
mod recorder;
mod recording;
mod scope;
mod skip;
mod store;
mod stored_path;
mod summary;
mod undo;

pub use change_set::ChangeSet;
pub use error::ChangesError;
pub use recorder::{Limits, Recorder};
pub use recording::{Advice, Operation};
pub use scope::Scope;
pub use store::{ChangeStore, Trimmed};
pub use summary::{Change, ChangeKind, Recorded};
pub use tollrun_completion::Changes;
pub use tollrun_scrub::Secrets;
pub use undo::{UndoOptions, UndoPlan};
