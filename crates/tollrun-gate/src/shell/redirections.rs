//! Redirections.

use super::analysis::{Parsed, PartKind, Stop};
use super::parser::Parser;
use super::word::Word;

/// An operator comes before any that is a prefix of it, so that the first match is the longest.
const OPERATORS: [&str; 12] =
    ["<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">"];
/// Writing to these changes no file.
const SINKS: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];

impl Parser<'_, '_> {
    /// Reads a redirection if one comes next, and says whether one did.
    pub(super) fn redirection(&mut self) -> Parsed<bool> {
        let start = self.rest;
        let after_number = start.trim_start_matches(|it: char| it.is_ascii_digit());
        let Some(operator) = OPERATORS.into_iter().find(|it| after_number.starts_with(it)) else {
            return Ok(false);
        };
        let is_numbered = after_number.len() < start.len();
        if after_number[1..].starts_with('(') || is_numbered && operator.starts_with('&') {
            return Ok(false);
        }
        if start.len() - after_number.len() > 1 {
            // Some shells read a longer number as a descriptor, and others as an argument.
            return Err(Stop::Opaque("a descriptor above 9"));
        }
        self.rest = &after_number[operator.len()..];
        if matches!(operator, "<<" | "<<-") {
            return self.here_document(operator).map(|()| true);
        }

        let is_a_process = self.rest.trim_start_matches([' ', '\t']).starts_with(">(");
        let target = self.next_word()?.ok_or(Stop::Opaque("a redirection without a target"))?;
        let written = &start[..start.len() - self.rest.len()];
        let effect = match operator {
            "<<<" => None,
            "<" => is_network(&target).then_some("may open a connection"),
            "<&" | ">&" if target.fixed().is_some_and(is_descriptor) => None,
            // bash ends the word at the dash, so that `>&-""` would add an argument.
            "<&" | ">&" if target.fixed() == Some("-") && written.ends_with('-') => None,
            // bash expands a file name here twice, so even a quoted one could run a command.
            "<&" | ">&" => return Err(Stop::Opaque("a file's name after >&")),
            _ if is_a_process
                && matches!(&target, Word::Partial { end, several: false, .. } if end.is_empty()) =>
            {
                None
            }
            _ => {
                target.fixed().is_none_or(|path| !SINKS.contains(&path)).then_some("writes a file")
            }
        };
        if let Some(effect) = effect {
            self.analysis.add(written, PartKind::Effect(effect));
        }
        Ok(true)
    }
}

fn is_descriptor(target: &str) -> bool {
    target.parse::<u8>().is_ok() && !target.starts_with('+')
}

fn is_network(target: &Word) -> bool {
    ["/dev/tcp/", "/dev/udp/"].iter().any(|device| target.start().starts_with(device))
}
