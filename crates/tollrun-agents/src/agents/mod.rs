//! The agents, with one module each that says what its settings must have.
//!
//! All four get tollrun as an MCP server, and have their own shell turned off apart from that. So if tollrun is
//! missing or broken, they have no shell at all. A hook or a wrapper would be simpler for the model, but most
//! agents run the command anyway when one of those fails.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod wanted;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::SetupError;
pub(crate) use wanted::{SettingsFile, Wanted};

/// A coding agent that can be set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Agent {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// opencode.
    Opencode,
}

impl Agent {
    /// Every agent.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode].into_iter()
    }

    /// The name of its program, which is also its name on tollrun's command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// What it can still do with the user's own rights once it is set up, in phrases for a person.
    pub fn outside_the_sandbox(self) -> Vec<String> {
        let texts = match self {
            Self::Claude => claude::OUTSIDE,
            Self::Codex => codex::OUTSIDE,
            Self::Gemini => gemini::OUTSIDE,
            Self::Opencode => opencode::OUTSIDE,
        };
        texts.iter().map(ToString::to_string).collect()
    }

    /// What else changes for its user, in sentences.
    pub fn side_effects(self) -> Vec<String> {
        let texts = match self {
            Self::Claude => claude::SIDE_EFFECTS,
            Self::Codex => codex::SIDE_EFFECTS,
            Self::Gemini => gemini::SIDE_EFFECTS,
            Self::Opencode => opencode::SIDE_EFFECTS,
        };
        texts.iter().map(ToString::to_string).collect()
    }

    /// The variable that moves its settings.
    pub(crate) fn moved_by(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
            Self::Gemini => "GEMINI_CLI_HOME",
            Self::Opencode => "XDG_CONFIG_HOME",
        }
    }

    /// In its settings, each of these starts a reference to a variable or a file, and nothing escapes that.
    pub(crate) fn expands(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["${"],
            Self::Codex => &[],
            Self::Gemini => &["$"],
            Self::Opencode => &["{env:", "{file:"],
        }
    }

    /// `moved` is the value of [`moved_by`](Self::moved_by).
    pub(crate) fn files(self, home: &Path, moved: Option<PathBuf>) -> Vec<SettingsFile> {
        match self {
            Self::Claude => claude::files(home, moved.as_deref()),
            Self::Codex => codex::files(&moved.unwrap_or_else(|| home.join(".codex"))),
            Self::Gemini => gemini::files(&moved.as_deref().unwrap_or(home).join(".gemini")),
            Self::Opencode => {
                opencode::files(&moved.unwrap_or_else(|| home.join(".config")).join("opencode"))
            }
        }
    }
}

impl FromStr for Agent {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        Self::all().find(|agent| agent.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            SetupError::Refused(format!(
                "{text:?} is not one of claude, codex, gemini and opencode"
            ))
        })
    }
}

/// The product's name, such as "Claude Code".
impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Opencode => "opencode",
        })
    }
}
