//! Reads the file's keys into a policy.
//!
//! The reader is a serde visitor rather than a derived struct. It can then suggest the nearest
//! known key, while the TOML or JSON parser still adds the line and column to each error.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::credentials::{self, Credentials};
use super::keys::{IGNORED_KEYS, KEYS, Key, SECTIONS, UNSUPPORTED};
use super::sandbox_runtime::{self, SEARCH_DEPTH};
use super::values::{
    Count, Depth, Parsed, Positive, Size, SizeOrNone, SkippedTree, TextOrBytes, VariablePattern,
};
use crate::{Decision, PathRule, Policy};

/// Which keys are accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// Only tollrun's own keys, in `snake_case`.
    Native,
    /// Also their camelCase spellings, `$schema`, and the keys of sandbox-runtime.
    JsonFile,
}

/// Reads one table of the file into `policy`.
pub(super) struct Table<'a> {
    /// The section's name, which is empty for the top level.
    pub(super) section: &'static str,
    pub(super) dialect: Dialect,
    pub(super) policy: &'a mut Policy,
}

impl<'a> Table<'a> {
    pub(super) fn top(dialect: Dialect, policy: &'a mut Policy) -> Self {
        Self { section: "", dialect, policy }
    }
}

/// What a name in a table turned out to be.
enum Entry {
    Section(&'static str),
    Key(&'static Key),
    Credentials,
    AllowGitConfig,
    SearchDepth,
    Schema,
    Ignored(String),
}

impl<'de> DeserializeSeed<'de> for Table<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Table<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of keys")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<(), Map::Error> {
        let Self { section, dialect, policy } = self;
        let (mut seen, mut allow_git_config) = (BTreeSet::new(), false);
        while let Some(entry) = map.next_key_seed(KeyName { section, dialect, seen: &mut seen })? {
            match entry {
                Entry::Section(section) => {
                    map.next_value_seed(Table { section, dialect, policy })?;
                }
                Entry::Key(key) => read_value(policy, key, &mut map)?,
                Entry::Credentials => Credentials(policy.credentials) = map.next_value()?,
                Entry::AllowGitConfig => allow_git_config = map.next_value()?,
                Entry::SearchDepth => {
                    let Depth(search_depth) = parsed(&mut map)?;
                    let levels = sandbox_runtime::protect_depth(search_depth);
                    policy.protect_depth = policy.protect_depth.max(levels);
                }
                Entry::Schema => drop(map.next_value::<String>()?),
                Entry::Ignored(key) => {
                    map.next_value::<IgnoredAny>()?;
                    policy.note_ignored_key(&key);
                }
            }
        }
        if allow_git_config {
            policy.add_paths(PathRule::Unprotect, vec![".git/config".into()]);
        }
        Ok(())
    }
}

/// Reads the value of `key` into the policy.
fn read_value<'de, Map: MapAccess<'de>>(
    policy: &mut Policy,
    key: &Key,
    map: &mut Map,
) -> Result<(), Map::Error> {
    match key.name {
        "default" => policy.command_default = parsed(map)?,
        "allow" => policy.command_rules[Decision::Allow as usize] = parsed_list(map)?,
        "ask" => policy.command_rules[Decision::Ask as usize] = parsed_list(map)?,
        "deny" => policy.command_rules[Decision::Deny as usize] = parsed_list(map)?,
        "allow_write" => policy.set_paths(PathRule::AllowWrite, paths(map)?),
        "deny_write" => policy.set_paths(PathRule::DenyWrite, paths(map)?),
        "deny_read" => policy.set_paths(PathRule::DenyRead, paths(map)?),
        "allow_read" => policy.set_paths(PathRule::AllowRead, paths(map)?),
        "unprotect" => policy.set_paths(PathRule::Unprotect, paths(map)?),
        "protect_depth" => {
            let Depth(levels) = parsed(map)?;
            policy.protect_depth = policy.protect_depth.max(levels);
        }
        "allowed_domains" => policy.network.allowed_domains = parsed_list(map)?,
        "presets" => policy.network.presets = parsed_list(map)?,
        "denied_domains" => policy.network.denied_domains = parsed_list(map)?,
        "unlisted" => policy.network.unlisted = parsed(map)?,
        "host_ports" => policy.network.host_ports = ports(map)?,
        "publish_ports" => policy.network.publish_ports = ports(map)?,
        "unix_sockets" => policy.network.unix_sockets = paths(map)?,
        "unrestricted" => policy.network.unrestricted = map.next_value()?,
        "inherit" => {
            let patterns = map.next_value::<Vec<TextOrBytes<VariablePattern>>>()?;
            policy.inherit =
                patterns.into_iter().map(|TextOrBytes(VariablePattern(it))| it).collect();
        }
        "timeout" => policy.timeout = map.next_value()?,
        "max_timeout" => policy.max_timeout = map.next_value()?,
        "session_idle" => policy.session_idle = map.next_value()?,
        "output" => Size(policy.output_limit) = parsed(map)?,
        "memory" => policy.memory_limit = Some(parsed(map).map(|Size(bytes)| bytes)?),
        "processes" => policy.process_limit = Some(parsed(map).map(|Count(count)| count)?),
        "keep" => SizeOrNone(policy.changes_keep) = parsed(map)?,
        "skip" => {
            policy.changes_skip = parsed_list(map)?.into_iter().map(|SkippedTree(it)| it).collect();
        }
        "tier" => policy.tier = parsed(map)?,
        "report_denials" => policy.report_denials = map.next_value()?,
        other => return Err(de::Error::custom(format!("`{other}` cannot be read"))),
    }
    Ok(())
}

fn parsed<'de, Map: MapAccess<'de>, T: FromStr<Err: Display>>(
    map: &mut Map,
) -> Result<T, Map::Error> {
    map.next_value().map(|Parsed(value)| value)
}

fn parsed_list<'de, Map: MapAccess<'de>, T: FromStr<Err: Display>>(
    map: &mut Map,
) -> Result<Vec<T>, Map::Error> {
    Ok(map.next_value::<Vec<Parsed<T>>>()?.into_iter().map(|Parsed(value)| value).collect())
}

fn paths<'de, Map: MapAccess<'de>>(map: &mut Map) -> Result<Vec<PathBuf>, Map::Error> {
    Ok(map
        .next_value::<Vec<TextOrBytes<PathBuf>>>()?
        .into_iter()
        .map(|TextOrBytes(path)| path)
        .collect())
}

fn ports<'de, Map: MapAccess<'de>>(map: &mut Map) -> Result<Vec<NonZeroU16>, Map::Error> {
    Ok(parsed_list(map)?.into_iter().map(|Positive(port)| port).collect())
}

/// Reads one name of a table. An unknown or repeated name is refused here, and not later, so that
/// the error's position points at the name.
struct KeyName<'a> {
    section: &'static str,
    dialect: Dialect,
    seen: &'a mut BTreeSet<&'static str>,
}

impl<'de> DeserializeSeed<'de> for KeyName<'_> {
    type Value = Entry;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Entry, D::Error> {
        let name: String = serde::Deserialize::deserialize(deserializer)?;
        let entry = self.find(&name).map_err(de::Error::custom)?;
        let known = match entry {
            Entry::Section(it) | Entry::Key(&Key { name: it, .. }) => it,
            Entry::Credentials => credentials::SECTION,
            _ => return Ok(entry),
        };
        if !self.seen.insert(known) {
            return Err(de::Error::custom(format!("`{name}` is given twice; merge the two")));
        }
        Ok(entry)
    }
}

impl KeyName<'_> {
    fn find(&self, name: &str) -> Result<Entry, String> {
        let path = if self.section.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", self.section)
        };
        let is_named = |key: &&Key| {
            key.section == self.section
                && (key.name == name
                    || self.dialect == Dialect::JsonFile && key.camel_case() == name)
        };
        if let Some(section) = SECTIONS.into_iter().find(|section| *section == path) {
            return Ok(Entry::Section(section));
        } else if path == credentials::SECTION {
            return Ok(Entry::Credentials);
        } else if let Some(key) = KEYS.iter().find(is_named) {
            return Ok(Entry::Key(key));
        }
        match (&*path, UNSUPPORTED.iter().find(|(key, _)| *key == path)) {
            _ if self.dialect == Dialect::Native => Err(self.unknown_key_message(name)),
            (SEARCH_DEPTH, _) => Ok(Entry::SearchDepth),
            ("$schema", _) => Ok(Entry::Schema),
            ("filesystem.allowGitConfig", _) => Ok(Entry::AllowGitConfig),
            (path, _) if IGNORED_KEYS.contains(&path) => Ok(Entry::Ignored(path.to_owned())),
            (_, Some((key, remedy))) => {
                Err(format!("{key} is a restriction that tollrun cannot honour; {remedy}"))
            }
            _ => Err(self.unknown_key_message(name)),
        }
    }

    fn unknown_key_message(&self, name: &str) -> String {
        // The edit distance costs time in proportion to the length, and no real key is this long.
        let name: String = name.chars().take(64).collect();
        let normalized = |text: &str| text.to_lowercase().replace(['_', '-'], "");
        let is_camel =
            self.dialect == Dialect::JsonFile && name.contains(|it: char| it.is_ascii_uppercase());
        let keys = KEYS
            .iter()
            .map(|it| (it.section, if is_camel { it.camel_case() } else { it.name.to_owned() }));
        // An edit costs 2 and another section costs 3, so a key in this section wins a close call.
        let sections = SECTIONS.into_iter().chain([credentials::SECTION]);
        let nearest =
            sections.map(|it| ("", it.to_owned())).chain(keys).min_by_key(|(section, key)| {
                2 * strsim::levenshtein(&normalized(key), &normalized(&name))
                    + 3 * usize::from(*section != self.section)
            });
        let (section, key) = nearest.unwrap_or_default();
        let place = match section {
            _ if section == self.section => String::new(),
            "" => " at the top".to_owned(),
            _ => format!(" in `{section}`"),
        };
        let name = name.escape_debug();
        format!("unknown key `{name}`; the nearest known key is `{key}`{place}")
    }
}
