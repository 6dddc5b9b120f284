//! What a host can enforce, and what to say if it has no sandbox.

use serde::Serialize;
use tollrun_completion::Sandbox;
use tollrun_spawn::SpawnError;

/// What a host can enforce, as found by trying.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The tier that `auto` takes. With [`Sandbox::None`], it refuses every run.
    pub sandbox: Sandbox,
    /// The built-in protections that this tier does not give here.
    pub unenforced: Vec<String>,
    /// What was tried.
    pub checks: Vec<Check>,
}

/// One thing that a host can or cannot do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `full`, `landlock`, `kernel`, `denials`, `caches`, `limits` or `reads`. The command line adds `policy`,
    /// `state`, and `agents` or the name of each agent that is set up. A later release may add more.
    pub name: String,
    /// Whether it worked.
    pub ok: bool,
    /// What was found.
    pub detail: String,
    /// What would make it work, if it did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Check {
    /// A check that passed unless there is a remedy.
    #[doc(hidden)]
    pub fn new(name: &str, detail: &str, remedy: Option<&str>) -> Self {
        let (name, detail) = (name.to_owned(), detail.to_owned());
        Self { name, ok: remedy.is_none(), detail, remedy: remedy.map(str::to_owned) }
    }
}

pub(crate) fn no_sandbox(why: &str) -> SpawnError {
    SpawnError::refused(format!(
        "no sandbox is available: {why}; `tollrun doctor` says more, and --sandbox none runs \
         without one"
    ))
}
