//! A host that cannot act does not lift the timeout.

use serde_json::json;
use tollrun_tests::{eventually, host_has, is_running};

use crate::{User, pick};

fn tiers() -> impl Iterator<Item = &'static str> {
    super::TIERS.into_iter().filter(|tier| host_has(&[tier])).chain(["none"])
}

/// An argument of `sleep` that no other process has.
fn mark(case: u32) -> String {
    format!("100.{}{case}", std::process::id())
}

#[test]
fn the_command_is_stopped_while_its_host_is() {
    for tier in tiers() {
        for (case, prelude, signal) in [(1, "", "SIGTERM"), (2, "trap '' TERM;", "SIGKILL")] {
            let (user, mark) = (User::default(), mark(case));
            let text = format!("{prelude} sleep {mark}; echo late");
            let args = ["--sandbox", tier, "--json", "--id", "x", "--timeout", "2", "-c", &text];
            let host = user.confined(&args).spawn().unwrap();
            eventually(|| is_running(&mark));
            user.outside(&format!("kill -STOP {}", host.id()));
            eventually(|| !is_running(&mark));
            user.outside(&format!("kill -CONT {}", host.id()));
            let done = user.done(&host.wait_with_output().unwrap().into());
            let seen = pick(&done.0, ["outcome", "killedBy", "signalSent", "tail"]);
            assert_eq!(seen, json!(["timeout", signal, signal, ""]), "{tier}");
        }
    }
}

#[test]
fn a_command_that_ended_in_time_has_exited_and_its_leftovers_still_end() {
    for tier in tiers() {
        let (user, mark) = (User::default(), mark(3));
        let text = format!("sleep {mark} & until [ -e go ]; do sleep 0.01; done");
        let host = user
            .confined(&["--sandbox", tier, "--json", "--timeout", "3", "-c", &text])
            .spawn()
            .unwrap();
        eventually(|| is_running(&mark));
        user.outside(&format!("kill -STOP {}; touch go", host.id()));
        eventually(|| !is_running(&mark));
        user.outside(&format!("kill -CONT {}", host.id()));
        user.done(&host.wait_with_output().unwrap().into()).prints("");
    }
}

#[test]
fn without_a_sandbox_the_timeout_outlives_the_host() {
    let (user, mark) = (User::default(), mark(4));
    let mut host =
        user.tollrun(&["--id", "x", "--timeout", "2", "--", "sleep", &mark]).spawn().unwrap();
    eventually(|| user.verb(&["show", "x", "--json"]).stdout.contains("unenforced"));
    host.kill().unwrap();
    host.wait().unwrap();
    eventually(|| !is_running(&mark));
}
