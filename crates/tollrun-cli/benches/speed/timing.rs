//! Contenders take turns, so that drift hits all of them alike.

use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Times(pub(crate) Vec<Duration>);

impl Times {
    /// In milliseconds.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
    }

    pub(crate) fn cells(&self) -> String {
        let cell = |it: f64| if it < 100.0 { format!("{it:.2} ms") } else { format!("{it:.0} ms") };
        [50, 99].map(|percent| cell(self.percentile(percent))).join(" | ")
    }
}

/// Prints a row of the table. A ratio that is above its target is in bold.
pub(crate) fn row(
    (work, ours): (&str, &Times),
    (against, theirs): (&str, &Times),
    target: Option<f64>,
) {
    let ratio = ours.percentile(50) / theirs.percentile(50);
    let bold = if target.is_some_and(|target| ratio > target) { "**" } else { "" };
    let (ours, theirs) = (ours.cells(), theirs.cells());
    let target = target.map(|target| format!("{target:?}")).unwrap_or_default();
    println!("| {work} | {ours} | {against} | {theirs} | {bold}{ratio:.2}{bold} | {target} |");
}

pub(crate) fn run(command: &mut Command) -> Duration {
    let began = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    began.elapsed()
}

/// A first round warms the caches. `prepare` comes before each turn, and is not timed.
pub(crate) fn in_turns(rounds: usize, commands: &mut [Command], prepare: impl Fn()) -> Vec<Times> {
    let mut all: Vec<Times> = commands.iter().map(|_| Times::default()).collect();
    for round in 0..=rounds {
        for (command, times) in commands.iter_mut().zip(&mut all) {
            prepare();
            times.0.extend(Some(run(command)).filter(|_| round > 0));
        }
    }
    all
}
