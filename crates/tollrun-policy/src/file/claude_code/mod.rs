//! Reads Claude Code's `settings.json`: its `sandbox` block, and the `permissions` that feed it.

mod paths;
mod permissions;

use std::path::Path;

use serde_json::{Map, Value};

use super::keys::{IGNORED_KEYS, SECTIONS, UNSUPPORTED};
use super::sandbox_runtime;
use crate::{Decision, Domain, PathRule, Policy, PolicyError};
use paths::Root;
use permissions::PermissionReader;

/// Keys that only Claude Code's files have. `sandbox` alone is not enough, as tollrun's have it
/// too.
const IDENTIFYING_KEYS: [&str; 9] = [
    "/permissions",
    "/hooks",
    "/sandbox/enabled",
    "/sandbox/filesystem",
    "/sandbox/network",
    "/sandbox/credentials",
    "/sandbox/excludedCommands",
    "/sandbox/allowUnsandboxedCommands",
    "/sandbox/autoAllowBashIfSandboxed",
];

/// Keys that would only widen the sandbox, or that concern Claude Code's prompts, its own tools or
/// the merging of its files. Those that it shares with sandbox-runtime are in [`IGNORED_KEYS`].
const ALSO_IGNORED_KEYS: &[&str] = &[
    "sandbox.allowManagedExcludedCommandsOnly",
    "sandbox.allowNestedUserNamespaces",
    "sandbox.allowNewRepositories",
    "sandbox.allowUnsandboxedCommands",
    "sandbox.autoAllowBashIfSandboxed",
    "sandbox.enabled",
    "sandbox.enabledPlatforms",
    "sandbox.excludedCommands",
    "sandbox.failIfUnavailable",
    "sandbox.limits",
    "sandbox.filesystem.allowManagedReadPathsOnly",
    "sandbox.network.allowLocalPorts",
    "sandbox.network.allowManagedDomainsOnly",
    "sandbox.network.covers",
    "sandbox.network.trustGitOverSsh",
    "permissions.blockWritesOutsideWorkingDirectories",
    "permissions.defaultMode",
    "permissions.denyInsteadOfPrompting",
    "permissions.disableAutoMode",
    "permissions.disableBypassPermissionsMode",
    "permissions.webFetchAllowRulesSkipAsk",
];

/// Whether this JSON was written for Claude Code.
pub(super) fn is_its_settings(settings: &Value) -> bool {
    let schema = settings.get("$schema").and_then(Value::as_str);
    IDENTIFYING_KEYS.iter().any(|key| settings.pointer(key).is_some())
        || schema.is_some_and(|it| it.contains("claude-code-settings"))
}

/// `file` is where the settings came from, as an absolute path.
pub(super) fn read(settings: &Value, file: Option<&Path>) -> Result<Policy, PolicyError> {
    let depth = sandbox_runtime::protect_depth(sandbox_runtime::DEFAULT_SEARCH_DEPTH);
    let policy = Policy::default().with_protect_depth(depth);
    let mut reader = Reader { policy, root: Root::of(file) };
    for (key, value) in table("the file", settings)? {
        reader.top_level(key, value)?;
    }
    sandbox_runtime::adapt_writable_paths(&mut reader.policy);
    Ok(reader.policy)
}

struct Reader {
    policy: Policy,
    root: Root,
}

impl Reader {
    /// Claude Code has over a hundred top-level keys, and gains more with each release. They
    /// configure the agent, so they are ignored unless they look like a misspelled or misplaced
    /// restriction.
    fn top_level(&mut self, key: &str, value: &Value) -> Result<(), PolicyError> {
        let resembles = |known: &str| {
            key.len() < 2 * known.len() && strsim::levenshtein(&key.to_lowercase(), known) <= 2
        };
        match key {
            "sandbox" | "permissions" => return self.section(key, value),
            "$schema" => {}
            "env" => self.note_ignored_key(key),
            _ if SECTIONS.contains(&key)
                || UNSUPPORTED.iter().any(|(unsupported, _)| *unsupported == key)
                || resembles("sandbox")
                || resembles("permissions") =>
            {
                return Err(PolicyError::new(format!(
                    "{key:?} does not belong at the top of Claude Code's settings; put its rules \
                     in `sandbox` or `permissions`"
                )));
            }
            _ => self.note_ignored_key(key),
        }
        Ok(())
    }

    fn section(&mut self, section: &str, value: &Value) -> Result<(), PolicyError> {
        let mut entries = table(section, value)?.iter();
        entries.try_for_each(|(name, value)| self.key(&format!("{section}.{name}"), value))
    }

    fn key(&mut self, key: &str, value: &Value) -> Result<(), PolicyError> {
        let in_sandbox = key.strip_prefix("sandbox.").unwrap_or_default();
        match key {
            "sandbox.filesystem" | "sandbox.network" => self.section(key, value)?,
            "sandbox.filesystem.allowWrite" | "permissions.additionalDirectories" => {
                self.paths(PathRule::AllowWrite, key, value)?;
            }
            "sandbox.filesystem.denyWrite" => self.paths(PathRule::DenyWrite, key, value)?,
            "sandbox.filesystem.denyRead" => self.paths(PathRule::DenyRead, key, value)?,
            "sandbox.filesystem.allowRead" => self.paths(PathRule::AllowRead, key, value)?,
            "sandbox.network.allowedDomains" => {
                self.policy.network.allowed_domains.extend(domains(key, value)?);
            }
            "sandbox.network.deniedDomains" => {
                self.policy.network.denied_domains.extend(domains(key, value)?);
            }
            "permissions.allow" => self.permissions(Decision::Allow, key, value)?,
            "permissions.ask" => self.permissions(Decision::Ask, key, value)?,
            "permissions.deny" => self.permissions(Decision::Deny, key, value)?,
            // tollrun always behaves as these values ask.
            "sandbox.enabled" | "sandbox.failIfUnavailable" if *value == true => {}
            "sandbox.allowUnsandboxedCommands"
            | "permissions.blockReadsOutsideWorkingDirectories"
                if *value == false => {}
            _ if ALSO_IGNORED_KEYS.contains(&key) || IGNORED_KEYS.contains(&in_sandbox) => {
                self.note_ignored_key(key);
            }
            _ => {
                return Err(PolicyError::new(format!(
                    "{key:?} may be a restriction, and tollrun cannot honour it; check its \
                     spelling, or say it with denyRead, denyWrite or deniedDomains and remove it"
                )));
            }
        }
        Ok(())
    }

    fn paths(&mut self, rule: PathRule, key: &str, value: &Value) -> Result<(), PolicyError> {
        for written in texts(key, value)? {
            self.policy.add_paths(rule, self.root.sandbox_paths(rule, written));
        }
        Ok(())
    }

    fn permissions(&mut self, list: Decision, key: &str, value: &Value) -> Result<(), PolicyError> {
        PermissionReader { policy: &mut self.policy, root: &self.root }
            .read(list, &texts(key, value)?)
    }

    fn note_ignored_key(&mut self, key: &str) {
        self.policy.note_ignored_key(&key.escape_debug().to_string());
    }
}

fn table<'a>(key: &str, value: &'a Value) -> Result<&'a Map<String, Value>, PolicyError> {
    value.as_object().ok_or_else(|| PolicyError::new(format!("{key} must be an object, in {{ }}")))
}

fn texts<'a>(key: &str, value: &'a Value) -> Result<Vec<&'a str>, PolicyError> {
    let text = |item: &'a Value| item.as_str().map(str::trim).filter(|it| !it.is_empty());
    (value.as_array().and_then(|items| items.iter().map(text).collect())).ok_or_else(|| {
        PolicyError::new(format!("{key} must be a list of texts, none of them empty"))
    })
}

fn domains(key: &str, value: &Value) -> Result<Vec<Domain>, PolicyError> {
    let parse =
        |text: &str| text.parse().map_err(|error| PolicyError::new(format!("{key}: {error}")));
    texts(key, value)?.into_iter().map(parse).collect()
}
