//! Temporal ends an attempt, or a whole activity, while its command runs.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tollrun_tests::eventually;

use crate::servers::{Postgres, Temporal};
use crate::{Fleet, Process};

/// A workflow whose one step notes its start, and then waits for the file `go`.
struct Story {
    workflow: Option<Process>,
    fleet: Fleet,
    postgres: Postgres,
    temporal: Temporal,
}

impl Story {
    fn new() -> Self {
        let (postgres, temporal) = (Postgres::new(), Temporal::new());
        let fleet = Fleet::with(&[
            ("TOLLRUN_LEDGER", postgres.url("")),
            ("TEMPORAL_ADDRESS", temporal.address.clone()),
            ("KEY", "open-sesame".to_owned()),
        ]);
        let text = "echo >>effects; until [ -e go ]; do sleep 0.05; done";
        let workflow = Some(fleet.workflow([json!({"command": text})]));
        let it = Self { workflow, fleet, postgres, temporal };
        eventually(|| it.activity().is_object());
        it
    }

    /// Starts a worker, and waits until the command runs.
    fn worker(&self) -> Process {
        let worker = self.fleet.worker(0);
        eventually(|| self.fleet.file("effects") == "\n");
        worker
    }

    fn activity(&self) -> Value {
        let described = self.temporal.cli("workflow describe -w checks -o json");
        serde_json::from_str::<Value>(&described).unwrap_or_default()["pendingActivities"][0]
            .clone()
    }

    fn operate(&self, words: &str) {
        let id = self.activity()["activityId"].as_str().unwrap().to_owned();
        let said = self.temporal.cli(&format!("activity {words} -w checks -a {id} 2>&1"));
        assert!(!said.contains("Error"), "{said}");
    }

    fn wait_for_attempt(&self, number: u64) {
        eventually(|| {
            let activity = self.activity();
            activity["attempt"].as_u64() >= Some(number)
                && activity["state"] == "PENDING_ACTIVITY_STATE_STARTED"
        });
    }

    fn wait_for_failure(&self, words: &str) {
        eventually(|| self.activity()["lastFailure"].to_string().contains(words));
    }

    fn pause(&self) {
        self.operate("pause");
        eventually(|| self.activity()["state"] == "PENDING_ACTIVITY_STATE_PAUSED");
    }

    /// The command's outcome in the ledger, once it has one.
    fn outcome(&self) -> Value {
        let outcome = || self.fleet.json("0", &["list", "--json"])["outcome"].take();
        eventually(|| outcome().is_string() && outcome() != "running");
        outcome()
    }

    fn let_the_command_end(&self) {
        self.fleet.scratch.write("workspace/go", "");
    }

    fn assert_it_passed_and_ran_once(&mut self) {
        let result = self.workflow.take().unwrap().json();
        assert!(result["verdict"] == "pass" && self.fleet.file("effects") == "\n", "{result}");
    }
}

#[test]
fn a_pause_holds_the_workflow_and_loses_no_command() {
    let mut story = Story::new();
    let _worker = story.worker();
    story.pause();
    story.operate("unpause");
    story.wait_for_attempt(2);

    // This attempt only waits for the first one's command.
    story.pause();
    story.let_the_command_end();
    assert_eq!(story.outcome(), "exited");
    assert_eq!(story.activity()["state"], "PENDING_ACTIVITY_STATE_PAUSED");
    story.operate("unpause");
    story.assert_it_passed_and_ran_once();
}

#[test]
fn a_reset_starts_a_new_attempt_at_the_same_command() {
    let mut story = Story::new();
    let _worker = story.worker();
    story.operate("reset");
    story.wait_for_failure("was reset");
    story.wait_for_attempt(2);

    // The server does not tell a later attempt of its reset. It no longer knows that attempt.
    story.operate("reset");
    story.wait_for_failure("imeout");
    story.let_the_command_end();
    story.assert_it_passed_and_ran_once();
}

#[test]
fn a_reset_attempt_does_not_pass_for_the_first_when_the_ledger_is_away() {
    let mut story = Story::new();
    let _worker = story.worker();
    story.pause();
    story.let_the_command_end();
    assert_eq!(story.outcome(), "exited");
    assert!(story.postgres.stop());
    story.operate("reset --reset-heartbeats");
    story.wait_for_failure("PostgreSQL");
    story.postgres.start();
    story.assert_it_passed_and_ran_once();
}

#[test]
fn a_paused_attempt_that_is_the_last_delivers_its_completion() {
    let mut story = Story::new();
    story.operate("update-options --retry-maximum-attempts 1");
    let _worker = story.worker();
    story.operate("pause");
    for _ in 0..3 {
        let last = story.activity()["lastHeartbeatTime"].take();
        eventually(|| story.activity()["lastHeartbeatTime"] != last);
    }
    story.let_the_command_end();
    story.assert_it_passed_and_ran_once();
}

#[test]
fn an_attempt_that_times_out_leaves_its_command_to_the_retry() {
    let mut story = Story::new();
    story.operate("update-options --start-to-close-timeout 3s");
    let _worker = story.worker();
    eventually(|| story.activity()["attempt"].as_u64() >= Some(3));
    story.let_the_command_end();
    story.assert_it_passed_and_ran_once();
}

#[test]
fn a_command_is_stopped_once_its_activity_is_gone() {
    for (is_paused, verb) in [(true, "cancel"), (true, "terminate"), (false, "terminate")] {
        let story = Story::new();
        let _worker = story.worker();
        if is_paused {
            story.pause();
        }
        story.temporal.cli(&format!("workflow {verb} -w checks"));
        assert_eq!(story.outcome(), "cancelled", "{verb}");
    }
}

#[test]
fn a_worker_that_shuts_down_finishes_a_paused_step_for_the_next() {
    let mut story = Story::new();
    let worker = story.worker();
    story.pause();
    worker.signal(Signal::SIGTERM);
    let _next = story.fleet.worker(1);
    story.operate("unpause");
    story.wait_for_attempt(2);
    story.let_the_command_end();
    story.assert_it_passed_and_ran_once();
    assert_eq!(worker.output(), "");
}
