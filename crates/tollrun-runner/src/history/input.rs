//! Reaches the input of a run, whichever process started it.

use std::time::Duration;

use tokio::time::timeout;
use tollrun_completion::{Details, Reason, Running, Status};
use tollrun_input::{Connection, InputState};

use crate::config::Config;

/// A host that is stopped does not hold up a look at its run for longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

/// It gives `None` unless the run takes input and its command runs on this machine.
pub(crate) async fn connect(
    config: &Config,
    status: &Status,
) -> Result<Option<Connection>, Reason> {
    match (status, status.details()) {
        (Status::Running(_), details @ Details { artifact_ref: Some(name), .. })
            if details.takes_input() =>
        {
            config.inputs.connect(name).await
        }
        _ => Ok(None),
    }
}

/// Adds what only a running command's host knows, if that can be reached.
pub(crate) async fn examined(config: &Config, status: Status) -> Status {
    let examine = async { connect(config, &status).await.ok()??.examine().await.ok() };
    match timeout(PATIENCE, examine).await {
        Ok(Some(state)) => with_state(&status, state),
        _ => status,
    }
}

pub(crate) fn with_state(running: &Status, state: InputState) -> Status {
    let mut details = running.details().clone();
    (details.terminal, details.last_input_at_byte) = (state.terminal, state.last_input_at_byte);
    Status::Running(Running::new(&details).with_waiting_for_input(state.is_waiting))
}
