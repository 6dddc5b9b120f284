//! The activity's argument, and how it becomes a request.

use std::collections::BTreeMap;
use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollrun_completion::RecordedCommand;
use tollrun_request::{Request, Secret};

/// A tail of so many characters keeps a completion below Temporal's limit of 2 MB for a result.
const MAX_TAIL: usize = 100_000;

/// What a workflow asks for. Nothing in it can widen the worker's policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Step {
    /// Shell text. Give this, or `argv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A program and its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub argv: Vec<String>,
    /// A directory in the worker's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Variables for the command. Temporal stores them in the workflow's history, so put no secret
    /// here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The names of secrets that the worker has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// A git revision to run at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// Directories that git ignores, to copy from the worker's workspace into that revision's checkout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bring: Vec<String>,
    /// A timeout to use in place of the policy's. It cannot exceed the policy's maximum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    /// Characters of output in the completion, up to 100,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<usize>,
    /// Whether a retry may run it again after an `unknown`.
    #[serde(skip_serializing_if = "Not::not")]
    pub idempotent: bool,
}

/// The activity's argument. It takes any JSON, so that a malformed [`Step`] gives a `denied`
/// completion rather than a failed activity.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Input {
    json: Value,
}

impl From<Step> for Input {
    fn from(step: Step) -> Self {
        Self { json: serde_json::to_value(step).unwrap_or_default() }
    }
}

impl Input {
    /// The request for this step, with the worker's `offered` secrets. An error is the reason to deny it.
    pub(crate) fn request(&self, offered: &[Secret]) -> Result<Request, String> {
        let step = Step::deserialize(&self.json)
            .map_err(|error| format!("the step cannot be read: {error}"))?;
        step.request(offered)
    }

    /// The command to show in a denial. It is empty if the step cannot be read.
    pub(crate) fn command(&self) -> RecordedCommand {
        Step::deserialize(&self.json).unwrap_or_default().command_only_request().command().into()
    }
}

impl Step {
    /// Runs text with the worker's shell.
    pub fn shell(text: impl Into<String>) -> Self {
        Self { command: Some(text.into()), ..Self::default() }
    }

    /// Runs a program without a shell.
    pub fn argv(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: words.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    fn command_only_request(&self) -> Request {
        self.command.as_ref().map_or_else(|| Request::argv(&self.argv), Request::shell)
    }

    fn request(&self, offered: &[Secret]) -> Result<Request, String> {
        if self.command.is_some() != self.argv.is_empty() {
            return Err("a step needs exactly one of `command` and `argv`".to_owned());
        } else if self.tail > Some(MAX_TAIL) {
            return Err(format!("`tail` is over {MAX_TAIL}; read more from the spool"));
        }
        let mut request =
            (self.command_only_request().with_cwd(self.cwd.clone().unwrap_or_default()))
                .with_tail(self.tail.unwrap_or(Request::DEFAULT_TAIL))
                .with_idempotent(self.idempotent);
        request =
            self.env.iter().fold(request, |request, (name, value)| request.with_env(name, value));
        request = self.at.iter().fold(request, Request::with_revision);
        request = self.bring.iter().fold(request, Request::with_brought_directory);
        if let Some(seconds) = self.timeout_seconds {
            let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|it| !it.is_zero());
            request = request.with_timeout(timeout.ok_or("`timeoutSeconds` must be above 0")?);
        }
        if let Some(name) =
            self.secrets.iter().find(|name| !offered.iter().any(|it| it.name() == *name))
        {
            return Err(format!("this worker has no secret {name:?}; start it with that one"));
        }
        // The secrets that the step did not ask for are withheld from the command, but still scrubbed
        // from its output. An earlier step may have left one of them in the workspace.
        let secrets = offered.iter().cloned().map(|secret| {
            if self.secrets.iter().any(|name| name == secret.name()) {
                secret
            } else {
                secret.withheld()
            }
        });
        Ok(secrets.fold(request, Request::with_secret))
    }
}
