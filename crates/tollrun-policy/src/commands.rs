//! Command rules, and the decisions that they lead to.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::PolicyError;

/// What happens to a command. The variants are ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// It runs.
    #[default]
    Allow,
    /// It runs if someone approves.
    Ask,
    /// It does not run.
    Deny,
}

/// The first words of a command, such as `git push`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommandRule {
    words: Vec<String>,
}

impl CommandRule {
    /// The program, and then any arguments.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str)
    }
}

/// Patterns and quotes are refused. Words are compared literally, so such a rule would never match.
impl FromStr for CommandRule {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        if text.trim().is_empty()
            || text.trim().contains(char::is_control)
            || text.split_whitespace().next().is_some_and(|program| program.contains('='))
            || text.contains(['*', '?', '\'', '"', '`', '$', '|', '&', ';', '<', '>', '(', ')'])
        {
            return Err(PolicyError::new(format!(
                "{text:?} is not a command rule; write a command's first words, such as \"git \
                 push\", without patterns, quotes, variables or operators"
            )));
        }
        Ok(Self { words: text.split_whitespace().map(str::to_owned).collect() })
    }
}

impl fmt::Display for CommandRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.words.join(" "))
    }
}

impl Serialize for CommandRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Decision {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let mut all = [Self::Allow, Self::Ask, Self::Deny].into_iter();
        (all.find(|decision| decision.to_string().eq_ignore_ascii_case(text.trim()))).ok_or_else(
            || PolicyError::new(format!("{text:?} is not a decision; choose allow, ask or deny")),
        )
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        })
    }
}
