//! The shells whose state can be kept, and the code that each is given.
//!
//! The shell runs a fixed command line, which reads the script and evaluates the text in it. The text is
//! not an argument, because `pkill -f PATTERN` would then match the very shell that runs it.
//!
//! The state is saved after the text, or by a trap if the text exits. A trap of the text's own would
//! replace that one, so `trap` is wrapped, and puts the saving before the text's action.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Bash,
    /// These shells cannot list their functions, so only the directory and the variables are kept.
    Posix,
    /// The same, but `trap` cannot be wrapped. In these shells, a trap that a function sets runs when
    /// that function returns.
    Korn,
}

/// The body of bash's function `trap`.
pub(crate) const BASH_TRAP: &str = include_str!("scripts/trap.bash");

impl Dialect {
    pub(crate) fn of(shell: &Path) -> Option<Self> {
        match shell.file_name()?.to_str()? {
            "bash" => Some(Self::Bash),
            "sh" | "dash" | "ash" => Some(Self::Posix),
            "zsh" | "ksh" | "mksh" => Some(Self::Korn),
            _ => None,
        }
    }

    pub(crate) fn arguments(self) -> Vec<String> {
        let (builtin, hook) = (self.builtin(), self.hook());
        let line =
            format!(r#"{builtin}. "$__tollrun_file"; {builtin}eval "$__tollrun_text"; {hook}"#);
        // A function may have been defined while `extglob` was on, and cannot be imported without it.
        let options = if self == Self::Bash { &["-O", "extglob", "-c"][..] } else { &["-c"] };
        options.iter().map(|&option| option.to_owned()).chain([line]).collect()
    }

    /// What goes before the name of a builtin, so that no function of that name is called instead.
    pub(crate) fn builtin(self) -> &'static str {
        if self == Self::Bash { "builtin " } else { "" }
    }

    /// The command that saves the state. It prints nothing, and leaves `$?` as it was. With the `&&`,
    /// a status other than 0 does not count as a failure under `set -e`.
    pub(crate) fn hook(self) -> String {
        let builtin = self.builtin();
        format!(r#"{{ {builtin}eval "$__tollrun_save" && {builtin}:; }} >/dev/null 2>&1; "#)
    }

    /// The code that the hook evaluates.
    pub(crate) fn save(self) -> &'static str {
        match self {
            Self::Bash => include_str!("scripts/save.bash"),
            Self::Posix | Self::Korn => include_str!("scripts/save.sh"),
        }
    }

    /// The code that comes before the kept variables are set.
    pub(crate) fn prelude(self) -> &'static str {
        match self {
            Self::Bash => include_str!("scripts/prelude.bash"),
            Self::Posix => include_str!("scripts/trap.sh"),
            // zsh calls this function even if the text has replaced the trap.
            Self::Korn => "zshexit() { [ $ZSH_SUBSHELL != 0 ] || eval \"$__tollrun_hook\"; }\n",
        }
    }
}
