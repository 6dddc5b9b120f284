//! Plans one agent's set-up or its removal, and carries the plan out.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use crate::agents::{SettingsFile, Wanted};
use crate::edits::{Editor, Step};
use crate::files::{self, Replacement};
use crate::record::{EditedFile, Record};
use crate::syntax::{Document, Syntax};
use crate::{Agent, Server, SetupError};

/// The settings of one agent, for one user.
#[derive(Clone, Debug)]
pub struct Setup {
    agent: Agent,
    home: PathBuf,
    /// Where a variable has moved the agent's settings.
    moved: Option<PathBuf>,
    config_dir: PathBuf,
}

/// Changes that have been worked out, and not yet made.
#[derive(Default)]
#[must_use]
pub struct Plan {
    changes: Vec<FileChanges>,
    warnings: Vec<String>,
    server_arguments: Vec<String>,
    /// They are made in this order.
    replacements: Vec<Replacement>,
    /// These are removed afterwards, if they are empty. Each comes after its parent.
    directories: Vec<PathBuf>,
}

/// What a plan changes in one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChanges {
    /// The file.
    pub file: PathBuf,
    /// A line for a person about each change. None quotes a value that the plan replaces.
    pub descriptions: Vec<String>,
}

impl Setup {
    /// Finds the agent's settings as the agent does, by this process's variables. `config_dir` is the absolute path of
    /// the directory `tollrun` that has the user's policy.
    ///
    /// # Errors
    /// The user has no home directory.
    pub fn of_this_user(agent: Agent, config_dir: impl Into<PathBuf>) -> Result<Self, SetupError> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        let home = home.ok_or_else(|| {
            SetupError::Refused("there is no home directory; set HOME".to_owned())
        })?;
        let moved = env::var_os(agent.moved_by()).and_then(|path| path::absolute(path).ok());
        Ok(Self { moved, ..Self::in_home(agent, home, config_dir) })
    }

    /// Takes the agent's settings from their usual place in this home directory.
    pub fn in_home(agent: Agent, home: impl Into<PathBuf>, config_dir: impl Into<PathBuf>) -> Self {
        Self { agent, home: home.into(), moved: None, config_dir: config_dir.into() }
    }

    /// The program and the state directory with which the agent was last set up, if it is set up.
    ///
    /// # Errors
    /// The record of that cannot be read.
    pub fn server(&self) -> Result<Option<Server>, SetupError> {
        Ok(self.record()?.map(|(record, _)| Server::new(record.program, record.state_dir)))
    }

    /// Works out what the settings lack for the agent to use this server, and no shell of its own.
    ///
    /// # Errors
    /// A file cannot be read or does not parse, or the agent would misread a path.
    pub fn plan(&self, server: &Server) -> Result<Plan, SetupError> {
        let settings = self.agent.files(&self.home, self.moved.clone());
        let wanted = self.wanted(server, &settings)?;
        let (earlier, earlier_text) = self.record()?.unzip();
        let mut record = Record::new(server.program.clone(), server.state_dir.clone());
        if let Some(earlier) = earlier {
            (record.files, record.directories) = (earlier.files, earlier.directories);
        }

        let mut plan = Plan::default();
        for SettingsFile { path, syntax, edit } in settings {
            let (before, document) = read(&path, syntax)?;
            let mut editor = Editor::new(document.clone());
            edit(&mut editor, &wanted).map_err(SetupError::invalid(&path))?;
            plan.warnings.append(&mut editor.warnings);
            plan.server_arguments.append(&mut editor.server_arguments);
            if editor.steps.is_empty() {
                continue;
            }
            let descriptions = editor.steps.iter().filter_map(Step::description).collect();
            // What was noted of a file that has been removed since is of no use.
            let noted = record
                .files
                .extract_if(.., |it| it.path == path)
                .last()
                .filter(|_| before.is_some());
            let mut edited =
                noted.unwrap_or_else(|| EditedFile::new(path.clone(), syntax, before.is_none()));
            edited
                .add(&document, editor.steps, &editor.document)
                .map_err(SetupError::invalid(&path))?;
            record.files.push(edited);
            record.directories.extend(files::missing_directories(&path));
            plan.changes.push(FileChanges { file: path.clone(), descriptions });
            plan.replacements.push(Replacement {
                path,
                before,
                after: Some(editor.document.text()),
            });
        }

        let path = self.record_file();
        record.directories.extend(files::missing_directories(&path));
        record.directories.sort();
        record.directories.dedup();
        let text = serde_json::to_string(&record)
            .map_err(|error| SetupError::invalid(&path)(error.to_string()))?
            + "\n";
        if earlier_text.as_ref() != Some(&text) {
            // The record comes first, so that a set-up which is cut short can still be taken back.
            plan.replacements
                .insert(0, Replacement { path, before: earlier_text, after: Some(text) });
        }
        Ok(plan)
    }

    /// Works out how to take back what the set-ups so far have done. A value that the user has changed since stays.
    ///
    /// # Errors
    /// A file cannot be read, or does not parse.
    pub fn plan_removal(&self) -> Result<Plan, SetupError> {
        let Some((record, record_text)) = self.record()? else { return Ok(Plan::default()) };
        let mut plan = Plan { directories: record.directories, ..Plan::default() };
        for edited in record.files.iter().rev() {
            let (before, document) = read(&edited.path, edited.syntax)?;
            let undone = edited.undo(&document).map_err(SetupError::invalid(&edited.path))?;
            if before.is_some() && undone.text != before {
                plan.changes.push(FileChanges {
                    file: edited.path.clone(),
                    descriptions: undone.descriptions,
                });
                plan.replacements.push(Replacement {
                    path: edited.path.clone(),
                    before,
                    after: undone.text,
                });
            }
        }
        plan.replacements.push(Replacement {
            path: self.record_file(),
            before: Some(record_text),
            after: None,
        });
        Ok(plan)
    }

    fn record_file(&self) -> PathBuf {
        self.config_dir.join("agents").join(self.agent.name()).with_extension("json")
    }

    /// Also gives its text.
    fn record(&self) -> Result<Option<(Record, String)>, SetupError> {
        let path = self.record_file();
        let Some(text) = files::read(&path)? else { return Ok(None) };
        Ok(Some((Record::parse(&text).map_err(SetupError::invalid(&path))?, text)))
    }

    fn wanted(&self, server: &Server, settings: &[SettingsFile]) -> Result<Wanted, SetupError> {
        let text = |path: &Path| {
            let is_literal =
                |text: &&str| !self.agent.expands().iter().any(|start| text.contains(start));
            let text = path.to_str().filter(is_literal).filter(|_| path.is_absolute());
            text.map(str::to_owned).ok_or_else(|| {
                SetupError::Refused(format!(
                    "{} would misread the path {path:?} in its settings; use an absolute one in UTF-8, without `$` or `{{`",
                    self.agent
                ))
            })
        };
        Ok(Wanted {
            agent: self.agent.name(),
            program: text(&server.program)?,
            state_dir: text(&server.state_dir)?,
            config_dir: text(&self.config_dir)?,
            files: settings.iter().map(|file| text(&file.path)).collect::<Result<_, _>>()?,
            variables: server.variables.clone(),
            credentials: server.credentials.clone(),
        })
    }
}

/// A file that does not exist has no text, and an empty document.
fn read(path: &Path, syntax: Syntax) -> Result<(Option<String>, Document), SetupError> {
    let text = files::read(path)?;
    let document = Document::parse(syntax, text.as_deref().unwrap_or_default());
    Ok((text, document.map_err(SetupError::invalid(path))?))
}

impl Plan {
    /// What it changes in the agent's settings.
    pub fn changes(&self) -> &[FileChanges] {
        &self.changes
    }

    /// Sentences about settings of the user's that stay, and that they may not expect to.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The arguments with which the agent is to start the server, with any flags of the user's.
    pub fn server_arguments(&self) -> &[String] {
        &self.server_arguments
    }

    /// Whether the agent's settings are as wanted already.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Makes the changes. Each file is replaced in one step, and keeps its mode.
    ///
    /// # Errors
    /// A file cannot be written, or has changed since the plan was made.
    pub fn apply(&self) -> Result<(), SetupError> {
        files::replace_all(&self.replacements)?;
        for directory in self.directories.iter().rev() {
            // One that has gained other files stays.
            let _ = fs::remove_dir(directory);
        }
        Ok(())
    }
}

/// The files' content is left out, because it can hold tokens.
impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("changes", &self.changes).finish_non_exhaustive()
    }
}
