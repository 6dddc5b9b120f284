//! The phases that decide whether a request may run, and on which terms.

use std::sync::Arc;

use tollrun_gate::{Directory, GateExt, Proposal, Verdict};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::ShellState;

use super::call::{Call, PhaseResult, denied, failed};
use crate::config::PolicySource;

/// Refuses a request that no policy could allow.
pub(super) fn check_request(call: &Call) -> PhaseResult<()> {
    let (asked, most) = (call.request.tail(), Request::MAX_TAIL);
    if asked > most {
        let remedy = "read longer output from the artifact";
        return Err(denied(format!("a tail of {asked} characters is over {most}; {remedy}")));
    }
    if call.request.revision().is_none() && call.request.brought_directories().next().is_some() {
        return Err(denied("directories can be brought only into a checkout; name a revision"));
    }
    call.bad_secrets
        .clone()
        .or_else(|| call.overrides.denial.clone())
        .map(denied)
        .map_or(Ok(()), Err)
}

pub(super) async fn choose_policy(call: &Call) -> PhaseResult<Arc<Policy>> {
    match call.policy_source() {
        PolicySource::Fixed(policy) => Ok(policy),
        PolicySource::Function(policy_for) => {
            let ask = async { policy_for(Arc::clone(&call.request)).await };
            let answer = call.config.call_plugin("the policy function", ask);
            call.cancellable(answer).await?.map(Arc::new).map_err(failed)
        }
    }
}

/// Asks the gate, and then the approver if the gate says so.
pub(super) async fn pass_gate(
    call: &Call,
    policy: &Arc<Policy>,
    directory: &Directory,
    shell_state: Option<Arc<ShellState>>,
) -> PhaseResult<()> {
    let (approval, own_approver) = (&call.config.approval, call.overrides.approver.as_deref());
    // What one approver said never answers for another approver, or for another project.
    let shares_answers = own_approver.is_none() && !call.is_set_apart();
    let proposal = Proposal::new(Arc::clone(&call.request), Arc::clone(policy), directory.clone())
        .with_remembered(if shares_answers { approval.remembered() } else { Vec::new() })
        .with_context(call.overrides.context.clone());
    let proposal = shell_state.into_iter().fold(proposal, Proposal::with_shell_state);

    let verdict = call.config.bounded("the gate", call.config.gate.decide(&proposal));
    let question = match call.cancellable(verdict).await? {
        Ok(Verdict::Allow) => return Ok(()),
        Ok(Verdict::Ask(question)) => question,
        Ok(Verdict::Deny(reason)) | Err(reason) => return Err(denied(reason)),
        Ok(_) => return Err(denied("this runner does not know the gate's verdict; upgrade it")),
    };
    let answer = call.cancellable(approval.ask(own_approver, &proposal, &question)).await?;
    let to_remember = answer.map_err(denied)?;
    if shares_answers {
        approval.remember(to_remember);
    }
    Ok(())
}
