//! Holds what a run has left in its session against what really happened.

use tollrun_completion::{Completion, Exit, Outcome};

use crate::paths::{Branch, Path, Step};
use crate::schedule::Schedule;
use crate::world::{Facts, JOBS_OUTPUT};

pub(crate) fn takes_full_part(schedule: &Schedule) -> bool {
    schedule.session.is_some() && schedule.secret_at.is_none() && schedule.checkout.is_none()
}

pub(crate) fn check(schedule: &Schedule, facts: &mut Facts, completion: &Completion) {
    assert_eq!(completion.details().session.is_some(), schedule.session.is_some());
    if schedule.session.is_none() {
        return assert_eq!(facts.calls(Step::ClaimJob), 0);
    }
    let branches = [
        Some(Branch::RanInASession),
        only_a_shell_that_exited_leaves_its_state(schedule, facts, completion),
        leftovers_are_named_or_killed(schedule, facts, completion),
        a_job_settles_once_and_truthfully(schedule, facts, completion),
    ];
    facts.paths.extend(branches.into_iter().flatten().map(Path::Branch));
}

fn only_a_shell_that_exited_leaves_its_state(
    schedule: &Schedule,
    facts: &Facts,
    completion: &Completion,
) -> Option<Branch> {
    // The fake tree gives a state when it is swept.
    let had_a_state = takes_full_part(schedule) && facts.succeeded(Step::Sweep);
    let has_exited = matches!(completion.outcome(), Outcome::Exited { .. });
    // These two change the outcome after the command is over.
    let may_have_exited = has_exited || facts.took(Branch::NotRecorded) || facts.lease_was_lost;
    assert!(facts.state_was_kept || !(had_a_state && has_exited));
    assert!(!facts.state_was_kept || had_a_state && may_have_exited);
    let branch = if facts.state_was_kept {
        Branch::SessionKeptTheState
    } else {
        Branch::SessionDroppedTheState
    };
    had_a_state.then_some(branch)
}

fn leftovers_are_named_or_killed(
    schedule: &Schedule,
    facts: &Facts,
    completion: &Completion,
) -> Option<Branch> {
    let (job, tries) = (&facts.job, facts.calls(Step::ClaimJob));
    let exited_by_itself =
        matches!(facts.end, Some((_, Exit::Code(_)))) && facts.first_signal_at.is_none();
    let may_leave_a_job =
        takes_full_part(schedule) && schedule.process.leaves_leftovers && exited_by_itself;
    assert!(tries <= usize::from(may_leave_a_job));
    let is_undisturbed = facts.struck_at.is_none() && completion.outcome().name() == "exited";
    assert!(tries == 1 || !(may_leave_a_job && is_undisturbed));
    assert!(facts.calls(Step::HandOver) <= usize::from(facts.succeeded(Step::RecordJobsIntent)));
    assert_eq!(completion.details().background, job.id.clone().filter(|_| job.was_handed_over));
    (tries == 1 && !job.was_handed_over).then_some(Branch::LeftoversWereKilledInASession)
}

fn a_job_settles_once_and_truthfully(
    schedule: &Schedule,
    facts: &Facts,
    parent: &Completion,
) -> Option<Branch> {
    let job = &facts.job;
    let expected = usize::from(job.id.is_some());
    assert_eq!((job.settled.len(), job.hook_calls.len()), (expected, expected));
    assert!(!job.is_alive, "a job has outlived its session");
    let settled = job.settled.first()?;
    assert_eq!(settled.details().background_of.as_ref(), Some(parent.id()));
    assert!(job.hook_calls[0] == *settled || !facts.succeeded(Step::SettleJob));
    // A job is a run of its own, so all of the limit on output is for it alone.
    let written = if job.was_handed_over { JOBS_OUTPUT } else { "" };
    let limit = usize::try_from(schedule.output_limit).unwrap_or(usize::MAX);
    assert_eq!(settled.tail(), &written[..written.len().min(limit)]);
    // The first cause decides, and the session may have ended before the job's output was read.
    let was_cancelled_first = facts.struck_at.is_some() && settled.outcome().name() == "cancelled";
    let is_over_the_limit = written.len() > limit && !was_cancelled_first;
    let (outcome, branch) = match job.exit {
        None => ("error", Branch::JobGotNoProcesses),
        Some(_) if is_over_the_limit => ("killed", Branch::JobWentOverTheOutputLimit),
        Some(Exit::Code(_)) => ("exited", Branch::JobExited),
        Some(Exit::Signal(_)) => ("cancelled", Branch::JobWasCancelled),
    };
    assert_eq!(settled.outcome().name(), outcome);
    Some(branch)
}
