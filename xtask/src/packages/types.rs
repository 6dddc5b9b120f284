//! Generates the completion's types for Python and TypeScript from `docs/completion.schema.json`.
//!
//! Both let a later release's keys and values pass: no set of names is closed, and no key is refused.

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{NODE, PYTHON};
use crate::root;

const NOTICE: &str =
    "Generated from docs/completion.schema.json by `TOLLRUN_BLESS=1 cargo xtask types`.";
/// The record has these only when they are false. Any other flag that is absent is false.
const TRUE_IF_ABSENT: [&str; 2] = ["spawned", "tracked"];

struct Record {
    name: String,
    description: Option<String>,
    fields: Vec<Field>,
}

struct Field {
    key: String,
    kind: Kind,
    is_required: bool,
    is_nullable: bool,
    description: Option<String>,
}

enum Kind {
    /// Text, with the values that are known today if it is one of a few names.
    Text(Vec<String>),
    Integer,
    Flag,
    List(Box<Kind>),
    Record(String),
}

pub(crate) fn check() -> Result<()> {
    let schema = fs::read_to_string(root().join("docs/completion.schema.json"))?;
    let mut records = Vec::new();
    kind_of("completion", &serde_json::from_str(&schema)?, &mut records)?;
    for (file, now) in [
        (format!("{PYTHON}/src/tollrun/_completion.py"), python(&records)),
        (format!("{NODE}/src/completion.ts"), typescript(&records)),
    ] {
        let path = root().join(&file);
        if env::var_os("TOLLRUN_BLESS").is_some() {
            fs::write(&path, &now)?;
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|it| it == now);
        ensure!(is_current, "{file} differs from the schema; see CONTRIBUTING.md");
    }
    Ok(())
}

/// Adds each object in `schema` to `records`, after those that it holds.
fn kind_of(key: &str, schema: &Value, records: &mut Vec<Record>) -> Result<Kind> {
    let variants = schema["oneOf"].as_array().map_or(vec![schema], |it| it.iter().collect());
    let first = variants.first().with_context(|| format!("{key} has no variant"))?;
    Ok(match first["type"].as_str().or(first["type"][0].as_str()) {
        Some("string") => {
            let listed = schema["enum"].as_array().into_iter().flatten();
            let names = listed.chain(variants.iter().map(|it| &it["const"]));
            Kind::Text(names.filter(|it| it.is_string()).map(Value::to_string).collect())
        }
        Some("integer") => Kind::Integer,
        Some("boolean") => Kind::Flag,
        Some("array") => {
            let singular = key.strip_suffix('s').unwrap_or(key);
            Kind::List(kind_of(singular, &schema["items"], records)?.into())
        }
        Some("object") => {
            let name = key[..1].to_uppercase() + &key[1..];
            let (fields, description) = (fields_of(&variants, records)?, description_of(schema));
            records.push(Record { name: name.clone(), description, fields });
            Kind::Record(name)
        }
        other => bail!("{key} has the type {other:?}; teach xtask/src/packages/types.rs about it"),
    })
}

/// Of several variants, it makes one record whose fields are all optional.
fn fields_of(variants: &[&Value], records: &mut Vec<Record>) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for variant in variants {
        let required = variant["required"].as_array().filter(|_| variants.len() == 1);
        for (key, schema) in variant["properties"].as_object().into_iter().flatten() {
            let kind = kind_of(key, schema, records)?;
            fields.push(Field {
                key: key.clone(),
                is_required: required.is_some_and(|keys| keys.iter().any(|it| it == key)),
                is_nullable: schema["type"][1] == "null",
                description: match kind {
                    Kind::Record(_) => None,
                    _ if variants.len() > 1 => description_of(variant),
                    _ => description_of(schema),
                },
                kind,
            });
        }
    }
    fields.sort_by_key(|field| !field.is_required);
    Ok(fields)
}

fn description_of(schema: &Value) -> Option<String> {
    Some(schema["description"].as_str()?.split("\n\n").next()?.replace('\n', " "))
}

fn python(records: &[Record]) -> String {
    let mut lines = vec![format!(
        "\"\"\"{NOTICE}\"\"\"\n\nfrom __future__ import annotations\n\n\
         from dataclasses import dataclass, field\nfrom typing import Any"
    )];
    let docstring = |text: &String| format!("    \"\"\"{text}\"\"\"");
    for Record { name, description, fields } in records {
        lines.push(format!("\n\n@dataclass(frozen=True)\nclass {name}:"));
        lines.extend(description.iter().map(|it| docstring(it) + "\n"));
        for field in fields {
            let may_be_none = field.is_nullable || field.absent_in_python() == Some("None");
            let or_none = if may_be_none { " | None" } else { "" };
            lines.push(format!("    {}: {}{or_none}", snake_case(&field.key), field.kind.python()));
            let known = match &field.kind {
                Kind::Text(names) if !names.is_empty() => {
                    Some(format!("Today it is one of {}.", names.join(", ")))
                }
                _ => None,
            };
            let text: Vec<String> = field.description.iter().cloned().chain(known).collect();
            lines.extend((!text.is_empty()).then(|| docstring(&text.join(" "))));
        }
        lines.push(format!(
            "    json: dict[str, Any] = field(repr=False)\n    \
             \"\"\"The record as it came, with any keys that this release does not know.\"\"\"\n\n    \
             @classmethod\n    def from_json(cls, json: dict[str, Any]) -> {name}:\n        return cls("
        ));
        let argument =
            |it: &Field| format!("            {}={},", snake_case(&it.key), it.read_in_python());
        lines.extend(fields.iter().map(argument));
        lines.push("            json=json,\n        )".to_owned());
    }
    lines.join("\n") + "\n"
}

fn typescript(records: &[Record]) -> String {
    let mut lines = vec![format!("// {NOTICE}")];
    for Record { name, description, fields } in records {
        lines.push(String::new());
        lines.extend(description.iter().map(|text| format!("/** {text} */")));
        lines.push(format!("export interface {name} {{"));
        for Field { key, kind, is_required, is_nullable, description } in fields {
            lines.extend(description.iter().map(|text| format!("  /** {text} */")));
            let optional = if *is_required { "" } else { "?" };
            let or_null = if *is_nullable { " | null" } else { "" };
            lines.push(format!("  {key}{optional}: {}{or_null};", kind.typescript()));
        }
        lines.push("}".to_owned());
    }
    lines.join("\n") + "\n"
}

impl Field {
    /// What stands for it in Python where the record lacks it. A required field is never lacking.
    fn absent_in_python(&self) -> Option<&'static str> {
        (!self.is_required).then(|| match self.kind {
            Kind::Flag if TRUE_IF_ABSENT.contains(&self.key.as_str()) => "True",
            Kind::Flag => "False",
            Kind::List(_) => "[]",
            _ => "None",
        })
    }

    fn read_in_python(&self) -> String {
        let key = &self.key;
        let value = match self.absent_in_python() {
            None => format!("json[{key:?}]"),
            Some("None") => format!("json.get({key:?})"),
            Some(absent) => format!("json.get({key:?}, {absent})"),
        };
        match &self.kind {
            Kind::Record(name) if self.is_required => format!("{name}.from_json({value})"),
            Kind::Record(name) => {
                format!("{name}.from_json(json[{key:?}]) if {key:?} in json else None")
            }
            Kind::List(item) if let Kind::Record(name) = &**item => {
                format!("[{name}.from_json(item) for item in {value}]")
            }
            _ => value,
        }
    }
}

impl Kind {
    fn python(&self) -> String {
        match self {
            Self::Text(_) => "str".to_owned(),
            Self::Integer => "int".to_owned(),
            Self::Flag => "bool".to_owned(),
            Self::List(item) => format!("list[{}]", item.python()),
            Self::Record(name) => name.clone(),
        }
    }

    fn typescript(&self) -> String {
        match self {
            Self::Text(names) if names.is_empty() => "string".to_owned(),
            // The last member takes any text, and unlike a plain `string` leaves editors the names to offer.
            Self::Text(names) => names.join(" | ") + " | (string & {})",
            Self::Integer => "number".to_owned(),
            Self::Flag => "boolean".to_owned(),
            Self::List(item) => item.typescript() + "[]",
            Self::Record(name) => name.clone(),
        }
    }
}

fn snake_case(key: &str) -> String {
    let spell =
        |it: char| if it.is_uppercase() { format!("_{}", it.to_lowercase()) } else { it.into() };
    key.chars().map(spell).collect()
}
