//! Checks that a [`SpoolStore`] keeps the promises of the trait.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let store = tollrun_spool::MemoryStore::new();
//! tollrun_spool::conformance::check(&store).await.unwrap();
//! # }
//! ```
//!
//! For a store that several processes share, use [`check_shared`] instead.

mod blocking;
mod handles;
mod listing;
mod model;
mod probe;
mod races;
mod rules;

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::SpoolStore;
use handles::{Checked, Handles};
use probe::{Probe, sample};

type Rule = (&'static str, for<'a> fn(&'a Probe<'a>) -> BoxFuture<'a, Checked>);

macro_rules! rules {
    ($($module:ident::$rule:ident),* $(,)?) => {
        &[$((stringify!($rule), |probe| Box::pin($module::$rule(probe)))),*]
    };
}

const BLOCKING: &[Rule] = rules![blocking::no_call_blocks_its_thread];

/// The rules that would prove nothing more with a second handle.
const FOR_ONE_HANDLE: &[Rule] = rules![
    rules::appended_bytes_come_back_in_order,
    rules::a_large_artifact_comes_back_whole,
    rules::a_range_is_cut_to_the_artifact,
    rules::offsets_have_64_bits,
    rules::finishing_twice_changes_nothing,
    rules::a_finished_artifact_takes_no_more,
    rules::a_missing_artifact_is_not_found,
    rules::similar_keys_are_separate,
    rules::every_character_of_a_key_counts,
    rules::writers_at_once_do_not_mix,
    listing::a_long_listing_is_complete,
];

/// The rules that must also hold when one handle writes, and another reads and deletes.
const FOR_ANY_HANDLES: &[Rule] = rules![
    rules::a_new_artifact_is_empty_and_readable,
    rules::an_unfinished_artifact_is_readable,
    rules::a_dropped_writer_leaves_its_bytes,
    rules::an_artifact_is_never_ahead_of_the_one_that_it_follows,
    rules::a_watch_announces_new_bytes,
    rules::a_key_is_created_once,
    rules::deleting_is_complete_and_repeatable,
    races::one_of_racing_creates_wins,
    races::a_reader_sees_only_appended_bytes,
    races::a_deleted_artifact_stays_deleted,
    races::an_old_writer_cannot_reach_a_new_artifact,
    listing::a_listing_describes_each_artifact_once,
];

/// Fixed, so that a store's test gives the same answer each time.
const SEEDS: Range<u64> = 0..3;
const GENERATED: &str = "generated_calls_agree_with_a_model";

/// The rules that a store broke, one a line, each with what was seen.
#[derive(Clone, PartialEq, Eq)]
pub struct Violations {
    broken: Vec<Violation>,
}

#[derive(Clone, PartialEq, Eq)]
struct Violation {
    rule: String,
    seen: String,
}

/// Runs every rule against `store`, and [generated calls](check_generated) from a few fixed seeds.
///
/// It uses fresh keys and deletes them afterwards, so the store may hold other artifacts. It
/// writes about 25 MiB, and up to 20 times [`SpoolStore::max_buffered`]. If the store can
/// [list](SpoolStore::list), it also creates 1,100 empty artifacts. Each call may take two minutes.
///
/// Calls race within one task, so they overlap wherever the store awaits. A store that blocks
/// its thread is checked no further.
///
/// # Errors
/// The store broke a rule, failed, panicked or hung.
pub async fn check(store: &dyn SpoolStore) -> Result<(), Violations> {
    let mut violations = Violations { broken: Vec::new() };
    violations.check_one_handle(store).await;
    violations.into_result()
}

/// Does all that [`check`] does, and checks that handles share their artifacts. Each call of `open`
/// must give the same store, as another process would see it.
///
/// # Errors
/// The store broke a rule, failed, panicked or hung.
pub async fn check_shared<S: SpoolStore>(mut open: impl FnMut() -> S) -> Result<(), Violations> {
    let mut violations = Violations { broken: Vec::new() };
    let (first, second) = (open(), open());
    violations.check_one_handle(&first).await;
    if violations.has_blocking() {
        return Err(violations);
    }
    let handles = Handles { writing: &first, reading: &second };
    violations.check_rules(handles, FOR_ANY_HANDLES, ACROSS_HANDLES).await;
    violations.check_seeds(handles, SEEDS, ACROSS_HANDLES).await;
    drop((first, second));
    let reopened = catch_failures(a_later_handle_sees_what_was_finished(open)).await;
    violations.note("a_later_handle_sees_what_was_finished", "", reopened);
    violations.into_result()
}

/// Plays random and concurrent calls, and compares each answer with a model of the trait. The
/// same seed gives the same calls, and a violation names its seed.
///
/// # Errors
/// The store disagreed with the model, failed, panicked or hung.
pub async fn check_generated(store: &dyn SpoolStore, seed: u64) -> Result<(), Violations> {
    let mut violations = Violations { broken: Vec::new() };
    violations.check_seeds(Handles::one(store), [seed], "").await;
    violations.into_result()
}

/// Follows the name of a rule that was broken with two handles.
const ACROSS_HANDLES: &str = ", across two handles";

async fn a_later_handle_sees_what_was_finished<S: SpoolStore>(
    mut open: impl FnMut() -> S,
) -> Checked {
    let (first, content) = (open(), sample(1000, 15));
    let key = Probe::new(Handles::one(&first)).put(&content).await?;
    drop(first);
    let later = open();
    let probe = Probe::new(Handles::one(&later));
    let seen = probe.expect_whole(&key, &content).await;
    seen.and(probe.store.delete(&key).await.map_err(Into::into))
}

impl Violations {
    async fn check_one_handle(&mut self, store: &dyn SpoolStore) {
        self.check_rules(Handles::one(store), BLOCKING, "").await;
        if self.has_blocking() {
            return;
        }
        self.check_rules(Handles::one(store), FOR_ONE_HANDLE, "").await;
        self.check_rules(Handles::one(store), FOR_ANY_HANDLES, "").await;
        self.check_seeds(Handles::one(store), SEEDS, "").await;
    }

    async fn check_rules(&mut self, handles: Handles<'_>, rules: &[Rule], suffix: &str) {
        for (name, rule) in rules {
            let probe = Probe::new(handles);
            let verdict = catch_failures(rule(&probe)).await;
            self.note(name, suffix, verdict.and(catch_failures(probe.clean_up()).await));
        }
    }

    /// Stops at the first seed that fails, since the others would mostly repeat it.
    async fn check_seeds(
        &mut self,
        handles: Handles<'_>,
        seeds: impl IntoIterator<Item = u64>,
        suffix: &str,
    ) {
        for seed in seeds {
            let probe = Probe::new(handles);
            let verdict = catch_failures(model::play(&probe, seed)).await;
            if let Err(seen) = verdict.and(catch_failures(probe.clean_up()).await) {
                return self.note(GENERATED, suffix, Err(format!("seed {seed}: {seen}")));
            }
        }
    }

    /// Calls that block do not overlap, so the other rules would prove little, and take minutes.
    fn has_blocking(&self) -> bool {
        self.broken.iter().any(|violation| violation.seen.ends_with(blocking::REMEDY))
    }

    fn note(&mut self, rule: &str, suffix: &str, verdict: Result<(), String>) {
        if let Err(seen) = verdict {
            self.broken.push(Violation { rule: format!("{rule}{suffix}"), seen });
        }
    }

    fn into_result(self) -> Result<(), Self> {
        if self.broken.is_empty() { Ok(()) } else { Err(self) }
    }
}

/// Runs a check, and turns its error or a panic into a description.
async fn catch_failures(work: impl Future<Output = Checked>) -> Result<(), String> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(checked) => checked.map_err(|seen| seen.to_string()),
        Err(_) => Err("the store panicked".to_owned()),
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the store breaks these rules:")?;
        self.broken.iter().try_for_each(|Violation { rule, seen }| write!(f, "\n  {rule}: {seen}"))
    }
}

/// The same as `Display`, because `unwrap` in a test is the usual reader.
impl fmt::Debug for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Violations {}
