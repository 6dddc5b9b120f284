//! Detached runs, and the verbs that reach a run from another process.

use serde_json::{Value, json};
use tollrun_tests::eventually;

use crate::ids::UNTIL_GO;
use crate::{TOLLRUN, User, next_line, pick};

#[test]
fn a_detached_run_is_shown_followed_and_waited_for() {
    let user = User::default();
    let text = format!("{UNTIL_GO}; exit 3");
    let detach = || user.run(&["--detach", "--json", "--id", "x", "-c", &text]);
    for ran in [detach(), detach(), user.verb(&["show", "--json", "x"])] {
        let record: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!((ran.status, pick(&record, ["id", "outcome"])), (0, json!(["x", "running"])));
    }
    let mut follower = user.command(&TOLLRUN).args(["output", "--follow", "x"]).spawn().unwrap();
    assert_eq!(next_line(&mut follower), "early\n");
    assert_eq!(user.verb(&["output", "x"]).parts(), (0, "early\n", ""));

    user.0.write("workspace/go", "");
    let waited = user.verb(&["wait", "--json", "x"]);
    assert_eq!((waited.status, &waited.json()["tail"]), (3, &json!("early\nlate\n")));
    assert_eq!(next_line(&mut follower), "late\n");
    assert!(follower.wait().unwrap().success());
    assert_eq!((detach().status, user.file("ran").len()), (3, 1));
}

#[test]
fn a_detached_run_outlives_its_callers_session_and_holds_none_of_its_pipes() {
    let user = User::default();
    let detach = "run --detach --policy <(echo limits.timeout = 99) -- sleep 60 7>&1; kill -HUP 0";
    let id = user.script(&format!("export -f run; setsid -w bash -c '{detach}' | cat")).stdout;
    let killed = user.verb(&["kill", "--json", id.trim()]);
    assert_eq!(
        (killed.status, pick(&killed.json(), ["outcome", "killedBy"])),
        (0, json!(["cancelled", "SIGTERM"]))
    );
    assert_eq!(user.verb(&["kill", "--json", id.trim()]).json(), killed.json());
}

#[test]
fn a_detached_run_that_cannot_start_says_so_at_once() {
    let user = User::default();
    let refused = user.run(&["--detach", "--cwd", "missing", "--", "true"]);
    assert!(refused.status == 126 && refused.stderr.contains("does not exist"), "{refused:?}");
    let failed = user.run(&["--detach", "--policy", "missing", "--", "true"]);
    assert!(
        failed.status == 125 && failed.stderr.starts_with("tollrun: policy file"),
        "{failed:?}"
    );
}

#[test]
fn a_waiter_learns_when_the_host_dies() {
    let user = User::default();
    let mut host = user.tollrun(&["--id", "x", "-c", UNTIL_GO]).spawn().unwrap();
    eventually(|| !user.file("ran").is_empty());
    let mut waiter = user.command(&TOLLRUN).args(["wait", "x"]).spawn().unwrap();
    host.kill().unwrap();
    host.wait().unwrap();
    assert_eq!(waiter.wait().unwrap().code(), Some(125));
    assert_eq!(user.records()[0]["outcome"], "unknown");
}

#[test]
fn an_unknown_id_is_a_clear_error_and_looking_creates_nothing() {
    let user = User::default();
    for verb in ["show", "wait", "kill", "output"] {
        let ran = user.verb(&[verb, "x"]);
        assert!(ran.status == 125 && ran.stderr.contains("no run has the id \"x\""), "{ran:?}");
    }
    assert_eq!((user.records().len(), user.verb(&["gc"]).status), (0, 0));
    assert!(!user.0.path("state").exists());
}

#[test]
fn list_is_newest_first_and_pages_through_everything() {
    let user = User::default();
    user.script("for n in $(seq 40); do run --id n$n -- sh -c \"exit $n\"; done");
    let ids: Vec<Value> = user.records().iter().map(|record| record["id"].clone()).collect();
    assert_eq!(ids, (1..=40).rev().map(|n| json!(format!("n{n}"))).collect::<Vec<_>>());
    assert_eq!(user.verb(&["list", "--json", "--limit", "2"]).stdout.lines().count(), 2);

    let table = user.verb(&["list"]);
    let rows: Vec<&str> = table.stdout.lines().collect();
    assert!(rows.len() == 21 && table.stderr.contains("--limit"), "{table:?}");
    assert!(rows[1].ends_with("exited 40  n40  sh -c \"exit 40\""), "{table:?}");
    assert_eq!(rows[0].find("COMMAND"), rows[1].find("sh -c"));
}

#[test]
fn stored_text_cannot_steer_the_readers_terminal() {
    let user = User::default();
    let (id, steering) = ("a\u{202e}b", "\x1b[2J\u{9b}\u{7f}\u{202e}\r");
    let text = format!("echo '{steering}x\u{202e}'\n#");
    user.run(&["--id", id, "-c", &text]);
    user.run(&["--cwd", steering, "--", steering]);
    for args in [&["list"][..], &["list", "--json"], &["show", id], &["wait", "--json", id]] {
        let shown = user.verb(args).stdout;
        assert!(
            shown.contains("[2J")
                && !shown.contains(['\x1b', '\u{9b}', '\u{7f}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
    assert_eq!(user.records()[1]["command"]["shell"], text);
}

/// This one has what has been added beside those formats: checksums, markers, changes and the key of placeholders.
#[test]
fn a_state_directory_of_release_0_1_0_opens_whole() {
    let user = User::default();
    let fixture = std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/tests/fixtures/state-0.1.0";
    assert_eq!(user.script(&format!("tar -xzof '{fixture}.tar.gz' -C ..")).status, 0);
    let expected = std::fs::read_to_string(format!("{fixture}.jsonl")).unwrap();
    let expected: Vec<Value> =
        expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(user.records(), expected);

    assert!(user.verb(&["doctor"]).stdout.contains("ok  state"));
    assert_eq!(user.verb(&["output", "large"]).stdout, "a line of output\n".repeat(200_000));
    assert_eq!(
        user.verb(&["output", "large", "--lines", "199999:200000"]).stdout.lines().count(),
        2
    );
    let patch = user.verb(&["changes", "edit", "--diff"]).stdout;
    assert!(patch.contains("-old\n+new\n") && patch.contains("deleted file"), "{patch}");

    // Its checksums are still checked.
    user.script("for file in ../state/spool/*; do [ $(wc -c <$file) = 3400000 ] && printf b | dd of=$file conv=notrunc; done");
    assert!(user.verb(&["output", "large", "--head", "1"]).stderr.contains("damaged"));

    if tollrun_tests::host_has(&["full"]) {
        user.0.write("policy.toml", "credentials.TOKEN.hosts = ['a.test']");
        let ran = user.script(
            "TOKEN=$(printf %048d 7) $TOLLRUN run --policy ../policy.toml -- printenv TOKEN",
        );
        assert_eq!(ran.stdout, "tollrun_biedqeaxbu6skwg6whlhwjicrgwbkddexndrphwd\n");
    }
}

/// It is from another boot. It has two unsynced runs, of which one lost its host, and a quarantined file.
#[test]
fn the_unsynced_runs_and_the_quarantine_of_release_0_1_0_open_whole() {
    let user = User::default();
    let fixture = std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/tests/fixtures";
    assert_eq!(
        user.script(&format!("tar -xzof '{fixture}/unsynced-0.1.0.tar.gz' -C ..")).status,
        0
    );
    let ends: Vec<Value> = user.records().iter().map(|it| pick(it, ["outcome", "tail"])).collect();
    assert_eq!(ends, [json!(["unknown", "early\n"]), json!(["exited", "whole\n"])]);
    assert!(user.verb(&["doctor"]).stdout.contains("ok  state"));
    let collected = user.verb(&["gc", "--older-than", "1ms"]);
    assert!(collected.stdout.contains("quarantined files removed: 1 "), "{collected:?}");
}

#[test]
fn a_state_directory_of_format_1_opens_whole() {
    let user = User::default();
    let fixture = std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/tests/fixtures";
    assert_eq!(user.script(&format!("cp -r '{fixture}/state-1' ../state")).status, 0);
    let expected = std::fs::read_to_string(format!("{fixture}/state-1.jsonl")).unwrap();
    let expected: Vec<Value> =
        expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();

    let records = user.records();
    assert_eq!(pick(&records[0], ["id", "outcome", "tail"]), json!(["lost", "unknown", "early\n"]));
    assert_eq!(records[1..], expected);
    // Its record has no changes, which must not be taken to mean that it made none.
    assert!(user.verb(&["changes", "split"]).stderr.contains("were not tracked"));
    let request = [
        "--workspace",
        "/",
        "--id",
        "split",
        "--env",
        "A=b",
        "-c",
        "echo out; sleep 0.1; echo err >&2",
    ];
    let replay = user.run(&request);
    assert!(
        replay.stdout == "out\n" && replay.stderr.starts_with("err\ntollrun: replayed"),
        "{replay:?}"
    );
}
