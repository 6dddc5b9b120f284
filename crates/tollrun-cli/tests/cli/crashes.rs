//! SIGKILL at a random moment, and then the same id again. `cargo xtask crashes` runs many more.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;
use tollrun_tests::{eventually, host_has, is_alive, is_running};

use crate::{Ran, TOLLRUN, User};

/// The last answer for each id.
type Answers = BTreeMap<String, Value>;

fn rounds(usual: usize) -> impl Iterator<Item = (usize, &'static str)> {
    let count = std::env::var("TOLLRUN_CRASH_ROUNDS").map_or(usual, |text| text.parse().unwrap());
    let tiers = ["none", "landlock", "full"].into_iter();
    let tiers: Vec<&str> = tiers.filter(|it| *it == "none" || host_has(&[it])).collect();
    tiers.into_iter().cycle().enumerate().take(count)
}

/// The command's side effect is a line in a file that is named after its id.
fn call(user: &User, id: &str, tier: &str, more_text: &str) -> Command {
    let mut command = user.command(&TOLLRUN);
    let text = format!("echo >>{id}; {more_text} echo done");
    command.args(["run", "--json", "--sandbox", tier, "--id", id, "-c", &text]);
    command
}

fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    Ran::of(command);
    began.elapsed()
}

/// What a caller has printed, if it got that far.
fn answer_of(caller: Child) -> Option<Value> {
    serde_json::from_slice(&caller.wait_with_output().unwrap().stdout).ok()
}

#[track_caller]
fn assert_same(seen: &[Value], answer: &Value) {
    let keys = ["attempt", "outcome", "durationMs", "background"];
    let is_same = |other: &Value| keys.iter().all(|key| other[key] == answer[key]);
    assert!(seen.iter().all(is_same), "{seen:?} {answer}");
}

#[test]
fn a_side_effect_happens_at_most_once_and_each_id_has_one_completion() {
    let user = User::default();
    // Follows how long a whole run takes here, so that the kills spread over all of it.
    let mut lifetime = Duration::from_millis(20);
    let (mut generator, mut answers) = (TestRunner::deterministic(), Answers::new());
    for (round, tier) in rounds(300) {
        if round % 10 == 0 {
            lifetime = (lifetime + time(&mut call(&user, &format!("whole-{round}"), tier, ""))) / 2;
        }
        let id = format!("crash-{round}");
        let (moments, mut seen) = (prop::collection::vec(0.0..1.2, 1..3), Vec::new());
        for moment in moments.new_tree(&mut generator).unwrap().current() {
            let mut host = call(&user, &id, tier, "").spawn().unwrap();
            thread::sleep(lifetime.mul_f64(moment));
            host.kill().unwrap();
            seen.extend(answer_of(host));
        }
        let answer = Ran::of(&mut call(&user, &id, tier, "")).json();
        assert_same(&seen, &answer);
        answers.insert(id, answer);
    }
    check_the_records(&user, &answers, &["exited", "unknown"]);
}

#[test]
fn in_a_session_the_same_holds_and_no_process_is_left() {
    let (user, mark) = (User::default(), format!("600.{}", std::process::id()));
    let daemon = format!("setsid sleep {mark} &");
    // How long a whole call takes, without a job and with one.
    let mut lifetimes = [20, 80].map(Duration::from_millis);
    let (mut generator, mut answers) = (TestRunner::deterministic(), Answers::new());
    for (round, tier) in rounds(150) {
        let leaves_a_job = round % 4 == 0;
        let call = |id: &str| {
            let mut command = call(&user, id, tier, if leaves_a_job { &daemon } else { "" });
            command.args(["--session", "dev"]);
            command
        };
        let lifetime = &mut lifetimes[usize::from(leaves_a_job)];
        if round % 9 == 0 {
            *lifetime = (*lifetime + time(&mut call(&format!("whole-{round}")))) / 2;
        }
        let (id, mut seen) = (format!("crash-{round}"), Vec::new());
        let kills = prop::collection::vec((0.0..1.2, any::<bool>()), 1..3);
        let kills = kills.new_tree(&mut generator).unwrap().current();
        for (nth, (moment, hits_the_holder)) in kills.into_iter().enumerate() {
            let holder = hits_the_holder.then(|| user.sessions().pop()).flatten();
            let mut caller = call(&id).spawn().unwrap();
            thread::sleep(lifetime.mul_f64(moment));
            match holder {
                Some(session) => kill_and_wait(&session["pid"].to_string()),
                None if hits_the_holder => {
                    for starting in children(&caller) {
                        kill_and_wait(&starting);
                    }
                }
                None => caller.kill().unwrap(),
            }
            match answer_of(caller) {
                // Only an earlier call can then have had the effect.
                Some(it) if it["spawned"] == false => assert!(nth > 0 || user.file(&id).is_empty()),
                answer => seen.extend(answer),
            }
        }
        // The holder may only now be cancelling the call before, and a call that joins it shares its fate.
        let mut tries = (0..3).map(|_| Ran::of(&mut call(&id)).json());
        let answer = tries.find(|answer| answer["spawned"] != false).unwrap();
        assert_same(&seen, &answer);
        answers.insert(id, answer);
    }
    user.verb(&["session", "end", "dev"]);
    // This comes before anything reads the ledger, which would kill survivors.
    eventually(|| !is_running(&mark));
    check_the_records(&user, &answers, &["exited", "unknown", "cancelled"]);
}

/// A caller's only child is a holder that it is starting.
fn children(caller: &Child) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{}/task", caller.id())).unwrap().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

fn kill_and_wait(pid: &str) {
    // A holder that lost the race for its session has gone by itself.
    let _ = kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL);
    eventually(|| !is_alive(pid));
}

/// Each of the `outcomes` must have come up, and no other.
fn check_the_records(user: &User, answers: &Answers, outcomes: &[&str]) {
    let mut attempts = BTreeMap::<String, Vec<Value>>::new();
    for record in user.records() {
        assert_ne!(record["outcome"], "running", "{record}");
        attempts.entry(record["id"].as_str().unwrap().to_owned()).or_default().push(record);
    }
    let mut tally = BTreeMap::<String, u32>::new();
    for (id, answer) in answers {
        let (last, earlier) = attempts[id].split_first().unwrap();
        assert!(earlier.iter().all(|attempt| attempt["spawned"] == false), "{:?}", attempts[id]);
        assert_eq!((&last["attempt"], &last["outcome"]), (&answer["attempt"], &answer["outcome"]));
        let (outcome, effects) = (last["outcome"].as_str().unwrap(), user.file(id).len());
        let is_true = match outcome {
            "exited" => effects == 1 && user.stored(last) == b"done\n",
            other => outcomes.contains(&other) && effects <= 1,
        };
        assert!(is_true, "{effects} effects: {last}");
        let job = last["background"].as_str().map(|job| &attempts[job]);
        assert!(job.is_none_or(|job| job.len() == 1 && job[0]["backgroundOf"] == *id));

        let when = if earlier.is_empty() { "first" } else { "later" };
        let job = if job.is_some() { ", with a job" } else { "" };
        *tally
            .entry(format!("{outcome} at a {when} attempt, effect {effects}{job}"))
            .or_default() += 1;
    }
    writeln!(std::io::stderr(), "{} crash rounds: {tally:#?}", answers.len()).ok();
    assert!(outcomes.iter().all(|outcome| tally.keys().any(|it| it.starts_with(outcome))));
}

#[test]
fn the_output_that_a_power_cut_takes_from_an_unsettled_run_is_no_damage() {
    let user = User::default();
    let mut host = user.tollrun(&["--id", "x", "-c", "echo; sleep 60"]).spawn().unwrap();
    crate::next_line(&mut host);
    let output = user.records()[0]["artifactRef"].as_str().unwrap().to_owned();
    host.kill().unwrap();
    host.wait().unwrap();
    fs::remove_file(user.0.path("state/spool").join(output)).unwrap();
    assert_eq!(user.verb(&["wait", "x", "--json"]).json()["outcome"], "unknown");
    let doctor = user.verb(&["doctor"]);
    assert!(doctor.stdout.contains("ok  state"), "{doctor:?}");
}
