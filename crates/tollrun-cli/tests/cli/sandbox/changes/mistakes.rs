//! The mistakes that an undo is for, in a real repository.

use serde_json::json;
use tollrun_tests::host_has;

use super::tiers;
use crate::User;

/// It has commits, staged and uncommitted work, and untracked and ignored files.
fn project() -> User {
    let user = User::with_repository();
    user.outside(
        "mkdir -p src/deep empty && echo .env >.gitignore && ln -s src/1.rs link
         for n in $(seq 30); do echo \"fn f$n( ){ }\" >src/$n.rs; done
         git add -A && git commit -qm second
         echo staged >>tracked && git add tracked && echo uncommitted >>src/1.rs
         echo KEY=1 >.env && chmod 600 .env && seq 200000 >src/deep/untracked",
    );
    user
}

#[test]
fn removing_everything_is_undone_with_the_repository() {
    for tier in tiers() {
        let user = project();
        let done = user.round_trip(&["--sandbox", tier], "rm -rf ./* ./.[!.]*");
        let changes = &done.0["changes"];
        assert_eq!(
            (&changes["deleted"], &changes["git"], &changes["undoable"]),
            (&json!(35), &json!(true), &json!(true))
        );
        assert_eq!(changes["paths"].as_array().unwrap().len(), 20);
        assert_eq!(
            user.outside("git fsck 2>&1; git status --short"),
            " M src/1.rs\nM  tracked\n?? src/deep/\n"
        );
    }
}

#[test]
fn a_hard_reset_and_a_clean_are_undone() {
    for tier in tiers() {
        let done = project()
            .round_trip(&["--sandbox", tier], "git reset -q --hard HEAD~0 && git clean -qfdx");
        let paths = [".env", "src/1.rs", "src/deep/untracked", "tracked"];
        let expected = json!({"created": 0, "modified": 2, "deleted": 2, "paths": paths, "git": true, "undoable": true});
        assert_eq!(done.0["changes"], expected);
    }
}

#[test]
fn a_look_at_the_status_is_no_later_change_but_staging_is() {
    let user = project();
    user.sandboxed_with(&["--id", "reset"], "git reset -q --hard");
    user.outside("cp .git/index ../index; touch -d 2001-01-01 src/2.rs; git status; ! cmp -s .git/index ../index");
    let undone = user.undo(&["reset"]);
    user.outside("git add src/deep");
    user.undo_is_refused(&[undone.text("id")], ".git/index");
}

#[test]
fn a_formatter_lists_only_what_it_has_changed() {
    for tier in tiers() {
        let done = project()
            .round_trip(&["--sandbox", tier], "sed -i 's/f1\\(.\\)( ){ }/f1\\1() {}/' src/*.rs");
        assert_eq!(done.0["changes"]["modified"], 10);
    }
}

#[test]
fn an_edit_that_is_killed_half_way_is_undone() {
    for tier in tiers() {
        // sed blocks on the tenth line of the large file, with its temporary file in place.
        let text = "exec sed -i -e 's/^/x/' -e '10e sleep 60' src/1.rs src/2.rs src/deep/untracked src/3.rs";
        let done = project().round_trip(&["--sandbox", tier, "--timeout", "2s"], text);
        let changes = &done.0["changes"];
        assert_eq!(
            (done.text("outcome"), &changes["modified"], &changes["created"]),
            ("timeout", &json!(2), &json!(1))
        );
    }
}

#[test]
fn a_deleted_branch_comes_back_with_its_settings() {
    for tier in tiers() {
        let user = project();
        user.outside("git branch topic && git config branch.topic.description mine");
        let done = user
            .round_trip(&["--sandbox", tier], "git branch -qD topic && ! grep topic .git/config");
        done.prints("");
        assert_eq!(done.0["changes"]["paths"], json!([]));
    }
}

#[test]
fn objects_stay_that_a_later_commit_may_need() {
    let user = project();
    let blob = user.sandboxed_with(&["--id", "add"], "git hash-object -w src/deep/untracked");
    user.outside("git add -A && git commit -qm third");
    user.undo(&["add"]);
    user.outside(&format!("git fsck && git cat-file -e {}", blob.text("tail")));
}

#[test]
fn runs_are_undone_one_after_the_other_and_a_build_sees_that() {
    let user = project();
    user.outside("touch -d 2001-01-01 tracked && touch -d 2002-01-01 ../built");
    let first = user.snapshot();
    for (id, text) in [("1", "echo 1 >>tracked; mv src lib"), ("2", "echo 2 >>tracked; rm -r lib")]
    {
        user.sandboxed_with(&["--id", id], text).prints("");
    }
    user.undo_is_refused(&["1"], "\"tracked\"");
    user.undo(&["2"]);
    user.undo(&["1"]);
    assert_eq!(user.snapshot(), first);
    user.outside("test tracked -nt ../built");
}

#[test]
fn what_comes_and_goes_or_is_written_back_is_no_change() {
    for tier in tiers() {
        let text = "touch tracked new; rm new; cp tracked /dev/shm/$$; cat /dev/shm/$$ >tracked; rm /dev/shm/$$
                    mv src lib; mv lib src; mkdir d; rmdir d; echo >$TMPDIR/x; sed -i s/zzz// src/*.rs";
        let user = project();
        assert_eq!(user.in_tier(tier, text).prints("").0.get("changes"), None);
        assert_eq!(user.outside("ls ../state/changes"), "");
    }
}

#[test]
fn hard_links_change_together_and_are_linked_again() {
    for (tier, text) in tiers()
        .flat_map(|tier| ["echo x >>a", "chmod 600 a", "rm a", "rm a d/b"].map(|it| (tier, it)))
    {
        let user = User::default();
        user.outside("mkdir d && echo a >a && ln a d/b");
        user.round_trip(&["--sandbox", tier], text);
        user.outside("test a -ef d/b");
    }
}

#[test]
fn a_narration_has_one_line_on_the_changes() {
    let user = project();
    let narrated = user.verb(&["run", "--narrate", "-c", "rm src/?.rs; echo >new; git add new"]);
    let line = "Changes: 1 created, 9 deleted (new, src/1.rs, src/2.rs, …); .git changed";
    assert_eq!(narrated.stdout.lines().nth(1), Some(line), "{narrated:?}");
}

#[test]
fn a_commit_is_undone_without_harm_to_whatever_points_to_it_since() {
    let later = [
        "git branch keep",
        "git update-ref refs/remotes/origin/main HEAD",
        "git worktree add -q --detach ../tree",
    ];
    for text in later {
        let user = project();
        user.sandboxed_with(&["--id", "x"], "git commit -qam third").prints("");
        let commit = user.outside(&format!("{text} && git rev-parse HEAD"));
        user.undo(&["x"]);
        assert_eq!(user.outside(&format!("git fsck --no-dangling && git log -1 --format=%s && git log -1 --format=%s {commit}")), "second\nthird\n");
    }
    project().round_trip(&[], "git commit -qam third").prints("");
}

#[test]
fn a_branch_is_not_skipped_for_its_name() {
    let user = project();
    user.outside("git branch fix/node_modules/x");
    user.round_trip(&[], "git branch -qD fix/node_modules/x").prints("");
}

#[test]
fn files_that_end_in_their_own_crc_are_told_apart() {
    let user = User::default();
    for (name, byte) in [("image", b'a'), ("other", b'b')] {
        let body = [byte; 100];
        user.0.write(
            &format!("workspace/{name}"),
            [&body[..], &crc32fast::hash(&body).to_le_bytes()].concat(),
        );
    }
    assert_eq!(user.round_trip(&[], "cp other image").0["changes"]["modified"], 1);
}

#[test]
fn a_name_that_the_kernel_refuses_hides_no_change() {
    let done = project().round_trip(&[], "rm tracked; touch $(printf %0300d 1)");
    assert_eq!(done.0["changes"]["undoable"], true);
}

/// Init finds the file behind a descriptor in another way once a thread has made several calls in a row.
const CHANGE_MODES_BY_DESCRIPTOR: &str = "import os
for n in range(1, 31):
    descriptor = os.open(f'src/{n}.rs', os.O_WRONLY if n % 2 else os.O_RDONLY)
    os.utime(descriptor)
    os.fchmod(descriptor, 0o700)
    os.close(descriptor)
os.fchmod(os.open('pipe', os.O_RDWR), 0o700)
try:
    os.fchmod(os.open('.git/config', os.O_RDONLY), 0o700)
except OSError:
    pass";

#[test]
fn a_mode_that_is_changed_through_a_descriptor_is_undone_however_that_was_opened() {
    for tier in tiers().filter(|_| host_has(&["python3"])) {
        let user = project();
        user.outside("mkfifo -m 644 pipe");
        user.0.write("workspace/main.py", CHANGE_MODES_BY_DESCRIPTOR);
        let done = user.round_trip(&["--sandbox", tier], "python3 -SI main.py");
        assert_eq!(done.0["changes"]["modified"], 30);
        assert!(done.0["denials"].to_string().contains(".git/config"), "{}", done.0);
    }
}

#[test]
fn a_tree_that_came_and_went_does_not_hide_the_changes_after_it() {
    for tier in tiers() {
        let text = "mkdir -p t/a; touch t/a/1 t/2 t.txt t2; mv src/deep t/a; rm -r t src/1.rs; touch src/1.rs.new";
        let done = project().round_trip(&["--sandbox", tier], text);
        let paths = ["src/1.rs", "src/1.rs.new", "src/deep/untracked", "t.txt", "t2"];
        assert_eq!(done.0["changes"]["paths"], json!(paths));
    }
}
