//! What `tollrun gc` removes and keeps.

use serde_json::json;
use tollrun_tests::{eventually, host_has};

use crate::ids::UNTIL_GO;
use crate::{Ran, User, pick};

fn ids(user: &User) -> Vec<String> {
    user.records().iter().map(|record| record["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn output_goes_by_age_and_a_named_id_still_does_not_run_again() {
    let user = User::default();
    let named = ["--json", "--split", "--id", "named", "-c", "echo >>ran; echo hi"];
    user.run(&named);
    user.run(&["--", "echo", "unnamed"]);
    assert!(user.verb(&["gc"]).stdout.starts_with("outputs removed: 0 "));
    assert_eq!(
        user.verb(&["gc", "--older-than", "0s"]).stdout,
        "outputs removed: 2 (11 B)\nids forgotten: 1\n"
    );
    assert_eq!(
        (ids(&user), user.script("ls ../state/spool").stdout),
        (vec!["named".into()], String::new())
    );
    assert!(user.verb(&["output", "named"]).stderr.contains("has been removed"));
    assert_eq!(pick(&user.run(&named).json(), ["replayed", "tail"]), json!([true, "hi\n"]));

    user.verb(&["gc", "--forget-ids", "0"]);
    assert_eq!((&user.run(&named).json()["attempt"], user.file("ran").len()), (&json!(1), 2));
}

#[test]
fn the_oldest_output_goes_first_and_a_running_runs_never() {
    let user = User::default();
    let mut running = user.tollrun(&["--id", "running", "-c", UNTIL_GO]).spawn().unwrap();
    eventually(|| user.verb(&["output", "running"]).stdout == "early\n");
    user.script("for id in a b c; do run --id $id -- head -c 1000 /dev/zero; done");
    let kept = || ["running", "a", "b", "c"].map(|id| user.verb(&["output", id]).status == 0);

    user.verb(&["gc", "--max-size", "2kB"]);
    assert_eq!(kept(), [true, false, true, true]);
    user.verb(&["gc", "--older-than", "0", "--max-size", "0", "--forget-ids", "0"]);
    assert_eq!((kept(), ids(&user)), ([true, false, false, false], vec!["running".into()]));
    user.0.write("workspace/go", "");
    assert!(running.wait().unwrap().success());
}

#[test]
fn runs_apply_the_retention_by_themselves() {
    let user = User::default();
    let text = "export TOLLRUN_KEEP_SIZE=2500; for _ in $(seq 6); do run --json -- head -c 1000 /dev/zero; done >/dev/null";
    assert_eq!(user.script(&format!("{text}; cat ../state/spool/* | wc -c")).stdout, "2000\n");

    let ran = Ran::of(user.tollrun(&["--", "true"]).env("TOLLRUN_KEEP_IDS", "soon"));
    assert!(ran.status == 125 && ran.stderr.contains("\"soon\" is not an age"), "{ran:?}");
}

#[test]
fn caches_go_once_they_are_unused() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    let caches = || {
        user.script(
            "$TOLLRUN gc --older-than 0 >/dev/null; find ../state/caches -name file | wc -l",
        )
        .stdout
    };
    user.script(&format!("$TOLLRUN run --detach --id x -c 'echo >~/.cache/file; {UNTIL_GO}'"));
    eventually(|| !user.file("ran").is_empty());
    assert_eq!(caches(), "1\n");
    user.verb(&["kill", "x"]);
    assert_eq!(caches(), "0\n");
}

#[test]
fn collectors_side_by_side_remove_no_more_than_one_would() {
    let text = "for _ in $(seq 40); do run --json -- head -c 1000 /dev/zero; done >/dev/null
        for _ in $(seq 6); do $TOLLRUN gc --max-size 20000 >/dev/null & done; wait; ls ../state/spool | wc -l";
    assert_eq!(User::default().script(text).parts(), (0, "20\n", ""));
}

#[test]
fn output_that_cannot_be_removed_keeps_no_other() {
    let text = "run --json -- echo a >/dev/null; stuck=$(ls -d ../state/spool/*); rm $stuck; mkdir $stuck
        run --json -- echo b >/dev/null; $TOLLRUN gc --older-than 0; echo $?; ls ../state/spool | wc -l";
    assert_eq!(User::default().script(text).stdout, "125\n1\n");
}

#[test]
fn orphaned_output_and_caches_count_towards_the_size_and_go_first() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.script(
        "run --id lost --split -- seq 300000; rm -r ../state/ledger; echo >../state/spool/not-ours
         $TOLLRUN run --id kept -c 'head -c 5MiB /dev/zero >~/.cache/file; echo kept'",
    );
    let stored = || user.script("find ../state -type f -size +1000k | wc -l").stdout;
    assert_eq!((user.verb(&["gc"]).stdout.lines().count(), stored()), (2, "2\n".into()));
    assert_eq!(
        user.verb(&["gc", "--max-size", "1MB"]).stdout,
        "outputs removed: 1 (1.9 MiB)\nids forgotten: 0\ncaches and quarantined files removed: 1 (5.0 MiB)\n"
    );
    assert_eq!((stored(), user.verb(&["output", "kept"]).stdout), ("0\n".into(), "kept\n".into()));
    assert_eq!(user.script("ls ../state/spool | grep -c -v streams").stdout, "2\n");
}
