//! A policy as a file, and the file's schema.

use std::fmt::Display;
use std::path::Path;

use serde_json::{Map, Value, json};
use tollrun_request::Timeout;

use super::keys::{KEYS, Key, PASSED_OVER, Shape};
use super::sandbox_runtime::SEARCH_DEPTH;
use super::values::{Size, TimeLimit, VariablePattern, ZERO};
use crate::policy::MAX_PROTECT_DEPTH;
use crate::{Decision, PathRule, Policy};

impl Policy {
    /// The policy as TOML, with every key explained. One that has its default is commented out.
    ///
    /// [`from_toml`](Self::from_toml) reads back an equal policy, but for its source and notes.
    pub fn to_toml(&self) -> String {
        let (default, mut lines, mut section) = (Self::default(), Vec::new(), "");
        for key in KEYS {
            if key.section != section {
                section = key.section;
                lines.push(format!("\n[{section}]"));
            }
            let (name, value) = (key.name, self.value(key));
            // Written out, even the default list is a rule that a tier has to enforce.
            let is_set = value != default.value(key)
                || name == "allow_write" && self.paths.contains_key(&PathRule::AllowWrite);
            lines.push(format!("# {}", key.meaning));
            lines.push(match value {
                Value::Null => format!("# {name} is not set"),
                _ => format!("{}{name} = {}", if is_set { "" } else { "# " }, as_toml(&value)),
            });
        }
        lines.join("\n").trim_start().to_owned() + "\n"
    }

    /// A JSON Schema of the policy file, in either format, for editors.
    pub fn json_schema() -> String {
        let table =
            || json!({"type": "object", "additionalProperties": false, "properties": Map::new()});
        let (default, mut schema) = (Self::default(), table());
        for key in KEYS {
            let mut property = match key.shape {
                Shape::Texts => json!({"type": "array", "items": {"type": "string"}}),
                Shape::Names => json!({"type": "array", "items": {"$ref": "#/$defs/name"}}),
                Shape::Ports => {
                    json!({"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 65535}})
                }
                Shape::Flag => json!({"type": "boolean"}),
                Shape::Count => {
                    json!({"anyOf": [{"type": "integer", "minimum": 1}, {"const": ZERO}]})
                }
                Shape::Depth => {
                    json!({"type": "integer", "minimum": 0, "maximum": MAX_PROTECT_DEPTH})
                }
                Shape::Amount => json!({"type": ["string", "number"]}),
                Shape::OneOf(choices) => json!({"enum": choices}),
            };
            property["description"] = key.meaning.into();
            if !default.value(key).is_null() {
                property["default"] = default.value(key);
            }
            let section = &mut schema["properties"][key.section];
            if section.is_null() {
                *section = table();
            }
            let reference = format!("#/properties/{}/properties/{}", key.section, key.name);
            section["properties"][key.camel_case()] = json!({"$ref": reference});
            section["properties"][key.name] = property;
        }
        for path in PASSED_OVER {
            let place = path.split('.').fold(&mut schema, |it, name| &mut it["properties"][name]);
            *place = json!({"description": "From sandbox-runtime. It has no effect."});
        }
        schema["properties"]["filesystem"]["properties"]["allowGitConfig"] =
            json!({"type": "boolean"});
        schema["properties"][SEARCH_DEPTH] =
            json!({"type": "integer", "minimum": 1, "maximum": MAX_PROTECT_DEPTH});
        schema["$defs"]["name"] = json!({
            "type": ["string", "object"],
            "properties": {"bytes": {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 255}}},
            "required": ["bytes"],
            "additionalProperties": false,
        });
        schema["properties"]["$schema"] = json!({"type": "string"});
        schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
        schema["title"] = "tollrun policy".into();
        format!("{schema:#}\n")
    }

    fn value(&self, key: &Key) -> Value {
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
            "host_ports" => json!(self.network.host_ports),
            "publish_ports" => json!(self.network.publish_ports),
            "unix_sockets" => self.network.unix_sockets.iter().map(|it| path(it)).collect(),
            "unrestricted" => json!(self.network.unrestricted),
            "inherit" => self.inherited().map(variable_pattern).collect(),
            "timeout" => json!(time_limit(self.timeout)),
            "max_timeout" => json!(time_limit(self.max_timeout)),
            "output" => json!(size(self.output_limit)),
            "memory" => json!(self.memory_limit.map(size)),
            "processes" if self.process_limit == Some(0) => json!(ZERO),
            "processes" => json!(self.process_limit),
            "tier" => json!(self.tier.to_string()),
            "report_denials" => json!(self.report_denials),
            _ => Value::Null,
        }
    }
}

fn texts(items: impl IntoIterator<Item = impl Display>) -> Value {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// JSON's numbers and lists are TOML's too, and so are its texts once no control character is bare.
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

fn path(path: &Path) -> Value {
    path.to_str().map_or_else(|| json!({"bytes": path.as_os_str().as_encoded_bytes()}), Value::from)
}

fn variable_pattern(pattern: &str) -> Value {
    let reads_back = pattern.parse().is_ok_and(|VariablePattern(read)| read == pattern);
    if reads_back { json!(pattern) } else { json!({"bytes": pattern.as_bytes()}) }
}

fn time_limit(limit: Timeout) -> String {
    let friendly = limit.to_string();
    let reads_back = friendly.parse().is_ok_and(|TimeLimit(read)| read == limit);
    match limit {
        Timeout::After(time) if time.is_zero() => ZERO.to_owned(),
        Timeout::After(time) if !reads_back => {
            format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
        }
        _ => friendly,
    }
}

/// Exactly, in the largest unit that divides it.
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
