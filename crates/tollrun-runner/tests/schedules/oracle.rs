//! Holds a completion against what really happened.

use serde_json::{Value, json};
use tollrun_completion::{Completion, Exit, Signal, Stream};
use tollrun_spawn::Chunk;

use crate::paths::{Branch, Path, Step};
use crate::schedule::{Fate, GitAnswer, Input, OnInput, Schedule, Strike};
use crate::sessions;
use crate::setup::{APPROVAL_TIMEOUT, PLUGIN_TIMEOUT};
use crate::world::{COMMIT, DEFAULT_ID, Facts, OWN_WORKSPACE, SECRET, World, milliseconds};

const GRACE: u64 = 2000;
/// How long what is left of a tree has, once the wait for its first process is over.
const FLUSH: u64 = 200;
const MARKER: &str = "[secret:TOKEN]";
/// More chunks than a live reader's queue holds.
const LONG_BACKLOG: usize = 9;

pub(crate) fn check(world: &World, completion: &Completion) {
    let (schedule, facts, record) = (&world.schedule, &mut *world.facts(), json!(completion));
    assert_eq!(&serde_json::from_value::<Completion>(record.clone()).unwrap(), completion);

    let allowed = allowed_outcomes(schedule, facts);
    assert!(allowed.contains(&completion.outcome().name()), "{record} for {allowed:?}: {facts:?}");
    assert_eq!(facts.leftovers, [""; 0], "nothing outlives its run");
    nothing_ran_without_leave(schedule, facts, &record);
    only_the_right_approver_was_heard(schedule, facts);
    only_what_may_share_does(schedule, facts);
    a_calls_own_project_reaches_its_plug_ins(schedule, facts);
    the_checkout_is_the_one_named(schedule, facts, completion);
    the_status_is_the_real_one(facts, &record);
    the_input_is_whole_or_has_no_end(schedule, facts);
    the_output_is_accounted_for(schedule, facts, &record);
    the_stream_map_is_true(schedule, facts);
    no_secret_is_kept_or_shown(schedule, facts, &record);
    a_missing_record_is_owned_up_to(facts, &record);
    no_plug_in_delayed_the_stop(schedule, facts);
    each_hang_is_given_its_time(facts);
    sessions::check(schedule, facts, completion);
    assert!(
        record["id"] == DEFAULT_ID
            || schedule.ledger.read.is_some()
            || schedule.bad_request.is_some()
    );
}

pub(crate) fn check_live_output(world: &World, chunks: &[Chunk]) {
    let live = chunks.iter().flat_map(|chunk| chunk.bytes.iter().map(|&byte| (chunk.stream, byte)));
    assert_eq!(live.collect::<Vec<_>>(), kept(&world.schedule, &world.facts()));
    if chunks.len() >= LONG_BACKLOG {
        world.take(Branch::LiveReaderFellBehind);
    }
}

/// The outcome of the first cause. Of causes in the same millisecond, any may have been first.
fn allowed_outcomes(schedule: &Schedule, facts: &Facts) -> Vec<&'static str> {
    if facts.lease_was_lost && may_have_started(schedule, facts) {
        return vec!["unknown"];
    }
    let mut outcomes = outcomes_of_the_first_causes(schedule, facts);
    outcomes.extend(facts.overruling);
    if facts.took(Branch::NotRecorded) {
        outcomes.iter_mut().filter(|it| **it == "exited").for_each(|it| *it = "error");
    }
    outcomes
}

fn outcomes_of_the_first_causes(schedule: &Schedule, facts: &Facts) -> Vec<&'static str> {
    let mut causes = facts.causes.clone();
    causes.extend(facts.spawned_at.map(|at| (at + milliseconds(schedule.timeout), "timeout")));
    if schedule.process.wait.1 == Fate::Succeed && facts.first_signal_at.is_none() {
        match &facts.end {
            Some((_, Exit::Signal(_))) => return vec!["killed"],
            Some((_, Exit::Code(_))) => causes.retain(|(_, is)| ["error", "killed"].contains(is)),
            None => {}
        }
    }
    match causes.iter().map(|(at, _)| *at).min() {
        Some(first) => causes.iter().filter(|(at, _)| *at == first).map(|(_, is)| *is).collect(),
        None => vec!["exited"],
    }
}

/// A spawner that gave no answer may have started the command.
fn may_have_started(schedule: &Schedule, facts: &Facts) -> bool {
    facts.calls(Step::Spawn) > 0 && !matches!(schedule.spawn.1, Fate::Refuse | Fate::Fail)
}

fn nothing_ran_without_leave(schedule: &Schedule, facts: &Facts, record: &Value) {
    let is_approved = Step::APPROVERS.iter().any(|&approver| facts.succeeded(approver));
    let has_leave = facts.succeeded(Step::Gate)
        && (schedule.approval.is_none() || is_approved)
        && schedule.bad_request.is_none();
    let spawns = facts.calls(Step::Spawn);
    assert!(spawns <= 1 && facts.calls(Step::Claim) <= 1 && facts.calls(Step::Settle) <= 1);
    assert!(spawns == 0 || has_leave && facts.succeeded(Step::RecordIntent));
    assert!(record["denied"] != true || facts.spawned_at.is_none());
    assert_eq!(record["spawned"] != false, may_have_started(schedule, facts));
    assert!(record["artifactRef"].is_string() || spawns == 0);
    assert!(record["artifactRef"].is_null() || has_leave);
}

fn only_the_right_approver_was_heard(schedule: &Schedule, facts: &Facts) {
    let [of_the_runner, of_the_run] = Step::APPROVERS.map(|approver| facts.calls(approver));
    assert!(of_the_runner + of_the_run <= usize::from(facts.succeeded(Step::Gate)));
    let has_its_own = schedule.approval.as_ref().is_some_and(|approval| approval.of_the_run);
    assert!(of_the_runner == 0 || !has_its_own, "a run's own approver stands in for the runner's");
    // The follow-up has no approver of its own, so only the runner's answers count for it.
    if let Some(remembered) = facts.remembered {
        assert_eq!(remembered, usize::from(facts.took(Branch::RunnersApproverRemembers)));
    }
}

fn only_what_may_share_does(schedule: &Schedule, facts: &Facts) {
    let may_share = match schedule.session {
        Some(_) => sessions::takes_full_part(schedule),
        None => schedule.policy.is_none() && !schedule.own_project && schedule.secret_at.is_none(),
    };
    assert!(facts.calls(Step::Prepare) <= usize::from(may_share && facts.succeeded(Step::Gate)));
    let must_share = may_share && schedule.prepare.is_some() && facts.calls(Step::Spawn) > 0;
    assert_eq!(facts.took(Branch::RanInAPreparedEnvironment), must_share);
}

fn a_calls_own_project_reaches_its_plug_ins(schedule: &Schedule, facts: &Facts) {
    for step in [Step::Gate, Step::Hook].into_iter().chain(Step::APPROVERS) {
        let expected = schedule.own_project && facts.calls(step) > 0;
        assert_eq!(facts.saw_the_context.contains(&step), expected, "{step:?}");
    }
    if let (None, Some(directory)) = (&schedule.checkout, &facts.directory) {
        assert_eq!(directory.ends_with(OWN_WORKSPACE), schedule.own_project);
    }
}

fn the_checkout_is_the_one_named(schedule: &Schedule, facts: &mut Facts, completion: &Completion) {
    let commit = completion.details().checkout.as_ref().map(|checkout| checkout.commit.as_str());
    let is_checked_out = facts.paths.contains(&Path::Git(GitAnswer::CheckedOut));
    // A cancel may come between git's end and the reading of its answer.
    let was_given_up =
        commit.is_none() && facts.struck_at.is_some() && facts.calls(Step::Gate) == 0;
    assert!(commit == is_checked_out.then_some(COMMIT) || was_given_up);
    if let (Some(_), Some(directory)) = (&schedule.checkout, &facts.directory) {
        assert!(is_checked_out && *directory == facts.stage.as_ref().unwrap().join("tree"));
        facts.paths.insert(Path::Branch(Branch::RanInACheckout));
    }
}

fn the_status_is_the_real_one(facts: &Facts, record: &Value) {
    let status = facts.end.as_ref().filter(|_| facts.status_was_read && !facts.lease_was_lost);
    let expected = match status {
        Some((_, Exit::Code(code))) => json!([code, null]),
        Some((_, Exit::Signal(signal))) if record["outcome"] != "error" => json!([null, signal]),
        _ => json!([null, null]),
    };
    assert_eq!(json!([record["exitCode"], record["killedBy"]]), expected);
    assert_eq!(record["failed"], record["outcome"] != "exited" || record["exitCode"] != 0);
    assert_eq!(record["timedOut"], record["outcome"] == "timeout");
}

/// A command takes end-of-file to mean that it has all of its input.
fn the_input_is_whole_or_has_no_end(schedule: &Schedule, facts: &mut Facts) {
    let input = &facts.input;
    let Some((spawned_at, (ended_at, _))) = facts.spawned_at.zip(facts.end.as_ref()) else {
        return assert_eq!(
            facts.calls(Step::ReadInput),
            0,
            "input is left for a command that runs"
        );
    };
    if let Some(Input::Open { .. }) = schedule.input {
        // Nothing arrives after its send has been answered, and the end comes only if it was sent.
        return assert!(
            input.received == input.given && (input.is_whole || !input.saw_the_end),
            "{input:?}"
        );
    }
    assert_eq!(input.is_piped, schedule.input.is_some());
    assert!(input.given.starts_with(&input.received));
    if input.saw_the_end && !facts.took(Branch::CommandClosedItsInput) {
        assert!(input.is_whole && input.received == input.given, "{input:?}");
    }
    let had_time = *ended_at > spawned_at && schedule.process.wait.1 == Fate::Succeed;
    if schedule.process.on_input == OnInput::ReadAll && input.is_whole && had_time {
        assert!(input.saw_the_end, "{input:?}");
        facts.paths.insert(Path::Branch(match schedule.input {
            Some(Input::Bytes(_)) => Branch::RequestBytesArrived,
            _ => Branch::StreamedInputArrived,
        }));
    }
}

/// The output within the limit.
fn kept<'a>(schedule: &Schedule, facts: &'a Facts) -> &'a [(Stream, u8)] {
    let limit = usize::try_from(schedule.output_limit).unwrap_or(usize::MAX);
    &facts.written[..facts.written.len().min(limit)]
}

fn the_output_is_accounted_for(schedule: &Schedule, facts: &Facts, record: &Value) {
    let kept: Vec<u8> = kept(schedule, facts).iter().map(|&(_, byte)| byte).collect();
    assert_eq!(record["outputBytes"], kept.len());
    assert_eq!(record["tail"].as_str().unwrap().as_bytes(), kept);
    if facts.store_failed {
        assert!(kept.starts_with(&facts.stored));
        assert!(record["diagnostics"].to_string().contains("the output store"), "{record}");
    } else {
        assert_eq!(facts.stored, kept);
        assert_eq!(facts.succeeded(Step::FinishArtifact), record["artifactRef"].is_string());
    }
    if record["outcome"] == "exited" {
        assert_eq!(facts.raw_output.concat().len(), schedule.process.reads.len() * 10);
        assert_eq!(facts.stored.len(), facts.written.len());
    }
}

/// Whatever fails, each stored byte is told to be of the stream that it came from.
fn the_stream_map_is_true(schedule: &Schedule, facts: &mut Facts) {
    if schedule.store.stream_map.is_none() || facts.stored.is_empty() {
        return;
    }
    let entries = facts.stream_map.strip_prefix(b"tollrun-streams 1\n").unwrap().as_chunks().0;
    let changes: Vec<u64> = entries.iter().copied().map(u64::from_le_bytes).collect();
    for (offset, (stream, _)) in (0..).zip(&facts.written[..facts.stored.len()]) {
        let is_stderr = changes.partition_point(|&change| change <= offset) % 2 == 1;
        assert_eq!(is_stderr, *stream == Stream::Stderr, "byte {offset} with {changes:?}");
    }
    facts.paths.extend((changes.len() > 1).then_some(Path::Branch(Branch::StreamsAlternated)));
}

fn no_secret_is_kept_or_shown(schedule: &Schedule, facts: &mut Facts, record: &Value) {
    if schedule.secret_at.is_none() {
        return;
    }
    assert!(!record.to_string().contains(SECRET), "{record}");
    assert!(!facts.recorded.contains(SECRET), "{}", facts.recorded);
    for (stream, raw) in [Stream::Stdout, Stream::Stderr].into_iter().zip(&facts.raw_output) {
        let scrubbed = str::from_utf8(raw).unwrap().replace(SECRET, MARKER);
        let stored = facts.written.iter().zip(&facts.stored).filter(|(it, _)| it.0 == stream);
        let stored = String::from_utf8(stored.map(|(_, &byte)| byte).collect()).unwrap();
        assert!(scrubbed.starts_with(&stored), "{stored} for {scrubbed}");
        if stored.contains(MARKER) {
            facts.paths.insert(Path::Branch(Branch::SecretSplitAcrossReads));
        }
    }
    if record["diagnostics"].to_string().contains(&format!("injected failure {MARKER}")) {
        facts.paths.insert(Path::Branch(Branch::SecretInAReason));
    }
}

fn a_missing_record_is_owned_up_to(facts: &Facts, record: &Value) {
    let says_so = record["diagnostics"].to_string().contains("is not recorded");
    assert_eq!(says_so, facts.took(Branch::NotRecorded), "{record}");
    assert!(facts.is_settled_in_the_ledger || record["failed"] == true);
    assert_eq!(facts.calls(Step::Settle), usize::from(facts.succeeded(Step::Claim)));
}

fn no_plug_in_delayed_the_stop(schedule: &Schedule, facts: &Facts) {
    let Some(spawned_at) = facts.spawned_at else { return };
    let (ended_at, exit) = facts.end.clone().expect("the child was left running");
    let stopping_at = facts.first_signal_at.unwrap_or(ended_at);
    let struck_at = facts.struck_at.map(|at| at.max(spawned_at));
    assert!(stopping_at <= spawned_at + milliseconds(schedule.timeout));
    assert!(struck_at.is_none_or(|at| stopping_at <= at));
    // A wait that fails just before the grace ends leaves the tree its time to flush as well.
    let longest_grace =
        if schedule.process.wait.1 == Fate::Succeed { GRACE } else { GRACE + FLUSH };
    assert!(ended_at <= stopping_at + milliseconds(longest_grace));

    let is_gentle = |how| {
        [Strike::Cancel, Strike::Shutdown, Strike::EndTheSession, Strike::StopThroughTheLedger]
            .contains(&how)
    };
    let killed_at = struck_at.filter(|_| schedule.strike.is_some_and(|(how, _)| !is_gentle(how)));
    if let Some(at) = killed_at.into_iter().chain(facts.over_its_limit_at).min() {
        assert!(ended_at <= at, "a kill has no grace");
    } else if exit == Exit::Signal(Signal::KILL) {
        assert!(ended_at >= stopping_at + milliseconds(GRACE), "the grace is given in full");
    }
}

fn each_hang_is_given_its_time(facts: &Facts) {
    for &(step, waited) in &facts.given_up {
        match step {
            Step::AskRunnersApprover | Step::AskOwnApprover => assert_eq!(waited, APPROVAL_TIMEOUT),
            // These end with the command, or have a limit of their own.
            Step::ReadInput
            | Step::WriteInput
            | Step::ReadOutput
            | Step::WatchLimits
            | Step::Wait
            | Step::RecordStart
            | Step::SpawnGit
            | Step::WaitForGit => {}
            // Several calls of the store share one limit.
            _ => assert!(waited <= PLUGIN_TIMEOUT && waited > PLUGIN_TIMEOUT / 2, "{step:?}"),
        }
    }
}
