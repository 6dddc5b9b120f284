//! Generated schedules with real processes. This is the only test in its program, so that every
//! child and descriptor of the process is its own to count.
#![cfg(test)]

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use futures_util::future::join_all;
use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use tollrun::ledger::MemoryLedger;
use tollrun::{Completion, Policy, Request, StartOptions, Tier, Verdict};
use tollrun_tests::{Scratch, eventually, host_has};

/// Shell text, and the outcome that it has when nothing interferes.
const COMMANDS: &[(&str, &str)] = &[
    ("true", "exited"),
    ("cat; seq 50000; exit 3", "exited"),
    ("ulimit -c 0; kill -SEGV $$", "killed"),
    ("sleep 30 & setsid sleep 30 & sleep 30 >/dev/null 2>&1 &", "exited"),
    ("sleep 30 | cat", "timeout"),
    ("timeout 30 sleep 30; true", "timeout"),
    ("trap '' TERM; sleep 30 & sleep 30", "timeout"),
    ("while :; do sleep 30 & sleep 0.02; done", "timeout"),
    ("yes", "killed"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    PolicyFails,
    GateRefuses,
    GatePanics,
    GateHangs,
    StoreIsUnusable,
    HookPanics,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Strike {
    None,
    Cancel,
    Kill,
    Drop,
    Shutdown,
}

#[derive(Clone, Debug)]
struct Schedule {
    command: (&'static str, &'static str),
    fault: Fault,
    strike: Strike,
    strike_after: Duration,
    timeout: Duration,
    all_pipes: bool,
}

prop_compose! {
    fn schedule()(
        command in prop::sample::select(COMMANDS),
        fault in prop_oneof![3 => Just(Fault::None), 1 => prop::sample::select(&[
            Fault::PolicyFails, Fault::GateRefuses, Fault::GatePanics, Fault::GateHangs,
            Fault::StoreIsUnusable, Fault::HookPanics,
        ])],
        strike in prop::sample::select(&[
            Strike::None, Strike::None, Strike::Cancel, Strike::Kill, Strike::Drop, Strike::Shutdown,
        ]),
        strike_after in (0..400_u64).prop_map(Duration::from_millis),
        timeout in (1..600_u64).prop_map(Duration::from_millis),
        all_pipes in any::<bool>(),
    ) -> Schedule {
        Schedule { command, fault, strike, strike_after, timeout, all_pipes }
    }
}

fn panic_quietly() -> ! {
    std::panic::resume_unwind(Box::new("injected panic"))
}

fn runner(
    scratch: &Scratch,
    fault: Fault,
    tier: Tier,
    audit: mpsc::Sender<Completion>,
) -> tollrun::Runner {
    let gate = tollrun::gate::from_async_fn(move |_| async move {
        match fault {
            Fault::GateRefuses => Ok(Verdict::deny("no")),
            Fault::GatePanics => panic_quietly(),
            Fault::GateHangs => std::future::pending().await,
            _ => Ok(Verdict::Allow),
        }
    });
    let state = scratch.path(if fault == Fault::StoreIsUnusable { "a-file" } else { "state" });
    let builder = tollrun::builder_in(state, gate);
    let builder = if fault == Fault::GateHangs {
        // A ledger on a busy disk could itself run into so short a timeout.
        builder.ledger(MemoryLedger::new()).plugin_timeout(Duration::from_secs(1))
    } else {
        builder.plugin_timeout(Duration::from_mins(1))
    };
    builder
        .workspace(scratch.path("workspace"))
        .policy_fn(move |_| async move {
            let policy = Policy::default().with_tier(tier).with_output_limit(1 << 20);
            if fault == Fault::PolicyFails { Err("offline".into()) } else { Ok(policy) }
        })
        .on_completion(move |completion| {
            audit.send(completion).unwrap();
            async move { if fault == Fault::HookPanics { panic_quietly() } else { Ok(()) } }
        })
        .build()
}

async fn play(scratch: &Scratch, schedule: Schedule, tier: Tier) {
    let (audit, audited) = mpsc::channel();
    let runner = runner(scratch, schedule.fault, tier, audit);
    let mut request = Request::shell(schedule.command.0).with_timeout(schedule.timeout);
    request = scratch
        .env()
        .into_iter()
        .fold(request, |request, (name, value)| request.with_env(name, value));
    if schedule.all_pipes {
        request = request.with_split(true).with_stdin("input");
    }

    let mut run =
        runner.start_with(request, StartOptions::new().with_live_output(schedule.all_pipes));
    let _ = tokio::time::timeout(schedule.strike_after, run.wait()).await;
    match schedule.strike {
        Strike::Cancel => run.cancel(),
        Strike::Kill => run.canceller().kill(),
        Strike::Shutdown => runner.shutdown().await,
        Strike::None | Strike::Drop => {}
    }
    let returned = if schedule.strike == Strike::Drop { None } else { Some(run.wait().await) };
    drop(run);
    runner.shutdown().await;

    let [completion] = &audited.try_iter().collect::<Vec<_>>()[..] else { panic!("{schedule:?}") };
    assert!(returned.is_none_or(|returned| returned == *completion));
    let outcome = completion.outcome();
    let mut allowed = match schedule.fault {
        Fault::None | Fault::HookPanics => vec![schedule.command.1, "timeout"],
        Fault::PolicyFails | Fault::StoreIsUnusable => vec!["error"],
        Fault::GateRefuses | Fault::GatePanics | Fault::GateHangs => vec!["denied"],
    };
    assert!(allowed.len() > 1 || !outcome.spawned(), "{schedule:?}: {outcome}");
    allowed.extend((schedule.strike != Strike::None).then_some("cancelled"));
    assert!(allowed.contains(&outcome.name()), "{schedule:?}: {outcome}");
}

fn processes_in_the_workspace(scratch: &Scratch) -> Vec<std::path::PathBuf> {
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let workspace = scratch.path("workspace");
    processes
        .filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == workspace))
        .collect()
}

fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

#[tokio::test(flavor = "multi_thread")]
async fn real_runs_settle_once_and_leak_no_process_or_descriptor() {
    let scratch = Scratch::default();
    scratch.write("a-file", "");
    // `cargo xtask soak` sets the seed, which the default runner reads.
    let is_seeded = std::env::var_os("PROPTEST_RNG_SEED").is_some();
    let mut generator = if is_seeded { TestRunner::default() } else { TestRunner::deterministic() };
    let sandboxes =
        [Tier::Full, Tier::Landlock].into_iter().filter(|it| host_has(&[&it.to_string()]));
    let tiers: Vec<Tier> = sandboxes.chain([Tier::None]).collect();
    let descriptors = open_descriptors();

    for tier in tiers.repeat(2) {
        let schedules = (0..40).map(|_| schedule().new_tree(&mut generator).unwrap().current());
        join_all(schedules.map(|schedule| play(&scratch, schedule, tier))).await;

        assert_eq!(processes_in_the_workspace(&scratch), [""; 0].map(std::path::PathBuf::from));
        let any_child = WaitPidFlag::WEXITED
            | WaitPidFlag::WNOHANG
            | WaitPidFlag::WNOWAIT
            | WaitPidFlag::__WALL;
        assert_eq!(waitid(Id::All, any_child), Err(Errno::ECHILD));
        // A cancelled step may still be closing its file on a blocking thread.
        eventually(|| open_descriptors() == descriptors);
    }
}
