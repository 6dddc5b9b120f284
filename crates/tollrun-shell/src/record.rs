//! Reads the record that a shell appends to its file. All of it is untrusted.
//!
//! Its fields are separated by NUL, which no path, value or function can hold. They are `$PWD`, the
//! output of `pwd -P`, the dialect's own fields, and the word `end`. Bash's own are the output of
//! `declare -p`, of `declare -F` and of `declare -f`. Other shells have a field for each variable.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::dialect::Dialect;
use crate::quoting::unquote_line;
use crate::state::{Change, Directory, Function};

/// The most bytes that a shell's variables and functions may take together, as it lists them.
///
/// Linux gives a new program 2 MiB for its variables and its arguments.
pub const MAX_BYTES: usize = 1 << 20;
/// Linux starts no program that has a variable of over 128 KiB, and functions are passed as variables.
const MAX_BYTES_OF_ONE: usize = 127 << 10;
/// Each takes room beside its text in a new program, and time in a new shell.
const MAX_COUNT: usize = 10_000;
/// This is Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// The shell sets these itself, or evaluates what is assigned to them. A last `*` stands for any ending.
const NEVER_KEPT: &str = "_ __tollrun* BASH BASH_* BASHOPTS BASHPID DIRSTACK EPOCHREALTIME \
    EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO MAILCHECK OPTIND PIPESTATUS PPID PWD RANDOM \
    SECONDS SHELLOPTS SHLVL SRANDOM UID";
/// Command rules let these pass, but zsh evaluates what is assigned to them. So only numbers are kept.
const NUMBERS: [&str; 2] = ["COLUMNS", "LINES"];
/// A function with one of these names would be called by the code that restores or saves the state.
const RESERVED_FUNCTIONS: [&str; 2] = ["builtin", "trap"];

/// Why a shell's state could not be kept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotKept {
    /// The shell wrote no record.
    #[error("the shell did not report them, as happens after `exec` and after some traps")]
    Missing,
    /// The record is cut short, or is not in the shell's form.
    #[error("the shell's report of them cannot be read")]
    Unreadable,
    /// The record is over [`MAX_BYTES`], or has over 10,000 variables and functions.
    #[error(
        "they are over {} KiB or {MAX_COUNT} in number; keep large values in files",
        MAX_BYTES >> 10
    )]
    TooLarge,
    /// The variable or function of this name is over 127 KiB.
    #[error("{0:.60} is over {kib} KiB; keep it in a file", kib = MAX_BYTES_OF_ONE >> 10)]
    OneTooLarge(String),
}

/// All that a shell had when it ended.
pub(crate) struct Record {
    pub(crate) directory: Directory,
    pub(crate) variables: BTreeMap<String, Change>,
    pub(crate) functions: BTreeMap<String, Function>,
}

pub(crate) fn read(dialect: Dialect, bytes: &[u8]) -> Result<Record, NotKept> {
    if bytes.is_empty() {
        return Err(NotKept::Missing);
    } else if bytes.len() > MAX_BYTES {
        return Err(NotKept::TooLarge);
    }
    let mut record = parse(dialect, bytes).ok_or(NotKept::Unreadable)?;
    record.variables.retain(|name, change| match change {
        Change::Exported(value) if NUMBERS.contains(&name.as_str()) => {
            value.as_bytes().iter().all(u8::is_ascii_digit)
        }
        _ => can_be_kept(name),
    });
    record.functions.retain(|name, _| !RESERVED_FUNCTIONS.contains(&name.as_str()));
    check_sizes(&record).map(|()| record)
}

/// Whether a variable of this name can be a part of a state.
pub(crate) fn can_be_kept(name: &str) -> bool {
    let is_a_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    // Setting `BASH_ENV` does nothing to a shell that already runs.
    is_a_name && (name == "BASH_ENV" || !NEVER_KEPT.split(' ').any(matches))
}

fn parse(dialect: Dialect, bytes: &[u8]) -> Option<Record> {
    let fields: Vec<&[u8]> = bytes.split(|&byte| byte == 0).collect();
    let [logical, physical, own @ .., b"end"] = fields.as_slice() else { return None };
    // `pwd -P` prints nothing in a directory that has been removed.
    let physical = physical.strip_suffix(b"\n").unwrap_or(logical);
    let path = |bytes: &[u8]| {
        (bytes.len() <= MAX_PATH_BYTES).then(|| Path::new(OsStr::from_bytes(bytes)).to_owned())
    };
    let directory = Directory { physical: path(physical)?, logical: path(logical)? };
    let (variables, functions) = match (dialect, own) {
        (Dialect::Bash, [variables, names, definitions]) => {
            (declared_variables(variables)?, functions(names, definitions)?)
        }
        (Dialect::Bash, _) => return None,
        (_, assignments) => {
            let exported = assignments.iter().filter_map(|it| assignment(it));
            (exported.map(|(name, value)| (name, Change::Exported(value))).collect(), [].into())
        }
    };
    Some(Record { directory, variables, functions })
}

fn assignment(text: &[u8]) -> Option<(String, OsString)> {
    let (name, value) = split_once(text, b'=')?;
    Some((str::from_utf8(name).ok()?.to_owned(), OsStr::from_bytes(value).to_owned()))
}

/// Reads lines such as `declare -x NAME="value"`. Of several for one name, the last counts.
fn declared_variables(mut rest: &[u8]) -> Option<BTreeMap<String, Change>> {
    let mut variables = BTreeMap::new();
    while !rest.is_empty() {
        let line = unquote_line(&mut rest).filter(|line| !line.contains(&0))?;
        let (attributes, declared) = split_once(line.strip_prefix(b"declare -")?, b' ')?;
        // No program gets an array, a reference, or a name without a value.
        let is_plain = !attributes.iter().any(|letter| b"aAn".contains(letter));
        match assignment(declared).filter(|_| is_plain) {
            Some((name, value)) if attributes.contains(&b'x') => {
                variables.insert(name, Change::Exported(value));
            }
            Some((name, value)) if name.starts_with('_') => {
                variables.insert(name, Change::Private(value));
            }
            Some((name, _)) => drop(variables.remove(&name)),
            None => {}
        }
    }
    Some(variables)
}

/// `names` has lines such as `declare -fx NAME`. `definitions` has the same functions in the same order.
/// A body can hold any text in a here-document, so it is the next function's name that ends it.
fn functions(names: &[u8], definitions: &[u8]) -> Option<BTreeMap<String, Function>> {
    // A name that is a reserved word has `function` before it.
    let is_heading = |line: &[u8], name: &str| {
        let line = line.strip_prefix(b"function ").unwrap_or(line);
        line.strip_suffix(b" () \n") == Some(name.as_bytes())
    };
    let mut declarations = str::from_utf8(names).ok()?.lines().peekable();
    let mut lines = definitions.split_inclusive(|&byte| byte == b'\n').peekable();
    let mut functions = BTreeMap::new();
    while let Some(declaration) = declarations.next() {
        let (attributes, name) = declaration.strip_prefix("declare -")?.split_once(' ')?;
        let heading = lines.next_if(|line| is_heading(line, name))?;
        let next = declarations.peek().and_then(|it| it.rsplit(' ').next());
        let mut body = Vec::new();
        while let Some(line) = lines.next_if(|it| !next.is_some_and(|next| is_heading(it, next))) {
            body.extend_from_slice(line);
        }
        // A function that has attributes is followed by its declaration.
        let body = body.trim_ascii_end();
        let body = body.strip_suffix(declaration.as_bytes()).unwrap_or(body).trim_ascii_end();
        // Bash cannot import a function with such a name.
        if body.starts_with(b"{")
            && !name.contains(['=', '/'])
            && !heading.starts_with(b"function ")
        {
            let (body, is_exported) = (OsStr::from_bytes(body).into(), attributes.contains('x'));
            functions.insert(name.to_owned(), Function { body, is_exported });
        }
    }
    Some(functions)
}

fn check_sizes(Record { variables, functions, .. }: &Record) -> Result<(), NotKept> {
    if variables.len() + functions.len() > MAX_COUNT {
        return Err(NotKept::TooLarge);
    }
    let values = variables.iter().filter_map(|(name, change)| match change {
        Change::Exported(value) => Some((name, value)),
        Change::Private(_) | Change::Unset => None,
    });
    let mut all = values.chain(functions.iter().map(|(name, function)| (name, &function.body)));
    match all.find(|(name, text)| name.len() + text.len() > MAX_BYTES_OF_ONE) {
        Some((name, _)) => Err(NotKept::OneTooLarge(name.clone())),
        None => Ok(()),
    }
}

fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let position = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..position], &text[position + 1..]))
}
