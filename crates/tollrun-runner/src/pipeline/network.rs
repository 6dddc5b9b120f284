//! The phase that gives a launch what its network needs from the host: credentials, and someone to ask.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use tollrun_completion::Reason;
use tollrun_gate::{Approver, Directory, Proposal, Question};
use tollrun_policy::{Policy, Unlisted};
use tollrun_scrub::Secrets;
use tollrun_spawn::{HostApprover, Launch};

use super::call::{Call, PhaseResult, denied, failed};
use super::secrets;
use crate::config::Config;
use crate::session::host_answers::HostAnswers;

/// A command that tries more hosts than this would only wear a person down.
const MAX_QUESTIONS: usize = 20;

/// Also gives all that is now to be scrubbed, if that is more than the request's secrets. A server may
/// echo a credential in a form that the proxy does not know.
pub(super) async fn read_credentials(
    call: &Call,
    launch: Launch,
) -> PhaseResult<(Launch, Option<Secrets>)> {
    if launch.policy().credentials().next().is_none() {
        return Ok((launch, None));
    }
    let read = tokio::task::spawn_blocking(move || launch.credentials().map(|it| (launch, it)));
    let read = call.cancellable(read).await?.map_err(|error| failed(error.to_string()))?;
    let (launch, credentials) = read.map_err(|error| denied(error.to_string()))?;
    let all = secrets::with_credentials(&call.request, &credentials).map_err(denied)?;
    Ok((launch.with_credentials(credentials), Some(all)))
}

pub(super) fn add_an_approver(
    call: &Call,
    launch: Launch,
    policy: &Arc<Policy>,
    directory: &Directory,
) -> Launch {
    if policy.network().unlisted != Unlisted::Ask {
        return launch;
    }
    let proposal = Proposal::new(Arc::clone(&call.request), Arc::clone(policy), directory.clone());
    let of_the_session = call.sharing_member().map(|it| it.session.memory().host_answers.clone());
    launch.with_host_approver(Asker {
        config: Arc::clone(&call.config),
        own_approver: call.overrides.approver.as_ref().map(Arc::downgrade),
        proposal: proposal.with_context(call.overrides.context.clone()),
        secrets: call.secrets.clone(),
        answers: of_the_session.unwrap_or_default(),
        asked: AtomicUsize::new(0),
    })
}

/// Puts a running command's questions to its approver.
struct Asker {
    config: Arc<Config>,
    /// It ends with the call, which a job outlasts.
    own_approver: Option<Weak<dyn Approver>>,
    proposal: Proposal,
    secrets: Secrets,
    answers: Arc<HostAnswers>,
    asked: AtomicUsize,
}

#[async_trait]
impl HostApprover for Asker {
    async fn approve(&self, host: &str, port: u16) -> Result<(), Reason> {
        if let Some(answer) = self.answers.get(host) {
            return answer;
        }
        let _turn = self.answers.turn.lock().await;
        if let Some(answer) = self.answers.get(host) {
            return answer;
        }
        if self.asked.load(Relaxed) >= MAX_QUESTIONS {
            let remedy = "list the hosts that it needs in network.allowed_domains";
            return Err(format!("a run can ask about {MAX_QUESTIONS} hosts; {remedy}").into());
        }
        let gone = "the call that started the command has ended, so nobody can be asked";
        let own = self.own_approver.as_ref().map(|it| it.upgrade().ok_or(gone)).transpose()?;
        let shown = self.secrets.scrub(host);
        let reason = format!(
            "it wants to connect to {shown} on port {port}, which is not in network.allowed_domains"
        );
        let question = Question::new(reason).with_host(shown);
        let answer =
            self.config.approval.approve(own.as_deref(), &self.proposal, &question).await?;
        let answer = answer.map(drop);
        self.asked.fetch_add(1, Relaxed);
        self.answers.insert(host, answer.clone());
        answer
    }
}
