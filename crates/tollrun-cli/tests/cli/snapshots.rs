//! What callers rely on does not change unnoticed.

use serde_json::Value;
use tollrun_tests::host_has;

use crate::{Ran, TOLLRUN, User};

#[track_caller]
pub(crate) fn check(name: &str, published: &str, now: &str) {
    if std::env::var_os("TOLLRUN_BLESS").is_some() {
        return std::fs::write(
            format!("{}/../../tests/snapshots/{name}", env!("CARGO_MANIFEST_DIR")),
            now,
        )
        .unwrap();
    }
    assert!(published == now, "tests/snapshots/{name} changed; see CONTRIBUTING.md");
}

/// The help of a verb, and of all those below it.
fn help(user: &User, verb: &[&str]) -> String {
    let own = user.verb(&[verb, &["--help"]].concat()).stdout;
    let below = own
        .lines()
        .skip_while(|it| *it != "Commands:")
        .skip(1)
        .map_while(|it| it.split_whitespace().next());
    let below: String =
        below.filter(|it| *it != "help").map(|it| help(user, &[verb, &[it]].concat())).collect();
    // Every verb has the same section on state.
    let sections = own.split("\n\n").filter(|it| verb.is_empty() || !it.starts_with("State:"));
    format!("{}\n\n{below}", sections.collect::<Vec<_>>().join("\n\n").trim_end())
}

#[test]
fn the_command_line_is_as_published() {
    check(
        "cli.txt",
        include_str!("../../../../tests/snapshots/cli.txt"),
        &help(&User::default(), &[]),
    );
}

#[test]
fn the_manual_and_the_completions_know_the_flags() {
    let user = User::default();
    user.verb(&["manual", "man"]);
    assert!(user.file("man/tollrun-run.1").contains("idempotent"));
    let ran = user.script("eval \"$($TOLLRUN completions bash)\"; complete -p tollrun");
    assert!(ran.stdout.contains("-F _tollrun"), "{ran:?}");
}

#[test]
fn real_completions_fit_the_published_schema() {
    if !host_has(&["full", "jsonschema"]) {
        return;
    }
    let user = User::default();
    let mut schema: Value =
        serde_json::from_str(include_str!("../../../../docs/completion.schema.json")).unwrap();
    schema["additionalProperties"] = false.into();
    user.0.write("schema.json", schema.to_string());
    let fits = |record: &Value| {
        user.0.write("record.json", record.to_string());
        Ran::of(user.command("jsonschema").args(["-i", "../record.json", "../schema.json"])).status
            == 0
    };
    user.script(
        "git init -q; git -c user.name=a -c user.email=a@b.test commit -qm a --allow-empty",
    );
    for args in [
        &["--id", "a", "--", "touch", "../outside"][..],
        &["--id", "a", "--", "touch", "../outside"],
        &["--at", "HEAD", "-c", "kill -9 $$"],
        &["--timeout", "10ms", "--sandbox", "none", "-c", "sleep 9"],
        &["--cwd", "..", "-c", ""],
    ] {
        let record = Ran::of(user.command(&TOLLRUN).args(["run", "--json"]).args(args)).json();
        assert!(fits(&record), "{record}");
    }
    let mut record = user.records().remove(0);
    record["reason"] = Value::Null;
    assert!(!fits(&record));
}
