//! A launch in the form that `exec` takes.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use tollrun_request::Command;
use tollrun_shell::{Script, Variables};

use crate::shell_file::ShellFile;
use crate::variables::DEFAULT_PATH;
use crate::{Launch, SpawnError};

/// Linux refuses a longer one.
const LONGEST_ARGUMENT: usize = 128 << 10;

/// A launch's program, arguments and variables, in the form that `exec` takes.
pub struct Exec {
    /// The first argument, as written.
    pub(super) program: OsString,
    arguments: Vec<CString>,
    variables: Vec<CString>,
    pub(crate) directory: PathBuf,
    search_path: OsString,
}

impl Exec {
    /// Prepares the launch's command with these variables, and with those of its
    /// [shell state](Launch::with_shell_state). For shell text, it finds the shell.
    /// With a file, the shell also gets the state's functions, and reports the state in which it ends.
    ///
    /// # Errors
    /// The command is empty or holds a NUL byte, a variable has a bad name, the shell is missing, or the
    /// file cannot be written.
    pub fn new(
        launch: &Launch,
        variables: &BTreeMap<OsString, OsString>,
        file: Option<&mut ShellFile>,
    ) -> Result<Self, SpawnError> {
        let words = match launch.request().command() {
            Command::Argv(words) => words.clone(),
            Command::Shell(text) if text.contains('\0') => {
                return Err(nul_in(format_args!("the shell text")));
            }
            Command::Shell(text) => {
                let shell = find_shell(launch.shell())?;
                let reporting = file.as_ref().and_then(|file| file.reporting(&shell, text));
                let text =
                    reporting.as_ref().filter(|it| it.len() < LONGEST_ARGUMENT).unwrap_or(text);
                if let Some((file, state)) = file.zip(launch.shell_state())
                    && let Some(script) =
                        Script::new(&shell, state.clone(), variables.clone(), own_variables(launch))
                {
                    let (arguments, variables) = file.write(script, text)?;
                    return Self::of([vec![shell.into()], arguments].concat(), &variables, launch);
                }
                // Without `--`, the shell would take such text for its own options.
                let guard = text.starts_with(['-', '+']).then_some("--");
                let arguments = [Some("-c"), guard, Some(text)].into_iter().flatten();
                [shell.into()].into_iter().chain(arguments.map(OsString::from)).collect()
            }
            _ => {
                return Err(SpawnError::failed(
                    "this spawner does not know this kind of command; upgrade it",
                ));
            }
        };
        let Some(state) = launch.shell_state() else { return Self::of(words, variables, launch) };
        let mut variables = variables.clone();
        state.apply_to(&mut variables);
        variables.extend(own_variables(launch));
        Self::of(words, &variables, launch)
    }

    fn of(
        words: Vec<OsString>,
        variables: &Variables,
        launch: &Launch,
    ) -> Result<Self, SpawnError> {
        let program = words.first().cloned();
        let program =
            program.ok_or_else(|| SpawnError::failed("the command is empty; name a program"))?;
        let arguments = words.into_iter().enumerate();
        Ok(Self {
            program,
            arguments: (arguments
                .map(|(index, word)| c_string(word, format_args!("argument {index}"))))
            .collect::<Result<_, _>>()?,
            search_path: variables.get(OsStr::new("PATH")).cloned().unwrap_or_default(),
            variables: variables.iter().map(assignment).collect::<Result<_, _>>()?,
            directory: launch.directory().to_owned(),
        })
    }

    /// The arguments, from the program's name on.
    pub fn arguments(&self) -> &[CString] {
        &self.arguments
    }

    /// The variables, each as `NAME=value`.
    pub fn variables(&self) -> &[CString] {
        &self.variables
    }

    /// The paths at which the program may be, in the order to try them. A sandbox has to try them
    /// from the inside, where other files may be visible.
    pub fn candidates(&self) -> Vec<PathBuf> {
        if self.program.as_bytes().contains(&b'/') || self.program.is_empty() {
            return vec![self.program.clone().into()];
        }
        env::split_paths(&self.search_path).map(|entry| entry.join(&self.program)).collect()
    }

    /// Finds the program by the command's own `PATH` and directory, not by the host's.
    pub(crate) fn locate(&self) -> Result<PathBuf, Errno> {
        let directories = env::split_paths(&self.search_path);
        search(&self.program, &self.directory, directories.map(|entry| self.directory.join(entry)))
    }
}

/// The arguments and variables are left out, because they may hold secrets.
impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec").field("directory", &self.directory).finish_non_exhaustive()
    }
}

/// The request's variables, which override those of a shell state.
fn own_variables(launch: &Launch) -> Variables {
    launch.request().env().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn find_shell(chosen: Option<&Path>) -> Result<PathBuf, SpawnError> {
    let Some(shell) = chosen else {
        return Ok(host_program(OsStr::new("bash")).unwrap_or_else(|_| "/bin/sh".into()));
    };
    host_program(shell.as_os_str()).map_err(|errno| {
        let why = errno.desc();
        SpawnError::failed(format!("the shell {shell:?} cannot be run: {why}; choose another"))
    })
}

/// The host chooses the shell: neither a request's `PATH` nor its directory can swap it.
fn host_program(name: &OsStr) -> Result<PathBuf, Errno> {
    let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let directories = env::split_paths(&path).filter(|entry| entry.is_absolute());
    let found = search(name, Path::new("."), directories)?;
    std::path::absolute(found).map_err(|_| Errno::ENOENT)
}

fn search(
    name: &OsStr,
    base: &Path,
    directories: impl Iterator<Item = PathBuf>,
) -> Result<PathBuf, Errno> {
    if name.as_bytes().contains(&b'/') {
        let path = base.join(name);
        return access(&path, AccessFlags::X_OK).map(|()| path);
    }
    let mut failure = Errno::ENOENT;
    for candidate in directories.map(|directory| directory.join(name)).filter(|c| c.is_file()) {
        match access(&candidate, AccessFlags::X_OK) {
            Ok(()) => return Ok(candidate),
            Err(errno) => failure = errno,
        }
    }
    Err(failure)
}

fn assignment((name, value): (&OsString, &OsString)) -> Result<CString, SpawnError> {
    if name.is_empty() || name.as_bytes().contains(&b'=') {
        return Err(SpawnError::failed(format!(
            "{name:?} cannot name a variable; use a name without `=`"
        )));
    }
    let assignment = [name.as_os_str(), value].join(OsStr::new("="));
    c_string(assignment, format_args!("the variable {name:?}"))
}

fn c_string(text: OsString, what: fmt::Arguments<'_>) -> Result<CString, SpawnError> {
    CString::new(text.into_vec()).map_err(|_| nul_in(what))
}

fn nul_in(what: fmt::Arguments<'_>) -> SpawnError {
    SpawnError::failed(format!(
        "{what} holds a NUL byte, which no program can receive; pass such data on stdin"
    ))
}
