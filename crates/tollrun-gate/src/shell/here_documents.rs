//! Here-documents.
//!
//! Inside a substitution, versions of bash disagree about where a body ends and what follows it. So
//! only the everyday form is accepted there: one here-document in a plain pipeline, whose body ends
//! the substitution.

use super::analysis::{Parsed, Stop};
use super::parser::{HereDocument, Parser, Quoting};
use super::word::WordBuilder;

const IN_A_SUBSTITUTION: Stop = Stop::Opaque("this form of here-document in a substitution");

impl Parser<'_, '_> {
    /// Reads the delimiter that follows `<<` or `<<-`.
    pub(super) fn here_document(&mut self, operator: &str) -> Parsed {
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
        if self.open_substitutions > 0 && (self.after_a_body.is_some() || !ends_plainly(self.rest))
        {
            return Err(IN_A_SUBSTITUTION);
        }
        self.here_documents.push(HereDocument { delimiter, strips_tabs, expands });
        Ok(())
    }

    /// Reads the bodies of the here-documents that were opened on the line that has just ended.
    pub(super) fn here_document_bodies(&mut self) -> Parsed {
        for document in std::mem::take(&mut self.here_documents) {
            let body = self.body(&document)?;
            self.after_a_body = (self.open_substitutions > 0).then_some(self.rest);
            if document.expands {
                Parser::new(&body, self.analysis)
                    .quoted(&mut WordBuilder::default(), Quoting::HereDocument)?;
            }
        }
        Ok(())
    }

    /// Call it just after the `)` of a substitution.
    pub(super) fn check_nothing_follows_a_body(&self) -> Parsed {
        let between = self.after_a_body.map(|after| &after[..after.len() - self.rest.len()]);
        match between.map(|it| it.trim_start_matches([' ', '\t', '\n'])) {
            None | Some(")") => Ok(()),
            Some(_) => Err(IN_A_SUBSTITUTION),
        }
    }

    /// Gives the body as a shell expands it, which is without the tabs that `<<-` strips.
    fn body(&mut self, document: &HereDocument<'_>) -> Parsed<String> {
        let (delimiter, mut body, mut is_continued) = (document.delimiter, String::new(), false);
        let is_in_a_substitution = self.open_substitutions > 0;
        while !self.rest.is_empty() {
            let line = self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            self.eat("\n");
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == delimiter && !(is_continued && is_in_a_substitution) {
                return Ok(body);
            }
            let continued = line.strip_suffix('\\');
            // Shells disagree about where the body ends if a line is like `EOF)`, or is continued.
            let is_unclear = line.starts_with(delimiter) && line.contains(')')
                || document.expands && continued.is_some();
            // bash 4 takes any line that starts with the delimiter, and continues even quoted lines.
            let may_end_it_in_a_substitution = line.starts_with(delimiter)
                || continued.is_some_and(|start| delimiter.starts_with(start));
            if is_unclear || is_in_a_substitution && may_end_it_in_a_substitution {
                return Err(Stop::Opaque("a here-document whose end is unclear"));
            }
            body.extend([line, "\n"]);
            is_continued = continued.is_some();
        }
        Err(Stop::Opaque("a here-document that is not closed"))
    }
}

/// Whether the first line has only unquoted words, pipes, and redirections of output.
fn ends_plainly(text: &str) -> bool {
    let line = text.split('\n').next().unwrap_or(text).replace(">&", ">");
    let is_plain = |it: char| it.is_ascii_alphanumeric() || " \t-_./:,=>|".contains(it);
    line.chars().all(is_plain) && !line.contains("||")
}
