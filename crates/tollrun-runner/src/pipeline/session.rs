//! The phases in which a run takes what its session has kept, and leaves its own for the next.

use std::sync::Arc;

use tollrun_completion::{Outcome, RunId};
use tollrun_gate::{Directory, DirectoryName};
use tollrun_policy::{Policy, Tier};
use tollrun_request::Secret;
use tollrun_spawn::{NotKept, ShellState};

use super::call::{Call, PhaseResult, denied, failed};
use super::directory;
use super::facts::Facts;
use crate::session::Member;

/// What a run takes from its session. A run outside any takes nothing.
#[derive(Default)]
pub(super) struct Inheritance {
    /// Where it starts, unless that is for its request to say.
    pub(super) directory: Option<Directory>,
    pub(super) shell_state: Option<Arc<ShellState>>,
}

impl Call {
    /// The run's part in its session, unless it is to take only the directory from that.
    ///
    /// A run with secrets could leave them there, or have them taken. A run at a revision is in a checkout
    /// that does not outlast it.
    pub(super) fn sharing_member(&self) -> Option<&Member> {
        let request = &self.request;
        let is_apart = !request.secrets().all(Secret::is_withheld) || request.revision().is_some();
        self.member.as_ref().filter(|_| !is_apart)
    }

    /// Has the session list the run as running under this id, or no longer list it.
    pub(super) fn list_as(&self, id: Option<&RunId>) {
        if let Some(Member { registration: Ok(registration), .. }) = &self.member {
            registration.list_as(id.cloned());
        }
    }
}

pub(super) async fn inherit(
    call: &Call,
    policy: &Policy,
    name: &DirectoryName,
) -> PhaseResult<(Inheritance, Facts)> {
    let Some(Member { session, registration, .. }) = &call.member else {
        return Ok(Default::default());
    };
    registration.as_ref().map_err(|refusal| denied(refusal.clone()))?;
    session.activity.set_idle_limit(policy.session_idle());
    let (workspace, state, latest) = {
        let mut memory = session.memory();
        let workspace = memory.workspace.get_or_insert_with(|| name.workspace().into()).clone();
        (workspace, memory.state_for(is_sandboxed(policy)), memory.state_for(true))
    };
    if workspace != name.workspace() {
        return Err(denied(format!(
            "the session belongs to the workspace {workspace:?}; open another"
        )));
    }

    let mut notes = Vec::new();
    let kept = state.directory().filter(|kept| call.request.cwd().is_empty() && *kept != workspace);
    let mut directory = None;
    if let Some(kept) = kept {
        directory = directory::resolve_kept(call, name, kept).await.map_err(failed)?;
        if directory.is_none() {
            let fault =
                if kept.starts_with(&workspace) { "is gone" } else { "is outside the workspace" };
            notes.push(format!(
                "[session] its directory {kept:?} {fault}, so this run starts at the root"
            ));
            session.memory().forget_directory();
        }
    }
    let shell_state = call.sharing_member().map(|_| state);
    match &shell_state {
        None => notes.push(ONLY_THE_DIRECTORY.to_owned()),
        Some(state) if *state != latest => notes.push(NOT_FROM_A_SANDBOX.to_owned()),
        _ => {}
    }
    Ok((Inheritance { directory, shell_state }, Facts::notes(notes)))
}

const ONLY_THE_DIRECTORY: &str =
    "[session] a run with secrets or at a revision takes only the directory, and leaves nothing";
const NOT_FROM_A_SANDBOX: &str =
    "[session] a run without a sandbox gets no variable or function that a sandboxed run has left";

/// A note for a run that did not start, if what it inherited may be the cause.
pub(super) fn note_on_a_denial(inheritance: &Inheritance) -> Facts {
    let state = inheritance.shell_state.as_deref();
    let has_kept_something = inheritance.directory.is_some()
        || state
            .is_some_and(|it| it.variables().next().is_some() || it.functions().next().is_some());
    Facts::notes(has_kept_something.then_some(
        "[session] the directory, variables and functions that it has kept count as a part of the \
         command; if they are the cause, end the session",
    ))
}

/// Keeps the state in which the run's shell ended, if that exited by itself.
pub(super) fn keep_state(
    call: &Call,
    policy: &Policy,
    inherited: &Inheritance,
    started_in: &Directory,
    outcome: &Outcome,
    ended_in: Option<Result<ShellState, NotKept>>,
) -> Facts {
    let (Some(member), Outcome::Exited { .. }, Some(ended_in)) =
        (call.sharing_member(), outcome, ended_in)
    else {
        return Facts::default();
    };
    let mut state = match ended_in {
        Ok(state) => state,
        Err(why) => {
            let note = format!(
                "[session] this run's directory, variables and functions are not kept: {why}"
            );
            return Facts::notes([note]);
        }
    };
    // A run that has changed nothing must not undo what others have done meanwhile.
    let has_stayed = state.directory() == Some(started_in.path());
    let is_as_before = |before: &ShellState| state.clone().with_directory_of(before) == *before;
    if has_stayed && inherited.shell_state.as_deref().is_some_and(is_as_before) {
        return Facts::default();
    }
    let outside = state.directory().filter(|it| !it.starts_with(started_in.workspace()));
    let facts = Facts::notes(outside.map(|outside| {
        format!(
            "[session] {outside:?} is outside the workspace, so the next run starts at the root"
        )
    }));
    let mut memory = member.session.memory();
    // A request's own directory holds for that run alone.
    if !call.request.cwd().is_empty() && has_stayed {
        state = state.with_directory_of(&memory.state_for(true));
    }
    memory.keep(state, is_sandboxed(policy));
    facts
}

/// What has happened in the session since its last completion. If this run's caller has detached or
/// cancelled, it may never read them, so the next completion has them too.
pub(super) fn take_notices(call: &Call) -> Facts {
    let Some(member) = &call.member else { return Facts::default() };
    let mut memory = member.session.memory();
    let notices = memory.notices();
    if call.control.order().is_none() {
        memory.clear_notices();
    }
    Facts::notes(notices)
}

fn is_sandboxed(policy: &Policy) -> bool {
    policy.tier() != Tier::None
}
