//! A credential that commands can use, and never hold.

use std::path::{Path, PathBuf};

use crate::{Domain, PolicyError};

/// A token that the proxy puts into a command's requests to certain hosts. The command's variable holds
/// only a placeholder. This says where the value is found, and does not have it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Credential {
    name: String,
    hosts: Vec<Domain>,
    file: Option<PathBuf>,
}

impl Credential {
    /// A credential whose value is in the host's variable `name`, and may go to these hosts. That also
    /// allows the hosts.
    ///
    /// # Errors
    /// `name` is no variable's name, there is no host, or one of them is `*`.
    pub fn new(
        name: impl Into<String>,
        hosts: impl IntoIterator<Item = Domain>,
    ) -> Result<Self, PolicyError> {
        let (name, hosts): (String, Vec<Domain>) = (name.into(), hosts.into_iter().collect());
        let is_a_name = name.starts_with(|it: char| !it.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        // Someone may have written the value in place of the name, so a bad one is not shown.
        let fault = if !is_a_name {
            "a credential is named after its variable; use only letters, digits and _".to_owned()
        } else if hosts.is_empty() {
            format!("credentials.{name} has no hosts; add a line such as hosts = [\"github.com\"]")
        } else if hosts.iter().any(|domain| domain.host() == "*") {
            format!("credentials.{name} would go to every host; name the hosts that need it")
        } else {
            return Ok(Self { name, hosts, file: None });
        };
        Err(PolicyError::new(fault))
    }

    /// Takes the value from this file, and not from the host's variable. Commands cannot read the file.
    /// Its path is absolute, starts with `~/`, or is relative to the workspace.
    pub fn with_file(self, file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// The name of the command's variable.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it may go.
    pub fn hosts(&self) -> &[Domain] {
        &self.hosts
    }

    /// The file that has its value, as written.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}
