//! Generated trees and operations. The list of changes must equal the difference of two full snapshots, an undo
//! must restore the first, and undoing that must restore the second.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use tollrun_tests::host_has;

use super::tiers;
use crate::User;

const CASES: u32 = 40;
const BUILDING: &[&str] =
    &["create", "create", "create", "mkdir", "mkdir", "link", "symlink", "mkfifo", "chmod"];
#[rustfmt::skip]
const CHANGING: &[&str] = &[
    "create", "overwrite", "append", "truncate", "map", "save", "reopen", "nameless", "mkdir", "mkfifo",
    "unlink", "rmtree", "rename", "rename", "replace", "exchange", "link", "symlink", "chmod", "fchmod",
    "to-directory", "to-file",
];

/// A command line for `operations.py`.
fn operations(
    names: &'static [&'static str],
    count: std::ops::Range<usize>,
) -> impl Strategy<Value = String> {
    let one = (select(names), 0..96, 0..96)
        .prop_map(|(name, first, second)| format!("{name},{first},{second}"));
    prop::collection::vec(one, count)
        .prop_map(|all| format!("python3 -SI -c \"$(cat ~/operations.py)\" {}", all.join(" ")))
}

#[test]
fn the_changes_are_the_difference_and_an_undo_reverses_them() {
    for (seed, tier) in (1..).zip(tiers().filter(|_| host_has(&["python3"]))) {
        let config = Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::with_cases(CASES)
        };
        let (cases, changed) =
            ((operations(BUILDING, 8..30), operations(CHANGING, 1..16)), Cell::new(0));
        let verdict =
            TestRunner::new(contextualize_config(config)).run(&cases, |(build, change)| {
                let user = User::default();
                user.0.write("home/operations.py", include_str!("operations.py"));
                user.policy("filesystem.allow_read = ['~/operations.py']");
                user.outside(&build);
                let done = user.round_trip(&["--sandbox", tier], &change);
                assert_eq!(done.0["exitCode"], 0, "{}", done.0);
                changed.set(
                    changed.get() + u32::from(done.0["changes"]["modified"].as_u64() > Some(0)),
                );
                Ok(())
            });
        verdict.unwrap_or_else(|failure| panic!("{tier}: {failure}"));
        assert!(changed.get() > CASES / 2, "only {} cases modified a file", changed.get());
    }
}
