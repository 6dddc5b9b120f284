//! Several hosts send one id to one ledger, while calls fail and hosts die at every step.
//!
//! Each host is a runtime in paused time. They take turns by the millisecond, and a crash drops one.
#![cfg(test)]

mod host;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tokio::runtime::{Builder, Runtime};
use tollrun_completion::{Completion, Outcome, Status};
use tollrun_runner::Retention;

use host::{Extras, Fault, Host, Plan, SECRET, World, id};

const CASES: u32 = 400;
/// More than a host takes, so that some faults never strike.
const STEPS: usize = 24;
/// What must happen in some story. A feature that bears on ids adds its own, and notes it in `check`.
const PATHS: [&str; 9] = [
    "exited",
    "unknown",
    "unknown exited",
    "error exited",
    "denied exited",
    "an approved command ran",
    "another command was turned away",
    "a retry kept its commit",
    "a secret was scrubbed",
];

fn plan() -> impl Strategy<Value = Plan> {
    let fault = prop::sample::select(&[Fault::Crash, Fault::Fail, Fault::Panic, Fault::Hang]);
    let faults = prop::collection::btree_map(0..STEPS, fault, 0..3);
    let choices = [0.3, 0.1, 0.3, 0.1].map(prop::bool::weighted);
    (0..30_u32, faults, choices).prop_map(
        |(starts_at, faults, [idempotent, refused, asks, differs])| Plan {
            starts_at,
            faults,
            idempotent,
            refused,
            asks,
            differs,
        },
    )
}

fn extras() -> impl Strategy<Value = Extras> {
    [0.08, 0.2].map(prop::bool::weighted).prop_map(|[secret, revision]| Extras { secret, revision })
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// Gives each host's answer, unless it crashed.
fn play(world: &Arc<World>, plans: &[Plan]) -> Vec<(Arc<Host>, Option<Completion>)> {
    let mut hosts: Vec<_> = plans.iter().map(|plan| (Host::new(world, plan), None)).collect();
    let mut running: Vec<_> = hosts
        .iter()
        .map(|(host, _)| {
            let (runtime, runner, plan) = (runtime(), host.runner(), host.plan.clone());
            let request = host.request();
            let call = runtime.spawn(async move {
                tokio::time::sleep(Duration::from_millis(plan.starts_at.into())).await;
                runner.run(request).await
            });
            Some((runtime, call))
        })
        .collect();
    for _ in 0..2000 {
        for ((host, answer), slot) in hosts.iter_mut().zip(&mut running) {
            let Some((runtime, call)) = slot else { continue };
            runtime.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
            *answer = call.now_or_never().map(Result::unwrap).filter(|_| !host.has_crashed());
            slot.take_if(|_| answer.is_some() || host.has_crashed());
        }
        if running.iter().all(Option::is_none) {
            return hosts;
        }
    }
    panic!("a call never settled");
}

/// Every attempt, from the first, once a healthy host has looked.
fn attempts(world: &Arc<World>) -> Vec<Completion> {
    let runner = Host::new(world, &Plan::default()).runner();
    runtime().block_on(async {
        runner.gc(Retention::default()).await.unwrap();
        let (mut listing, mut attempts) = (runner.list(), Vec::new());
        while let Some(status) = listing.next().await.unwrap() {
            let Status::Settled(completion) = status else { panic!("{status:?}") };
            attempts.insert(0, completion);
        }
        attempts
    })
}

/// Gives the paths that the story took. The first is the outcomes of the id's attempts.
fn check(plans: &[Plan], extras: Extras, checkouts: &Path) -> Vec<String> {
    let world = World::new(extras, checkouts);
    let hosts = play(&world, plans);
    let records = attempts(&world);
    // A request that is turned away from the id is recorded under another.
    let (attempts, turned_away): (Vec<_>, Vec<_>) = records.iter().partition(|it| *it.id() == id());
    let executions = world.executions.lock().unwrap();

    for (nth, attempt) in attempts.iter().copied().enumerate() {
        assert_eq!(attempt.details().attempt.get() as usize, nth + 1);
        let own = executions.iter().find(|it| Some(&*it.tag) == attempt.artifact_ref());
        assert!(own.is_none() || attempt.outcome().spawned(), "{attempt:?}");
        assert!(attempt.failed() || own.is_some_and(|own| own.finished), "{attempt:?}");
        let commit = attempt.details().checkout.as_ref().map(|checkout| &checkout.commit);
        assert!(own.is_none_or(|own| own.commit.as_ref() == commit), "{attempt:?}");
        let announced = world.hooks.lock().unwrap().iter().filter(|it| *it == attempt).count();
        assert!(announced <= 1 || hosts.iter().any(|(host, _)| host.was_faulted()), "{attempt:?}");
    }
    for pair in executions.windows(2) {
        let earlier = attempts.iter().find(|it| it.artifact_ref() == Some(&pair[0].tag)).unwrap();
        assert!(matches!(earlier.outcome(), Outcome::Unknown { .. }) && pair[1].idempotent);
        assert_eq!((pair[0].differs, &pair[0].commit), (pair[1].differs, &pair[1].commit));
    }
    for execution in &*executions {
        assert!(execution.had_intent && execution.was_alone && !execution.alive, "{execution:?}");
        assert!(execution.had_leave && execution.commit.is_some() == extras.revision);
    }
    assert!(turned_away.iter().all(|it| !it.outcome().spawned()), "{turned_away:?}");
    assert!(
        !extras.revision || checkouts.read_dir().unwrap().next().is_none(),
        "a checkout is left"
    );
    let said = if extras.secret { format!("{records:?} {:?}", world.hooks) } else { String::new() };
    assert!(!said.contains(SECRET), "{said}");
    for (host, answer) in &hosts {
        let Some(answer) = answer else { continue };
        assert_eq!(host.hooks.lock().unwrap().iter().filter(|it| *it == answer).count(), 1);
        let mut details = answer.details().clone();
        details.replayed = false;
        let is_recorded =
            records.contains(&Completion::new(answer.outcome().clone(), details).unwrap());
        let says_why_not =
            host.was_faulted() && answer.failed() && !answer.diagnostics().is_empty();
        assert!(is_recorded || says_why_not, "{answer:?} is not among {attempts:?}");
    }
    let outcomes: Vec<&str> = attempts.iter().map(|attempt| attempt.outcome().name()).collect();
    let others = [
        ("an approved command ran", plans.iter().all(|it| it.asks) && !executions.is_empty()),
        ("another command was turned away", !turned_away.is_empty()),
        ("a retry kept its commit", extras.revision && executions.len() > 1),
        ("a secret was scrubbed", said.contains("done [secret:TOKEN]")),
    ];
    let taken = others.into_iter().filter(|(_, is_taken)| *is_taken).map(|(path, _)| path.into());
    [outcomes.join(" ")].into_iter().chain(taken).collect()
}

#[test]
fn an_id_executes_once_whatever_fails_and_wherever_its_first_host_dies() {
    let seen = RefCell::new(BTreeMap::<_, u32>::new());
    let checkouts = tempfile::tempdir().unwrap();
    // `PROPTEST_RNG_SEED` replaces the seed, which is how `cargo xtask soak` varies it.
    let config = contextualize_config(Config {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::with_cases(CASES)
    });
    let schedules = config.cases as usize * STEPS;
    let story = (prop::collection::vec(plan(), 1..4), extras());
    let verdict = TestRunner::new(config).run(&story, |(plans, extras)| {
        for step in 0..STEPS {
            let mut plans = plans.clone();
            plans[0].faults.insert(step, Fault::Crash);
            // A revision matters most to a retry.
            for plan in &mut plans {
                plan.idempotent |= extras.revision;
            }
            for path in check(&plans, extras, checkouts.path()) {
                *seen.borrow_mut().entry(path).or_default() += 1;
            }
        }
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));
    let counts = PATHS.map(|path| (path, seen.borrow().get(path).copied().unwrap_or(0)));
    assert!(counts.iter().all(|&(_, count)| count > 0), "a path was never taken: {counts:?}");
    println!("{schedules} schedules passed, on these paths: {counts:?}");
}

#[test]
fn a_refused_retry_does_not_free_an_id_that_may_have_run() {
    let stories: Vec<String> = (0..STEPS)
        .map(|step| {
            let first = Plan { faults: [(step, Fault::Crash)].into(), ..Plan::default() };
            let refused =
                Plan { starts_at: 100, idempotent: true, refused: true, ..Plan::default() };
            let plans = [first, refused, Plan { starts_at: 200, ..Plan::default() }];
            check(&plans, Extras::default(), Path::new("")).swap_remove(0)
        })
        .collect();
    assert!(stories.contains(&"unknown denied".to_owned()), "{stories:?}");
    assert!(!stories.contains(&"unknown denied exited".to_owned()), "{stories:?}");
}
