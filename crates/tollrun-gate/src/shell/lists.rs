//! Parses lists of commands, compound commands and simple commands.
//!
//! It does not check that each `if` has its `fi`. Text that breaks the grammar makes the shell run
//! fewer of the commands that are found here, never others.

use super::analysis::{Analysis, MAX_BYTES, Parsed, Stop};
use super::parser::{ListEnd, Parser};
use super::syntax::{PLAIN_KEYWORDS, name_length};
use super::word::Word;

impl Parser<'_, '_> {
    /// Reads commands up to and including `end`.
    pub(super) fn list(&mut self, end: ListEnd) -> Parsed {
        let in_parentheses = end == ListEnd::ClosingParenthesis;
        let mut open_cases = 0_usize;
        loop {
            self.skip_blanks();
            if self.rest.is_empty() && !in_parentheses && self.here_documents.is_empty()
                || in_parentheses && open_cases == 0 && self.eat(")")
            {
                return Ok(());
            } else if self.rest.is_empty() || self.rest.starts_with(')') {
                return Err(Stop::Opaque("a parenthesis or here-document that is not closed"));
            } else if self.eat("\n") {
                self.here_document_bodies()?;
            } else if open_cases > 0 && (self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                self.case_patterns()?;
            } else if self.rest.starts_with("((") {
                return Err(Stop::Opaque("arithmetic"));
            } else if self.eat("(") {
                self.nested(|parser| parser.list(ListEnd::ClosingParenthesis))?;
            } else if self.keyword("for") {
                self.for_head()?;
            } else if self.keyword("case") {
                open_cases += 1;
                self.case_head()?;
            } else if open_cases > 0 && self.keyword("esac") {
                open_cases -= 1;
            } else if !self.operator() && !PLAIN_KEYWORDS.iter().any(|it| self.keyword(it)) {
                self.simple_command()?;
            }
        }
    }

    fn operator(&mut self) -> bool {
        !self.rest.starts_with("&>") && ["&&", "|&", ";", "&", "|"].iter().any(|it| self.eat(it))
    }

    fn simple_command(&mut self) -> Parsed {
        let (start, mut end, mut last_word) = (self.rest, self.rest, "");
        let (mut words, mut assigned) = (Vec::new(), Vec::new());
        // A shell that lacks `&>` reads the `&` as the end of the command. A later word would then
        // start another command, so such text means different things to different shells.
        let mut may_have_ended = false;
        loop {
            self.skip_blanks();
            may_have_ended |= self.rest.starts_with("&>");
            if self.redirection()? {
                continue;
            }
            if self.rest.starts_with('(') {
                return Err(Stop::Opaque("a function, an array or a stray parenthesis"));
            }
            if !self.is_at_a_word() {
                break;
            }
            if may_have_ended {
                return Err(Stop::Opaque("a word after &>"));
            }
            let (name, after) = self.rest.split_at(name_length(self.rest));
            let (before, word) = (self.rest, self.word()?);
            last_word = &before[..before.len() - self.rest.len()];
            if words.is_empty()
                && !name.is_empty()
                && (after.starts_with('=') || after.starts_with("+="))
            {
                assigned.push(name);
            } else {
                words.push(word);
            }
            end = self.rest;
        }
        for name in assigned {
            if words.is_empty() { self.analysis.assign(name) } else { self.analysis.export(name) }
        }
        let text = &start[..start.len() - end.len()];
        // `&&` or `||` inside `[[ … ]]` was taken for the end of the command, so its `]]` is
        // missing.
        if words.first().and_then(Word::fixed) == Some("[[") && last_word != "]]" {
            return Err(Stop::Opaque("this form of [["));
        }
        if !words.is_empty() {
            self.analysis.command(&words, text);
        }
        Ok(())
    }

    fn for_head(&mut self) -> Parsed {
        self.skip_blanks();
        let name = self.take(name_length(self.rest));
        self.skip_blanks();
        if name.is_empty() || !self.keyword("in") {
            return Err(Stop::Opaque("this form of `for`"));
        }
        self.analysis.assign(name);
        while self.next_word()?.is_some() {}
        Ok(())
    }

    fn case_head(&mut self) -> Parsed {
        let subject = self.next_word()?;
        self.skip_blanks();
        if subject.is_none() || !self.keyword("in") {
            return Err(Stop::Opaque("this form of `case`"));
        }
        self.case_patterns()
    }

    /// Reads through the `)` of the next branch, or up to `esac`.
    fn case_patterns(&mut self) -> Parsed {
        self.skip_blanks();
        while self.eat("\n") {
            self.here_document_bodies()?;
            self.skip_blanks();
        }
        if self.is_at_keyword("esac") {
            return Ok(());
        }
        while self.next_word()?.is_some() {
            self.skip_blanks();
            if self.eat(")") {
                return Ok(());
            } else if !self.eat("|") {
                break;
            }
        }
        Err(Stop::Opaque("this form of `case`"))
    }

    pub(super) fn next_word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        self.is_at_a_word().then(|| self.word()).transpose()
    }
}

impl Analysis {
    /// Adds the parts of shell text.
    pub(super) fn script(&mut self, text: &str) {
        self.attempt(text, |analysis| {
            if text.len() > MAX_BYTES {
                return Err(Stop::OverLimit);
            }
            // bash uses some control characters as internal markers, so they could change the
            // meaning.
            if text.bytes().any(|byte| byte.is_ascii_control() && !b"\t\n\r\x1b".contains(&byte)) {
                return Err(Stop::Opaque("a control character"));
            }
            Parser::new(text, analysis).list(ListEnd::EndOfText)
        });
    }
}
