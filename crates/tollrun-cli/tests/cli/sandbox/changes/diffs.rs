//! `tollrun changes --diff`, against git itself.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::{Ran, User};

/// Runs the text, undoes it, and has git apply its patch.
#[track_caller]
fn git_repeats(user: &User, text: &str) {
    user.sandboxed_with(&["--id", "x"], text).prints("");
    let changed = user.snapshot();
    user.undo(&["x"]);
    user.outside("set -o pipefail; \"$TOLLRUN\" changes x --diff | git apply --whitespace=nowarn");
    assert_eq!(user.snapshot(), changed);
}

#[test]
fn git_applies_each_kind_of_change() {
    let user = User::default();
    user.outside("mkdir d; echo a | tee gone edited mode to-link to-directory d/x 'a b'; touch empty; ln -s a link");
    git_repeats(
        &user,
        r#"rm gone empty to-link to-directory; printf b >>edited; chmod +x mode; ln -sf b link; ln -s a to-link
           mkdir to-directory; echo >to-directory/x; rm -r d; echo >d; touch new-empty; echo b >'a b'
           printf '\xe9\r\n' >$'\xff"\n\\'"#,
    );
}

#[test]
fn a_patch_outlasts_its_workspace() {
    let user = User::default();
    user.outside("mkdir project; echo old >project/edited");
    user.sandboxed_with(&["--id", "x", "--workspace", "project"], "echo new >edited").prints("");
    let patch = user.outside("rm -r project; \"$TOLLRUN\" changes x --diff");
    assert!(patch.ends_with("-old\n+new\n"), "{patch}");
}

#[test]
fn git_applies_generated_edits() {
    let lines = prop::collection::vec(
        prop::sample::select(&["a\n", "b\n", "c\r\n", "\r", "\n", "-- x\n"][..]),
        0..40,
    );
    let edits =
        prop::collection::vec((0..40_usize, prop::sample::select(&["", "new\n", "x"][..])), 1..5);
    let files =
        prop::collection::vec((lines, edits), 200).new_tree(&mut TestRunner::deterministic());
    let user = User::default();
    for (number, (mut lines, edits)) in files.unwrap().current().into_iter().enumerate() {
        user.0.write(&format!("workspace/{number}"), lines.concat());
        for (place, text) in edits {
            match lines.get_mut(place) {
                Some(line) => *line = text,
                None => lines.push(text),
            }
        }
        user.0.write(&format!("workspace/edited/{number}"), lines.concat());
    }
    git_repeats(&user, "cp edited/* .");
}

#[test]
fn a_secret_is_in_no_diff_and_no_list_and_a_binary_is_named() {
    let (user, secret) = (User::default(), "s3cr3t-value-1");
    user.outside(&format!("echo {secret} >old"));
    let text = "echo $TOKEN >.env; echo $TOKEN | base64 >coded; touch x$TOKEN; mkdir -p $TOKEN/node_modules; rm old; printf '\\0' >binary; echo hi >plain";
    let ran = Ran::of(
        user.confined(&["--json", "--id", "x", "--secret", "TOKEN", "-c", text])
            .env("TOKEN", secret),
    );
    let undone = user.undo(&["x"]);
    let mut shown = ran.stdout + &undone.0.to_string();
    for id in ["x", undone.text("id")] {
        let diff = user.verb(&["changes", id, "--diff"]).stdout;
        let left_out =
            |why| diff.lines().filter(|line| line.starts_with('#') && line.ends_with(why)).count();
        assert_eq!(
            (left_out("a secret"), left_out("binary"), diff.contains("hi\n")),
            (4, 1, true),
            "{diff}"
        );
        shown.extend([diff, user.changes(id).concat(), user.verb(&["changes", id]).stderr]);
    }
    assert!(!shown.contains(secret) && shown.contains("x[secret:TOKEN]"), "{shown}");
    assert_eq!(user.file("old").trim(), secret);
}
