//! Checks that a [`Ledger`] keeps the promises of the trait, under races too.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let ledger = tollrun_ledger::MemoryLedger::new();
//! tollrun_ledger::conformance::check(|| ledger.clone()).await.unwrap();
//! # }
//! ```

mod blocking;
mod events;
mod hosts;
mod model;
mod races;
mod rules;

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::Ledger;
use hosts::{Checked, Hosts};

type Rule = fn(&Hosts) -> BoxFuture<'_, Checked>;

const RULES: &[(&str, Rule)] = &[
    ("no call blocks its thread", |hosts| Box::pin(blocking::blocking(hosts))),
    ("every host reads what was recorded", |hosts| Box::pin(rules::records(hosts))),
    ("ids that differ at all are apart", |hosts| Box::pin(rules::distinct_ids(hosts))),
    ("every character of an id counts", |hosts| Box::pin(rules::long_ids(hosts))),
    ("long texts are kept whole", |hosts| Box::pin(rules::long_texts(hosts))),
    ("attempts are claimed in order", |hosts| Box::pin(rules::order(hosts))),
    ("one of racing claims wins", |hosts| Box::pin(races::racing_claims(hosts))),
    ("a completion is final", |hosts| Box::pin(rules::finality(hosts))),
    ("one of an owner's racing writes settles", |hosts| Box::pin(races::racing_writes(hosts))),
    ("racing runs are each numbered and counted", |hosts| Box::pin(races::racing_runs(hosts))),
    ("a reader sees whole writes only", |hosts| Box::pin(races::torn_reads(hosts))),
    ("an attempt is lost only without its lease", |hosts| Box::pin(rules::loss(hosts))),
    ("one of racing finders settles a lost attempt", |hosts| {
        Box::pin(races::racing_finders(hosts))
    }),
    ("a stop reaches its owner and no other", |hosts| Box::pin(rules::stopping(hosts))),
    ("a wait ends with its attempt and no sooner", |hosts| Box::pin(events::waiting(hosts))),
    ("a signal reaches its owner and no other", |hosts| Box::pin(events::signalling(hosts))),
    ("lists come in order and in pages", |hosts| Box::pin(rules::listing(hosts))),
    ("output is counted until it is cleared", |hosts| Box::pin(rules::counting(hosts))),
    ("only expired ids are forgotten", |hosts| Box::pin(rules::forgetting(hosts))),
    ("forgetting does not race with a retry", |hosts| Box::pin(races::racing_collectors(hosts))),
    ("an old lease cannot bring a forgotten id back", |hosts| Box::pin(rules::old_leases(hosts))),
    ("numbers keep all of their bits", |hosts| Box::pin(rules::wide_numbers(hosts))),
    ("a sound ledger reports no damage", |hosts| Box::pin(rules::no_false_damage(hosts))),
];

const HOSTS: usize = 8;
/// Generous, since a lease may have to expire, and a rule makes up to some hundred calls.
const RULE_TIMEOUT: Duration = Duration::from_mins(5);
/// Fixed, so that a ledger's test gives the same answer each time.
const SEEDS: Range<u64> = 0..2;

/// The rules that a ledger broke, one a line, each with what was seen.
#[derive(Clone, PartialEq, Eq)]
pub struct Violations {
    broken: Vec<Violation>,
}

#[derive(Clone, PartialEq, Eq)]
struct Violation {
    rule: &'static str,
    seen: String,
}

/// Runs every rule, and [generated calls](check_generated) from a few fixed seeds. Each call of
/// `open` must give the same ledger, as another host would see it.
///
/// Use a ledger that holds no real runs, and that nothing else uses meanwhile. Calls race within one
/// task, so they overlap wherever the ledger awaits. One that blocks its thread is checked no further.
///
/// # Errors
/// The ledger broke a rule, failed, panicked or hung.
pub async fn check<L: Ledger>(open: impl FnMut() -> L) -> Result<(), Violations> {
    let (hosts, mut violations) = (connect(open), Vec::new());
    for (name, rule) in RULES {
        let Err(seen) = catch_failures(rule(&hosts)).await else { continue };
        // Calls that block do not overlap, so the other rules would prove little, and take minutes.
        if seen.ends_with(blocking::REMEDY) {
            return Err(Violations { broken: vec![Violation { rule: name, seen }] });
        }
        violations.push(Violation { rule: name, seen });
    }
    for seed in SEEDS {
        if let Err(mut generated) = play(&hosts, seed).await {
            violations.append(&mut generated.broken);
            break;
        }
    }
    if violations.is_empty() { Ok(()) } else { Err(Violations { broken: violations }) }
}

/// Plays random and concurrent calls, and compares each answer with a model of the trait. The
/// same seed gives the same calls, and a violation names its seed. `open` is as for [`check`].
///
/// # Errors
/// The ledger disagreed with the model, failed, panicked or hung.
pub async fn check_generated<L: Ledger>(
    open: impl FnMut() -> L,
    seed: u64,
) -> Result<(), Violations> {
    play(&connect(open), seed).await
}

fn connect<L: Ledger>(mut open: impl FnMut() -> L) -> Hosts {
    Hosts { all: (0..HOSTS).map(|_| -> Box<dyn Ledger> { Box::new(open()) }).collect() }
}

async fn play(hosts: &Hosts, seed: u64) -> Result<(), Violations> {
    catch_failures(model::play(hosts, seed)).await.map_err(|seen| {
        let rule = "generated calls agree with a model";
        Violations { broken: vec![Violation { rule, seen: format!("seed {seed}: {seen}") }] }
    })
}

/// Runs a check, and turns its error, a panic or a hang into a description.
async fn catch_failures(work: impl Future<Output = Checked>) -> Result<(), String> {
    match tokio::time::timeout(RULE_TIMEOUT, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(checked)) => checked.map_err(|seen| seen.to_string()),
        Ok(Err(_)) => Err("the ledger panicked".to_owned()),
        Err(_) => Err(format!("it did not happen in {RULE_TIMEOUT:?}")),
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines =
            self.broken.iter().map(|Violation { rule, seen }| format!("\n  {rule}: {seen}"));
        write!(f, "the ledger breaks these rules:{}", lines.collect::<Vec<String>>().concat())
    }
}

/// The same as `Display`, because `unwrap` in a test is the usual reader.
impl fmt::Debug for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Violations {}
