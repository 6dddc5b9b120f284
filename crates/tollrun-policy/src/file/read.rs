//! Reads either format through serde, which gives each error its place in the file.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::keys::{KEYS, Key, PASSED_OVER, SECTIONS, UNSUPPORTED};
use super::sandbox_runtime::{self, SEARCH_DEPTH};
use super::values::{Count, Depth, Parsed, Positive, Size, Spelled, TimeLimit, VariablePattern};
use crate::{Decision, PathRule, Policy};

/// One table of the file. The top one has no name.
pub(super) struct Table<'a> {
    pub(super) name: &'static str,
    pub(super) is_json: bool,
    pub(super) policy: &'a mut Policy,
}

enum Found {
    Section(&'static str),
    Key(&'static Key),
    AllowGitConfig,
    SearchDepth,
    Schema,
    PassedOver(String),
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
        let Self { name: section, is_json, policy } = self;
        let (mut seen, mut allow_git_config) = (BTreeSet::new(), false);
        while let Some(found) = map.next_key_seed(Name { section, is_json, seen: &mut seen })? {
            match found {
                Found::Section(name) => map.next_value_seed(Table { name, is_json, policy })?,
                Found::Key(key) => set(policy, key, &mut map)?,
                Found::AllowGitConfig => allow_git_config = map.next_value()?,
                Found::SearchDepth => {
                    let levels = sandbox_runtime::protect_depth(one::<_, Depth>(&mut map)?.0);
                    policy.protect_depth = policy.protect_depth.max(levels);
                }
                Found::Schema => drop(map.next_value::<String>()?),
                Found::PassedOver(key) => {
                    map.next_value::<IgnoredAny>()?;
                    policy.pass_over(&key);
                }
            }
        }
        if allow_git_config {
            policy.add_paths(PathRule::Unprotect, vec![".git/config".into()]);
        }
        Ok(())
    }
}

fn set<'de, Map: MapAccess<'de>>(
    policy: &mut Policy,
    key: &Key,
    map: &mut Map,
) -> Result<(), Map::Error> {
    match key.name {
        "default" => policy.command_default = one(map)?,
        "allow" => policy.command_rules[Decision::Allow as usize] = many(map)?,
        "ask" => policy.command_rules[Decision::Ask as usize] = many(map)?,
        "deny" => policy.command_rules[Decision::Deny as usize] = many(map)?,
        "allow_write" => policy.set_paths(PathRule::AllowWrite, paths(map)?),
        "deny_write" => policy.set_paths(PathRule::DenyWrite, paths(map)?),
        "deny_read" => policy.set_paths(PathRule::DenyRead, paths(map)?),
        "allow_read" => policy.set_paths(PathRule::AllowRead, paths(map)?),
        "unprotect" => policy.set_paths(PathRule::Unprotect, paths(map)?),
        "protect_depth" => policy.protect_depth = policy.protect_depth.max(one::<_, Depth>(map)?.0),
        "allowed_domains" => policy.network.allowed_domains = many(map)?,
        "presets" => policy.network.presets = many(map)?,
        "denied_domains" => policy.network.denied_domains = many(map)?,
        "host_ports" => policy.network.host_ports = ports(map)?,
        "publish_ports" => policy.network.publish_ports = ports(map)?,
        "unix_sockets" => policy.network.unix_sockets = paths(map)?,
        "unrestricted" => policy.network.unrestricted = map.next_value()?,
        "inherit" => {
            let patterns = map.next_value::<Vec<Spelled<VariablePattern>>>()?;
            policy.inherit = patterns.into_iter().map(|Spelled(VariablePattern(it))| it).collect();
        }
        "timeout" => TimeLimit(policy.timeout) = one(map)?,
        "max_timeout" => TimeLimit(policy.max_timeout) = one(map)?,
        "output" => Size(policy.output_limit) = one(map)?,
        "memory" => policy.memory_limit = Some(one::<_, Size>(map)?.0),
        "processes" => policy.process_limit = Some(one::<_, Count>(map)?.0),
        "tier" => policy.tier = one(map)?,
        "report_denials" => policy.report_denials = map.next_value()?,
        other => return Err(de::Error::custom(format!("`{other}` cannot be read"))),
    }
    Ok(())
}

fn one<'de, Map: MapAccess<'de>, T: FromStr<Err: Display>>(map: &mut Map) -> Result<T, Map::Error> {
    map.next_value().map(|Parsed(value)| value)
}

fn many<'de, Map: MapAccess<'de>, T: FromStr<Err: Display>>(
    map: &mut Map,
) -> Result<Vec<T>, Map::Error> {
    Ok(map.next_value::<Vec<Parsed<T>>>()?.into_iter().map(|Parsed(value)| value).collect())
}

fn paths<'de, Map: MapAccess<'de>>(map: &mut Map) -> Result<Vec<PathBuf>, Map::Error> {
    Ok(map.next_value::<Vec<Spelled<PathBuf>>>()?.into_iter().map(|Spelled(path)| path).collect())
}

fn ports<'de, Map: MapAccess<'de>>(map: &mut Map) -> Result<Vec<NonZeroU16>, Map::Error> {
    Ok(many(map)?.into_iter().map(|Positive(port)| port).collect())
}

struct Name<'a> {
    section: &'static str,
    is_json: bool,
    seen: &'a mut BTreeSet<&'static str>,
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found, D::Error> {
        let name: String = serde::Deserialize::deserialize(deserializer)?;
        let found = self.find(&name).map_err(de::Error::custom)?;
        match found {
            Found::Section(it) | Found::Key(&Key { name: it, .. }) if !self.seen.insert(it) => {
                Err(de::Error::custom(format!("`{name}` is given twice; merge the two")))
            }
            found => Ok(found),
        }
    }
}

impl Name<'_> {
    fn find(&self, name: &str) -> Result<Found, String> {
        let path = if self.section.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", self.section)
        };
        let is_it = |key: &&Key| {
            key.section == self.section
                && (key.name == name || self.is_json && key.camel_case() == name)
        };
        if let Some(section) = SECTIONS.into_iter().find(|section| *section == path) {
            return Ok(Found::Section(section));
        } else if let Some(key) = KEYS.iter().find(is_it) {
            return Ok(Found::Key(key));
        }
        match (&*path, UNSUPPORTED.iter().find(|(key, _)| *key == path)) {
            _ if !self.is_json => Err(self.unknown(name)),
            (SEARCH_DEPTH, _) => Ok(Found::SearchDepth),
            ("$schema", _) => Ok(Found::Schema),
            ("filesystem.allowGitConfig", _) => Ok(Found::AllowGitConfig),
            (path, _) if PASSED_OVER.contains(&path) => Ok(Found::PassedOver(path.to_owned())),
            (_, Some((key, remedy))) => {
                Err(format!("{key} is a restriction that tollrun cannot honour; {remedy}"))
            }
            _ => Err(self.unknown(name)),
        }
    }

    fn unknown(&self, name: &str) -> String {
        // The distance takes time by the length, and no key is nearly this long.
        let name: String = name.chars().take(64).collect();
        let bare = |text: &str| text.to_lowercase().replace(['_', '-'], "");
        let is_camel = self.is_json && name.contains(|it: char| it.is_ascii_uppercase());
        let keys = KEYS
            .iter()
            .map(|it| (it.section, if is_camel { it.camel_case() } else { it.name.to_owned() }));
        let nearest = SECTIONS.into_iter().map(|it| ("", it.to_owned())).chain(keys).min_by_key(
            |(section, key)| {
                2 * strsim::levenshtein(&bare(key), &bare(&name))
                    + 3 * usize::from(*section != self.section)
            },
        );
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
