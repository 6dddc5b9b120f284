//! Writes a policy with the file's keys.

use std::fmt::Display;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::credentials;
use super::keys::{KEYS, Key};
use super::values::{Size, VariablePattern, ZERO};
use crate::{Credential, Decision, PathRule, Policy};

/// One setting of a policy, or one entry of a list, as text for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyRule {
    /// Its key in the policy file, such as `filesystem.allow_write`.
    pub key: String,
    /// Its value, without quotes.
    pub value: String,
    /// Whether the key has its default.
    pub is_default: bool,
}

impl Policy {
    /// The policy as TOML, with every key explained. Keys that are not set are commented out.
    ///
    /// [`from_toml`](Self::from_toml) reads back an equal policy, except for its sources, its notes
    /// and its [granted paths](Self::path_grants).
    pub fn to_toml(&self) -> String {
        let (mut lines, mut section) = (Vec::new(), "");
        for key in KEYS {
            if key.section != section {
                section = key.section;
                lines.push(format!("\n[{section}]"));
            }
            let (name, value) = (key.name, self.value_of(key));
            let is_set = self.is_set(key);
            lines.push(format!("# {}", key.meaning));
            lines.push(match value {
                Value::Null => format!("# {name} is not set"),
                _ => format!("{}{name} = {}", if is_set { "" } else { "# " }, as_toml(&value)),
            });
        }
        lines.push(format!("\n# {}", credentials::MEANING));
        if self.credentials.is_empty() {
            lines.push("# [credentials.GITHUB_TOKEN]\n# hosts = [\"github.com\"]".to_owned());
        }
        for (name, entry) in self.credential_tables() {
            lines.push(format!("[credentials.{name}]"));
            let keys = entry.as_object().into_iter().flatten();
            lines.extend(keys.map(|(key, value)| format!("{key} = {}", as_toml(value))));
        }
        lines.join("\n").trim_start().to_owned() + "\n"
    }

    /// Each key that has a value, such as `limits.timeout`, with that value as the file would have it, and
    /// whether the policy sets it. A list gives one rule for each of its entries.
    pub fn rules(&self) -> impl Iterator<Item = PolicyRule> {
        let keys = KEYS.iter().map(|key| {
            (format!("{}.{}", key.section, key.name), self.value_of(key), !self.is_set(key))
        });
        let credentials = self.credential_tables().into_iter().flat_map(|(name, table)| {
            let keys = table.as_object().cloned().into_iter().flatten();
            keys.map(move |(key, value)| (format!("credentials.{name}.{key}"), value, false))
        });
        keys.chain(credentials).flat_map(|(key, value, is_default)| {
            let entries = match value {
                Value::Array(entries) => entries,
                Value::Null => Vec::new(),
                one => vec![one],
            };
            entries.into_iter().map(move |entry| PolicyRule {
                key: key.clone(),
                value: entry.as_str().map_or_else(|| as_toml(&entry), str::to_owned),
                is_default,
            })
        })
    }

    /// The keys of one section that are set, with their values.
    pub(super) fn set_keys_in(&self, section: &str) -> Map<String, Value> {
        let keys = KEYS.iter().filter(|key| key.section == section && self.is_set(key));
        keys.map(|key| (key.name.to_owned(), self.value_of(key))).collect()
    }

    pub(super) fn credential_tables(&self) -> Map<String, Value> {
        let table = |credential: &Credential| {
            let mut table = json!({"hosts": texts(credential.hosts())});
            credential.file().inspect(|file| table["file"] = path(file));
            (credential.name().to_owned(), table)
        };
        self.credentials().map(table).collect()
    }

    /// Whether the key has to be written for the policy to read back the same.
    fn is_set(&self, key: &Key) -> bool {
        // An explicit `allow_write` needs a sandbox to enforce it, even if it equals the default.
        let is_explicit =
            key.name == "allow_write" && self.paths.contains_key(&PathRule::AllowWrite);
        is_explicit || self.value_of(key) != Self::default().value_of(key)
    }

    /// The key's value as the file has it, or null for a limit that is not set.
    pub(super) fn value_of(&self, key: &Key) -> Value {
        let paths = |rule: PathRule| self.paths(rule).map(path).collect();
        match key.name {
            "default" => json!(self.command_default),
            "allow" => texts(self.command_rules(Decision::Allow)),
            "ask" => texts(self.command_rules(Decision::Ask)),
            "deny" => texts(self.command_rules(Decision::Deny)),
            "allow_write" => paths(PathRule::AllowWrite),
            "deny_write" => paths(PathRule::DenyWrite),
            "deny_read" => paths(PathRule::DenyRead),
            "allow_read" => paths(PathRule::AllowRead),
            "unprotect" => paths(PathRule::Unprotect),
            "protect_depth" => json!(self.protect_depth),
            "allowed_domains" => texts(&self.network.allowed_domains),
            "presets" => texts(&self.network.presets),
            "denied_domains" => texts(&self.network.denied_domains),
            "unlisted" => json!(self.network.unlisted.to_string()),
            "host_ports" => json!(self.network.host_ports),
            "publish_ports" => json!(self.network.publish_ports),
            "unix_sockets" => self.network.unix_sockets.iter().map(|it| path(it)).collect(),
            "unrestricted" => json!(self.network.unrestricted),
            "inherit" => self.inherited().map(variable_pattern).collect(),
            "timeout" => json!(self.timeout),
            "max_timeout" => json!(self.max_timeout),
            "session_idle" => json!(self.session_idle),
            "output" => json!(size(self.output_limit)),
            "memory" => json!(self.memory_limit.map(size)),
            "processes" if self.process_limit == Some(0) => json!(ZERO),
            "processes" => json!(self.process_limit),
            "keep" if self.changes_keep == 0 => json!("none"),
            "keep" => json!(size(self.changes_keep)),
            "skip" => texts(self.changes_skip()),
            "tier" => json!(self.tier.to_string()),
            "report_denials" => json!(self.report_denials),
            _ => Value::Null,
        }
    }
}

fn texts(items: impl IntoIterator<Item = impl Display>) -> Value {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Writes a value in TOML. Numbers and lists look the same as in JSON. So do strings, except that
/// TOML needs more control characters escaped.
fn as_toml(value: &Value) -> String {
    let escape = |it: char| {
        if it.is_control() { format!("\\u{:04x}", u32::from(it)) } else { it.to_string() }
    };
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(as_toml).collect::<Vec<_>>().join(","))
        }
        Value::Object(_) => format!("{{ bytes = {} }}", value["bytes"]),
        _ => value.to_string().chars().map(escape).collect(),
    }
}

pub(super) fn path(path: &Path) -> Value {
    path.to_str().map_or_else(|| json!({"bytes": path.as_os_str().as_encoded_bytes()}), Value::from)
}

fn variable_pattern(pattern: &str) -> Value {
    let reads_back = pattern.parse().is_ok_and(|VariablePattern(read)| read == pattern);
    if reads_back { json!(pattern) } else { json!({"bytes": pattern.as_bytes()}) }
}

/// Writes a size exactly, in the largest unit that divides it.
fn size(bytes: u64) -> String {
    if bytes == 0 {
        return ZERO.to_owned();
    }
    let units = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
    ];
    let (factor, unit) =
        units.into_iter().find(|(factor, _)| bytes.is_multiple_of(*factor)).unwrap_or((1, "B"));
    let friendly = format!("{}{unit}", bytes / factor);
    // A number with a unit is read as a float, which rounds a very large one.
    if friendly.parse().is_ok_and(|Size(read)| read == bytes) {
        friendly
    } else {
        bytes.to_string()
    }
}
