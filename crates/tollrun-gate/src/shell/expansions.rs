//! Parses one word: its quoting, patterns and substitutions.

use super::analysis::{Parsed, Stop};
use super::known::Value;
use super::parser::{ListEnd, Parser, Quoting};
use super::syntax::{LINE_CONTINUATION, ends_a_word, name_length};
use super::word::{Word, WordBuilder};

/// What may follow the name in `${name…}` without evaluating anything.
const SAFE_OPERATORS: [&str; 11] = [":-", ":+", ":?", "-", "+", "?", "#", "%", "/", "^", ","];

impl Parser<'_, '_> {
    pub(super) fn word(&mut self) -> Parsed<Word> {
        let (mut word, mut open_braces) = (WordBuilder::default(), 0_usize);
        let is_alone = |it: &&str| {
            self.rest.strip_prefix(*it).is_some_and(|rest| {
                rest.chars().next().is_none_or(|it| ends_a_word(it) && !"<>".contains(it))
            })
        };
        if let Some(last_pid) = ["$!", "\"$!\""].into_iter().find(is_alone) {
            // `$!` is a pid, or no word at all if nothing has run in the background yet.
            self.eat(last_pid);
            word.number();
            word.pattern();
        } else if self.eat("~") {
            // The home directory is unknown, except that it is an absolute path.
            word.text("/");
            word.unknown();
        }
        while self.is_at_a_word() {
            let special = |it: char| ends_a_word(it) || "\\'\"`$*?[]{}".contains(it);
            let plain = self.take(self.rest.find(special).unwrap_or(self.rest.len()));
            word.text(plain);
            if open_braces > 0 && (plain.contains(',') || plain.contains("..")) {
                // A range such as `{Z..a}` includes the backtick and the backslash, which bash may
                // then interpret.
                if plain.contains("..")
                    && self.rest.starts_with('}')
                    && plain.contains(|it: char| it.is_ascii_alphabetic())
                    && !plain.contains('/')
                {
                    return Err(Stop::Opaque("a range of characters"));
                }
                word.anything();
            }
            if self.is_at_process_substitution() {
                self.take(2);
                // bash finds the end of `<((…)…)` by counting parentheses, even those in a comment.
                if self.rest.starts_with('(') {
                    return Err(Stop::Opaque("a process substitution that starts with `((`"));
                }
                self.substitution()?;
                word.text("/dev/fd/");
                word.unknown();
            } else if self.is_at_a_word() {
                self.special_piece(&mut word, &mut open_braces)?;
            }
        }
        if self.rest.starts_with(['<', '>']) && open_braces > 0 {
            return Err(Stop::Opaque("a descriptor in a variable"));
        }
        Ok(word.finish())
    }

    /// Reads the piece of a word that starts with a special character.
    fn special_piece(&mut self, word: &mut WordBuilder, braces: &mut usize) -> Parsed {
        match self.take(1) {
            "\\" => match self.rest.chars().next() {
                Some('\n') | None => return Err(Stop::Opaque("a line that goes on inside a word")),
                Some(escaped) => word.text(self.take(escaped.len_utf8())),
            },
            "'" => word.text(self.take_through("'")?),
            "\"" => self.quoted(word, Quoting::DoubleQuotes)?,
            "`" => {
                self.backticks(Quoting::Unquoted)?;
                word.anything();
            }
            "$" => self.dollar(word, Quoting::Unquoted)?,
            "*" | "?" => word.pattern(),
            "[" if self.rest.starts_with(|it| !ends_a_word(it) && it != '[') => word.pattern(),
            "]" if word.is_pattern() => word.pattern(),
            literal => {
                *braces += usize::from(literal == "{");
                word.text(literal);
            }
        }
        Ok(())
    }

    /// Reads through the closing double quote, or to the end of a here-document's body.
    pub(super) fn quoted(&mut self, word: &mut WordBuilder, quoting: Quoting) -> Parsed {
        let in_quotes = quoting == Quoting::DoubleQuotes;
        while let Some(special) = self.rest.find(['"', '\\', '`', '$']) {
            word.text(self.take(special));
            match self.take(1) {
                "\"" if in_quotes => return Ok(()),
                "\\" if self.eat("\n") => {}
                "\\" if self.rest.starts_with(['"', '\\', '`', '$']) => word.text(self.take(1)),
                "`" => {
                    self.backticks(quoting)?;
                    word.unknown();
                }
                "$" => self.dollar(word, quoting)?,
                literal => word.text(literal),
            }
        }
        if in_quotes { Err(Stop::Opaque("a quote that is not closed")) } else { Ok(()) }
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, word: &mut WordBuilder, quoting: Quoting) -> Parsed {
        let is_quoted = quoting != Quoting::Unquoted;
        let mut splits = !is_quoted;
        if self.eat("((") {
            let expression = self.take_through("))")?;
            self.arithmetic(expression)?;
            splits = false;
        } else if self.eat("(") {
            self.substitution()?;
        } else if self.eat("{") {
            let inside = self.take_through("}")?;
            check_parameter(inside)?;
            if self.known_value(inside, word, quoting) {
                return Ok(());
            }
            splits |= inside.contains('@');
        } else if !is_quoted && self.eat("'") {
            // A shell that lacks `$'…'` would end the quote at `\'`, and read the rest differently.
            if self.take_through("'")?.ends_with('\\') {
                return Err(Stop::Opaque("an escaped quote in $'…'"));
            }
            splits = false;
        } else if self.rest.starts_with(['?', '#', '$']) {
            // Where bash looks ahead for a closing quote or parenthesis, it may take the second `$`
            // of `$$` for the start of an expansion, or of `$'…'`.
            let misread: &[&str] =
                if is_quoted { &["(", "{", "[", LINE_CONTINUATION] } else { &["'"] };
            if self.take(1) == "$" && misread.iter().any(|it| self.rest.starts_with(it)) {
                return Err(Stop::Opaque("this use of $$"));
            }
            word.number();
            return Ok(());
        } else if self.rest.starts_with(|it: char| it.is_ascii_digit() || "@*-!".contains(it)) {
            splits |= self.take(1) == "@";
        } else if name_length(self.rest) > 0 {
            let name = self.take(name_length(self.rest));
            // zsh would read a subscript or a modifier here, and the name may go on in the next line.
            let may_go_on =
                self.rest.starts_with(['[', ':']) || self.rest.starts_with(LINE_CONTINUATION);
            if !may_go_on && self.known_value(name, word, quoting) {
                return Ok(());
            }
        } else if self.rest.starts_with(['[', '\\']) && !(is_quoted && self.is_at_plain_escape())
            || !is_quoted && self.is_at_a_word()
        {
            return Err(Stop::Opaque("this use of $"));
        } else {
            word.text("$");
            return Ok(());
        }
        if splits {
            word.anything();
        } else {
            word.unknown();
        }
        Ok(())
    }

    /// Adds the variable's value if that is known and stays within the word, and says whether it did.
    fn known_value(&mut self, name: &str, word: &mut WordBuilder, quoting: Quoting) -> bool {
        match self.value_of(name) {
            Value::Text(text) if quoting != Quoting::Unquoted || !text.contains(' ') => {
                word.text(&text);
            }
            Value::Number => word.unknown(),
            Value::Text(_) | Value::Unknown => return false,
        }
        true
    }

    fn is_at_plain_escape(&self) -> bool {
        self.rest.starts_with('\\') && !self.rest.starts_with(LINE_CONTINUATION)
    }

    fn substitution(&mut self) -> Parsed {
        let unsupported = Err(Stop::Opaque("a here-document across a substitution"));
        if !self.here_documents.is_empty() {
            return unsupported;
        }
        let separator = self.scopes.last_separator;
        self.open_substitutions += 1;
        self.nested(|parser| parser.list(ListEnd::ClosingParenthesis))?;
        self.check_nothing_follows_a_body()?;
        self.open_substitutions -= 1;
        self.after_a_body.take_if(|_| self.open_substitutions == 0);
        self.scopes.last_separator = separator;
        if self.here_documents.is_empty() { Ok(()) } else { unsupported }
    }

    fn backticks(&mut self, quoting: Quoting) -> Parsed {
        let inside = self.take_through("`")?;
        if inside.contains('\\') {
            return Err(Stop::Opaque("a backslash between backticks"));
        }
        // bash's brace expansion overlooks these backticks, and so would find the wrong end of the quote.
        if quoting == Quoting::DoubleQuotes && (inside.contains('"') || inside.contains("$(")) {
            return Err(Stop::Opaque("this use of backticks in double quotes"));
        }
        self.analysis.script(inside);
        Ok(())
    }
}

/// Accepts the forms of `${…}` that cannot run a command, given the text between the braces.
fn check_parameter(inside: &str) -> Parsed {
    let inside = inside.strip_prefix('#').unwrap_or(inside);
    let digits = inside.bytes().take_while(u8::is_ascii_digit).count();
    let (name, operation) =
        inside.split_at(name_length(inside).max(digits).max(inside.starts_with('@').into()));
    let is_plain =
        !operation.contains(['`', '\\', '\'', '"', '(', '{', '\n']) && !operation.contains("$[");
    let is_index = operation.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    if !name.is_empty()
        && (operation.is_empty()
            || is_index
                .is_some_and(|index| index == "@" || index.bytes().all(|it| it.is_ascii_digit()))
            || operation.bytes().all(|it| it.is_ascii_digit() || it == b':')
            || is_plain && SAFE_OPERATORS.iter().any(|operator| operation.starts_with(operator)))
    {
        return Ok(());
    }
    Err(Stop::Opaque("this form of ${…}"))
}
