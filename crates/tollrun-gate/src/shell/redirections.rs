//! Redirections and here-documents.

use super::analysis::{Parsed, PartKind, Stop};
use super::parser::{HereDocument, Parser, Quoting};
use super::word::{Word, WordBuilder};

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

        let is_a_process = self.rest.trim_start().starts_with(">(");
        let target = self.next_word()?.ok_or(Stop::Opaque("a redirection without a target"))?;
        let effect = match operator {
            "<<<" => None,
            "<" => is_network(&target).then_some("may open a connection"),
            "<&" | ">&" if target.fixed().is_some_and(is_descriptor) => None,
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
            self.analysis.add(&start[..start.len() - self.rest.len()], PartKind::Effect(effect));
        }
        Ok(true)
    }

    fn here_document(&mut self, operator: &str) -> Parsed {
        let strips_tabs = operator == "<<-";
        self.skip_blanks();
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let expands = quote.is_none() && !self.eat("\\");
        let is_plain = |it: &u8| it.is_ascii_alphanumeric() || b"_-.".contains(it);
        let delimiter = self.take(self.rest.bytes().take_while(is_plain).count());
        if delimiter.is_empty()
            || quote.is_some_and(|quote| !self.eat(quote))
            || self.is_at_a_word()
        {
            return Err(Stop::Opaque("this here-document's delimiter"));
        }
        self.here_documents.push(HereDocument { delimiter, strips_tabs, expands });
        Ok(())
    }

    /// Reads the bodies of the here-documents that were opened on the line that has just ended.
    pub(super) fn here_document_bodies(&mut self) -> Parsed {
        for document in std::mem::take(&mut self.here_documents) {
            let body = self.body(&document)?;
            if document.expands {
                Parser::new(body, self.analysis)
                    .quoted(&mut WordBuilder::default(), Quoting::HereDocument)?;
            }
        }
        Ok(())
    }
}

impl<'text> Parser<'text, '_> {
    fn body(&mut self, document: &HereDocument<'_>) -> Parsed<&'text str> {
        let start = self.rest;
        while !self.rest.is_empty() {
            let body = &start[..start.len() - self.rest.len()];
            let line = self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            self.eat("\n");
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == document.delimiter {
                return Ok(body);
            }
            // Shells disagree about where the body ends if a line is like `EOF)`, or is continued.
            if line.starts_with(document.delimiter) && line.contains(')')
                || document.expands && line.ends_with('\\')
                || may_move_the_end(line, self.rest, document.delimiter)
            {
                return Err(Stop::Opaque("a here-document whose end is unclear"));
            }
        }
        Err(Stop::Opaque("a here-document that is not closed"))
    }
}

/// Inside a substitution, bash 4 continues the lines of even a quoted here-document. That can put a delimiter
/// together, or join the real one to the line before it.
fn may_move_the_end(line: &str, following: &str, delimiter: &str) -> bool {
    line.strip_suffix('\\').is_some_and(|start| {
        delimiter.starts_with(start)
            || start.starts_with(delimiter)
            || following.trim_start_matches('\t').starts_with(delimiter)
    })
}

fn is_descriptor(target: &str) -> bool {
    target == "-" || target.parse::<u8>().is_ok() && !target.starts_with('+')
}

fn is_network(target: &Word) -> bool {
    ["/dev/tcp/", "/dev/udp/"].iter().any(|device| target.start().starts_with(device))
}
