//! What an undo refuses, and how a user gets on from there.

use std::fs;

use super::tiers;
use crate::User;

fn after_a_run(text: &str) -> User {
    let user = User::default();
    user.outside("mkdir -p d/e && echo a >a && echo b >d/b && echo c >d/e/c");
    user.sandboxed_with(&["--id", "x"], text).prints("");
    user
}

#[test]
fn a_later_edit_stops_all_of_it_and_force_can_be_taken_back() {
    let user = after_a_run("echo 1 >a; rm -r d");
    user.outside("echo 2 >a");
    user.undo_is_refused(&["x"], "Changed since the run: \"a\"");
    let before = user.snapshot();
    let forced = user.undo(&["x", "--force"]);
    assert_eq!([user.file("a"), user.file("d/e/c")], ["a\n", "c\n"]);
    user.undo(&[forced.text("id")]);
    assert_eq!(user.snapshot(), before);
}

#[test]
fn a_path_brings_its_directories_and_nothing_else() {
    let user = after_a_run("echo 1 >a; rm -r d");
    user.undo_is_refused(&["x", "--path", "b"], "changed nothing at \"b\"");
    let rehearsed = user.verb(&["undo", "x", "--path", "./d/e/", "--dry-run"]);
    assert_eq!(rehearsed.parts(), (0, "created  d/e/c\n", ""));
    assert_eq!(user.outside("ls"), "a\n");
    user.undo(&["x", "--path", "d/e"]);
    assert_eq!(user.outside("find . -type f | sort; cat a"), "./a\n./d/e/c\n1\n");
    // The rest can follow, and then nothing is left to do.
    assert_eq!(user.changes(user.undo(&["x"]).text("id")), ["modified a", "created d/b"]);
    assert_eq!(user.verb(&["undo", "x"]).parts(), (0, "There was nothing to put back.\n", ""));
}

#[test]
fn a_dry_run_tells_of_a_commit_that_would_go() {
    let user = User::default();
    let commit = "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a";
    user.outside(&format!("git init -q && {commit}"));
    user.sandboxed_with(&["--id", "x"], &format!("touch new; {commit}")).prints("");
    let rehearse = |more: &[&str]| user.verb(&[&["undo", "x", "--dry-run"], more].concat());
    let note = "tollrun: .git would be restored too\n";
    assert_eq!(rehearse(&[]).parts(), (0, "deleted  new\n", note));
    assert_eq!(rehearse(&["--json"]).stderr, note);
    assert_eq!(rehearse(&["--path", "new"]).parts(), (0, "deleted  new\n", ""));
}

#[test]
fn a_link_in_a_directorys_place_is_not_followed() {
    let user = after_a_run("rm d/b; echo new >d/new");
    user.outside("mkdir ../outside && echo new >../outside/new && rm -r d && ln -s ../outside d");
    user.undo_is_refused(&["x"], "\"d\"");
    user.undo(&["x", "--force"]);
    assert_eq!(user.outside("ls ../outside; cat d/b; test ! -L d"), "new\nb\n");
}

#[test]
fn later_files_in_a_new_directory_stay() {
    let user = after_a_run("mkdir new; echo >new/own; rm a; mkdir a");
    user.outside("echo mine >new/later; echo mine >a/later");
    user.undo_is_refused(&["x"], "Changed since the run: \"a\"");
    user.undo(&["x", "--path", "new"]).notes("hold other files: \"new\"");
    assert_eq!(user.outside("ls new"), "later\n");
}

#[test]
fn damage_to_what_was_kept_is_found_before_anything_is_written() {
    for (name, status, complaint) in
        [("pack", 126, "no longer intact"), ("manifest", 125, "damaged")]
    {
        let user = after_a_run("rm -r a d");
        let directory =
            fs::read_dir(user.0.path("state/changes")).unwrap().next().unwrap().unwrap();
        let path = directory.path().join(name);
        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
        let ran = user.verb(&["undo", "x"]);
        assert!(ran.status == status && ran.stderr.contains(complaint), "{ran:?}");
        assert_eq!(user.outside("ls"), "");
    }
}

#[test]
fn a_run_that_nothing_watched_says_so() {
    let user = User::default();
    user.policy("sandbox.report_denials = false");
    for tier in tiers().chain(["none"]) {
        let done = user.in_tier(tier, "echo >new");
        assert_eq!(done.0["changes"], serde_json::json!({"undoable": false, "tracked": false}));
        for verb in ["changes", "undo"] {
            let ran = user.verb(&[verb, done.text("id")]);
            assert!(ran.status == 125 && ran.stderr.contains("were not tracked"), "{ran:?}");
        }
    }
}

#[test]
fn a_path_too_deep_to_follow_is_admitted() {
    let user = User::default();
    let descend = "name=$(printf %0200d 0); for n in $(seq 25); do mkdir -p $name; cd $name; done";
    user.outside(&format!("{descend}; echo >deep"));
    let done = user.sandboxed_with(&["--id", "x"], &format!("echo >shallow; {descend}; rm deep"));
    done.notes("some may be missing");
    assert_eq!(
        (&done.0["changes"]["tracked"], &done.0["changes"]["undoable"]),
        (&false.into(), &false.into())
    );
    let refused = user.verb(&["undo", "x"]);
    assert!(refused.status == 126 && refused.stderr.contains("too long"), "{refused:?}");
}
