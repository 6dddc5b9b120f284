//! Whose a change is, when others write in the workspace too.

use std::process::Child;

use super::tiers;
use crate::{User, next_line};

/// Starts `before`, and waits until that is done. `after` follows once the test has made the file `go`.
fn paused(user: &User, args: &[&str], before: &str, after: &str) -> Child {
    let text = format!("{before}; echo; until [ -e go ]; do sleep 0.02; done; {after}");
    let mut run = user.confined(args).args(["-c", &text]).spawn().unwrap();
    next_line(&mut run);
    run
}

#[test]
fn overlapping_runs_and_a_person_each_have_their_own() {
    for tier in tiers() {
        let user = User::default();
        user.outside("echo 0 | tee one two shared mine");
        let mut first = paused(
            &user,
            &["--sandbox", tier, "--id", "1"],
            "mkdir out; echo 1 | tee one out/one >shared",
            "true",
        );
        let mut second = paused(
            &user,
            &["--sandbox", tier, "--id", "2"],
            "echo 2 | tee two out/two >shared",
            "true",
        );
        let running = user.verb(&["undo", "1"]);
        assert!(running.status == 125 && running.stderr.contains("while it runs"), "{running:?}");
        user.outside("echo me | tee mine out/mine go");
        assert!(first.wait().unwrap().success() && second.wait().unwrap().success());

        assert_eq!(user.changes("1"), ["modified one", "created out/one", "modified shared"]);
        assert_eq!(user.changes("2"), ["created out/two", "modified shared", "modified two"]);
        for id in ["1", "2"] {
            user.undo_is_refused(&[id], "another run at the same time: \"shared\"");
        }
        user.undo(&["1", "--path", "one", "--path", "out"]);
        assert_eq!(user.outside("cat one two mine; ls out"), "0\n2\nme\nmine\ntwo\n");
    }
}

#[test]
fn a_file_that_a_running_command_has_open_is_not_undone() {
    let user = User::default();
    let mut writer = paused(&user, &[], "exec 3>>log", "echo late >&3");
    user.sandboxed_with(&["--id", "x"], "echo x >>log").prints("");
    user.undo_is_refused(&["x"], "another run at the same time: \"log\"");
    user.outside("touch go");
    assert!(writer.wait().unwrap().success());
}

#[test]
fn a_job_has_what_it_changes_after_the_hand_over() {
    for tier in tiers() {
        let user = User::default();
        let text = "echo 1 | tee own both >log; exec 3>>log
                    (until [ -e go ]; do sleep 0.02; done; echo 2 >&3; echo 2 >both; echo >jobs) &";
        let done = user.sandboxed_with(&["--sandbox", tier, "--session", "dev"], text);
        assert_eq!(user.changes(done.text("id")), ["created both", "created log", "created own"]);
        user.outside("touch go");
        let job = done.text("background");
        assert_eq!(user.verb(&["wait", job]).status, 0);
        assert_eq!(user.changes(job), ["modified both", "created jobs", "modified log"]);
        user.undo(&[job]);
        assert_eq!([user.file("both"), user.file("log")], ["1\n", "1\n"]);
        user.undo(&[done.text("id")]);
        assert_eq!(user.outside("ls"), "go\n");
    }
}

#[test]
fn other_writable_places_count_and_a_checkout_does_not() {
    for tier in tiers() {
        let user = User::with_repository();
        user.outside("mkdir ../out; echo old >../single");
        let (out, single) = (user.0.path("out"), user.0.path("single"));
        user.policy(&format!("filesystem.allow_write = ['.', {out:?}, {single:?}]"));
        let text = format!("echo >tracked; echo >{out:?}/new; echo new >{single:?}");
        let done = user.sandboxed_with(&["--sandbox", tier, "--at", "HEAD"], &text);
        assert_eq!(done.prints("").0["changes"]["paths"], serde_json::json!(["out/new", "single"]));
        user.undo(&[done.text("id")]);
        assert_eq!(user.outside("ls ../out; cat ../single"), "old\n");
    }
}

#[test]
fn a_file_that_a_job_has_mapped_is_the_jobs() {
    if !tollrun_tests::host_has(&["python3"]) {
        return;
    }
    let user = User::default();
    let program = "import mmap, os, time
file = os.open('mapped', os.O_RDWR)
memory = mmap.mmap(file, 0)
os.closerange(3, 99)
if os.fork() == 0:
    while not os.path.exists('go'):
        time.sleep(0.02)
    memory[0] = 98";
    user.0.write("workspace/job.py", program);
    let done = user.sandboxed_with(&["--session", "dev"], "echo a >mapped; python3 job.py");
    user.undo_is_refused(&[done.text("id")], "at the same time: \"mapped\"");
    user.outside("touch go");
    user.verb(&["wait", done.text("background")]);
    assert_eq!(user.changes(done.text("background")), ["modified mapped"]);
}

#[test]
fn a_mapped_file_is_found_although_the_kernel_escapes_its_name() {
    if !tollrun_tests::host_has(&["python3"]) {
        return;
    }
    let user = User::default();
    let program = r"import mmap, os, time
files = [os.open(name, os.O_RDWR | os.O_CREAT) for name in ['a\nb', 'c\\012d\n']]
memories = [os.write(file, b'a') and mmap.mmap(file, 0) for file in files]
os.closerange(3, 99)
if os.fork() == 0:
    while not os.path.exists('go'):
        time.sleep(0.02)
    for memory in memories:
        memory[0] = 98";
    user.0.write("workspace/job.py", program);
    let done = user.sandboxed_with(&["--session", "dev"], "python3 job.py");
    user.outside("touch go");
    user.verb(&["wait", done.text("background")]);
    assert_eq!(user.changes(done.text("background")), ["modified a\nb", "modified c\\012d\n"]);
}
