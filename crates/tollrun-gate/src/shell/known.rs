//! Follows the variables whose values the text itself gives, as in `P=python3; $P -V`.
//!
//! A use of a variable is trusted on two conditions. An assignment to it has certainly been run before,
//! which [`Scopes`] decides. And no assignment anywhere in the request gives it another kind of value,
//! which [`Assignments`] can tell only at the end. So the analysis hopes for the best, and is repeated
//! with what it has learnt if it was wrong.

use std::collections::BTreeMap;
use std::mem;

/// A shell sets these by itself, or keeps them from being set.
const SPECIAL_PREFIXES: [&str; 6] = ["_", "BASH", "COMP", "HIST", "ZSH", "READLINE"];
const SPECIAL: &str = "COLUMNS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS IFS LINENO LINES \
    MAPFILE OLDPWD OPTARG OPTIND PIPESTATUS PPID PWD RANDOM REPLY SECONDS SHELLOPTS SHLVL SRANDOM UID";
/// No more are followed at once, so that looking one up stays quick.
const MAX_DEFINITIONS: usize = 64;
/// Each use copies the value, so a long one could make a short text take much memory.
const LONGEST_VALUE: usize = 128;

/// What is known of a variable's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// It is this text, which has no pattern in it.
    Text(String),
    /// It is some whole number.
    Number,
    Unknown,
}

impl Value {
    pub(super) fn of_text(text: &str) -> Self {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || " _-./:=,+@%".contains(it);
        // zsh does not split at spaces, and would take the whole for a path.
        let is_ambiguous = text.contains(' ') && text.contains('/');
        if text.trim().is_empty()
            || text.len() > LONGEST_VALUE
            || is_ambiguous
            || !text.chars().all(is_plain)
        {
            return Self::Unknown;
        }
        Self::Text(text.to_owned())
    }

    pub(super) fn is_a_number(&self) -> bool {
        match self {
            Self::Text(text) => text.parse::<i64>().is_ok(),
            Self::Number => true,
            Self::Unknown => false,
        }
    }

    /// What is known of a variable that may have either value.
    fn or(&self, other: &Self) -> Self {
        match () {
            () if self == other => self.clone(),
            () if self.is_a_number() && other.is_a_number() => Self::Number,
            () => Self::Unknown,
        }
    }
}

/// All that a request assigns, and what its analysis has relied on.
#[derive(Default)]
pub(super) struct Assignments {
    /// What the previous round has found.
    earlier: BTreeMap<String, Value>,
    trusts_nothing: bool,
    found: BTreeMap<String, Value>,
    relied_on: Vec<(String, Value)>,
}

impl Assignments {
    pub(super) fn trusting_nothing() -> Self {
        Self { trusts_nothing: true, ..Self::default() }
    }

    pub(super) fn add(&mut self, name: &str, value: &Value) {
        let so_far = self.found.entry(name.to_owned()).or_insert_with(|| value.clone());
        *so_far = so_far.or(value);
    }

    /// What a variable is taken to hold after it was given `value`.
    pub(super) fn rely_on(&mut self, name: &str, value: &Value) -> Value {
        let value = self.earlier.get(name).map_or(value.clone(), |earlier| earlier.or(value));
        if self.trusts_nothing || value == Value::Unknown {
            return Value::Unknown;
        }
        self.relied_on.push((name.to_owned(), value.clone()));
        value
    }

    /// Gives the start of the next round, unless this one has relied only on what is true. `is_complete`
    /// says that nothing was run that could assign unseen.
    pub(super) fn next_round(self, is_complete: bool) -> Option<Self> {
        if self.relied_on.is_empty() {
            return None;
        }
        // With another separator, any value could be split into other words.
        if !is_complete || self.found.contains_key("IFS") {
            return Some(Self::trusting_nothing());
        }
        let holds = |(name, value): &(String, Value)| {
            self.found.get(name).is_some_and(|it| it.or(value) == *value)
        };
        (!self.relied_on.iter().all(holds)).then(|| Self { earlier: self.found, ..Self::default() })
    }
}

/// What comes between two commands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Separator {
    /// `;` or a line feed. The start of a block counts as one.
    #[default]
    Sequence,
    Background,
    And,
    Or,
    Pipe,
}

/// The assignments that have certainly been run at the parser's place in the text.
#[derive(Default)]
pub(super) struct Scopes {
    definitions: Vec<Definition>,
    /// How many blocks, such as `if` or `( … )`, are open.
    level: usize,
    has_given_up: bool,
    /// Whether nothing has come yet on this line of the innermost block.
    is_at_a_line_start: bool,
    /// What came after the last command, or `None` if that has only just ended.
    pub(super) last_separator: Option<Separator>,
}

struct Definition {
    name: String,
    value: Value,
    level: usize,
    state: State,
    /// After some errors, as in `$((1/0))`, bash skips the rest of the line and goes on with the next.
    /// So only a plain assignment that starts its line holds on later ones.
    outlasts_its_line: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It follows `&&`, so it holds only for as long as that chain goes on.
    Conditional,
    /// It starts a chain, which may yet be sent to the background, and so to another process.
    Pending,
    Certain,
}

impl Scopes {
    /// `after` is what came before the assignment.
    pub(super) fn define(&mut self, name: &str, value: Value, after: Option<Separator>) {
        let outlasts_its_line = mem::take(&mut self.is_at_a_line_start) && value != Value::Number;
        let state = match after {
            Some(Separator::Sequence | Separator::Background) => State::Pending,
            Some(Separator::And) => State::Conditional,
            Some(Separator::Or | Separator::Pipe) | None => return,
        };
        let is_special = SPECIAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || SPECIAL.split_whitespace().any(|special| special == name);
        if !is_special && self.definitions.len() < MAX_DEFINITIONS {
            self.definitions.push(Definition {
                name: name.to_owned(),
                value,
                level: self.level,
                state,
                outlasts_its_line,
            });
        }
    }

    /// The variable of a `for ((…))`. If its head fails, the whole loop is skipped.
    pub(super) fn define_a_counter(&mut self, name: &str) {
        self.define(name, Value::Number, Some(Separator::Sequence));
        let counter =
            self.definitions.last_mut().filter(|it| it.name == name && it.level == self.level);
        if let Some(counter) = counter {
            counter.outlasts_its_line = true;
        }
    }

    pub(super) fn value_of(&self, name: &str) -> Option<&Value> {
        self.definitions
            .iter()
            .rfind(|it| it.name == name && !self.has_given_up)
            .map(|it| &it.value)
    }

    /// From here on no value is known, because the blocks cannot be told apart.
    pub(super) fn give_up(&mut self) {
        self.has_given_up = true;
    }

    pub(super) fn separate(&mut self, separator: Separator) {
        let level = self.level;
        self.definitions.retain_mut(|definition| match (separator, definition.state) {
            _ if definition.level < level => true,
            (Separator::Sequence | Separator::Or, State::Conditional)
            | (Separator::Background, State::Conditional | State::Pending) => false,
            (Separator::Sequence, _) => {
                definition.state = State::Certain;
                true
            }
            _ => true,
        });
        (self.last_separator, self.is_at_a_line_start) = (Some(separator), false);
    }

    /// A line feed after an operator only continues the chain.
    pub(super) fn end_a_line(&mut self) {
        if self.last_separator.is_none() {
            self.separate(Separator::Sequence);
        }
        if matches!(self.last_separator, Some(Separator::Sequence | Separator::Background)) {
            self.definitions.retain(|it| it.level < self.level || it.outlasts_its_line);
            self.is_at_a_line_start = true;
        }
    }

    pub(super) fn open(&mut self) {
        self.level += 1;
        self.is_at_a_line_start = true;
        self.last_separator = Some(Separator::Sequence);
    }

    /// Starts a branch that runs in place of the one before it.
    pub(super) fn branch(&mut self) {
        self.close();
        self.open();
    }

    pub(super) fn close(&mut self) {
        self.definitions.retain(|definition| definition.level < self.level);
        self.level = self.level.saturating_sub(1);
        (self.last_separator, self.is_at_a_line_start) = (None, false);
    }

    /// Follows one of the keywords that open, divide or close a block.
    pub(super) fn keyword(&mut self, keyword: &str) {
        match keyword {
            "if" | "while" | "until" | "{" => self.open(),
            "elif" | "else" => self.branch(),
            "fi" | "done" | "}" => self.close(),
            "then" | "do" => self.separate(Separator::Sequence),
            _ => {}
        }
    }
}
