//! Parses lists of commands, and compound commands.
//!
//! It does not check that each `if` has its `fi`. Text that breaks the grammar makes the shell run
//! fewer of the commands that are found here, never others.

use super::analysis::{Analysis, MAX_BYTES, Parsed, Stop};
use super::known::Separator;
use super::parser::{ListEnd, Parser};
use super::syntax::{PLAIN_KEYWORDS, name_length};
use super::word::Word;

/// An operator comes before any that is a prefix of it.
const OPERATORS: [(&str, Separator); 6] = [
    ("&&", Separator::And),
    ("||", Separator::Or),
    ("|&", Separator::Pipe),
    ("|", Separator::Pipe),
    (";", Separator::Sequence),
    ("&", Separator::Background),
];

impl Parser<'_, '_> {
    /// Reads commands up to and including `end`.
    pub(super) fn list(&mut self, end: ListEnd) -> Parsed {
        let in_parentheses = end == ListEnd::ClosingParenthesis;
        let (mut open_cases, mut is_negated) = (0_usize, false);
        self.scopes.open();
        loop {
            self.skip_blanks();
            if !in_parentheses {
                self.command_start = self.rest;
            }
            if self.rest.is_empty() && !in_parentheses && self.here_documents.is_empty()
                || in_parentheses && open_cases == 0 && self.eat(")")
            {
                self.scopes.close();
                return Ok(());
            } else if self.rest.is_empty() || self.rest.starts_with(')') {
                return Err(Stop::Opaque("a parenthesis or here-document that is not closed"));
            } else if self.eat("\n") {
                self.here_document_bodies()?;
                self.scopes.end_a_line();
            } else if open_cases > 0 && (self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                self.scopes.branch();
                self.case_patterns()?;
            } else if self.eat("(") {
                self.parentheses()?;
            } else if self.keyword("for") {
                self.for_head()?;
            } else if self.keyword("case") {
                open_cases += 1;
                self.scopes.open();
                self.case_head()?;
            } else if open_cases > 0 && self.keyword("esac") {
                open_cases -= 1;
                self.scopes.close();
            } else if let Some(keyword) = PLAIN_KEYWORDS.into_iter().find(|it| self.keyword(it)) {
                is_negated |= keyword == "!";
                self.scopes.keyword(keyword);
            } else if !self.operator() {
                self.simple_command(std::mem::take(&mut is_negated))?;
            }
        }
    }

    /// Reads what follows an opening parenthesis.
    fn parentheses(&mut self) -> Parsed {
        // To bash `(( … ))` is arithmetic, and to other shells two subshells, so it is judged as both.
        if let Some(inner) = self.rest.strip_prefix('(') {
            let expression = inner.split_once("))").map(|(expression, _)| expression);
            // The second reading would take a shift for a here-document, and miss the lines after it.
            let expression = expression.filter(|it| !it.contains("<<"));
            self.arithmetic(expression.ok_or(Stop::Opaque("arithmetic"))?)?;
        }
        self.nested(|parser| parser.list(ListEnd::ClosingParenthesis))
    }

    fn operator(&mut self) -> bool {
        let found =
            (!self.rest.starts_with("&>")).then(|| OPERATORS.iter().find(|it| self.eat(it.0)));
        found.flatten().map(|&(_, separator)| self.scopes.separate(separator)).is_some()
    }

    fn for_head(&mut self) -> Parsed {
        self.scopes.open();
        self.skip_blanks();
        if self.eat("((") {
            let head = self.take_through("))")?;
            self.counting_loop(head)?;
        } else {
            let name = self.take(name_length(self.rest));
            self.skip_blanks();
            if name.is_empty() || !self.keyword("in") {
                return Err(Stop::Opaque("this form of `for`"));
            }
            self.analysis.assign(name);
            while self.next_word()?.is_some() {}
        }
        // With braces in place of `do` and `done`, the block that was opened here would never be closed.
        let body = self.rest.trim_start_matches([' ', '\t', '\n', ';']);
        if !body.starts_with("do") {
            self.scopes.give_up();
        }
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
            let is_a_marker = |byte: u8| byte.is_ascii_control() && !b"\t\n\r\x1b".contains(&byte);
            let (depth, mut parser) = (analysis.depth, Parser::new(text, analysis));
            let parsed = parser.list(ListEnd::EndOfText);
            if matches!(parsed, Err(Stop::Opaque(_))) {
                parser.guess_at_the_rest(depth);
            }
            parsed?;
            if text.bytes().any(is_a_marker) {
                Err(Stop::Opaque("a control character"))
            } else {
                Ok(())
            }
        });
    }
}
