//! Fits the tools and their results to what one client does with them.

use std::str::FromStr;

use crate::Reply;

const RUN_TOOL: &str = "run_shell_command";
/// Gemini CLI has a tool of the usual name, and turning that off also hides every server's tool of that name.
const RUN_TOOL_FOR_GEMINI: &str = "run_command";

/// The program that uses the server.
///
/// For each but [`Any`](Self::Any), a result is its text alone. Given structured content too, some show their
/// model only that, which is four times as long and lacks the advice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Client {
    /// Any client. It gets text and structured content.
    #[default]
    Any,
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI. It knows `run_shell_command` as `run_command`, and no result is marked as an error.
    Gemini,
    /// opencode.
    Opencode,
}

impl Client {
    pub(super) fn takes_structured_content(self) -> bool {
        self == Self::Any
    }

    /// The name under which it is offered this tool.
    pub(super) fn name_for(self, tool: &'static str) -> &'static str {
        if self == Self::Gemini && tool == RUN_TOOL { RUN_TOOL_FOR_GEMINI } else { tool }
    }

    /// The tool that it means by this name.
    pub(super) fn tool_of(self, name: &str) -> &str {
        if name == self.name_for(RUN_TOOL) { RUN_TOOL } else { name }
    }

    /// An agent's own prompt still speaks of the shell that was turned off.
    pub(super) fn instructions(self) -> Option<String> {
        let tool = self.name_for(RUN_TOOL);
        (self != Self::Any).then(|| {
            format!(
                "Your built-in shell tool is turned off. Run every shell command with this server's {tool}, which \
                 runs it in a sandbox. If the sandbox denies something that the task needs, do not work around \
                 it: use request_access, or show the user the remedy."
            )
        })
    }

    pub(super) fn fit(self, reply: Reply) -> Reply {
        Reply {
            text: reply.text,
            structured: reply.structured.filter(|_| self.takes_structured_content()),
            // Gemini CLI shows such a result as escaped JSON, after a copy of the call. The text says what failed.
            is_error: reply.is_error && self != Self::Gemini,
        }
    }
}

/// A text that names no [`Client`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write any, claude, codex, gemini or opencode")]
#[non_exhaustive]
pub struct InvalidClient;

impl FromStr for Client {
    type Err = InvalidClient;

    fn from_str(text: &str) -> Result<Self, InvalidClient> {
        match text.trim().to_ascii_lowercase().as_str() {
            "any" => Ok(Self::Any),
            "claude" => Ok(Self::Claude),
            "codex" => Ok(Self::Codex),
            "gemini" => Ok(Self::Gemini),
            "opencode" => Ok(Self::Opencode),
            _ => Err(InvalidClient),
        }
    }
}
