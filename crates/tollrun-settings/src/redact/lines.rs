//! The formats that have a setting on each line.

use super::sieve::Sieve;
use crate::error::Unparsable;

/// The lines that are neither blank nor comments, each with its number.
fn settings<'a>(text: &'a str, comments: &[char]) -> impl Iterator<Item = (usize, &'a str)> {
    let numbered = (1..).zip(text.lines());
    let lines = numbered.flat_map(|(number, line)| line.split('\r').map(move |it| (number, it)));
    lines.filter(move |(_, line)| !line.trim().is_empty() && !line.trim().starts_with(comments))
}

pub(super) fn npm(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    let mut copy = String::new();
    for (number, line) in settings(text, &['#', ';']) {
        // The further lines of such a key would be taken for settings.
        if line.contains("-----BEGIN") && !line.contains("-----END") {
            return Err(Unparsable::at_line(number));
        }
        let line = without_a_last_comment(line);
        let is_left_out = if let Some((name, value)) = line.split_once('=') {
            sieve.is_secret(name, value) || sieve.lacks_a_variable(line)
        } else {
            // A name alone means true. Anything else here was pasted by mistake.
            sieve.note(!line.chars().all(|it| it.is_ascii_lowercase() || "-[]".contains(it)))
        };
        if !is_left_out {
            copy.extend([&sieve.clean(line), "\n"]);
        }
    }
    Ok(copy)
}

/// A `#` in a password starts no comment here, since what is before it would then be left in the copy.
fn without_a_last_comment(line: &str) -> &str {
    let start = [" #", " ;", "\t#", "\t;"].iter().filter_map(|it| line.find(it)).min();
    start
        .filter(|&it| line[..it].matches('"').count().is_multiple_of(2))
        .map_or(line, |it| &line[..it])
        .trim()
}

pub(super) fn yarn(text: &str, sieve: &mut Sieve<'_>) -> String {
    let mut copy = String::new();
    for (_, line) in settings(text, &['#']) {
        let setting = without_a_last_comment(line);
        let (name, value) = setting.split_once(char::is_whitespace).unwrap_or((setting, ""));
        if !sieve.is_secret(name, value) {
            let indentation = &line[..line.len() - line.trim_start().len()];
            copy.extend([indentation, &sieve.clean(setting), "\n"]);
        }
    }
    copy
}

pub(super) fn ini(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    // A line that is indented further than the last name goes on with its value.
    let (mut copy, mut last) = (String::new(), None);
    for (number, line) in settings(text, &['#', ';']) {
        let indentation = line.len() - line.trim_start().len();
        let is_secret = match last {
            Some((name, depth)) if indentation > depth => sieve.is_secret(name, line),
            _ if line.trim_start().starts_with('[') => {
                last = None;
                false
            }
            _ => {
                let (name, value) =
                    line.split_once(['=', ':']).ok_or(Unparsable::at_line(number))?;
                last = Some((name, indentation));
                sieve.is_secret(name, value)
            }
        };
        if !is_secret {
            copy.extend([&sieve.clean(line), "\n"]);
        }
    }
    Ok(copy)
}

/// A secret's name stays, with an empty value, because a Gradle build fails if it names a property that
/// is missing.
pub(super) fn properties(text: &str, sieve: &mut Sieve<'_>) -> String {
    let (mut copy, mut line) = (String::new(), String::new());
    for piece in text.lines().flat_map(|it| it.split('\r')).map(str::trim_start).chain([""]) {
        if line.is_empty() && (piece.is_empty() || piece.starts_with(['#', '!'])) {
            continue;
        }
        line += piece;
        if (piece.len() - piece.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            continue;
        }
        let name = line.split(['=', ':', ' ', '\t']).next().unwrap_or_default();
        let rest = &line[name.len()..];
        if sieve.is_secret(name, rest.trim_start_matches(['=', ':', ' ', '\t'])) {
            copy.extend([name, "=\n"]);
        } else {
            // Java's own writer escapes these two, which would hide a URL.
            copy.extend([name, &sieve.clean(&rest.replace("\\:", ":").replace("\\=", "=")), "\n"]);
        }
        line.clear();
    }
    copy
}
