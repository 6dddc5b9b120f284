//! serde reads and writes a policy in the form of the policy file.
#![cfg(test)]

use std::error::Error;
use std::io;

use serde_json::json;
use tollrun_policy::{Network, PathRule, Policy};

#[test]
fn only_the_keys_that_are_set_are_written() {
    assert_eq!(json!(Policy::default()), json!({}));
    let file = json!({
        "commands": {"deny": ["git push"]},
        "filesystem": {"allow_write": ["."], "deny_read": [{"bytes": [255]}]},
        "limits": {"timeout": "15m", "memory": "2GiB"},
        "sandbox": {"tier": "landlock"},
    });
    let policy: Policy = serde_json::from_value(file.clone()).unwrap();
    assert_eq!(json!(policy), file);
}

#[test]
fn the_files_validation_applies() {
    for (file, expected) in [
        (json!({"limits": {"timout": 5}}), "the nearest known key is `timeout`"),
        (json!({"limits": {"timeout": 0}}), "is not a timeout"),
        (json!({"commands": {"deny": ["git *"]}}), "is not a command rule"),
        (json!({"filesystem": {"allowWrite": ["."]}}), "unknown key `allowWrite`"),
        (json!({"permissions": {}}), "unknown key `permissions`"),
        (json!(null), "a table of keys"),
    ] {
        let error = serde_json::from_value::<Policy>(file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_parts_of_a_policy_read_back_alone() {
    fn check<T: serde::Serialize + serde::de::DeserializeOwned>(written: &serde_json::Value) {
        assert_eq!(json!(serde_json::from_value::<T>(written.clone()).unwrap()), *written);
        assert!(serde_json::from_value::<T>(json!("no such *")).is_err());
    }
    check::<Network>(&json!({"presets": ["npm"], "host_ports": [5432]}));
    check::<PathRule>(&json!("filesystem.deny_read"));
    check::<tollrun_policy::Domain>(&json!("*.example.com:443"));
    check::<tollrun_policy::Preset>(&json!("cargo"));
    check::<tollrun_policy::Tier>(&json!("full"));
    check::<tollrun_policy::CommandRule>(&json!("git push"));
    check::<tollrun_policy::Decision>(&json!("ask"));
}

#[test]
fn a_file_that_cannot_be_read_keeps_its_source() {
    let directory = tempfile::tempdir().unwrap();
    let error = Policy::load(directory.path().join("absent.toml")).unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::NotFound));
}
