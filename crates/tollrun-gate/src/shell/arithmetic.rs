//! Arithmetic, and the `[[ … ]]` that may hold some.
//!
//! bash evaluates a variable's value as an expression in turn, and a subscript in that can run a command.
//! So only variables that are known to hold numbers are accepted.

use super::analysis::{Parsed, Stop};
use super::known::Value;
use super::parser::Parser;
use super::syntax::name_length;
use super::word::Word;

const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const ON_VARIABLES: Stop = Stop::Opaque("arithmetic on variables");

impl Parser<'_, '_> {
    /// Accepts an expression that can only compute a number.
    pub(super) fn arithmetic(&mut self, expression: &str) -> Parsed {
        let (mut rest, mut depth) = (expression, 0_usize);
        while let Some(character) = rest.chars().next() {
            let after_dollar = rest.strip_prefix('$').unwrap_or(rest);
            let (name, after) = after_dollar.split_at(name_length(after_dollar));
            rest = match character {
                // With `a$b`, the two would make up another variable's name.
                _ if !name.is_empty() && !after.starts_with('$') => {
                    self.value_of(name).is_a_number().then_some(()).ok_or(ON_VARIABLES)?;
                    // The expression may assign to it.
                    self.analysis.assignments.add(name, &Value::Number);
                    after
                }
                '$' if after_dollar.starts_with(['?', '#']) => &after_dollar[1..],
                '(' | ')' => {
                    let change = if character == '(' { 1 } else { -1 };
                    depth = depth.checked_add_signed(change).ok_or(ON_VARIABLES)?;
                    &rest[1..]
                }
                _ if "0123456789+-*/%<>=!&|^?:, ".contains(character) => &rest[1..],
                _ => return Err(ON_VARIABLES),
            };
        }
        if depth == 0 { Ok(()) } else { Err(ON_VARIABLES) }
    }

    /// Accepts the inside of `for ((i = 0; i < n; i++))`, whose first part may define a variable.
    pub(super) fn counting_loop(&mut self, head: &str) -> Parsed {
        let head = head.trim_start();
        let (name, after) = head.split_at(name_length(head));
        let (start, others) = after
            .trim_start()
            .strip_prefix('=')
            .and_then(|it| it.split_once(';'))
            .ok_or(ON_VARIABLES)?;
        if name.is_empty() || start.starts_with('=') {
            return Err(ON_VARIABLES);
        }
        self.arithmetic(start)?;
        self.analysis.assign_value(name, &Value::Number);
        self.scopes.define_a_counter(name);
        others.split(';').try_for_each(|part| self.arithmetic(part))
    }

    /// Reads the `&&` or `||` that goes on within `[[ … ]]`, if one comes next.
    ///
    /// To a shell that lacks `[[`, that is a missing program, and the operator starts another command. So
    /// this takes an operator only where that command cannot run, or is missing too. `may_succeed` says
    /// whether the `[[` could seem to have succeeded, as it does after `!`.
    pub(super) fn operator_in_a_test(&mut self, may_succeed: bool) -> bool {
        let Some(operand) = self.rest.strip_prefix("&&").or(self.rest.strip_prefix("||")) else {
            return false;
        };
        let is_an_option = matches!(operand.trim_start_matches(' ').as_bytes(), [b'-', letter, b' ', ..] if letter.is_ascii_alphabetic());
        let is_safe = is_an_option || self.rest.starts_with("&&") && !may_succeed;
        if is_safe {
            self.take(2);
        }
        is_safe
    }

    /// Checks the operands of the numeric comparisons in `[[ … ]]`, and makes those comparisons plain.
    /// `written` has the text of each word.
    pub(super) fn comparisons(&mut self, words: &mut [Word], written: &[&str]) -> Parsed {
        for (index, word) in words.iter_mut().enumerate().skip(1) {
            if word.fixed().is_some_and(|text| COMPARISONS.contains(&text)) {
                for operand in [written.get(index - 1), written.get(index + 1)] {
                    self.arithmetic(operand.ok_or(ON_VARIABLES)?.trim_matches('"'))?;
                }
                *word = Word::Fixed("=".to_owned());
            }
        }
        Ok(())
    }
}
