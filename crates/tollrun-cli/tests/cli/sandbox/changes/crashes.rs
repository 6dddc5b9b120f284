//! SIGKILL at a random moment of a run, and of its undo. `cargo xtask crashes` runs many more.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};
use std::io::Write;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{difference, tiers};
use crate::{Ran, TOLLRUN, User};

const TREE: &str =
    "mkdir -p d/e gone; for n in $(seq 20); do echo $n | tee $n d/e/$n >gone/$n; done
                    seq 200000 | tee large moved >gone/large; chmod 555 d/e";
const MISTAKE: &str = "sed -i s/1/x/ ? ?? large; rm -r gone; echo >gone; mv d moved-d; mv moved m; mkdir moved; echo >>m2";

fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    assert_eq!(Ran::of(command).status, 0);
    began.elapsed()
}

fn kill_after(command: &mut Command, time: Duration) {
    let mut host = command.spawn().unwrap();
    thread::sleep(time);
    host.kill().unwrap();
    host.wait().unwrap();
}

/// An undo is over too soon for a clock, so its progress is read from the size of its journal.
fn kill_undo_at(user: &User, id: &str, journal_bytes: u64) {
    let mut host = user.command(&TOLLRUN).args(["undo", id]).spawn().unwrap();
    let is_far_enough = |entry: DirEntry| {
        entry.path().extension().is_some()
            && entry.metadata().is_ok_and(|it| it.len() >= journal_bytes)
    };
    while host.try_wait().unwrap().is_none() {
        if fs::read_dir(user.0.path("state/changes")).unwrap().flatten().any(is_far_enough) {
            host.kill().unwrap();
        }
    }
}

fn has_seen_all(tally: &BTreeMap<&str, u32>) -> bool {
    ["runs cut short", "undos cut short"].iter().all(|it| tally.get(it) > Some(&1))
}

#[test]
fn a_run_and_its_undo_can_each_be_killed_at_any_moment() {
    let rounds =
        std::env::var("TOLLRUN_CRASH_ROUNDS").map_or(40, |it| it.parse::<usize>().unwrap() / 5);
    let (user, mut generator) = (User::default(), TestRunner::deterministic());
    user.outside(TREE);
    let first = user.snapshot();
    let run = |id: &str, tier: &str| user.confined(&["--sandbox", tier, "--id", id, "-c", MISTAKE]);
    let (mut lifetime, mut tally) = (Duration::ZERO, BTreeMap::<&str, u32>::new());
    for (round, tier) in
        tiers().collect::<Vec<_>>().into_iter().cycle().take(rounds * 10).enumerate()
    {
        // On a busy machine, fewer kills hit their moment.
        if round >= rounds && has_seen_all(&tally) {
            break;
        }
        *tally.entry("rounds").or_default() += 1;
        let id = format!("crash-{round}");
        if round % 10 == 0 {
            let whole = format!("whole-{round}");
            user.verb(&["gc", "--older-than", "0s"]);
            lifetime = time(&mut run(&whole, tier));
            user.undo(&[&whole]);
        }
        let (moment, progress) =
            (0.2..1.1, 0..12_000_u64).new_tree(&mut generator).unwrap().current();
        kill_after(&mut run(&id, tier), lifetime.mul_f64(moment));
        if user.verb(&["wait", &id]).stderr.contains("no run has the id") {
            assert_eq!(user.snapshot(), first);
            continue;
        }
        let (second, record) = (user.snapshot(), user.verb(&["show", &id, "--json"]).json());
        if record["changes"]["tracked"] == false {
            // The host has died before it got as far as a journal.
            assert_eq!(second, first, "{record}");
            continue;
        }
        assert_eq!(user.changes(&id), difference(&first, &second), "{record}");
        *tally.entry("runs cut short").or_default() +=
            u32::from(record["outcome"] == "unknown" && second != first);

        kill_undo_at(&user, &id, progress);
        let (half_way, lost) = (user.snapshot(), user.verb(&["show", "--last", "--json"]).json());
        if half_way != first && half_way != second {
            *tally.entry("undos cut short").or_default() += 1;
            if tally["undos cut short"] % 2 == 1 {
                user.undo(&[lost["id"].as_str().unwrap()]);
                assert_eq!(user.snapshot(), second, "{lost}");
                *tally.entry("of those, taken back").or_default() += 1;
            }
        }
        user.undo(&[&id]);
        assert_eq!(user.snapshot(), first, "{record} {lost}");
    }
    writeln!(std::io::stderr(), "crashes with an undo: {tally:#?}").ok();
    assert!(tally.is_empty() || has_seen_all(&tally), "{tally:?}");
}

#[test]
fn after_a_restart_the_journal_is_not_trusted_to_be_whole() {
    let user = User::default();
    user.outside("echo a >a");
    let mut host = user.confined(&["--id", "x", "-c", "rm a; echo; sleep 60"]).spawn().unwrap();
    crate::next_line(&mut host);
    host.kill().unwrap();
    host.wait().unwrap();
    user.outside(
        "sed -i s/$(cat /proc/sys/kernel/random/boot_id)/another/g ../state/changes/*.journal",
    );
    user.undo_is_refused(&["x"], "the machine restarted");
    user.undo(&["x", "--force"]);
    assert_eq!(user.file("a"), "a\n");
}
