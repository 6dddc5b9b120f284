//! serde for a policy and its parts. Each has the form that it has in the policy file.

use serde::de::{self, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Map;

use super::credentials;
use super::keys::SECTIONS;
use super::read::{Dialect, Table};
use super::values::Parsed;
use crate::{CommandRule, Decision, Domain, Network, PathRule, Policy, Preset, Tier};

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sections = Map::new();
        for name in SECTIONS {
            let keys = self.set_keys_in(name);
            if !keys.is_empty() {
                sections.insert(name.to_owned(), keys.into());
            }
        }
        if !self.credentials.is_empty() {
            sections.insert(credentials::SECTION.to_owned(), self.credential_tables().into());
        }
        sections.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut policy = Self::default();
        Table::top(Dialect::Native, &mut policy).deserialize(deserializer)?;
        Ok(policy)
    }
}

/// Written as the file's `[network]` section.
impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Policy::default().with_network(self.clone()).set_keys_in("network").serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut policy = Policy::default();
        let table = Table { section: "network", dialect: Dialect::Native, policy: &mut policy };
        table.deserialize(deserializer)?;
        Ok(policy.network)
    }
}

/// Written as its [`key`](PathRule::key).
impl Serialize for PathRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl<'de> Deserialize<'de> for PathRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        let all =
            [Self::AllowWrite, Self::DenyWrite, Self::DenyRead, Self::AllowRead, Self::Unprotect];
        all.into_iter().find(|rule| rule.key() == key).ok_or_else(|| {
            let known = all.map(Self::key).join(", ");
            de::Error::custom(format!("{key:?} is not a path rule; choose from {known}"))
        })
    }
}

impl Serialize for Domain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Domain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(domain)| domain)
    }
}

impl Serialize for Preset {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Preset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(preset)| preset)
    }
}

impl Serialize for Tier {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Tier {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(tier)| tier)
    }
}

impl<'de> Deserialize<'de> for CommandRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(rule)| rule)
    }
}

impl<'de> Deserialize<'de> for Decision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(decision)| decision)
    }
}
