//! Finds the few rules that could match a command, so that a long list stays quick.

use std::collections::{BTreeSet, HashMap};

use tollrun_policy::CommandRule;

use crate::matching::is_option;
use crate::shell::{Word, base_name};

/// For the estimate of work, every this many bytes of a long word count as one more word.
const BYTES_PER_WORD: usize = 16;

/// One list of rules, grouped by program and then by subcommand.
pub(crate) struct Index<'a> {
    programs: HashMap<&'a str, Program<'a>>,
}

#[derive(Default)]
struct Program<'a> {
    all: Group<'a>,
    /// Rules such as `rm` and `rm -rf`.
    without_subcommand: Group<'a>,
    by_subcommand: HashMap<&'a str, Group<'a>>,
}

#[derive(Default)]
struct Group<'a> {
    rules: Vec<Listed<'a>>,
    /// The total [`weight`] of the rules' words.
    words: usize,
}

struct Listed<'a> {
    /// The rule's position in its list. The earliest rule that matches is the one reported.
    position: usize,
    rule: &'a CommandRule,
}

/// Which kind of match is sought. It decides where in the command a rule's subcommand may be.
#[derive(Clone, Copy)]
pub(crate) enum Match {
    /// The subcommand must be the command's second word.
    Certain,
    /// The subcommand may be any word, including one that is only known when the command runs.
    Possible,
}

/// The rules that are worth comparing with one command. No other rule matches it.
pub(crate) struct Candidates<'a> {
    groups: Vec<&'a Group<'a>>,
    /// How many words of the command each word of a rule may be compared with.
    command_words: usize,
}

impl<'a> Index<'a> {
    pub(crate) fn new(rules: impl Iterator<Item = &'a CommandRule>) -> Self {
        let mut programs: HashMap<&str, Program<'_>> = HashMap::new();
        for (position, rule) in rules.enumerate() {
            let mut words = rule.words();
            let program = programs.entry(base_name(words.next().unwrap_or_default())).or_default();
            let group = match words.next().filter(|word| !is_option(word)) {
                Some(subcommand) => program.by_subcommand.entry(subcommand).or_default(),
                None => &mut program.without_subcommand,
            };
            for group in [group, &mut program.all] {
                group.rules.push(Listed { position, rule });
                group.words += rule.words().map(weight).sum::<usize>();
            }
        }
        Self { programs }
    }

    pub(crate) fn candidates(&self, command: &[Word], kind: Match) -> Candidates<'_> {
        let name = command.first().and_then(Word::fixed).map(base_name);
        let Some(program) = name.and_then(|name| self.programs.get(name)) else {
            return Candidates { groups: Vec::new(), command_words: 0 };
        };
        let arguments = &command[1..];
        let (subcommands, command_words): (Option<BTreeSet<&str>>, usize) = match kind {
            Match::Certain => (Some(arguments.iter().take(1).filter_map(Word::fixed).collect()), 1),
            Match::Possible => (
                arguments.iter().map(Word::fixed).collect(),
                command.iter().map(|word| weight(word.start())).sum(),
            ),
        };
        let groups = match subcommands {
            Some(names) => (names.into_iter().filter_map(|name| program.by_subcommand.get(name)))
                .chain([&program.without_subcommand])
                .collect(),
            None => vec![&program.all],
        };
        Candidates { groups, command_words }
    }
}

impl<'a> Candidates<'a> {
    /// The earliest rule in the list that `matches`.
    pub(crate) fn first(&self, matches: impl Fn(&CommandRule) -> bool) -> Option<&'a CommandRule> {
        let firsts =
            self.groups.iter().filter_map(|it| it.rules.iter().find(|it| matches(it.rule)));
        firsts.min_by_key(|it| it.position).map(|it| it.rule)
    }

    /// How many pairs of words a search of them may compare.
    pub(crate) fn comparisons(&self) -> usize {
        self.groups.iter().map(|it| it.words).sum::<usize>().saturating_mul(self.command_words)
    }
}

/// The cost of comparing this word, where a short word costs 1.
fn weight(word: &str) -> usize {
    1 + word.len() / BYTES_PER_WORD
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use tollrun_request::Request;

    use super::*;
    use crate::matching::{Evidence, matches_certainly, matches_possibly};
    use crate::shell::{self, PartKind};

    fn line(arguments: &'static [&'static str]) -> impl Strategy<Value = String> {
        let program = select(&["git", "/usr/bin/git", "./git", "rm"][..]);
        (program, prop::collection::vec(select(arguments), 0..4))
            .prop_map(|(program, arguments)| format!("{program} {}", arguments.join(" ")))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_finds_what_a_search_of_the_whole_list_finds(
            rules in prop::collection::vec(line(&["a", "b", "-f", "--force", "~", "-", "+x"]), 0..8),
            text in line(&["a", "b", "-f", "-Xa", "--", "-", "~", "$x", "\"$x\"", "a*", "+x"]),
        ) {
            let rules: Vec<CommandRule> = rules.iter().map(|it| it.parse().unwrap()).collect();
            let index = Index::new(rules.iter());
            let parts = shell::parts(&Request::shell(text), None);
            let PartKind::Command(words) = &parts[0].kind else { panic!("no command") };
            let is_certain = |rule: &CommandRule| matches_certainly(rule, words);
            let found = index.candidates(words, Match::Certain).first(is_certain);
            prop_assert_eq!(found, rules.iter().find(|rule| is_certain(rule)));
            for evidence in [Evidence::Known, Evidence::Guessed] {
                let is_possible = |rule: &CommandRule| matches_possibly(rule, words, evidence);
                let found = index.candidates(words, Match::Possible).first(is_possible);
                prop_assert_eq!(found, rules.iter().find(|rule| is_possible(rule)));
            }
        }
    }
}
