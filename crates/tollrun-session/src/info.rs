//! What callers are told about a session.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tollrun_completion::{RunId, SessionName};
use tollrun_runner::Session;

use crate::error::SessionError;

/// A session as it stands. Bytes of a path that are not UTF-8 appear as U+FFFD.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its name, which no other session in its workspace has.
    pub name: SessionName,
    /// The workspace's root.
    pub workspace: String,
    /// Where its next run is to start, relative to the workspace.
    pub cwd: String,
    /// Its runs and jobs that have not settled, from the oldest.
    pub running: Vec<RunId>,
    /// The process that it lives in.
    pub pid: u32,
}

/// A session, or why its holder gives no answer.
pub(crate) type Listed = Result<SessionInfo, SessionError>;

impl SessionInfo {
    pub(crate) fn of(session: &Session, workspace: &Path) -> Self {
        Self {
            name: session.name().clone(),
            workspace: workspace.to_string_lossy().into_owned(),
            cwd: session.cwd().to_string_lossy().into_owned(),
            running: session.running(),
            pid: std::process::id(),
        }
    }
}

/// The notice for a session that takes the place of one which its user did not end.
pub(crate) fn fresh_start(why_it_ended: impl Display) -> String {
    format!(
        "[session] it starts afresh, without its earlier directory, variables and jobs, because \
         {why_it_ended}"
    )
}
