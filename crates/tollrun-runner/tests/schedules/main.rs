//! Drives the real runner through generated schedules of faults and interruptions, in paused time.
//!
//! `schedule` chooses what happens, `setup` and `fakes` play it, `world` notes what really happened,
//! and `oracle` and `sessions` hold the completion against that. `paths` lists all that must be played, and says
//! how a new feature joins in.
#![cfg(test)]

mod fakes;
mod oracle;
mod paths;
mod schedule;
mod sessions;
mod setup;
mod world;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tokio::time::{sleep, timeout};
use tollrun_completion::Completion;
use tollrun_request::{Request, RunId};
use tollrun_runner::{Runner, Session};

use paths::{Branch, Path, Step};
use schedule::{Strike, When};
use world::{FOLLOW_UP, World, milliseconds};

const SCHEDULES: u32 = 20_000;
const SEED: RngSeed = RngSeed::Fixed(1);

#[test]
fn every_schedule_settles_exactly_once_and_truthfully() {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("a-file"), "").unwrap();
    std::fs::create_dir_all(scratch.path().join(world::LAST_DIRECTORY)).unwrap();
    fakes::job::make_the_last_state(scratch.path());
    let taken = RefCell::new(paths::untaken());
    // `PROPTEST_RNG_SEED` replaces the seed, which is how `cargo xtask soak` varies it.
    let config = contextualize_config(Config {
        rng_seed: SEED,
        failure_persistence: None,
        ..Config::with_cases(SCHEDULES)
    });
    let schedules = config.cases;
    // The rarest paths are taken only a few times, so another seed may miss one by chance.
    let must_take_every_path = config.rng_seed == SEED;
    let verdict = TestRunner::new(config).run(&schedule::schedule(), |schedule| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let world = World::new(schedule);
        let played = async { timeout(Duration::from_hours(1), play(&world, scratch.path())).await };
        let completion = runtime.block_on(played).expect("the run never settled");

        oracle::check(&world, &completion);
        let outcome = Path::Outcome(completion.outcome().name(), completion.outcome().spawned());
        for path in world.facts().paths.iter().chain([&outcome]) {
            *taken.borrow_mut().get_mut(path).expect("a path is not listed in paths.rs") += 1;
        }
        Ok(())
    });
    verdict.unwrap_or_else(|failure| panic!("{failure}"));

    let mut taken = Vec::from_iter(taken.into_inner());
    taken.sort_by_key(|&(_, count)| count);
    let never = &taken[..taken.partition_point(|&(_, count)| count == 0)];
    assert!(
        never.is_empty() || !must_take_every_path,
        "no schedule took these paths; see paths.rs: {never:?}"
    );
    println!(
        "{schedules} schedules passed, on {} paths; the rarest: {:?}",
        taken.len(),
        &taken[..5]
    );
}

/// Gives the completion that the hook saw.
async fn play(world: &Arc<World>, scratch: &std::path::Path) -> Completion {
    let runner = setup::runner(world, scratch);
    let strike_on_time = async {
        if let Some((_, When::Millisecond(at))) = world.schedule.strike {
            sleep(milliseconds(at)).await;
            world.strike();
        }
    };
    let session = world.schedule.session.as_ref().map(|_| runner.session("dev".parse().unwrap()));
    let (returned, (), ()) = tokio::join!(
        call(world, &runner, session.clone(), scratch),
        strike_on_time,
        fakes::open_input::send_all(world, &runner)
    );
    if let Some(session) = &session {
        world.facts().state_was_kept = session.cwd().ends_with("last");
        sleep(milliseconds(schedule::JOBS_TIME)).await;
    }
    if world.facts().begun.iter().any(|step| Step::APPROVERS.contains(step)) {
        runner.run(Request::shell("fake").with_id(RunId::new(FOLLOW_UP).unwrap())).await;
    }

    runner.shutdown().await;
    if let Some(session) = session {
        session.end().await;
        assert_eq!(session.running(), []);
    }
    drop(world.disarm());
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    let hook_calls = world.facts().hook_calls.clone();
    assert_eq!(hook_calls.len(), 1, "the hook is called once");
    assert!(returned.is_none_or(|returned| returned == hook_calls[0]));
    if world.facts().is_settled_in_the_ledger {
        assert_eq!(runner.wait(hook_calls[0].id()).await.unwrap(), hook_calls[0]);
    }
    hook_calls[0].clone()
}

/// Gives the completion that the caller got, unless the caller left.
async fn call(
    world: &Arc<World>,
    runner: &Runner,
    session: Option<Session>,
    scratch: &std::path::Path,
) -> Option<Completion> {
    let (strike, runner) = (world.schedule.strike.map(|(how, _)| how), runner.clone());
    let (request, options) = (setup::request(world), setup::options(world, scratch));
    let mut run = match &session {
        Some(session) => session.start_with(request, options),
        None => runner.start_with(request, options),
    };
    let (live, canceller) = (run.take_output(), run.canceller());
    let mut returned = None;
    if strike == Some(Strike::DropTheFuture) {
        let mut future = Box::pin(async move { run.wait().await });
        assert!((&mut future).now_or_never().is_none());
        world.arm(move || drop(future));
    } else {
        world.arm(move || match strike {
            Some(Strike::Cancel) => canceller.cancel(),
            Some(Strike::Kill) => canceller.kill(),
            Some(Strike::Shutdown) => drop(runner.shutdown().now_or_never()),
            Some(Strike::EndTheSession) => drop(session.unwrap().end().now_or_never()),
            _ => {}
        });
        if world.schedule.detached {
            world.take(Branch::Detached);
            run.detach();
        } else {
            returned = Some(run.wait().await);
            assert!(
                world.facts().hook_is_over,
                "the hook is awaited before the caller is answered"
            );
            assert_eq!(Some(run.wait().await), returned);
        }
    }
    world.hook_was_called.notified().await;
    if let Some(live) = live {
        let chunks: Vec<_> = live.collect().await;
        oracle::check_live_output(world, &chunks);
    }
    returned
}
