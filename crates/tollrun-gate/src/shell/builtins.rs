//! The shell's own commands that run text or set variables.
//!
//! bash evaluates a subscript wherever it takes a variable's name, so even `read` and `test` can be
//! made to run a command.

use super::analysis::{Analysis, Parsed, Role, Stop};
use super::syntax::name_length;
use super::word::Word;

/// Commands that can run other commands in ways that are not analysed. They are always opaque.
const NOT_FOLLOWED: &[&str] = &[
    "alias",
    "bind",
    "compgen",
    "complete",
    "coproc",
    "enable",
    "fc",
    "function",
    "getopts",
    "hash",
    "jobs",
    "let",
    "mapfile",
    "readarray",
    "select",
    "shopt",
    // Programs that run a command, in ways that are not worth following.
    "chrt",
    "fakeroot",
    "ltrace",
    "nsenter",
    "parallel",
    "pkexec",
    "prlimit",
    "runuser",
    "script",
    "setarch",
    "setpriv",
    "su",
    "systemd-run",
    "unbuffer",
    "unshare",
    "watch",
];
const ARITHMETIC_TESTS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

const UNKNOWN: Stop = Stop::Opaque("what this command would evaluate");

impl Analysis {
    /// Adds the parts that a builtin runs or sets. Any other program passes through unchanged.
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Word]) -> Parsed<Role> {
        let is_safe = match name {
            "eval" => {
                let words: Option<Vec<&str>> = arguments.iter().map(Word::fixed).collect();
                self.script(
                    &words.filter(|it| it.first() != Some(&"--")).ok_or(UNKNOWN)?.join(" "),
                );
                return Ok(Role::OnlyWraps);
            }
            "trap" => {
                let action = arguments.iter().find(|word| word.fixed() != Some("--"));
                match action.map(Word::fixed) {
                    None | Some(Some("-")) => {}
                    Some(action) => self.script(action.ok_or(UNKNOWN)?),
                }
                true
            }
            "export" if !arguments.is_empty() => {
                return self.variables(arguments, Self::export).map(|()| Role::OnlyWraps);
            }
            "local" | "declare" | "typeset" | "readonly" | "unset" => {
                // These parse a value in parentheses as an array, and expand it.
                let is_plain = |word: &Word| word.fixed().is_some_and(|text| !text.contains('('));
                self.variables(arguments, Self::assign).is_ok() && arguments.iter().all(is_plain)
            }
            "read" => {
                let raw = usize::from(arguments.first().and_then(Word::fixed) == Some("-r"));
                self.variables(&arguments[raw..], Self::assign).is_ok()
            }
            "set" => is_safe_set(arguments),
            "printf" => !has_options(arguments) && !format_may_assign(arguments),
            "wait" => !has_options(arguments),
            "test" | "[" => arguments.iter().all(Word::is_single) && !names_a_variable(arguments),
            "[[" => !arguments.iter().any(evaluates_operands),
            "source" | "." => !arguments
                .iter()
                .find(|it| it.fixed() != Some("--"))
                .is_some_and(Word::could_be_a_stream),
            _ => !NOT_FOLLOWED.contains(&name),
        };
        if is_safe { Ok(Role::Acts) } else { Err(UNKNOWN) }
    }

    /// Calls `set` with the name in each `NAME` or `NAME=value`, and stops at any other argument.
    fn variables(&mut self, arguments: &[Word], set: fn(&mut Self, &str)) -> Parsed {
        for word in arguments {
            let (name, after) = word.start().split_at(name_length(word.start()));
            if name.is_empty()
                || !word.is_single()
                || !after.starts_with('=') && word.fixed() != Some(name)
            {
                return Err(UNKNOWN);
            }
            set(self, name);
        }
        Ok(())
    }
}

/// Whether this is an option for `set -o` that does not change how later text is parsed.
pub(super) fn is_safe_option(name: &Word) -> bool {
    matches!(name.fixed(), Some("pipefail" | "errexit" | "nounset" | "xtrace"))
}

fn is_safe_set(arguments: &[Word]) -> bool {
    arguments.iter().all(|word| {
        let letters = word.fixed().and_then(|text| text.strip_prefix(['-', '+']));
        is_safe_option(word)
            || letters.is_some_and(|it| it.chars().all(|letter| "euxo".contains(letter)))
    })
}

/// Whether `test` may get `-v` with a name that has a subscript, which bash would evaluate.
fn names_a_variable(arguments: &[Word]) -> bool {
    let is_plain = |word: &Word| word.fixed().is_some_and(|text| !text.contains('['));
    arguments.windows(2).any(|pair| pair[0].could_be("-v") && !is_plain(&pair[1]))
}

fn evaluates_operands(word: &Word) -> bool {
    word.fixed().is_some_and(|it| it == "-v" || ARITHMETIC_TESTS.contains(&it))
}

/// Whether the command may get an option. Options come first, but a word before one may expand to
/// nothing, so this looks as far as the first word that certainly exists.
fn has_options(arguments: &[Word]) -> bool {
    let first_certain = arguments.iter().position(Word::is_single).unwrap_or(arguments.len());
    let mut leading = arguments.iter().take(first_certain + 1);
    leading.any(|word| word.could_be_an_option() && word.fixed() != Some("--"))
}

/// Whether `printf`'s format may contain `%n`, which sets the variable that an argument names.
fn format_may_assign(arguments: &[Word]) -> bool {
    let is_n = |conversion: &str| {
        let is_modifier =
            |it: char| !it.is_ascii_alphabetic() && it != '\\' || "hjlLtz".contains(it);
        conversion.trim_start_matches(is_modifier).starts_with('n')
    };
    match arguments {
        [Word::Fixed(dashes), rest @ ..] if dashes == "--" && !rest.is_empty() => {
            format_may_assign(&rest[..rest.len().min(2)])
        }
        [Word::Fixed(format), ..] => format.split('%').skip(1).any(is_n),
        [format] => !format.is_single(),
        _ => !arguments.is_empty(),
    }
}
