//! `cargo xtask soak [DURATION] [PROPERTY]...`: the seeded properties, on fresh seeds.
//!
//! A round is one `cargo test` with a seed in `PROPTEST_RNG_SEED`, so the command that is printed for
//! a failure is the very one that failed. One round runs on each processor at a time.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{command, finish};

const SEED: &str = "PROPTEST_RNG_SEED";
const DEFAULT_DURATION: Duration = Duration::from_mins(10);

struct Property {
    name: &'static str,
    /// Its share of the time.
    share: u32,
    /// The arguments of `cargo test` that choose its tests.
    tests: &'static str,
}

const fn property(name: &'static str, share: u32, tests: &'static str) -> Property {
    Property { name, share, tests }
}

const PROPERTIES: &[Property] = &[
    property("schedules", 40, "--profile soak -p tollrun-runner --test schedules every_schedule"),
    property("crashes", 8, "--profile soak -p tollrun-runner --test crashes an_id_executes_once"),
    property("stores", 1, "--test stores --test broken_ledgers agree_with_the_model"),
    property("scrub", 1, "--test scrub"),
    property("summary", 1, "--test summary"),
    property("queries", 1, "--lib model_tests::"),
    property("timeouts", 1, "--lib timeout::"),
    property("completions", 1, "--test field_rules"),
    property("gate", 2, "--test differential what_the_gate_allows"),
    property("leaks", 2, "--test leaks real_runs_settle_once"),
    property("agreement", 2, "--test agreement the_kernel"),
    property("changes", 2, "--test cli the_changes_are_the_difference"),
];

#[derive(Default)]
struct Tally {
    rounds_begun: u32,
    rounds_passed: u32,
    /// The time that the passed rounds took.
    time: Duration,
    schedules: u64,
}

struct Soak {
    deadline: Instant,
    properties: Vec<&'static Property>,
    progress: Mutex<Progress>,
}

struct Progress {
    /// One for each property.
    tallies: Vec<Tally>,
    failures: Vec<anyhow::Error>,
}

pub(crate) fn run(mut arguments: impl Iterator<Item = String>) -> Result<()> {
    let duration = arguments.next().map_or(Ok(DEFAULT_DURATION), |text| parse_duration(&text))?;
    let wanted: Vec<String> = arguments.collect();
    let names: Vec<&str> = PROPERTIES.iter().map(|property| property.name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no property {unknown:?}; choose from {}", names.join(", "));
    }
    let is_wanted = |it: &&Property| wanted.is_empty() || wanted.iter().any(|name| name == it.name);
    let properties: Vec<&Property> = PROPERTIES.iter().filter(is_wanted).collect();
    for property in &properties {
        finish(property.cargo_test().args(["--quiet", "--no-run"]))?;
    }

    let (start, tallies) = (Instant::now(), properties.iter().map(|_| Tally::default()).collect());
    let deadline = start.checked_add(duration).context("that is too long; give days at most")?;
    let progress = Mutex::new(Progress { tallies, failures: Vec::new() });
    let soak = Soak { deadline, properties, progress };
    let workers = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(|| soak.work()))));
    soak.report(start.elapsed())
}

fn parse_duration(text: &str) -> Result<Duration> {
    let parsed =
        text.parse::<jiff::SignedDuration>().ok().filter(jiff::SignedDuration::is_positive);
    let parsed =
        parsed.with_context(|| format!("{text:?} is no duration; write 90s, 10m or 8h"))?;
    Ok(parsed.unsigned_abs())
}

impl Soak {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        while let Some(index) = self.begin_a_round() {
            let (property, seed) = (self.properties[index], fastrand::u64(..));
            let start = Instant::now();
            let verdict = property.play(seed);
            let mut progress = self.progress();
            match verdict {
                Ok(schedules) => {
                    let tally = &mut progress.tallies[index];
                    tally.rounds_passed += 1;
                    tally.time += start.elapsed();
                    tally.schedules += schedules;
                    eprintln!("soak: {} passed with seed {seed}", property.name);
                }
                Err(failure) => progress.failures.push(failure),
            }
        }
    }

    /// Chooses the property that is furthest behind its share, unless the soak is over.
    fn begin_a_round(&self) -> Option<usize> {
        let mut progress = self.progress();
        if Instant::now() >= self.deadline || !progress.failures.is_empty() {
            return None;
        }
        let tallies = progress.tallies.iter_mut().zip(&self.properties).enumerate();
        let (index, (tally, _)) = tallies.min_by_key(|(_, (tally, property))| {
            let one_round = tally.time.checked_div(tally.rounds_passed);
            one_round.unwrap_or(Duration::from_secs(1)) * tally.rounds_begun / property.share
        })?;
        tally.rounds_begun += 1;
        Some(index)
    }

    fn report(&self, elapsed: Duration) -> Result<()> {
        let mut progress = self.progress();
        for (property, tally) in self.properties.iter().zip(&progress.tallies) {
            println!("{:<12} {:>5} seeds passed", property.name, tally.rounds_passed);
        }
        let schedules: u64 = progress.tallies.iter().map(|tally| tally.schedules).sum();
        println!("{schedules} schedules passed in {elapsed:.0?}");
        let last = progress.failures.pop();
        progress.failures.iter().for_each(|failure| eprintln!("Error: {failure}"));
        last.map_or(Ok(()), Err)
    }
}

impl Property {
    fn cargo_test(&self) -> Command {
        let mut cargo = command("cargo");
        cargo.args(["test", "--locked"]).args(self.tests.split(' '));
        cargo
    }

    /// Gives the number of schedules that passed, if the property counts any.
    fn play(&self, seed: u64) -> Result<u64> {
        let mut cargo = self.cargo_test();
        cargo.args(["--", "--nocapture"]).env(SEED, seed.to_string());
        let output = cargo.output().context("cargo cannot be run")?;
        let said = String::from_utf8_lossy(&output.stdout);
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            eprintln!("{said}\n{complaint}");
            let (name, tests) = (self.name, self.tests);
            return Err(anyhow!(
                "{name} failed with seed {seed}; to repeat it:\n\n    {SEED}={seed} cargo test {tests}\n"
            ));
        }
        let tests = sum_of_counts(&said, " passed; ");
        ensure!(tests > 0, "`cargo test {}` ran no test; mend it in {}", self.tests, file!());
        Ok(sum_of_counts(&said, " schedules passed"))
    }
}

/// Adds up the numbers that stand right before `label`, at most one on each line.
fn sum_of_counts(text: &str, label: &str) -> u64 {
    let count = |line: &str| line.split_once(label)?.0.rsplit(' ').next()?.parse::<u64>().ok();
    text.lines().filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_from_what_tests_print() {
        let said = "test a ... 10000 schedules passed, on 9 paths\n96 schedules passed\n\
                    test result: ok. 0 passed; 0 failed\ntest result: ok. 2 passed; 0 failed\n";
        assert_eq!(sum_of_counts(said, " schedules passed"), 10_096);
        assert_eq!(sum_of_counts(said, " passed; "), 2);
    }

    #[test]
    fn a_duration_needs_a_unit_and_a_length() {
        assert_eq!(parse_duration("1h30m").unwrap(), Duration::from_mins(90));
        for text in ["", "10", "0s", "-1m", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
