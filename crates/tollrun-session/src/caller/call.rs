//! Has a holder carry out one run, and serves the caller's handle on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tollrun_completion::{Completion, Outcome, Progress, Reason, RunId, SessionName};
use tollrun_policy::Policy;
use tollrun_runner::{LookupError, Order, OutputRelay, Relay, Runner};
use tollrun_socket::frames;

use super::connection::Connection;
use super::conversation::{Conversation, Ending, Stdin};
use super::holders::{Holders, on_a_blocking_thread};
use crate::error::SessionError;
use crate::protocol::{RunCall, SecretWithValue, ToHolder};

/// Each further try means that a holder ended just as it was reached.
const MAX_TRIES: usize = 20;

pub(crate) struct HeldCall {
    /// It has the holder's ledger.
    pub(crate) runner: Runner,
    pub(crate) holders: Holders,
    pub(crate) name: SessionName,
}

impl HeldCall {
    pub(crate) async fn serve(self, mut relay: Relay) {
        let (stdin, output) = (relay.take_stdin(), relay.take_output());
        match Box::pin(self.carry_out(&relay, stdin, output)).await {
            Ok(Some(completion)) => relay.settle(completion).await,
            Ok(None) => {}
            Err(outcome) => relay.settle_as(outcome).await,
        }
    }

    /// It gives `None` if the caller has detached, and an error if the holder has no completion.
    async fn carry_out(
        &self,
        relay: &Relay,
        mut stdin: Option<Stdin>,
        mut output: Option<OutputRelay>,
    ) -> Result<Option<Completion>, Outcome> {
        let prepare = Self::prepare(relay, stdin.is_some(), output.is_some());
        let (workspace, policy, message) = unless_cancelled(relay, prepare).await?;
        for _ in 0..MAX_TRIES {
            let reach = async { self.reach(&workspace, &policy).await.map_err(|it| failed(it.0)) };
            let Some(mut connection) = unless_cancelled(relay, reach).await? else { continue };
            // The holder starts nothing until it has the whole message.
            if connection.writer.write_all(&message).await.is_err() {
                continue;
            }
            let (policy, stdin, output) = (&policy, &mut stdin, &mut output);
            return match (Conversation { relay, policy, stdin, output }).hold(connection).await {
                Ending::Settled(completion) => Ok(Some(*completion)),
                Ending::Detached => Ok(None),
                Ending::TryAgain => continue,
                Ending::Refused(reason) => Err(failed(reason)),
                Ending::Broken(started) => Box::pin(self.recover(relay, started)).await.map(Some),
            };
        }
        Err(failed("the session's holder keeps ending as it starts; try again"))
    }

    /// Gives the workspace's real path, the policy, and the frame that asks for the run.
    async fn prepare(
        relay: &Relay,
        streams_input: bool,
        wants_output: bool,
    ) -> Result<(PathBuf, Arc<Policy>, Vec<u8>), Outcome> {
        let (workspace, policy) = (relay.workspace().clone(), relay.policy().await?);
        let resolved = on_a_blocking_thread(move || Ok(workspace.resolve(""))).await;
        let root = (resolved.map_err(|error| failed(error.0))?)
            .map_err(|refusal| Outcome::Denied { reason: refusal.to_string().into() })?;

        let request = relay.request();
        let own =
            tollrun_spawn::inherited_variables(&policy).filter(|_| relay.has_host_variables());
        // The holder gives these to its proxy, and never to a command.
        let credentials =
            policy.credentials().filter(|it| it.file().is_none() && relay.has_host_variables());
        let credentials =
            credentials.filter_map(|it| Some((it.name().into(), std::env::var_os(it.name())?)));
        let inherited = own.chain(credentials).chain(relay.inherited().to_vec());
        // The holder has another working directory.
        let shell = relay.shell().map(|shell| match std::path::absolute(shell) {
            Ok(absolute) if shell.components().count() > 1 => absolute,
            _ => shell.to_owned(),
        });
        let call = RunCall {
            request: request.clone().without_secrets(),
            secrets: request.secrets().map(SecretWithValue::of).collect(),
            default_id: match relay.details().id.clone() {
                id if request.id() == Some(&id) => RunId::generate(),
                generated => generated,
            },
            policy: Policy::clone(&policy),
            policy_source: policy.source().map(Into::into),
            granted_paths: policy.path_grants().cloned().collect(),
            grant_source: (policy.grant_source().cloned())
                .map(|it| (it.directory.into(), it.workspace.map(Into::into))),
            shell: shell.map(Into::into),
            inherited: inherited.collect(),
            denial: relay.denial().cloned(),
            is_attached: relay.is_attached(),
            syncs: relay.syncs(),
            streams_input,
            wants_output,
        };
        let message = frames::encode(&ToHolder::Run(call.into()), &[]);
        let message = message.map_err(|it| failed(format!("the call cannot be sent: {it}")))?;
        Ok((root.workspace().to_owned(), policy, message))
    }

    /// Connects to the session's holder. If there is none, it starts one, and gives `None`.
    async fn reach(
        &self,
        workspace: &Path,
        policy: &Policy,
    ) -> Result<Option<Connection>, SessionError> {
        let Self { holders, name, .. } = self;
        let connection = holders.connect(holders.address(workspace, name)).await?;
        match &connection {
            Some(connection) => connection.check_fits(&holders.stores)?,
            None => {
                holders.start(workspace.to_owned(), name.clone(), policy.session_idle()).await?;
            }
        }
        Ok(connection)
    }

    /// Asks the ledger what became of a run whose holder has gone. It is not sent again, since a new
    /// session would start it in another directory than its caller meant.
    async fn recover(&self, relay: &Relay, started: Option<RunId>) -> Result<Completion, Outcome> {
        let asked = relay.details();
        let is_this_call = |completion: &Completion| {
            let found = completion.details();
            // A completion keeps whole milliseconds.
            let is_later = asked
                .started_at
                .duration_since(found.started_at)
                .map_or(true, |it| it.as_millis() == 0);
            started.is_some() || is_later && found.session.as_ref() == Some(&self.name)
        };
        let unknown = |why: String| Outcome::Unknown {
            reason: format!("the session's holder went away, and {why}").into(),
        };
        let wait = async { Ok(self.runner.wait(started.as_ref().unwrap_or(&asked.id)).await) };
        match Box::pin(unless_cancelled(relay, wait)).await {
            Ok(Ok(completion)) if is_this_call(&completion) => Ok(completion),
            Ok(Ok(_) | Err(LookupError::NotFound(_))) => Err(failed(
                "the session's holder went away before the command started; run it again",
            )),
            Ok(Err(error)) => Err(unknown(error.to_string())),
            Err(_) => Err(unknown("this call stopped waiting for the run's record".to_owned())),
        }
    }
}

/// This is for work that starts no command.
async fn unless_cancelled<T>(
    relay: &Relay,
    work: impl Future<Output = Result<T, Outcome>>,
) -> Result<T, Outcome> {
    tokio::select! {
        biased;
        _ = relay.next_order(Some(Order::Detach)) => Err(Outcome::Cancelled { stopped: None }),
        done = work => done,
    }
}

pub(crate) fn failed(reason: impl Into<Reason>) -> Outcome {
    Outcome::Error { reason: reason.into(), progress: Progress::NotSpawned }
}
