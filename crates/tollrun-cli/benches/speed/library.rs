//! A warm runner with memory stores.

use std::time::{Duration, Instant};
use std::{fs, hint};

use tollrun::ledger::MemoryLedger;
use tollrun::spool::MemoryStore;
use tollrun::{AllowAll, Policy, Request, Runner, Tier};

use crate::timing::{Times, row};
use crate::{Bench, TRUE, tier};

pub(crate) const INSIDE: &str = "--library-here";
const IDLE_RUNS: u64 = 500;

fn with_runner(bench: &Bench, tier: Tier, work: impl AsyncFnOnce(&Runner)) {
    let builder = tollrun::builder_in(bench.0.path("state"), AllowAll)
        .store(MemoryStore::new())
        .ledger(MemoryLedger::new());
    let runner = builder
        .workspace(bench.0.path("workspace"))
        .policy(Policy::default().with_tier(tier))
        .build();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        work(&runner).await;
        runner.shutdown().await;
    });
}

fn request(bench: &Bench, words: &[&str]) -> Request {
    bench
        .0
        .env()
        .into_iter()
        .fold(Request::argv(words), |it, (name, value)| it.with_env(name, value))
}

pub(crate) fn under_the_scratch_home(bench: &Bench) {
    bench.run_this_program_again(INSIDE);
}

pub(crate) fn one_run(bench: &Bench) {
    for (tier, target) in [(tier(), 2.6), (Tier::None, 1.15)] {
        with_runner(bench, tier, async |runner| {
            let [mut small, mut large, mut bare] = [(); 3].map(|()| Times::default());
            for turn in 0..6 {
                let _ballast = hint::black_box(vec![1_u8; (turn % 2) << 31]);
                for _ in 0..333 {
                    let (request, began) = (Request::argv(TRUE), Instant::now());
                    assert!(!runner.run(request).await.failed());
                    [&mut small, &mut large][turn % 2].0.push(began.elapsed());

                    let time = without_tollrun(bench).await;
                    bare.0.extend((turn % 2 == 0).then_some(time));
                }
            }
            row((&format!("library, `{tier}`"), &small), ("`tokio::process`", &bare), Some(target));
            row(("the same, 2 GiB resident", &large), ("a small host", &small), Some(1.3));
        });
    }
    with_runner(bench, tier(), async |runner| {
        let session = runner.session("dev".parse().unwrap());
        let (mut ours, mut bare) = (Times::default(), Times::default());
        for _ in 0..999 {
            let (request, began) = (Request::argv(TRUE), Instant::now());
            assert!(!session.run(request).await.failed());
            ours.0.push(began.elapsed());
            bare.0.push(without_tollrun(bench).await);
        }
        row(("library, in a session", &ours), ("`tokio::process`", &bare), Some(1.6));
    });
}

async fn without_tollrun(bench: &Bench) -> Duration {
    let (mut command, began) =
        (tokio::process::Command::from(bench.command(&TRUE)), Instant::now());
    assert!(command.output().await.unwrap().status.success());
    began.elapsed()
}

pub(crate) fn crowd(bench: &Bench) {
    with_runner(bench, tier(), async |runner| {
        let mut each = [Times::default(), Times::default()];
        for _ in 0..5 {
            for (count, times) in [1000, 100].into_iter().zip(&mut each) {
                let began = Instant::now();
                for mut run in
                    (0..count).map(|_| runner.start(request(bench, &TRUE))).collect::<Vec<_>>()
                {
                    let completion = run.wait().await;
                    assert!(!completion.failed(), "{completion:?}");
                }
                times.0.push(began.elapsed() / count);
            }
        }
        row(("each of 1,000 submitted at once", &each[0]), ("of 100", &each[1]), Some(1.3));
    });
}

fn of_the_process(key: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub(crate) fn idle(bench: &Bench) {
    with_runner(bench, tier(), async |runner| {
        let (before, mut runs) = (of_the_process("RssAnon:"), Vec::new());
        for _ in 0..IDLE_RUNS {
            let mut run = runner.start(request(bench, &["sleep", "100"]));
            assert!(matches!(run.started().await, tollrun::Status::Running(_)));
            runs.push(run);
        }
        // Until tokio has let its spare threads go.
        tokio::time::sleep(Duration::from_secs(11)).await;
        let woken = of_the_process("voluntary_ctxt_switches:");
        tokio::time::sleep(Duration::from_secs(3)).await;
        let woken = of_the_process("voluntary_ctxt_switches:") - woken;
        let (each, threads) =
            ((of_the_process("RssAnon:") - before) / IDLE_RUNS, of_the_process("Threads:"));
        eprintln!(
            "{IDLE_RUNS} idle runs: {each} KiB each, {threads} threads, {woken} wake-ups in 3 s"
        );
    });
}

pub(crate) fn timeout(bench: &Bench) {
    with_runner(bench, tier(), async |runner| {
        let (timeout, mut late) = (Duration::from_millis(20), Times::default());
        for _ in 0..500 {
            let mut run = runner.start(request(bench, &["sleep", "100"]).with_timeout(timeout));
            run.started().await;
            let deadline = Instant::now() + timeout;
            assert_eq!(run.wait().await.outcome().name(), "timeout");
            late.0.push(deadline.elapsed());
        }
        eprintln!("from a deadline to the completion, median and 99th: {}", late.cells());
    });
}
