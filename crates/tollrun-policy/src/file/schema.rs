//! The JSON Schema of the policy file.

use serde_json::{Map, json};

use super::credentials;
use super::keys::{IGNORED_KEYS, KEYS, Shape};
use super::sandbox_runtime::SEARCH_DEPTH;
use super::values::ZERO;
use crate::Policy;
use crate::policy::MAX_PROTECT_DEPTH;

impl Policy {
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
            if !default.value_of(key).is_null() {
                property["default"] = default.value_of(key);
            }
            let section = &mut schema["properties"][key.section];
            if section.is_null() {
                *section = table();
            }
            let reference = format!("#/properties/{}/properties/{}", key.section, key.name);
            section["properties"][key.camel_case()] = json!({"$ref": reference});
            section["properties"][key.name] = property;
        }
        schema["properties"][credentials::SECTION] = json!({
            "description": credentials::MEANING,
            "type": "object",
            "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
            "additionalProperties": {
                "type": "object",
                "additionalProperties": false,
                "required": ["hosts"],
                "properties": {
                    "hosts": {"type": "array", "items": {"type": "string"}, "minItems": 1},
                    "file": {"$ref": "#/$defs/name"},
                },
            },
        });
        // The remaining keys are those of sandbox-runtime, which a JSON file may also have.
        for path in IGNORED_KEYS {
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
}
