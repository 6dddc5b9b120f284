//! Whether a rule's words fit a command's.

use tollrun_policy::CommandRule;

use crate::shell::{Word, base_name, trusted_name};

/// A rule's option of up to this many letters is taken for a cluster, as `-rf` is.
const CLUSTER: usize = 3;

/// The command starts with exactly the rule's words. An allow rule needs this.
pub(crate) fn certainly(rule: &CommandRule, command: &[Word]) -> bool {
    let mut words = command.iter().map(Word::fixed);
    let (Some(program), Some(Some(run))) = (rule.words().next(), words.next()) else {
        return false;
    };
    (run == program || trusted_name(run) == Some(program))
        && rule.words().skip(1).all(|wanted| words.next() == Some(Some(wanted)))
}

/// The command may be the rule's, in another spelling. With `guessing`, words that are only known
/// when it runs count as whatever they could be, and so do options that only look alike.
pub(crate) fn possibly(rule: &CommandRule, command: &[Word], guessing: bool) -> bool {
    let (Some(program), [Word::Fixed(run), arguments @ ..]) = (rule.words().next(), command) else {
        return false;
    };
    let subcommands: Vec<&str> = rule.words().skip(1).take_while(|it| !is_option(it)).collect();
    let before_dashes = arguments.split(|it| it.fixed() == Some("--")).next().unwrap_or_default();
    let has = |wanted: &str| {
        if is_option(wanted) {
            has_option(before_dashes, wanted, guessing)
        } else {
            arguments.iter().any(|word| fits(word, wanted, guessing) || has_value(word, wanted))
        }
    };
    base_name(run) == base_name(program)
        && rule.words().skip(1 + subcommands.len()).all(has)
        && has_operands(arguments, &subcommands, guessing)
}

fn fits(word: &Word, wanted: &str, guessing: bool) -> bool {
    let is_in_home = matches!(word, Word::Partial { start, end, .. }
        if start == "/" && wanted.strip_prefix('~').map(|it| it.trim_end_matches('/')) == Some(end.trim_end_matches('/')));
    is_in_home || word.could_be(wanted) && (guessing || word.fixed().is_some())
}

/// As `-XPOST` and `--request=POST` have `POST`.
fn has_value(word: &Word, wanted: &str) -> bool {
    let option = word.fixed().and_then(|text| text.strip_suffix(wanted)).filter(|it| is_option(it));
    option.is_some_and(|it| it.ends_with('=') || it.len() == 2 && it != "--")
}

pub(crate) fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with(['-', '+'])
}

/// Anywhere, alone or in a cluster, and long or short.
fn has_option(arguments: &[Word], wanted: &str, guessing: bool) -> bool {
    let is_open =
        |it: &Word| it.fixed().is_none() && it.could_be_an_option() && !it.ends_like_a_file();
    if guessing && arguments.iter().any(is_open) {
        return true;
    }
    let given = || arguments.iter().filter_map(Word::fixed).filter(|it| is_option(it));
    let is_short = |letter: char| {
        // Nearly everywhere, `-r` and `-R` both recurse.
        let ignores_case = guessing || letter.eq_ignore_ascii_case(&'r');
        let is_letter = |it: char| it == letter || ignores_case && it.eq_ignore_ascii_case(&letter);
        given().any(|it| !it.starts_with("--") && !it.contains(' ') && it[1..].contains(is_letter))
    };
    match (wanted.strip_prefix("--"), &wanted[1..]) {
        _ if given().any(|it| it == wanted) => true,
        (Some(name), _) => {
            let name = name.split('=').next().unwrap_or(name);
            let mut long = given().filter_map(|it| it.strip_prefix("--")?.split('=').next());
            long.any(|it| !it.is_empty() && name.starts_with(it))
                || guessing && name.starts_with(is_short)
        }
        (None, letters) if letters.len() <= CLUSTER => letters.chars().all(|letter| {
            is_short(letter)
                || given().any(|it| it.strip_prefix("--").is_some_and(|it| it.starts_with(letter)))
        }),
        _ => false,
    }
}

/// They come first, in order, but for options and what may be their values.
fn has_operands(arguments: &[Word], wanted: &[&str], guessing: bool) -> bool {
    // For each count of operands, whether the words so far can be read as just those.
    let mut reached = vec![false; wanted.len() + 1];
    reached[0] = true;
    let mut may_be_a_value = false;
    for word in arguments {
        if reached[wanted.len()] || guessing && *word == Word::Any && reached.contains(&true) {
            return true;
        }
        let is_an_option = is_option(word.start()) || guessing && word.could_be_an_option();
        for count in (0..wanted.len()).rev() {
            reached[count + 1] |= reached[count] && fits(word, wanted[count], guessing);
            reached[count] &= is_an_option || may_be_a_value || !word.is_single();
        }
        may_be_a_value = is_an_option && !word.start().contains('=');
    }
    reached[wanted.len()]
}
