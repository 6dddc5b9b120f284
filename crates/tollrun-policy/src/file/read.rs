//! Reads either format through serde, which gives each error its place in the file.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::keys::{KEYS, Key, PASSED_OVER, SECTIONS, UNSUPPORTED};
use super::values::{Depth, Parsed, Positive, Size, VariablePattern};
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
                Found::Schema => drop(map.next_value::<String>()?),
                Found::PassedOver(key) => {
                    map.next_value::<IgnoredAny>()?;
                    policy.notes.push(format!("the policy key {key} has no effect here"));
                }
            }
        }
        if allow_git_config {
            policy.paths.entry(PathRule::Unprotect).or_default().push(".git/config".into());
        }
        Ok(())
    }
}

fn set<'de, Map: MapAccess<'de>>(
    policy: &mut Policy,
    key: &Key,
    map: &mut Map,
) -> Result<(), Map::Error> {
    let mut paths = |rule: PathRule, paths: Vec<PathBuf>| drop(policy.paths.insert(rule, paths));
    match key.name {
        "default" => policy.command_default = one(map)?,
        "allow" => policy.command_rules[Decision::Allow as usize] = many(map)?,
        "ask" => policy.command_rules[Decision::Ask as usize] = many(map)?,
        "deny" => policy.command_rules[Decision::Deny as usize] = many(map)?,
        "allow_write" => paths(PathRule::AllowWrite, map.next_value()?),
        "deny_write" => paths(PathRule::DenyWrite, map.next_value()?),
        "deny_read" => paths(PathRule::DenyRead, map.next_value()?),
        "allow_read" => paths(PathRule::AllowRead, map.next_value()?),
        "unprotect" => paths(PathRule::Unprotect, map.next_value()?),
        "protect_depth" => Depth(policy.protect_depth) = one(map)?,
        "allowed_domains" => policy.network.allowed_domains = many(map)?,
        "presets" => policy.network.presets = many(map)?,
        "denied_domains" => policy.network.denied_domains = many(map)?,
        "host_ports" => policy.network.host_ports = ports(map)?,
        "publish_ports" => policy.network.publish_ports = ports(map)?,
        "unix_sockets" => policy.network.unix_sockets = map.next_value()?,
        "unrestricted" => policy.network.unrestricted = map.next_value()?,
        "inherit" => {
            policy.inherit = many(map)?.into_iter().map(|VariablePattern(it)| it).collect();
        }
        "timeout" => policy.timeout = one(map)?,
        "max_timeout" => policy.max_timeout = one(map)?,
        "output" => Size(policy.output_limit) = one(map)?,
        "memory" => policy.memory_limit = Some(one::<_, Size>(map)?.0),
        "processes" => policy.process_limit = Some(one::<_, Positive<NonZeroU32>>(map)?.0.get()),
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
        format!("unknown key `{name}`; the nearest known key is `{key}`{place}")
    }
}
