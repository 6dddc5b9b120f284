//! What a shell has changed, as data.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

/// The variables of a process, by name.
pub type Variables = BTreeMap<OsString, OsString>;

/// A shell's directory and functions, and the variables that it has set or unset.
///
/// The variables that it was started with, and left alone, are no part of it. The default is the state
/// of a shell that has done nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ShellState {
    pub(crate) directory: Option<Directory>,
    pub(crate) variables: BTreeMap<String, Change>,
    pub(crate) functions: BTreeMap<String, Function>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Directory {
    /// The path without links.
    pub(crate) physical: PathBuf,
    /// The path by which the shell got there, which it shows as `$PWD`.
    pub(crate) logical: PathBuf,
}

/// What a shell has done to a variable.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Change {
    Exported(OsString),
    /// It is set, but not exported. Only names that start with `_` are kept in this way. Functions keep
    /// their own data there, as a virtual environment's `deactivate` does with the earlier `PATH`.
    Private(OsString),
    Unset,
}

/// A shell function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub(crate) body: OsString,
    pub(crate) is_exported: bool,
}

impl ShellState {
    /// The directory, without links. It may be anywhere, and need not exist any more.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_ref().map(|directory| directory.physical.as_path())
    }

    /// The same state in the directory of `other`.
    #[must_use]
    #[doc(hidden)]
    pub fn with_directory_of(self, other: &Self) -> Self {
        Self { directory: other.directory.clone(), ..self }
    }

    /// Each variable that was changed, with its value, or with `None` if it was unset.
    pub fn variables(&self) -> impl Iterator<Item = (&str, Option<&OsStr>)> {
        self.variables.iter().map(|(name, change)| match change {
            Change::Exported(value) | Change::Private(value) => (&**name, Some(&**value)),
            Change::Unset => (&**name, None),
        })
    }

    /// Each function, with its name.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &Function)> {
        self.functions.iter().map(|(name, function)| (name.as_str(), function))
    }

    /// Changes a program's variables to what they would be if this shell had started it.
    pub fn apply_to(&self, variables: &mut Variables) {
        for (name, change) in &self.variables {
            match change {
                Change::Exported(value) => variables.insert(name.into(), value.clone()),
                Change::Private(_) | Change::Unset => variables.remove(OsStr::new(name)),
            };
        }
        let exported = self.functions().filter(|(_, function)| function.is_exported);
        variables.extend(exported.map(|(name, function)| as_variable(name, &function.body)));
    }
}

impl Function {
    /// The text from its opening brace on.
    pub fn body(&self) -> &OsStr {
        &self.body
    }

    /// Whether the shells that this one starts have it too.
    pub fn is_exported(&self) -> bool {
        self.is_exported
    }
}

/// The variable from which bash imports a function.
pub(crate) fn as_variable(name: &str, body: &OsStr) -> (OsString, OsString) {
    (format!("BASH_FUNC_{name}%%").into(), [OsStr::new("()"), body].join(OsStr::new(" ")))
}

/// The values are left out, because they are often credentials.
impl fmt::Debug for ShellState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellState")
            .field("directory", &self.directory())
            .field("variables", &self.variables.keys())
            .field("functions", &self.functions.keys())
            .finish()
    }
}
