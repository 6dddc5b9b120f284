//! Sends input to a run, and shows its screen.

use std::time::Duration;

use tokio::time::Instant;
use tollrun_artifact::Artifact;
use tollrun_completion::{Reason, RunId, Status};
use tollrun_input::{Connection, Input, Screen};

use super::start::Runner;
use crate::history::wait::Backoff;
use crate::history::{LookupError, StoredOutput, input};

/// How long a send waits for a command that is just starting.
const STARTS_WITHIN: Duration = Duration::from_secs(5);
/// A screen is drawn from no more than this much of the output's end.
const MOST_REPLAYED: u64 = 16 << 20;

impl Runner {
    /// Sends input to a run that has a [terminal](tollrun_request::Request::with_terminal) or an
    /// [open input](tollrun_request::Request::with_open_stdin), and gives its running record. The input is
    /// not stored, and no gate sees it.
    ///
    /// ```
    /// # use tollrun_policy::Tier;
    /// use tollrun_runner::{Condition, Input, Policy, Request, Runner};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let spawner = tollrun_spawn::ProcessGroupSpawner::new();
    /// # let (store, ledger) = (tollrun_spool::MemoryStore::new(), tollrun_ledger::MemoryLedger::new());
    /// # let runner = Runner::builder(tollrun_gate::AllowAll, spawner, store, ledger);
    /// # let runner = runner.policy(Policy::default().with_tier(Tier::None)).build();
    /// let ask = Request::shell("read -p 'Name: ' name; echo hello, $name");
    /// let mut run = runner.start(ask.with_terminal("80x24".parse()?));
    /// run.started().await;
    /// runner.wait_until(run.id(), Condition::WaitsForInput).await?;
    /// runner.send(run.id(), Input::text("Ada\n")).await?;
    /// assert_eq!(run.wait().await.tail(), "Name: Ada\nhello, Ada\n");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As for [`connect`](Self::connect). Or the input did not arrive whole, and the error says how much did.
    pub async fn send(&self, id: &RunId, input: Input) -> Result<Status, LookupError> {
        let (mut connection, status) = self.reach(id).await?;
        Ok(input::with_state(&status, connection.send(input).await?))
    }

    /// Connects to a run's input, for many sends or for a person's terminal.
    ///
    /// # Errors
    /// The run takes no input, has settled, or is out of this process's reach.
    pub async fn connect(&self, id: &RunId) -> Result<Connection, LookupError> {
        Ok(self.reach(id).await?.0)
    }

    /// What a person would see of the run now, and the output that comes after that. It is drawn from the
    /// stored output, which has had its secrets taken out. A run without a terminal is shown at the default size.
    ///
    /// # Errors
    /// As for [`output`](Self::output), and for reading that.
    pub async fn screen(&self, id: &RunId) -> Result<(Screen, StoredOutput), LookupError> {
        let size = self.status(id).await?.details().terminal;
        let output = self.output(id).await?;
        let end = output.artifact().await?.as_ref().map_or(0, Artifact::bytes);
        let mut position = end.saturating_sub(MOST_REPLAYED);
        let (mut output, mut screen) =
            (output.starting_at(position), Screen::new(size.unwrap_or_default()));
        while position < end
            && let Some(chunk) = output.next_chunk().await?
        {
            position += chunk.bytes.len() as u64;
            let draw = move || {
                // A terminal would have put a carriage return before each line feed.
                let lines: Vec<&[u8]> = chunk.bytes.split(|&byte| byte == b'\n').collect();
                screen.push(&lines.join(if size.is_some() { &b"\n"[..] } else { b"\r\n" }));
                screen
            };
            screen = self.config.on_a_blocking_thread("drawing the screen", draw).await?;
        }
        Ok((screen, output))
    }

    async fn reach(&self, id: &RunId) -> Result<(Connection, Status), LookupError> {
        let (began, mut backoff, name) = (Instant::now(), Backoff::default(), id.as_str());
        loop {
            let status = self.current(id).await?.status;
            if let Some(connection) = input::connect(&self.config, &status).await? {
                return Ok((connection, status));
            }
            let refusal = match status {
                Status::Settled(it) => {
                    format!("has ended ({}), so it takes no input", it.outcome())
                }
                _ if !status.details().takes_input() => {
                    "takes no input; start it with a terminal, or with its input open".to_owned()
                }
                _ if began.elapsed() > STARTS_WITHIN => {
                    "has not started, or runs on another machine; send from there".to_owned()
                }
                Status::Running(_) => {
                    backoff.sleep().await;
                    continue;
                }
            };
            return Err(Reason::from(format!("the run {name:?} {refusal}")).into());
        }
    }
}
