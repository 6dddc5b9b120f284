//! Parses a simple command: its assignments, its words and its redirections.

use super::analysis::{Parsed, Stop};
use super::known::{Separator, Value};
use super::parser::Parser;
use super::syntax::name_length;
use super::word::Word;

/// A command as far as it has been read.
#[derive(Default)]
struct Simple<'text> {
    assigned: Vec<(&'text str, Value)>,
    words: Vec<Word>,
    /// The text that each of those came from.
    written: Vec<&'text str>,
    has_redirections: bool,
    /// Whether one of the words was written as `]]`.
    has_closing_brackets: bool,
}

impl<'text> Parser<'text, '_> {
    /// `is_negated` says that a `!` came just before.
    pub(super) fn simple_command(&mut self, is_negated: bool) -> Parsed {
        let (start, mut end, after) = (self.rest, self.rest, self.scopes.last_separator);
        let mut command = Simple::default();
        // A shell that lacks `&>` reads the `&` as the end of the command. A later word would then
        // start another command, so such text means different things to different shells.
        let mut may_have_ended = false;
        // After `a ||`, such a shell goes on past a `&&` if `a` has succeeded.
        let may_succeed = is_negated || matches!(after, Some(Separator::Or | Separator::Pipe));
        loop {
            self.skip_blanks();
            may_have_ended |= self.rest.starts_with("&>");
            if self.redirection()? {
                command.has_redirections = true;
                continue;
            }
            if self.rest.starts_with('(') {
                return Err(Stop::Opaque("a function, an array or a stray parenthesis"));
            }
            if command.is_an_open_test() && self.operator_in_a_test(may_succeed) {
                continue;
            }
            if !self.is_at_a_word() {
                break;
            }
            if may_have_ended {
                return Err(Stop::Opaque("a word after &>"));
            }
            self.read_into(&mut command)?;
            end = self.rest;
        }
        self.scopes.last_separator = None;
        self.add(command, &start[..start.len() - end.len()], after)
    }

    /// Reads the next word or assignment.
    fn read_into(&mut self, command: &mut Simple<'text>) -> Parsed {
        let before = self.rest;
        let (name, after_name) = before.split_at(name_length(before));
        let word = self.word()?;
        let written = &before[..before.len() - self.rest.len()];
        let is_an_assignment =
            !name.is_empty() && (after_name.starts_with('=') || after_name.starts_with("+="));
        let words = match written.strip_prefix('$').map(|it| it.trim_matches(['{', '}'])) {
            _ if is_an_assignment && command.words.is_empty() => {
                command.assigned.push((name, value_in(&written[name.len()..], &word)));
                return Ok(());
            }
            // The shell does not split what `export` assigns, provided that it sees that very word.
            _ if after_name.starts_with('=')
                && !name.is_empty()
                && command.is_a_plain("export")
                && word == Word::Any
                && !has_braces(written) =>
            {
                vec![Word::Partial {
                    start: format!("{name}="),
                    end: String::new(),
                    several: false,
                }]
            }
            Some(variable)
                if [format!("${variable}"), format!("${{{variable}}}")]
                    .contains(&written.to_owned()) =>
            {
                match self.value_of(variable) {
                    Value::Text(text) => {
                        text.split_whitespace().map(|it| Word::Fixed(it.to_owned())).collect()
                    }
                    _ => vec![word],
                }
            }
            _ => vec![word],
        };
        command.has_closing_brackets |= written == "]]";
        command.written.extend(words.iter().map(|_| written));
        command.words.extend(words);
        Ok(())
    }

    /// `after` is what came before the command.
    fn add(&mut self, mut command: Simple<'_>, text: &str, after: Option<Separator>) -> Parsed {
        let is_piped = self.rest.starts_with('|') && !self.rest.starts_with("||");
        for (name, value) in &command.assigned {
            if !command.words.is_empty() {
                self.analysis.export(name);
                continue;
            }
            self.analysis.assign_value(name, value);
            if !is_piped && !command.has_redirections {
                self.scopes.define(name, value.clone(), after);
            }
        }
        if command.words.first().and_then(Word::fixed) == Some("[[") {
            // An operator inside it was taken for the end of the command. After `=~`, a `]]` is part of a pattern.
            if !command.written.ends_with(&["]]"]) || command.written.ends_with(&["=~", "]]"]) {
                return Err(Stop::Opaque("this form of [["));
            }
            self.comparisons(&mut command.words, &command.written)?;
        }
        if !command.words.is_empty() {
            self.analysis.command(&command.words, text);
        }
        Ok(())
    }
}

impl Simple<'_> {
    /// Whether it starts with this word, without quotes and with nothing before it.
    fn is_a_plain(&self, first: &str) -> bool {
        self.written.first() == Some(&first) && self.assigned.is_empty() && !self.has_redirections
    }

    fn is_an_open_test(&self) -> bool {
        self.is_a_plain("[[") && !self.has_closing_brackets
    }
}

/// Whether brace expansion may make several words of it, which are then split after all.
fn has_braces(written: &str) -> bool {
    written.replace("\\$", "").replace("$$", "").replace("${", "").contains('{')
}

/// `written` is the assignment from its `=` on, and `word` is the whole of it.
fn value_in(written: &str, word: &Word) -> Value {
    let Some(written) = written.strip_prefix('=') else { return Value::Unknown };
    // The expression was checked when the word was read.
    let expression = written.strip_prefix("$((").and_then(|it| it.split_once("))"));
    match word.fixed().and_then(|text| text.split_once('=')) {
        Some((_, text)) => Value::of_text(text),
        None if expression.is_some_and(|(_, after)| after.is_empty()) => Value::Number,
        None => Value::Unknown,
    }
}
