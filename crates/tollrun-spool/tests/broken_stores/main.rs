//! The conformance suite catches stores that are broken on purpose, each by the right rule, and
//! passes those that are only slow or buffer.
#![cfg(test)]

mod store;

use std::time::Duration;

use store::{Flaw, Flawed};
use tollrun_spool::conformance;

/// The flaws that only show when calls overlap or take time, and so depend on the runtime.
const TIMING_FLAWS: [(Flaw, &str); 7] = [
    (Flaw::LooksThenCreates, "one_of_racing_creates_wins"),
    (Flaw::LoserDeletesTheArtifact, "one_of_racing_creates_wins"),
    (Flaw::GrowsThenFills, "a_reader_sees_only_appended_bytes"),
    (Flaw::CountsThenStores, "a_reader_sees_only_appended_bytes"),
    (Flaw::VanishesDuringFinish, "a_reader_sees_only_appended_bytes"),
    (Flaw::LooksThenAppends, "a_deleted_artifact_stays_deleted"),
    (Flaw::BlocksIn("create"), "no_call_blocks_its_thread: create held"),
];

const FLAWS_THAT_LOSE_OUTPUT: [(Flaw, &str); 3] = [
    (Flaw::KeepsTheStartOfAKey, "every_character_of_a_key_counts"),
    (Flaw::AppendRevives, "a_deleted_artifact_stays_deleted"),
    (Flaw::CutsOffsetsTo32Bits, "offsets_have_64_bits"),
];

async fn assert_caught(flaws: impl IntoIterator<Item = (Flaw, &str)>, latency: Duration) {
    let mut missed = Vec::new();
    for (flaw, rule) in flaws {
        let verdict = conformance::check(&Flawed::new(flaw).with_latency(latency)).await;
        if !verdict.as_ref().is_err_and(|report| report.to_string().contains(rule)) {
            missed.push(format!("{flaw:?} should break {rule}: {verdict:?}"));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn a_store_may_be_slow_and_may_buffer_if_it_says_so() {
    for flaw in [Flaw::None, Flaw::BuffersAndSaysSo] {
        for latency in [Duration::ZERO, Duration::from_secs(5)] {
            let store = Flawed::new(flaw).with_latency(latency);
            conformance::check_shared(|| store.another_handle()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn flaws_are_caught_on_one_thread() {
    assert_caught(TIMING_FLAWS.into_iter().chain(FLAWS_THAT_LOSE_OUTPUT), Duration::ZERO).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn flaws_are_caught_on_many_threads() {
    let flaws = TIMING_FLAWS.into_iter().chain(FLAWS_THAT_LOSE_OUTPUT);
    tokio::spawn(assert_caught(flaws, Duration::ZERO)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn flaws_are_caught_in_a_slow_store_in_paused_time() {
    let flaws = TIMING_FLAWS.into_iter().chain(FLAWS_THAT_LOSE_OUTPUT);
    assert_caught(flaws, Duration::from_millis(30)).await;
}

#[tokio::test(start_paused = true)]
async fn each_call_that_blocks_is_named() {
    let calls = ["append", "finish", "length", "read", "list", "delete", "dropping a writer"];
    let reports = calls.map(|call| format!("no_call_blocks_its_thread: {call} held"));
    let flaws = calls.map(Flaw::BlocksIn).into_iter().zip(reports.iter().map(String::as_str));
    assert_caught(flaws, Duration::ZERO).await;
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_caught_by_its_rule() {
    let flaws = [
        (Flaw::BuffersInSecret, "an_unfinished_artifact_is_readable"),
        (Flaw::BuffersOutOfOrder, "never_ahead_of_the_one_that_it_follows"),
        (Flaw::ExistsOnlyOnceWritten, "a_new_artifact_is_empty_and_readable"),
        (Flaw::TreatsBytesAsText, "appended_bytes_come_back_in_order"),
        (Flaw::CutsLongReadsShort, "a_large_artifact_comes_back_whole"),
        (Flaw::IncludesTheEndOfARange, "a_range_is_cut_to_the_artifact"),
        (Flaw::FailsPastTheEnd, "a_range_is_cut_to_the_artifact"),
        (Flaw::DiscardsWhenDropped, "a_dropped_writer_leaves_its_bytes"),
        (Flaw::FailsASecondFinish, "finishing_twice_changes_nothing"),
        (Flaw::AppendsAfterFinish, "a_finished_artifact_takes_no_more"),
        (Flaw::OverwritesOnCreate, "a_key_is_created_once"),
        (Flaw::ReadsMissingAsEmpty, "a_missing_artifact_is_not_found"),
        (Flaw::ForgetsToDelete, "deleting_is_complete_and_repeatable"),
        (Flaw::DeletesByPrefix, "similar_keys_are_separate"),
        (Flaw::WritesToTheNewestKey, "writers_at_once_do_not_mix"),
        (Flaw::PanicsOnRead, "the store panicked"),
        (Flaw::HangsOnFinish, "did not answer"),
        (Flaw::KeepsTheEndOfAKey, "every_character_of_a_key_counts"),
        (Flaw::FoldsPunctuation, "every_character_of_a_key_counts"),
        (Flaw::CutsTheEndTo32Bits, "offsets_have_64_bits"),
        (Flaw::FinishRevives, "stays_deleted: after its writer's finish"),
        (Flaw::DropRevives, "stays_deleted: after its writer was dropped"),
        (Flaw::TimerRevives, "stays_deleted: after"),
        (Flaw::WritesByKey, "an_old_writer_cannot_reach_a_new_artifact"),
        (Flaw::ListsOnePage, "a_long_listing_is_complete"),
        (Flaw::ListsOnlyFinished, "an unfinished artifact is not listed"),
        (Flaw::ListsTwice, "is listed twice"),
        (Flaw::ListsWithoutSizes, "bytes is listed as"),
        (Flaw::ListsWithoutTimes, "of just now is listed as"),
    ];
    assert_caught(flaws, Duration::ZERO).await;
}

#[tokio::test(start_paused = true)]
async fn flaws_between_handles_need_the_shared_check() {
    for (flaw, rule) in [
        (Flaw::SharesNothing, "a_new_artifact_is_empty_and_readable, across two handles"),
        (Flaw::LocksOnlyItsOwnHandle, "one_of_racing_creates_wins, across two handles"),
        (Flaw::EmptiesTheStoreOnOpening, "a_later_handle_sees_what_was_finished"),
    ] {
        let store = Flawed::new(flaw);
        conformance::check(&store).await.unwrap();
        let report = conformance::check_shared(|| store.another_handle()).await.expect_err(rule);
        assert!(report.to_string().contains(rule), "{flaw:?}: {report}");
    }
}

#[tokio::test(start_paused = true)]
async fn generated_calls_find_flaws_alone_and_the_seed_repeats_them() {
    for flaw in [
        Flaw::LooksThenCreates,
        Flaw::GrowsThenFills,
        Flaw::AppendRevives,
        Flaw::WritesByKey,
        Flaw::CutsOffsetsTo32Bits,
        Flaw::BuffersInSecret,
        Flaw::DeletesByPrefix,
    ] {
        let play = async |seed| conformance::check_generated(&Flawed::new(flaw), seed).await;
        let mut seeds = 0..20;
        let (seed, report) = loop {
            let seed = seeds.next().unwrap_or_else(|| panic!("no seed finds {flaw:?}"));
            if let Err(report) = play(seed).await {
                break (seed, report);
            }
        };
        assert!(report.to_string().contains(&format!("a_model: seed {seed}: ")), "{report}");
        assert!(play(seed).await.is_err(), "{flaw:?}");
    }
}
