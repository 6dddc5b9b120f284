//! Loads a policy afresh for each run.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tollrun_policy::{GrantSource, Policy, Tier};

use crate::error::says_absent;
use crate::{ConfigError, GrantFile};

/// Gives the policy as it is now, each time that it is asked.
///
/// Once it has read a policy file, that file has to stay. So removing the file never brings the default back.
#[derive(Debug, Default)]
#[must_use]
pub struct PolicyLoader {
    /// This is set if there is nothing to read again.
    fixed: OnceLock<Policy>,
    file: OnceLock<PathBuf>,
    user: Option<User>,
    tier: Option<Tier>,
}

#[derive(Debug)]
struct User {
    directory: PathBuf,
    workspace: PathBuf,
}

impl PolicyLoader {
    /// The file `policy.toml` in this configuration directory, or the default policy until there is one, with the
    /// grants that hold in this workspace.
    pub fn for_user(directory: impl Into<PathBuf>, workspace: impl Into<PathBuf>) -> Self {
        Self {
            user: Some(User { directory: directory.into(), workspace: workspace.into() }),
            ..Self::default()
        }
    }

    /// This file alone, with no grants. A pipe is read only once.
    pub fn of_file(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into().into(), ..Self::default() }
    }

    /// Always this policy.
    pub fn fixed(policy: Policy) -> Self {
        Self { fixed: policy.into(), ..Self::default() }
    }

    /// Takes this tier, whichever the policy asks for.
    pub fn with_tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// Reads the files.
    ///
    /// # Errors
    /// The policy file or the grants cannot be read, or are not valid.
    pub fn load(&self) -> Result<Policy, ConfigError> {
        let policy = self.load_without_grants()?;
        let Some(User { directory, workspace }) = &self.user else { return Ok(policy) };
        let grants = GrantFile::in_directory(directory).in_force(workspace)?;
        let source = GrantSource::new(directory.clone(), unless_current(workspace));
        Ok(policy.with_grants(grants.into_iter().map(|(_, grant)| grant)).with_grant_source(source))
    }

    /// Reads the policy file, and leaves the grants out.
    ///
    /// # Errors
    /// It cannot be read, or is not valid.
    pub fn load_without_grants(&self) -> Result<Policy, ConfigError> {
        Ok(self.tier.into_iter().fold(self.read_the_file()?, Policy::with_tier))
    }

    fn read_the_file(&self) -> Result<Policy, ConfigError> {
        if let Some(policy) = self.fixed.get() {
            return Ok(policy.clone());
        }
        let users = || {
            let file = self.user.as_ref()?.directory.join("policy.toml");
            (!file.symlink_metadata().is_err_and(|error| says_absent(&error))).then_some(file)
        };
        let Some(file) = self.file.get().cloned().or_else(users) else {
            return Ok(Policy::default());
        };
        let policy = Policy::load(self.file.get_or_init(|| file.clone()))?;
        if file.metadata().is_ok_and(|it| !it.is_file()) {
            self.fixed.get_or_init(|| policy.clone());
        }
        Ok(policy)
    }
}

/// The workspace's real path, unless it is the current directory.
fn unless_current(workspace: &Path) -> Option<PathBuf> {
    if workspace == Path::new(".") {
        return None;
    }
    workspace.canonicalize().ok().filter(|real| env::current_dir().ok().as_ref() != Some(real))
}
