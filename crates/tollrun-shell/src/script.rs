//! Restores a state in a new shell, and works out the state in which that shell ended.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::dialect::{BASH_TRAP, Dialect};
use crate::quoting::quote;
use crate::record::{self, NotKept, Record, can_be_kept};
use crate::state::{Change, ShellState, Variables, as_variable};

/// One use of a shell that starts from a [`ShellState`].
///
/// Write the [`content`](Self::content) to a file that the shell can read and append to. Start the
/// shell in the state's directory, with the [`arguments`](Self::arguments) and exactly these
/// [`variables`](Self::variables). When it has exited, pass what it has appended to
/// [`read_state`](Self::read_state).
pub struct Script {
    dialect: Dialect,
    before: ShellState,
    base: Variables,
    temporary: Variables,
}

impl Script {
    /// It gives `None` unless `shell` is named `bash`, `sh`, `dash`, `ash`, `zsh`, `ksh` or `mksh`.
    /// Only bash keeps functions.
    ///
    /// The state's variables are laid over those of `base`, and the `temporary` ones over both. Those
    /// hold for this shell alone, unless its text changes them.
    pub fn new(
        shell: &Path,
        state: ShellState,
        base: Variables,
        temporary: Variables,
    ) -> Option<Self> {
        Some(Self { dialect: Dialect::of(shell)?, before: state, base, temporary })
    }

    /// The shell's arguments, after its own name.
    pub fn arguments(&self) -> Vec<String> {
        self.dialect.arguments()
    }

    /// The shell's variables, if the script for `text` is in `file`.
    ///
    /// The state's variables are not among them, but are set by the script. So a bad `LD_PRELOAD`
    /// cannot break the shell that is to unset it.
    pub fn variables(&self, file: &Path, text: &str) -> Variables {
        let mut variables = self.base.clone();
        // A shell takes this only if it does lead to the directory that the shell starts in.
        let logical = self.before.directory.as_ref().map(|directory| directory.logical.clone());
        variables.extend(logical.map(|path| ("PWD".into(), path.into())));
        if self.dialect == Dialect::Bash {
            variables.extend(self.before.functions().map(|(name, it)| as_variable(name, &it.body)));
            let wrapper = self.may_set_a_trap(text).then_some(OsStr::new(BASH_TRAP));
            variables.extend(wrapper.map(|body| as_variable("trap", body)));
        }
        variables.extend(self.temporary.clone());
        variables.insert("__tollrun_file".into(), file.into());
        variables
    }

    /// The script that restores the state and holds `text`.
    pub fn content(&self, text: &str) -> Vec<u8> {
        let mut script = Vec::from("{\n__tollrun_path=$__tollrun_file\n");
        let mut add = |start: &str, word: &[u8]| {
            script.extend([start.as_bytes(), &quote(word), b"\n"].concat());
        };
        let (builtin, hook) = (self.dialect.builtin(), self.dialect.hook());
        add(&format!("{builtin}unset -v "), b"__tollrun_file");
        // Without the space, `eval` could take the text for an option.
        let space = if text.starts_with('-') { " " } else { "" };
        add("__tollrun_text=", [space, text].concat().as_bytes());
        add("__tollrun_save=", self.dialect.save().as_bytes());
        add("__tollrun_hook=", hook.as_bytes());
        if self.dialect == Dialect::Bash {
            let private = self.before.functions().filter(|(_, function)| !function.is_exported);
            for name in private.map(|(name, _)| name).chain(["trap"]) {
                add("builtin export -fn -- ", name.as_bytes());
            }
        }
        for (name, change) in &self.before.variables {
            match change {
                _ if self.temporary.contains_key(OsStr::new(name)) => {}
                Change::Exported(value) => {
                    add(&format!("{builtin}export {name}="), value.as_bytes());
                }
                Change::Private(value) => add(&format!("{name}="), value.as_bytes()),
                Change::Unset => add(&format!("{builtin}unset -v "), name.as_bytes()),
            }
        }
        let (prelude, trap) = (self.dialect.prelude(), r#"\trap "$__tollrun_hook" EXIT"#);
        script.extend(format!("{prelude}{builtin}{trap}\n}} 2>/dev/null\n").bytes());
        script
    }

    /// The state in which the shell ended, from the bytes that it has `appended` to the file. There is
    /// no need to read more than one byte past [`MAX_BYTES`](crate::MAX_BYTES).
    ///
    /// # Errors
    /// The shell wrote no record, a bad one, or one that is too large.
    pub fn read_state(&self, appended: &[u8]) -> Result<ShellState, NotKept> {
        let Record { directory, mut variables, functions } = record::read(self.dialect, appended)?;
        let given = self.base.iter().chain(&self.temporary);
        let given = given.filter_map(|(name, value)| Some((name.to_str()?, value)));
        // Of two values for one name, the map keeps the later, which is the temporary one.
        let given: BTreeMap<&str, &OsString> =
            given.filter(|(name, _)| can_be_kept(name)).collect();
        for (name, value) in given {
            let now = variables.remove(name).unwrap_or(Change::Unset);
            let kept = if now != Change::Exported(value.clone()) {
                Some(now)
            } else if self.temporary.contains_key(OsStr::new(name)) {
                self.before.variables.get(name).cloned()
            } else {
                None
            };
            variables.extend(kept.map(|change| (name.to_owned(), change)));
        }
        let is_bash = self.dialect == Dialect::Bash;
        let functions = if is_bash { functions } else { self.before.functions.clone() };
        Ok(ShellState { directory: Some(directory), variables, functions })
    }

    /// The function `trap` shows in a listing of functions, so it is defined only where it may be
    /// needed: if the text or a function names `trap`, or runs code from elsewhere.
    fn may_set_a_trap(&self, text: &str) -> bool {
        let bodies = self.before.functions.values().map(|function| function.body.as_bytes());
        let is_a_separator =
            |byte: &u8| byte.is_ascii_whitespace() || b";&|(){}'\"\\".contains(byte);
        let mut words = bodies.chain([text.as_bytes()]).flat_map(|it| it.split(is_a_separator));
        words.any(|word| matches!(word, b"trap" | b"source" | b"." | b"eval"))
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("dialect", &self.dialect).finish_non_exhaustive()
    }
}
