//! Derives `docs/completion.schema.json` from the record's type.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::record::Record;

pub(crate) const OUTCOMES: [&str; 7] =
    ["exited", "killed", "timeout", "cancelled", "denied", "error", "unknown"];

/// An optional key is absent, never null.
fn forbid_optional_nulls(object: &mut Value) {
    let required = object["required"].as_array().cloned().unwrap_or_default();
    let properties = object["properties"].as_object_mut().unwrap();
    for (_, property) in
        properties.iter_mut().filter(|(key, _)| !required.contains(&(*key).clone().into()))
    {
        if let Some(kind) = property["type"].get(0).cloned() {
            property["type"] = kind;
        }
        let property = property.as_object_mut().unwrap();
        property.remove("default");
        // An optional enum is written as a choice between itself and null.
        if let Some(choices) = property.remove("anyOf") {
            property.insert("oneOf".to_owned(), choices[0]["oneOf"].clone());
        }
    }
}

#[test]
fn the_published_schema_is_current() {
    let settings =
        SchemaSettings::draft2020_12().for_serialize().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Record>().to_value();
    forbid_optional_nulls(&mut schema);
    forbid_optional_nulls(&mut schema["properties"]["usage"]);
    forbid_optional_nulls(&mut schema["properties"]["changes"]);
    schema["title"] = "tollrun completion".into();

    let (path, text) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/completion.schema.json"),
        format!("{schema:#}\n"),
    );
    if std::env::var_os("TOLLRUN_BLESS").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "it changed; see CONTRIBUTING.md");
}
