//! The conformance suite passes the memory ledger, and catches each way of breaking it.
#![cfg(test)]

mod ledger;

use std::time::Duration;

use ledger::{Broken, Flaw};
use tollrun_ledger::{MemoryLedger, conformance};

/// The flaws that only show when calls overlap or take time, and so depend on the runtime.
const TIMING_FLAWS: [(Flaw, &str); 8] = [
    (Flaw::ChecksThenClaims, "one of racing claims wins"),
    (Flaw::EveryFinderWins, "one of racing finders"),
    (Flaw::ChecksThenSettles, "one of an owner's racing writes"),
    (Flaw::ChecksThenRecordsTheStart, "one of an owner's racing writes"),
    (Flaw::ReadsThenAddsToTheTotal, "racing runs are each numbered and counted"),
    (Flaw::ChecksThenForgets, "forgetting does not race with a retry"),
    (Flaw::WritesTheTraceApart, "whole writes only"),
    (Flaw::BlocksIn("claim"), "no call blocks its thread: claim held"),
];

async fn assert_caught(flaws: impl IntoIterator<Item = (Flaw, &str)>, latency: Duration) {
    let mut missed = Vec::new();
    for (flaw, rule) in flaws {
        let ledger = Broken::new(flaw, latency);
        let verdict = conformance::check(|| ledger.clone()).await;
        if !verdict.as_ref().is_err_and(|report| report.to_string().contains(rule)) {
            missed.push(format!("{flaw:?} should break {rule:?}: {verdict:?}"));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn a_ledger_may_be_slow() {
    for latency in [Duration::ZERO, Duration::from_secs(1)] {
        let ledger = Broken::new(Flaw::None, latency);
        conformance::check(|| ledger.clone()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn each_flaw_breaks_its_rule() {
    let flaws = [
        (Flaw::ChecksThenClaims, "one of racing claims wins"),
        (Flaw::EveryFinderWins, "one of racing finders"),
        (Flaw::NeverLost, "lost only without its lease"),
        (Flaw::AlwaysLost, "lost only without its lease"),
        (Flaw::DropsTheTrace, "reads what was recorded"),
        (Flaw::IgnoresCase, "ids that differ"),
        (Flaw::IgnoresStops, "a stop reaches"),
        (Flaw::IgnoresPages, "in pages"),
        (Flaw::NeverClears, "until it is cleared"),
        (Flaw::ForgetsNamedIdsEarly, "only expired ids"),
        (Flaw::KeepsTheStartOfAnId, "every character of an id counts"),
        (Flaw::KeepsTheStartOfAFingerprint, "long texts are kept whole: the fingerprint"),
        (Flaw::KeepsTheStartOfAWorkspace, "long texts are kept whole: the workspace"),
        (Flaw::CutsSequencesTo32Bits, "all of their bits: the newest below"),
        (Flaw::CutsAttemptsTo16Bits, "all of their bits: attempt 65537"),
        (Flaw::CutsTimesTo32Bits, "all of their bits: an id that settled in 2106"),
        (Flaw::CutsTheTotalTo32Bits, "until it is cleared"),
        (Flaw::OldLeaseInserts, "an old lease cannot bring a forgotten id back"),
        (Flaw::ReportsFalseDamage, "reports no damage"),
    ];
    assert_caught(flaws, Duration::ZERO).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn races_are_caught_on_many_threads() {
    tokio::spawn(assert_caught(TIMING_FLAWS, Duration::ZERO)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn races_are_caught_in_a_slow_ledger_in_paused_time() {
    assert_caught(TIMING_FLAWS, Duration::from_millis(30)).await;
}

#[tokio::test(start_paused = true)]
async fn each_call_that_blocks_is_named() {
    let calls = ["read", "list", "forget", "record_intent", "settle", "interruption"];
    let reports = calls.map(|call| format!("no call blocks its thread: {call} held"));
    let flaws = calls.map(Flaw::BlocksIn).into_iter().zip(reports.iter().map(String::as_str));
    assert_caught(flaws, Duration::ZERO).await;
}

#[tokio::test(start_paused = true)]
async fn generated_calls_find_flaws_alone_and_the_seed_repeats_them() {
    for flaw in [
        Flaw::ChecksThenClaims,
        Flaw::ReadsThenAddsToTheTotal,
        Flaw::DropsTheTrace,
        Flaw::IgnoresPages,
        Flaw::NeverClears,
        Flaw::ForgetsNamedIdsEarly,
    ] {
        let play = async |seed| {
            let ledger = Broken::new(flaw, Duration::ZERO);
            conformance::check_generated(|| ledger.clone(), seed).await
        };
        let mut seeds = 0..20;
        let (seed, report) = loop {
            let seed = seeds.next().unwrap_or_else(|| panic!("no seed finds {flaw:?}"));
            if let Err(report) = play(seed).await {
                break (seed, report);
            }
        };
        assert!(report.to_string().contains(&format!("a model: seed {seed}: ")), "{report}");
        assert!(play(seed).await.is_err(), "{flaw:?}");
    }
}

/// `cargo xtask soak` sets the first seed.
#[tokio::test]
async fn generated_calls_agree_with_the_model() {
    let first: u64 = std::env::var("PROPTEST_RNG_SEED").map_or(100, |seed| seed.parse().unwrap());
    #[cfg(feature = "sqlite")]
    let scratch = tempfile::tempdir().unwrap();
    for seed in (0..3).map(|nth| first.wrapping_add(nth)) {
        let memory = MemoryLedger::new();
        conformance::check_generated(|| memory.clone(), seed).await.unwrap();
        #[cfg(feature = "sqlite")]
        conformance::check_generated(|| tollrun_ledger::SqliteLedger::new(scratch.path()), seed)
            .await
            .unwrap();
    }
}
