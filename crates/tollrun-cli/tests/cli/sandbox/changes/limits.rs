//! What is kept, what is not, and for how long.

use serde_json::json;
use tollrun_tests::{Scratch, host_has};

use super::tiers;
use crate::{Ran, User};

#[test]
fn trees_that_a_build_remakes_are_only_named() {
    for tier in tiers() {
        let user = User::default();
        user.outside("mkdir -p node_modules/a target src; touch node_modules/a/b target/{CACHEDIR.TAG,old} src/mine");
        let text = "rm -r node_modules target; mkdir -p .venv/lib src/__pycache__ staging
                    touch .venv/{lib/x,pyvenv.cfg} src/__pycache__/x staging/CACHEDIR.TAG; mv staging built
                    touch src/pyvenv.cfg; rm src/mine";
        let done = user.in_tier(tier, text);
        let skipped = [".venv", "built", "node_modules", "src/__pycache__", "target"];
        let paths = ["src/mine", "src/pyvenv.cfg"];
        let expected = json!({"created": 1, "modified": 0, "deleted": 1, "paths": paths, "skipped": skipped, "undoable": true});
        assert_eq!(done.prints("").0["changes"], expected);
        user.undo(&[done.text("id")]).notes("not put back");
        assert_eq!(user.outside("ls src"), "__pycache__\nmine\n");
    }
}

#[test]
fn the_list_of_skipped_trees_can_be_replaced() {
    let user = User::default();
    user.policy("changes.skip = ['web/dist']");
    let done =
        user.sandboxed("mkdir -p {.,web}/{dist,node_modules}; touch {.,web}/dist/x node_modules/x");
    let changes = &done.0["changes"];
    assert_eq!(
        (&changes["paths"], &changes["skipped"]),
        (&json!(["dist/x", "node_modules/x"]), &json!(["web/dist"]))
    );
}

#[test]
fn what_is_moved_out_of_sight_is_kept() {
    for tier in tiers() {
        let user = User::default();
        user.outside("mkdir node_modules d; echo a | tee a b d/c");
        let done = user.in_tier(tier, "mv a $TMPDIR; mv b d node_modules; rm -r node_modules/*");
        user.undo(&[done.prints("").text("id")]);
        assert_eq!(user.outside("cat a b d/c"), "a\na\na\n");
    }
}

#[test]
fn past_the_limit_the_command_goes_on_and_the_completion_says_so() {
    for (keep, restored) in [("1KiB", "small\n"), ("none", "")] {
        let user = User::default();
        user.policy(&format!("changes.keep = '{keep}'"));
        user.outside("echo small >small; seq 1000 >large; echo same >same");
        let done = user.sandboxed_with(&["--id", "x"], "rm small large; echo same >same");
        done.prints("").notes("more than changes.keep allows");
        assert_eq!((&done.0["changes"]["undoable"], user.changes("x").len()), (&json!(false), 2));
        user.undo_is_refused(&["x"], "Not kept, or no longer intact: \"large\"");
        user.undo(&["x", "--force"]).notes("incomplete");
        assert_eq!(user.file("small"), restored);
    }
}

#[test]
fn a_large_file_is_neither_copied_when_deleted_nor_linked_when_moved() {
    for tier in tiers() {
        let user = User::default();
        let inode = user.outside("truncate -s 70M large; stat -c %i large");
        user.sandboxed_with(&["--sandbox", tier, "--id", "mv"], "mv large moved; stat -c %h moved")
            .prints("1\n");
        let redo = user.undo(&["mv"]);
        assert_eq!(user.outside("find ../state/changes -size +1M; stat -c %i large"), inode);
        user.undo(&[redo.text("id")]);
        user.sandboxed_with(&["--sandbox", tier, "--id", "rm"], "rm moved");
        assert_eq!(user.outside("find ../state/changes -size +1M -printf '%i\\n'"), inode);
        user.undo(&["rm"]);
        user.undo(&["mv"]);
        assert_eq!(user.outside("stat -c '%n %s %h' *"), "large 73400320 1\n");
    }
}

#[test]
fn the_state_may_be_on_another_file_system() {
    let (user, elsewhere) = (User::default(), Scratch::new_in("/dev/shm"));
    user.outside(&format!(
        "mkdir ../state; ln -s {:?} ../state/changes; seq 300000 | tee a >b",
        elsewhere.path("home")
    ));
    user.round_trip(&[], "rm a; mv b c").prints("");
}

#[test]
fn a_full_disk_does_not_fail_the_command() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    for (filling, note) in [("0", "disk is nearly full"), ("2M", "could not be saved")] {
        let user = User::default();
        let script = format!(
            "mkdir -p ../state/changes && mount -t tmpfs -o size=1m none ../state/changes && seq 300000 >large
             head -c {filling} /dev/zero >../state/changes/filling
             exec \"$0\" run --json -c 'echo 1 >large; echo 2 >new; cat large new'"
        );
        let done = user.done(&Ran::of(user.command("unshare").args([
            "-Urm",
            "sh",
            "-c",
            &script,
            &crate::TOLLRUN,
        ])));
        done.prints("1\n2\n").notes(note);
        let changes = &done.0["changes"];
        assert_eq!(
            (&changes["paths"], &changes["undoable"]),
            (&json!(["large", "new"]), &json!(false))
        );
    }
}

#[test]
fn gc_removes_old_content_by_size_and_with_the_output() {
    let user = User::default();
    user.outside("seq 100000 | tee old >new");
    for name in ["old", "new"] {
        user.sandboxed_with(&["--id", name], &format!("rm {name}"));
    }
    let collected = user.verb(&["gc", "--max-size", "800kB"]);
    assert!(collected.stdout.contains("old content removed"), "{collected:?}");
    assert!(user.verb(&["undo", "old"]).stderr.contains("have been removed"));
    user.undo(&["new"]);
    user.verb(&["gc", "--older-than", "0s"]);
    assert_eq!(user.outside("ls ../state/changes"), "");
}

#[test]
fn no_command_can_read_what_is_kept() {
    for tier in tiers() {
        let user = User::default();
        user.outside("echo old >a");
        user.in_tier(tier, "rm a");
        let pack = user.outside("ls $PWD/../state/changes/*/pack");
        assert_eq!(user.in_tier(tier, &format!("cat {pack}")).0["exitCode"], 1);
    }
}

#[test]
fn the_only_copy_of_a_moved_file_is_never_removed() {
    let user = User::default();
    user.outside("seq 300000 >large");
    user.sandboxed_with(&["--id", "x"], "mv large moved");
    user.undo_is_refused(&["x", "--path", "moved"], "only copy");
    user.outside("echo later >>moved");
    user.undo(&["x", "--force"]).notes("only copy");
    assert_eq!(user.outside("tail -1 moved"), "later\n");
}

#[test]
fn sparing_one_only_copy_loses_no_other() {
    let user = User::default();
    user.outside("seq 300000 >data; seq 300001 >new");
    user.sandboxed_with(&["--id", "chain"], "mv data backup; mv new data");
    user.outside("echo later >>data");
    user.undo(&["chain", "--force"]).notes("only copy");
    assert_eq!(user.outside("tail -qn1 backup data"), "300000\nlater\n");

    user.outside("echo file >d");
    user.sandboxed_with(&["--id", "inside"], "rm d; mkdir d; mv backup d/");
    user.undo(&["inside", "--path", "d", "--force"]).notes("only copy");
    assert_eq!(user.outside("tail -n1 d/backup"), "300000\n");
}
