//! A request's serialized form: what is written, what reads back, and what is refused.
#![cfg(test)]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use serde_json::{Value, json};
use tollrun_request::{Request, RunId, Secret, Timeout};

const VALUE: &str = "open-sesame";

fn read_back(request: &Request) -> Request {
    serde_json::from_str(&serde_json::to_string(request).unwrap()).unwrap()
}

#[test]
fn every_key_has_its_documented_form_and_reads_back() {
    let not_utf8 = || OsString::from_vec(vec![b'a', 255]);
    let request = Request::argv(["cat".into(), not_utf8()])
        .with_id(RunId::new("build-7").unwrap())
        .with_idempotent(true)
        .with_cwd("src")
        .with_env("CI", "1")
        .with_env(not_utf8(), not_utf8())
        .with_revision("HEAD~1")
        .with_stdin(vec![0, 200])
        .with_timeout(Duration::from_secs(90))
        .with_tail(10)
        .with_split(true);
    let bytes = json!({"bytes": [97, 255]});
    let expected = json!({
        "version": 1,
        "command": {"argv": ["cat", bytes]},
        "id": "build-7",
        "idempotent": true,
        "cwd": "src",
        "env": [{"name": "CI", "value": "1"}, {"name": bytes, "value": bytes}],
        "revision": "HEAD~1",
        "stdin": {"bytes": [0, 200]},
        "timeout": "1m 30s",
        "tail": 10,
        "split": true,
    });
    assert_eq!(json!(request), expected);
    assert_eq!(read_back(&request), request);
}

#[test]
fn defaults_are_left_out_and_empty_input_is_not_a_default() {
    let request = Request::shell("ls");
    assert_eq!(json!(request), json!({"version": 1, "command": {"shell": "ls"}}));
    for request in [request.clone(), request.with_stdin("")] {
        assert_eq!(read_back(&request), request);
    }
}

#[test]
fn extreme_timeouts_read_back_exactly() {
    let durations = [Duration::ZERO, Duration::from_nanos(1), Duration::MAX];
    for timeout in durations.map(Timeout::After).into_iter().chain([Timeout::Never]) {
        assert_eq!(read_back(&Request::shell("ls").with_timeout(timeout)).timeout(), Some(timeout));
    }
}

#[test]
fn a_secret_is_written_without_its_value_and_can_be_given_it_again() {
    let secret = Secret::new("TOKEN", VALUE);
    for (secret, kind) in [
        (secret.clone(), "variable"),
        (secret.clone().in_a_file(), "file"),
        (secret.withheld(), "withheld"),
    ] {
        let request = Request::shell("ls").with_secret(secret);
        assert_eq!(json!(request)["secrets"], json!([{"name": "TOKEN", "kind": kind}]));
        let read = read_back(&request);
        let secret = read.secrets().next().unwrap().clone();
        assert_eq!(secret.expose(), None);
        assert_eq!(read.with_secret(secret.with_value(VALUE)), request);
    }
}

#[test]
fn a_deserialized_secret_does_not_read_the_hosts_variable() {
    let secret = Secret::from_env("PATH");
    assert!(secret.expose().is_some());
    assert_eq!(serde_json::from_value::<Secret>(json!(secret)).unwrap().expose(), None);
}

#[test]
fn a_request_that_repeats_a_secrets_value_is_not_written() {
    let plain = || Request::shell("ls");
    for (request, key) in [
        (Request::shell(format!("echo {VALUE}")), "`command`"),
        (Request::argv(["echo", VALUE]), "`command`"),
        (plain().with_cwd(VALUE), "`cwd`"),
        (plain().with_env("A", VALUE), "`env`"),
        (plain().with_env(VALUE, "a"), "`env`"),
        (plain().with_id(RunId::new(VALUE).unwrap()), "`id`"),
        (plain().with_revision(VALUE), "`revision`"),
        (plain().with_stdin([b"\xff", VALUE.as_bytes()].concat()), "`stdin`"),
        (plain().with_secret(Secret::from_env(VALUE)), "`secrets`"),
        (plain().with_secret(Secret::from_env("NAME=another")), "a secret's name"),
        (plain().with_secret(Secret::from_env("tok_0123456789abcdefghij")), "a secret's name"),
    ] {
        let request = request.with_secret(Secret::new("TOKEN", VALUE));
        let error = serde_json::to_string(&request).unwrap_err().to_string();
        assert!(error.contains(key) && !error.contains(VALUE), "{error}");
    }
}

#[test]
fn bad_input_is_refused_with_the_cause() {
    let variable = json!({"name": "A", "value": "1"});
    let secret = json!({"name": "A", "kind": "file"});
    for (key, value, expected) in [
        ("version", json!(2), "has version 2"),
        ("revison", json!("HEAD"), "unknown field `revison`"),
        ("command", json!({"exec": "ls"}), "unknown variant `exec`"),
        ("id", json!(""), "the run id is empty"),
        ("timeout", json!(0), "is not a timeout"),
        ("stdin", json!({"bytes": [256]}), "256"),
        ("stdin", Value::Bool(true), "expected a string, or"),
        ("env", json!([variable, variable]), "`env` has the same name twice"),
        ("secrets", json!([secret, secret]), "`secrets` has the same name twice"),
        (
            "secrets",
            json!([{"name": "A", "kind": "file", "value": VALUE}]),
            "unknown field `value`",
        ),
    ] {
        let mut document = json!(Request::shell("ls"));
        document[key] = value;
        let error = serde_json::from_value::<Request>(document).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains(VALUE), "{error}");
    }
    let error = serde_json::from_str::<Request>(r#"{"command": {"shell": "ls"}}"#).unwrap_err();
    assert!(error.to_string().contains("missing field `version`"), "{error}");
}
