//! A secret in the name of a file stays out of all that a run and its undo say and record.

use std::fs;
use std::process::Command;

use tollrun_tests::eventually;

use crate::{Ran, TOLLRUN, User};

const SECRET: &str = "s3cr3t-value-1";

impl User {
    /// The run has the id `x`.
    fn with_the_secret(&self, text: &str) -> Command {
        let mut command = self.confined(&["--json", "--id", "x", "--secret", "TOKEN", "-c", text]);
        command.env("TOKEN", SECRET);
        command
    }

    #[track_caller]
    fn says(&self, words: &[&str], status: i32, expected: &str) {
        let ran = Ran::of(self.command(&TOLLRUN).args(words));
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.status == status && said.contains(expected), "{ran:?}");
        assert!(!said.contains(SECRET), "{said}");
    }
}

#[test]
fn the_name_of_a_moved_tree_is_shown_by_no_undo() {
    let user = User::default();
    user.outside("mkdir -p app/node_modules/a; touch app/main");
    assert_eq!(Ran::of(&mut user.with_the_secret("mv app $TOKEN")).status, 0);
    let mut id = "x".to_owned();
    for top in ["app", SECRET, "app"] {
        let rehearsed = user.verb(&["undo", &id, "--dry-run"]);
        assert!(rehearsed.stderr.contains("would move back: 1\n"), "{rehearsed:?}");
        let undone = user.undo(&[&id]);
        let shown = rehearsed.stdout + &rehearsed.stderr + &undone.0.to_string();
        assert!(!shown.contains(SECRET) && shown.contains("TOKEN]/node_modules"), "{shown}");
        assert_eq!(user.outside(&format!("ls {top}/node_modules")), "a\n");
        id = undone.text("id").to_owned();
    }
}

#[test]
fn a_directory_that_the_run_has_not_changed_is_concealed_too() {
    let user = User::default();
    user.outside(&format!("mkdir {SECRET}; echo old >{SECRET}/file"));
    assert_eq!(Ran::of(&mut user.with_the_secret("rm $TOKEN/file")).status, 0);
    user.outside(&format!("rmdir {SECRET}; touch {SECRET}"));
    let refusal = r#"Changed since the run: "[secret:TOKEN]""#;
    user.says(&["undo", "x", "--dry-run"], 126, refusal);
    user.says(&["undo", "x"], 126, refusal);
    user.says(&["undo", "x", "--force"], 0, "([secret:TOKEN], [secret:TOKEN]/file)");
}

#[test]
fn later_work_that_a_forced_undo_removes_is_concealed_too() {
    let user = User::default();
    user.outside(&format!("touch {SECRET}"));
    assert_eq!(Ran::of(&mut user.with_the_secret("rm $TOKEN; mkdir $TOKEN")).status, 0);
    user.outside(&format!("touch {SECRET}/later"));
    user.says(&["undo", "x", "--force"], 0, "[secret:TOKEN]/later");
}

#[test]
fn a_skipped_tree_that_a_forced_undo_removes_is_concealed_too() {
    let user = User::default();
    user.outside("touch out");
    let text = "rm out; mkdir -p out/$TOKEN; touch out/$TOKEN/pyvenv.cfg";
    assert_eq!(Ran::of(&mut user.with_the_secret(text)).status, 0);
    user.says(&["undo", "x", "--force"], 0, "out/[secret:TOKEN]/pyvenv.cfg");
}

#[test]
fn an_undo_that_fails_names_no_secret() {
    let user = User::default();
    user.outside(&format!("echo old >{SECRET}"));
    assert_eq!(Ran::of(&mut user.with_the_secret("rm $TOKEN")).status, 0);
    // Even root cannot write a file whose temporary name a directory has.
    let key = user.outside("ls ../state/changes");
    fs::create_dir(user.0.path(&format!("workspace/.tollrun-undo-{}", key.trim()))).unwrap();
    user.says(&["undo", "x"], 125, r#""[secret:TOKEN]" cannot be used"#);
}

#[test]
fn after_a_crash_the_names_that_the_run_gave_are_withheld() {
    let user = User::default();
    user.outside("mkdir -p src app/node_modules; echo old >src/main");
    let first = user.snapshot();
    let text =
        "rm src/main; touch src/$TOKEN; mv app $TOKEN; mkdir .git; touch .git/a ready; sleep 60";
    let mut host = user.with_the_secret(text).spawn().unwrap();
    eventually(|| user.0.path("workspace/ready").exists());
    host.kill().unwrap();
    host.wait().unwrap();

    user.says(&["show", "x", "--json"], 0, r#""src/[withheld]","src/main""#);
    user.says(&["show", "x", "--json"], 0, r#""created":2,"#);
    user.says(&["changes", "x"], 0, "[withheld]/[withheld] was written in");
    user.says(&["changes", "x", "--diff"], 0, "src/[withheld] was created");
    user.says(&["undo", "x"], 0, "src/[withheld]");
    assert_eq!(user.snapshot(), first);
}
