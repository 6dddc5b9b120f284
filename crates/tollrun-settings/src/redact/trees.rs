//! The formats that nest: TOML and YAML.

use std::mem;

use toml::{Table, Value};
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, ScanError, Yaml, YamlEmitter, YamlLoader};

use super::sieve::Sieve;
use crate::error::Unparsable;

const MAX_DEPTH: usize = 32;
/// This stands for a value that is not text, when its name is judged.
const OTHER_VALUE: &str = "…";
/// Bundler's own settings that have `__` in their names. Any other such name is a host's.
const BUNDLER_GROUPS: [&str; 6] =
    ["BUILD__", "CACHE__", "GEM__", "GITHUB__HTTPS", "LOCAL__", "MIRROR__"];

pub(super) fn toml(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        Unparsable::at_line(before.unwrap_or_default().split('\n').count())
    })?;
    sift_table("", &mut table, sieve);
    Ok(table.to_string())
}

fn sift_table(parent: &str, table: &mut Table, sieve: &mut Sieve<'_>) {
    table.retain(|name, value| {
        // With a user and no password, Poetry would ask the key ring.
        let name = if name == "http-basic" { "credentials" } else { name };
        value.is_bool() || !sieve.is_secret_in(parent, name, value.as_str().unwrap_or(OTHER_VALUE))
    });
    table.iter_mut().for_each(|(name, value)| sift_value(name, value, sieve));
}

fn sift_value(name: &str, value: &mut Value, sieve: &mut Sieve<'_>) {
    match value {
        Value::String(text) => *text = sieve.clean(text),
        Value::Array(values) => values.iter_mut().for_each(|value| sift_value(name, value, sieve)),
        Value::Table(table) => sift_table(name, table, sieve),
        _ => {}
    }
}

pub(super) fn yaml(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    write_yaml(&sift_yaml("", read_yaml(text)?, sieve))
}

pub(super) fn bundler(text: &str, sieve: &mut Sieve<'_>) -> Result<String, Unparsable> {
    let mut copy = String::from("---\n");
    let settings = sift_yaml("", read_yaml(text)?, sieve).into_hash().unwrap_or_default();
    for (name, value) in settings {
        let (name, value) = (scalar(&name), scalar(&value));
        let own = name.trim_start_matches("BUNDLE_");
        let is_a_login = value
            .split_once(':')
            .is_some_and(|(user, password)| !user.contains('/') && !password.starts_with("//"))
            && !["ONLY", "WITH", "WITHOUT"].contains(&own);
        let is_a_host =
            (own.contains("__") || own.contains(':') || own == "LOCALHOST" || is_a_login)
                && !BUNDLER_GROUPS.iter().any(|group| own.starts_with(group));
        // Bundler reads the file with a simple parser of its own, which takes no quoted names.
        if !sieve.note(is_a_host) {
            copy.extend([&name, ": \"", &value, "\"\n"]);
        }
    }
    Ok(copy)
}

fn scalar(value: &Yaml) -> String {
    match value {
        Yaml::String(text) | Yaml::Real(text) => text.clone(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(flag) => flag.to_string(),
        _ => OTHER_VALUE.to_owned(),
    }
}

fn read_yaml(text: &str) -> Result<Yaml, Unparsable> {
    let unparsable = |error: ScanError| Unparsable::at_line(error.marker().line());
    // The loader recurses, and copies what an alias names, so neither may be without bounds.
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0_usize);
    loop {
        match parser.next_token().map_err(unparsable)?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err(Unparsable::new("it has an alias, which is not read")),
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_DEPTH => {
                return Err(Unparsable::new(format!("it is nested over {MAX_DEPTH} deep")));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    match YamlLoader::load_from_str(text).map_err(unparsable)?.as_mut_slice() {
        [] | [Yaml::Null | Yaml::BadValue] => Ok(Yaml::Hash(yaml_rust2::yaml::Hash::new())),
        [settings @ Yaml::Hash(_)] => Ok(mem::replace(settings, Yaml::Null)),
        _ => Err(Unparsable::new("it is not one mapping of names to values")),
    }
}

fn sift_yaml(parent: &str, value: Yaml, sieve: &mut Sieve<'_>) -> Yaml {
    match value {
        Yaml::String(text) => Yaml::String(sieve.clean(&text)),
        Yaml::Array(values) => {
            Yaml::Array(values.into_iter().map(|it| sift_yaml(parent, it, sieve)).collect())
        }
        Yaml::Hash(settings) => {
            let sift = |(name, value): (Yaml, Yaml)| {
                let (key, text) = (scalar(&name), scalar(&value));
                let is_left_out =
                    sieve.is_secret_in(parent, &key, &text) || sieve.lacks_a_variable(&text);
                (!is_left_out).then(|| (sift_yaml("", name, sieve), sift_yaml(&key, value, sieve)))
            };
            Yaml::Hash(settings.into_iter().filter_map(sift).collect())
        }
        other => other,
    }
}

fn write_yaml(settings: &Yaml) -> Result<String, Unparsable> {
    let mut copy = String::new();
    let written = YamlEmitter::new(&mut copy).dump(settings);
    written.map_err(|error| Unparsable::new(error.to_string()))?;
    Ok(copy + "\n")
}
