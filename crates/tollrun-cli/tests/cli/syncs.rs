//! Which runs wait for the disk, and what is said of the others after a power cut.

use serde_json::json;
use tollrun_tests::host_has;

use crate::{User, pick};

const RESTART: &str = "cd ../state/ledger/markers/1/unsynced && mv * earlier-boot";

/// What `tollrun run` syncs with these flags and variables, in a state directory that exists.
fn synced_by(variables: &str, flags: &str) -> (usize, bool) {
    let user = User::default();
    let ran = user.script(&format!(
        "run --id first -- true
         {variables} strace -f -y -o calls -e trace=fsync,fdatasync bash -ec '
            \"$TOLLRUN\" run --sandbox none {flags} -- echo text
            until \"$TOLLRUN\" list --json --limit 1 | grep -q exited; do sleep 0.01; done
            \"$TOLLRUN\" session end dev || true'"
    ));
    assert_eq!(ran.status, 0, "{ran:?}");
    let calls = user.file("calls");
    let output = user.records()[0]["artifactRef"].as_str().unwrap().to_owned();
    (calls.matches("ledger.sqlite-wal>").count(), calls.contains(&output))
}

#[test]
fn only_a_run_that_nobody_can_ask_for_again_leaves_its_syncs_out() {
    if !host_has(&["strace"]) {
        return;
    }
    for session in ["", "--session dev"] {
        assert_eq!(synced_by("", session), (0, false), "{session}");
        for (variables, flags) in [("", "--id named"), ("", "--detach"), ("TOLLRUN_SYNC=ALL", "")] {
            let flags = format!("{flags} {session}");
            assert_eq!(synced_by(variables, &flags), (2, true), "{variables} {flags}");
        }
    }
}

#[test]
fn a_wrong_setting_runs_nothing() {
    let user = User::default();
    let ran = user.script("TOLLRUN_SYNC=yes run -c 'echo ran'");
    assert_eq!((ran.status, &*ran.stdout), (125, ""));
    assert!(ran.stderr.contains("TOLLRUN_SYNC is \"yes\"; set it to `all`"), "{ran:?}");
}

/// Makes a run without an id, and then cuts the write-ahead log after that many of its commits, which are
/// its claim, its intent, its start and its completion.
fn lose_all_commits_after(kept: usize) -> User {
    const HEADER: usize = 24;
    let (user, log) = (User::default(), "state/ledger/ledger.sqlite-wal");
    user.run(&["--id", "first", "--", "true"]);
    let mut end = std::fs::read(user.0.path(log)).unwrap().len();
    user.run(&["--", "echo", "text"]);

    let bytes = std::fs::read(user.0.path(log)).unwrap();
    let number_at = |at: usize| u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let (frame, mut commits) = (HEADER + number_at(8), 0);
    while commits < kept {
        commits += usize::from(number_at(end + 4) != 0);
        end += frame;
    }
    assert!(end < bytes.len());
    std::fs::write(user.0.path(log), &bytes[..end]).unwrap();
    user
}

#[test]
fn after_a_restart_a_record_is_missing_or_unknown_but_never_wrong() {
    for kept in 0..4 {
        let user = lose_all_commits_after(kept);
        user.script(RESTART);
        let outcomes: Vec<_> =
            user.records().iter().map(|it| pick(it, ["outcome", "tail"])).collect();
        let expected = [json!(["unknown", "text\n"]), json!(["exited", ""])];
        assert_eq!(outcomes, expected[usize::from(kept == 0)..], "{kept}");
        assert!(user.verb(&["doctor"]).stdout.contains("is sound"), "{kept}");

        user.verb(&["gc"]);
        assert!(!user.0.path("state/ledger/markers/1/unsynced/earlier-boot").exists());
    }
}

#[test]
fn output_that_a_power_cut_took_cannot_be_read_and_is_no_damage() {
    for (flags, restarts, is_sound) in
        [("", true, true), ("", false, false), ("--id named", true, false)]
    {
        let user = User::default();
        user.script(&format!("run {flags} -- echo text; truncate -s 0 ../state/spool/*"));
        if restarts {
            user.script(RESTART);
        }
        let read = user.verb(&["output", user.records()[0]["id"].as_str().unwrap()]);
        assert!(read.status == 125 && read.stderr.contains("only 0 of the 5 bytes"), "{read:?}");
        for _ in 0..2 {
            assert_eq!(
                user.verb(&["doctor"]).stdout.contains("is sound"),
                is_sound,
                "{flags} {restarts}"
            );
        }
    }
}

#[test]
fn without_a_restart_the_same_loss_is_damage() {
    for kept in 0..4 {
        let doctor = lose_all_commits_after(kept).verb(&["doctor"]).stdout;
        assert!(doctor.contains("the latest records of 1 id(s) are lost"), "{kept}: {doctor}");
    }
}
