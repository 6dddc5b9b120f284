//! Compares a rule's words with a command's.
//!
//! The two directions of error are not equally bad. An allow rule must match only when it is
//! certain to apply. A deny or ask rule must match whenever it could apply, however the command is
//! spelled.

use tollrun_policy::CommandRule;

use crate::shell::{Word, base_name, trusted_name};

/// A rule's option with up to this many letters is read as a cluster of short options, like `-rf`.
const MAX_CLUSTER_LETTERS: usize = 3;

/// What may count towards a match with a deny or ask rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// Only what the text of the command shows.
    Known,
    /// Also guesses: `$x` counts as any word that it could expand to, and `-f` as `--force`.
    Guessed,
}

impl Evidence {
    fn may_guess(self) -> bool {
        self == Self::Guessed
    }
}

/// Whether the command starts with exactly the rule's words. An allow rule needs this.
pub(crate) fn matches_certainly(rule: &CommandRule, command: &[Word]) -> bool {
    let mut words = command.iter().map(Word::fixed);
    let (Some(program), Some(Some(invoked))) = (rule.words().next(), words.next()) else {
        return false;
    };
    (invoked == program || trusted_name(invoked) == Some(program))
        && rule.words().skip(1).all(|wanted| words.next() == Some(Some(wanted)))
}

/// Whether the command may be the rule's command in another spelling. For example, the rule `git
/// push --force` matches `/opt/git -C repo push origin --force`.
pub(crate) fn matches_possibly(rule: &CommandRule, command: &[Word], evidence: Evidence) -> bool {
    let (Some(program), [Word::Fixed(invoked), arguments @ ..]) = (rule.words().next(), command)
    else {
        return false;
    };
    let subcommands: Vec<&str> = rule.words().skip(1).take_while(|it| !is_option(it)).collect();
    let before_dashes = arguments.split(|it| it.fixed() == Some("--")).next().unwrap_or_default();
    let has = |wanted: &str| {
        if is_option(wanted) {
            has_option(before_dashes, wanted, evidence)
        } else {
            arguments.iter().any(|word| fits(word, wanted, evidence) || has_value(word, wanted))
        }
    };
    base_name(invoked) == base_name(program)
        && rule.words().skip(1 + subcommands.len()).all(has)
        && has_operands(arguments, &subcommands, evidence)
}

/// Whether one word of the command can be the rule's word `wanted`.
fn fits(word: &Word, wanted: &str, evidence: Evidence) -> bool {
    // The parser reads `~/x` as an absolute path of unknown middle, which a rule's `~/x` must
    // match.
    let is_in_home = matches!(word, Word::Partial { start, end, .. }
        if start == "/" && wanted.strip_prefix('~').map(|it| it.trim_end_matches('/')) == Some(end.trim_end_matches('/')));
    is_in_home || word.could_be(wanted) && (evidence.may_guess() || word.fixed().is_some())
}

/// Whether the word is an option with `wanted` attached as its value, like `-XPOST` or
/// `--request=POST`.
fn has_value(word: &Word, wanted: &str) -> bool {
    let option = word.fixed().and_then(|text| text.strip_suffix(wanted)).filter(|it| is_option(it));
    option.is_some_and(|it| it.ends_with('=') || it.len() == 2 && it != "--")
}

pub(crate) fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['-', '+'])
}

/// Whether the option is among the arguments: alone or in a cluster, and in its long, short or
/// abbreviated form.
fn has_option(arguments: &[Word], wanted: &str, evidence: Evidence) -> bool {
    let could_be_any_option =
        |it: &Word| it.fixed().is_none() && it.could_be_an_option() && !it.ends_like_a_file();
    if evidence.may_guess() && arguments.iter().any(could_be_any_option) {
        return true;
    }
    let given = || arguments.iter().filter_map(Word::fixed).filter(|it| is_option(it));
    let is_short = |letter: char| {
        // Nearly everywhere, `-r` and `-R` both recurse.
        let ignores_case = evidence.may_guess() || letter.eq_ignore_ascii_case(&'r');
        let is_letter = |it: char| it == letter || ignores_case && it.eq_ignore_ascii_case(&letter);
        given().any(|it| !it.starts_with("--") && !it.contains(' ') && it[1..].contains(is_letter))
    };
    match (wanted.strip_prefix("--"), &wanted[1..]) {
        _ if given().any(|it| it == wanted) => true,
        (Some(name), _) => {
            let name = name.split('=').next().unwrap_or(name);
            let mut long = given().filter_map(|it| it.strip_prefix("--")?.split('=').next());
            long.any(|it| !it.is_empty() && name.starts_with(it))
                || evidence.may_guess() && name.starts_with(is_short)
        }
        (None, letters) if letters.len() <= MAX_CLUSTER_LETTERS => letters.chars().all(|letter| {
            is_short(letter)
                || given().any(|it| it.strip_prefix("--").is_some_and(|it| it.starts_with(letter)))
        }),
        _ => false,
    }
}

/// Whether the arguments start with the `wanted` subcommands, in order, ignoring options.
///
/// A word after an option may or may not be that option's value, as in `git -C push status`. Both
/// readings are followed at once.
fn has_operands(arguments: &[Word], wanted: &[&str], evidence: Evidence) -> bool {
    // `reached[n]` says that the words so far can be read as exactly the first `n` subcommands.
    let mut reached = vec![false; wanted.len() + 1];
    reached[0] = true;
    let mut may_be_a_value = false;
    for word in arguments {
        if reached[wanted.len()]
            || evidence.may_guess() && *word == Word::Any && reached.contains(&true)
        {
            return true;
        }
        let is_an_option =
            is_option(word.start()) || evidence.may_guess() && word.could_be_an_option();
        for count in (0..wanted.len()).rev() {
            reached[count + 1] |= reached[count] && fits(word, wanted[count], evidence);
            reached[count] &= is_an_option || may_be_a_value || !word.is_single();
        }
        may_be_a_value = is_an_option && !word.start().contains('=');
    }
    reached[wanted.len()]
}
