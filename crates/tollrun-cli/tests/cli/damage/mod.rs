//! A damaged state directory gives the right answer, or an error that names the damage.

mod matrix;

use serde_json::{Value, json};
use tollrun_tests::host_has;

use crate::{Ran, User, pick};

impl User {
    /// Runs the id with a command that leaves a line in `ran` each time.
    fn count_run(&self, id: &str) -> Ran {
        self.run(&["--id", id, "--idempotent", "-c", &format!("echo {id} | tee -a ran")])
    }

    fn sql(&self, statement: &str) {
        let ledger = rusqlite::Connection::open(self.0.path("state/ledger/ledger.sqlite")).unwrap();
        ledger.execute_batch(statement).unwrap();
    }

    /// What `doctor` says of the state: whether it is sound, and the details.
    fn examine(&self) -> (bool, String) {
        let found: Value = serde_json::from_str(&self.verb(&["doctor", "--json"]).stdout).unwrap();
        let state = found["checks"].as_array().unwrap().iter().find(|it| it["name"] == "state");
        (state.unwrap()["ok"] == true, state.unwrap()["detail"].to_string())
    }
}

#[track_caller]
fn assert_names_damage(ran: &Ran) {
    assert!(ran.status == 125 && ran.stderr.contains("damaged"), "{ran:?}");
}

#[test]
fn an_id_that_a_damaged_log_has_dropped_is_refused_and_others_run() {
    let user = User::default();
    user.count_run("x");
    let log = user.0.path("state/ledger/ledger.sqlite-wal");
    let mut bytes = std::fs::read(&log).unwrap();
    bytes[100] ^= 0xff;
    std::fs::write(log, bytes).unwrap();

    assert!(user.verb(&["list"]).stderr.contains("damaged"));
    assert_eq!(user.count_run("y").status, 0);
    assert!(user.verb(&["list"]).stderr.contains("damaged"));
    assert_names_damage(&user.count_run("x"));
    assert_names_damage(&user.verb(&["show", "x"]));
    assert!(user.examine().1.contains("1 id(s) are lost"));
    assert_eq!(user.file("ran"), "x\ny\n");

    user.verb(&["gc", "--forget-ids", "0"]);
    assert_eq!((user.examine().0, user.verb(&["list"]).stderr), (true, String::new()));
    assert_eq!(user.count_run("x").status, 0);
}

#[test]
fn one_bad_record_is_named_never_runs_again_and_blocks_no_other() {
    for change in [
        "record = '{'",
        "record = replace(record, '\"exitCode\":0,\"failed\":false', '\"exitCode\":1,\"failed\":true')",
        "record = CAST(x'ff' AS TEXT)",
        "settled_ms = 0, named = 0, output = NULL, output_bytes = 0",
        "output = (SELECT output FROM attempts WHERE id = 'a')",
        "lease = 'gone'",
        "fingerprint = 'another'",
    ] {
        let user = User::default();
        for id in ["a", "bad", "c"] {
            user.count_run(id);
        }
        user.sql(&format!("UPDATE attempts SET {change} WHERE id = 'bad'"));

        let listed = user.verb(&["list", "--json"]);
        assert!(listed.stderr.contains("record of \"bad\" is damaged"), "{change}: {listed:?}");
        let outcomes: Vec<Value> =
            user.records().iter().map(|it| pick(it, ["id", "outcome"])).collect();
        assert_eq!(json!(outcomes), json!([["c", "exited"], ["bad", "unknown"], ["a", "exited"]]));
        for verb in ["show", "wait", "kill", "output"] {
            assert_names_damage(&user.verb(&[verb, "bad"]));
        }
        assert!(matches!(user.examine(), (false, detail) if detail.contains("bad")));

        let collected = user.verb(&["gc", "--older-than", "0"]);
        assert!(collected.stdout.starts_with("outputs removed: 3 "), "{change}: {collected:?}");
        assert!(collected.status == 0 && collected.stderr.contains("\"bad\""), "{collected:?}");
        assert_names_damage(&user.count_run("bad"));
        assert_eq!((user.count_run("a").status, user.file("ran")), (0, "a\nbad\nc\n".into()));

        assert_eq!(user.verb(&["gc", "--forget-ids", "0"]).parts().2, "");
        assert!(user.examine().0 && user.records().is_empty());
    }
}

#[test]
fn the_way_out_of_a_ruined_database_keeps_ids_from_running_again() {
    let user = User::default();
    user.count_run("x");
    user.script("echo ruined >../state/ledger/ledger.sqlite");
    assert!(user.count_run("y").stderr.contains("move ledger.sqlite* away"));
    user.script("mv ../state/ledger/ledger.sqlite* ..");
    assert_eq!(user.count_run("y").status, 0);
    assert_names_damage(&user.count_run("x"));
}

#[test]
fn the_first_releases_ids_are_guarded_from_the_first_run_on() {
    let user = User::default();
    let fixture = std::env::var("CARGO_MANIFEST_DIR").unwrap() + "/tests/fixtures/state-1";
    assert_eq!(user.script(&format!("cp -r '{fixture}' ../state")).status, 0);
    user.script("TOLLRUN_KEEP_OUTPUT=none TOLLRUN_KEEP_IDS=none run -- true");
    assert!(user.examine().0, "{:?}", user.examine());
    user.sql("DELETE FROM attempts WHERE id = 'split'");
    assert_names_damage(&user.count_run("split"));
}

#[test]
fn a_wrong_total_removes_no_output() {
    let user = User::default();
    user.count_run("a");
    user.sql("UPDATE totals SET output_bytes = 1 << 60");
    user.count_run("b");
    assert_eq!(user.verb(&["output", "a"]).parts(), (0, "a\n", ""));
}

#[test]
fn a_stream_map_that_was_cut_short_is_an_error_and_both_streams_can_be_read() {
    let user = User::default();
    user.run(&["--id", "x", "--split", "-c", "echo out; sleep 0.1; echo err >&2"]);
    user.script("truncate -s -8 ../state/spool/*.streams");
    assert_names_damage(&user.verb(&["output", "x", "--stream", "stderr"]));
    assert_eq!(user.verb(&["output", "x"]).parts(), (0, "out\nerr\n", ""));
}

#[test]
fn on_a_full_disk_the_outcome_is_recorded_with_a_shorter_tail() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    let user = User::default();
    let filling = "seq 150000; until grep -qx 150000 ../state/spool/*; do sleep 0.01; done
        yes 2>&- >../state/filler; exit 3";
    user.0.write("workspace/fill", filling);
    let script = "mount -t tmpfs -o size=4m none ../state
        run --id x --json --timeout 30 --tail 1000000 -- sh fill >told; $TOLLRUN show x --json >shown";
    user.script(&format!("export -f run; mkdir ../state; unshare -Urm bash -c '{script}'"));
    let shown = user.json_file("workspace/shown");
    assert_eq!(pick(&shown, ["outcome", "exitCode"]), json!(["exited", 3]), "{}", shown["reason"]);
    assert!(shown["tail"].as_str().unwrap().ends_with("\n150000\n"));
    assert!(shown["diagnostics"].to_string().contains("the tail was cut"));
    assert_eq!(user.json_file("workspace/told"), shown);
}
