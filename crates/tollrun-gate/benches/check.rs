//! How long the rules take to judge each command of the corpus, and how long very many rules take.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::hint::black_box;
use std::time::{Duration, Instant};

use tollrun_gate::CommandRules;
use tollrun_policy::{Decision, Policy};
use tollrun_request::Request;

const ROUNDS: u32 = 1000;
const RULES: &str = "[commands]
    default = 'ask'
    allow = ['git status', 'git diff', 'git log', 'cargo test', 'ls', 'cat', 'head', 'grep', 'cd', 'echo']
    ask = ['git push', 'npm publish', 'curl']
    deny = ['rm -rf', 'sudo', 'git reset --hard']";

fn main() {
    let policy = Policy::from_toml(RULES).unwrap();
    let lines = include_str!("../tests/corpus.txt").lines().filter(|line| !line.starts_with('#'));
    let time = |line: &str| {
        let (request, began) = (Request::shell(line.replace('⏎', "\n")), Instant::now());
        (0..ROUNDS).for_each(|_| drop(black_box(CommandRules::judge(&policy, &request))));
        began.elapsed() / ROUNDS
    };
    let mut times: Vec<Duration> = lines.map(time).collect();
    times.sort();
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{} commands: median {median:.1?}, slowest {slowest:.1?}", times.len());
    assert!(median < Duration::from_micros(50));

    many_rules("different programs", "tool# run", "other# run", 3000);
    many_rules("one program", "git verb#", "git other#", 3000);
    many_rules("one program, rules with options", "git --flag#", "git other#", 3000);
    many_rules("unknown words", "git verb#", "git other# $x", 3000);
    many_rules("many words", "git verb#", &format!("git{}", " -a#".repeat(30_000)), 1);
    many_rules("just under the limit", "git --flag#", "git other#", 62);
}

/// Times 80,000 deny rules against so many commands. A `#` stands for a running number.
fn many_rules(case: &str, rule: &str, command: &str, commands: usize) {
    let numbered = |text: &str, number: usize| text.replace('#', &number.to_string());
    let policy = (0..80_000).fold(Policy::default(), |policy, number| {
        policy.with_command_rule(Decision::Deny, numbered(rule, number).parse().unwrap())
    });
    let lines: Vec<String> = (0..commands).map(|number| numbered(command, number)).collect();
    let (request, began) = (Request::shell(lines.join("\n")), Instant::now());
    let decision = CommandRules::judge(&policy, &request).decision;
    let time = began.elapsed();
    println!("80,000 rules, {commands} commands, {case}: {decision} in {time:.1?}");
    assert!(time < Duration::from_secs(3));
}
