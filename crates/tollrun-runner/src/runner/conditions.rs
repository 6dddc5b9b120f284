//! Waits until a run has printed something, listens on a port, or wants input.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tollrun_artifact::Expectation;
use tollrun_completion::{Reason, RunId, Status};

use super::start::Runner;
use crate::history::wait::Backoff;
use crate::history::{LookupError, input};
use crate::plugins::SPAWNER;

/// The kernel announces neither a new listener nor a process that blocks, so those are looked for.
const LOOK_FOR_A_PORT: Duration = Duration::from_millis(20);
/// A run whose processes cannot be seen for this long is not just starting or ending.
const OUT_OF_SIGHT: Duration = Duration::from_secs(5);

/// What to [wait](Runner::wait_until) for.
#[derive(Debug)]
#[non_exhaustive]
pub enum Condition {
    /// A match in what it has written since it was last sent input, or else since its start.
    /// [`Condition::prints`] makes one.
    #[non_exhaustive]
    Prints(#[doc(hidden)] Box<Expectation>),
    /// One of its processes listens on this TCP port.
    ListensOn(u16),
    /// It is blocked on its input, and all that it wrote before has been stored.
    WaitsForInput,
}

/// How a [wait](Runner::wait_until) has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waited {
    /// If this is false, the run has settled without meeting the condition.
    pub is_met: bool,
    /// Where the run stands.
    pub status: Status,
}

impl Condition {
    /// [`Prints`](Self::Prints), for a regular expression in ripgrep's syntax.
    ///
    /// # Errors
    /// The pattern is not valid, or is too large.
    pub fn prints(pattern: &str) -> Result<Self, LookupError> {
        Ok(Self::Prints(Expectation::new(pattern)?.into()))
    }
}

impl Runner {
    /// Waits until the run meets the condition, or has settled. Dropping the future leaves it as it is.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait). Or the output cannot be read, or the run's ports cannot be seen.
    pub async fn wait_until(
        &self,
        id: &RunId,
        condition: Condition,
    ) -> Result<Waited, LookupError> {
        let status = match condition {
            Condition::Prints(expectation) => {
                let is_met = Box::pin(self.until_it_prints(id, *expectation)).await?;
                return Ok(Waited { is_met, status: self.status(id).await? });
            }
            Condition::ListensOn(port) => {
                self.unless_settled(id, Box::pin(self.until_it_listens(id, port))).await
            }
            Condition::WaitsForInput => {
                self.unless_settled(id, Box::pin(self.until_it_waits(id))).await
            }
        }?;
        Ok(Waited { is_met: matches!(status, Status::Running(_)), status })
    }

    async fn unless_settled(
        &self,
        id: &RunId,
        met: impl Future<Output = Result<Status, LookupError>>,
    ) -> Result<Status, LookupError> {
        tokio::select! {
            completion = Box::pin(self.wait(id)) => completion.map(Status::Settled),
            status = met => status,
        }
    }

    async fn until_it_prints(
        &self,
        id: &RunId,
        mut expected: Expectation,
    ) -> Result<bool, LookupError> {
        let mut status = self.current(id).await?.status;
        if matches!(status, Status::Running(_)) && status.details().takes_input() {
            // Only the host knows of the last send, until it has settled the run.
            let state = async { self.connect(id).await.ok()?.state().await.ok() };
            status = match state.await {
                Some(state) => input::with_state(&status, state),
                None => self.current(id).await?.status,
            };
        }
        let start = status.details().last_input_at_byte.unwrap_or(0);
        let mut output = self.output(id).await?.starting_at(start).following();
        while let Some(chunk) = output.next_chunk().await? {
            if expected.is_met_by(&chunk.bytes) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn until_it_listens(&self, id: &RunId, port: u16) -> Result<Status, LookupError> {
        let (mut trace, mut seen_at) = (None, Instant::now());
        while seen_at.elapsed() < OUT_OF_SIGHT {
            if trace.is_none() {
                let entry = self.current(id).await?;
                // A run can wait long for its approval.
                if entry.status.details().artifact_ref.is_none() {
                    seen_at = Instant::now();
                }
                trace = entry.trace;
            }
            let ask = async { self.config.spawner.is_listening(trace.as_ref()?, port).await };
            match self.config.bounded(SPAWNER, ask).await? {
                Some(true) => return self.status(id).await,
                Some(false) => seen_at = Instant::now(),
                None => {}
            }
            sleep(LOOK_FOR_A_PORT).await;
        }
        let unseen =
            "the run's ports cannot be seen from here; wait on its machine, or for its output";
        Err(Reason::from(unseen).into())
    }

    /// It never returns for a run that takes no input, or is on another machine.
    async fn until_it_waits(&self, id: &RunId) -> Result<Status, LookupError> {
        let mut backoff = Backoff::default();
        loop {
            let status = self.current(id).await?.status;
            if !status.details().takes_input() {
                return std::future::pending().await;
            }
            let mut connection = input::connect(&self.config, &status).await?;
            while let Some(connection) = &mut connection
                && let Ok(state) = connection.examine().await
            {
                if state.is_waiting {
                    return Ok(input::with_state(&status, state));
                }
                backoff.sleep().await;
            }
            backoff.sleep().await;
        }
    }
}
