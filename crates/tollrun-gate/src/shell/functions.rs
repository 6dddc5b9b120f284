//! Adds the parts of the functions that a command inherits. Any name in it may mean one of those.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use tollrun_request::{Command, Request};
use tollrun_shell::ShellState;

use super::analysis::{Analysis, PartKind};

/// Bash calls this function by itself, for any program that is missing.
const NOT_FOUND_HANDLER: &str = "command_not_found_handle";

impl Analysis {
    /// Call this after the command's own parts have been added. A function that those cannot reach is
    /// left out, so that loading nvm does not make every later command opaque.
    pub(super) fn functions(&mut self, request: &Request, state: Option<&ShellState>) {
        // Any bash below the command takes an exported function, from a variable with such a name.
        for (name, value) in request.env() {
            if name.as_encoded_bytes().starts_with(b"BASH_FUNC_") {
                self.script(value.to_string_lossy().trim_start_matches("()"));
            }
        }
        let is_text = !matches!(request.command(), Command::Argv(_));
        let mut uncalled = BTreeMap::new();
        for (name, function) in state.into_iter().flat_map(ShellState::functions) {
            if function.is_exported() || is_text && name == NOT_FOUND_HANDLER {
                self.function(function.body());
            } else if is_text {
                uncalled.insert(name, function.body());
            }
        }
        // The list grows while it is read, so the functions that a function calls are found too.
        let mut examined = 0;
        while let Some(part) = self.parts.get(examined).filter(|_| !uncalled.is_empty()) {
            examined += 1;
            let called: Vec<&OsStr> = match &part.kind {
                PartKind::Command(words) | PartKind::Wrapper(words) => {
                    match words.first().and_then(|first| first.fixed()) {
                        // A file that is read in could call any of them.
                        Some("source" | ".") | None => {
                            std::mem::take(&mut uncalled).into_values().collect()
                        }
                        Some(name) => uncalled.remove(name).into_iter().collect(),
                    }
                }
                PartKind::Opaque(_) => std::mem::take(&mut uncalled).into_values().collect(),
                PartKind::Guess(_) | PartKind::Effect(_) | PartKind::OverLimit => Vec::new(),
            };
            for body in called {
                self.function(body);
            }
        }
    }

    fn function(&mut self, body: &OsStr) {
        self.script(&body.to_string_lossy());
    }
}
