//! The file's `[credentials.NAME]` tables. Their names are the user's, so they are not in the table of keys.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use super::values::TextOrBytes;
use crate::{Credential, Domain};

pub(super) const SECTION: &str = "credentials";
pub(super) const MEANING: &str =
    "Tokens that commands use and never hold, each under its variable's name.";

/// sandbox-runtime has a section of the same name, with these keys and another meaning.
const OF_SANDBOX_RUNTIME: [&str; 3] = ["files", "envVars", "allowPlaintextInject"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `hosts`")]
struct Entry {
    #[serde(default)]
    hosts: Vec<Domain>,
    file: Option<TextOrBytes<PathBuf>>,
}

/// The whole section, by name.
#[derive(Default)]
pub(super) struct Credentials(pub(super) BTreeMap<String, Credential>);

impl<'de> Deserialize<'de> for Credentials {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Credentials {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table for each credential")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(name) = map.next_key::<String>()? {
            // The parser's own message would quote what it found, which may be the token.
            let entry: serde_json::Value = map.next_value()?;
            if OF_SANDBOX_RUNTIME.contains(&name.as_str()) && !entry.is_object() {
                return Err(de::Error::custom(format!(
                    "credentials.{name} is a restriction that tollrun cannot honour; list the files in \
                     filesystem.deny_read, and give each token a table credentials.NAME"
                )));
            }
            if !entry.is_object() {
                return Err(de::Error::custom(
                    "a credential is a table with `hosts`, such as [credentials.GITHUB_TOKEN], and its \
                     value stays out of the policy",
                ));
            }
            let Entry { hosts, file } = Entry::deserialize(entry).map_err(de::Error::custom)?;
            let credential = Credential::new(&name, hosts).map_err(de::Error::custom)?;
            let credential =
                file.into_iter().fold(credential, |it, TextOrBytes(path)| it.with_file(path));
            if self.0.insert(name.clone(), credential).is_some() {
                return Err(de::Error::custom(format!("`{name}` is given twice; merge the two")));
            }
        }
        Ok(self)
    }
}
