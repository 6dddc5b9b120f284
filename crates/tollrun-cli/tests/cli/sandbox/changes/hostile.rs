//! Commands that make it hard for the host to record or to undo what they do.

use tollrun::changes::{ChangeStore, Limits};
use tollrun::{AllowAll, UndoOptions};
use tollrun_tests::host_has;

use super::tiers;
use crate::User;

#[test]
fn a_link_that_takes_a_moved_files_place_after_the_plan_is_not_followed() {
    for tier in tiers() {
        let user = User::default();
        user.outside("echo private >../outside; chmod 600 ../outside; head -c 2M /dev/urandom >a; chmod 777 a");
        let done = user.in_tier(tier, "mv a b");
        let runner = tollrun::builder_in(user.0.path("state"), AllowAll).build();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let changes = runtime.block_on(runner.changes(&done.text("id").parse().unwrap())).unwrap();
        let plan = changes.plan_undo(&UndoOptions::new()).unwrap();

        user.outside("ln -s $PWD/../outside link; mv link b");
        let recorder =
            ChangeStore::new(user.0.path("state/changes")).recorder("undo", Limits::new(1 << 20));
        plan.apply(&recorder).unwrap_err();
        assert_eq!(user.outside("stat -c %a ../outside; ls"), "600\nb\n");
    }
}

#[test]
fn a_lease_on_a_file_holds_no_other_run_up() {
    let program = "import fcntl, os, signal, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open('file', os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True); time.sleep(40)";
    for tier in tiers().filter(|_| host_has(&["python3"])) {
        let user = User::default();
        user.outside("echo a >file");
        let mut holder = user.command("python3").args(["-c", program]).spawn().unwrap();
        crate::next_line(&mut holder);
        user.in_tier(tier, "rm file").prints("");
        user.verb(&["undo", "--last"]);
        assert!(holder.try_wait().unwrap().is_none());
        holder.kill().and(holder.wait()).unwrap();
    }
}

#[test]
fn a_file_is_kept_if_its_lease_is_given_up_when_asked_for() {
    let program = "import fcntl, os, signal
fcntl.fcntl(os.open('file', os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True); signal.alarm(40); signal.pause()";
    for tier in tiers().filter(|_| host_has(&["python3"])) {
        let user = User::default();
        user.outside("echo old >file");
        let mut holder = user.command("python3").args(["-c", program]).spawn().unwrap();
        crate::next_line(&mut holder);
        user.in_tier(tier, "echo new >file").prints("");
        holder.wait().unwrap();
        user.undo(&["--last"]);
        assert_eq!(user.outside("cat file"), "old\n");
    }
}

#[test]
fn a_job_whose_first_thread_has_ended_still_has_its_writes_recorded() {
    let program = "import ctypes, os, threading, time
file = os.open('file', os.O_RDWR)
def write():
    while not os.path.exists('go'): time.sleep(0.02)
    os.write(file, b'new'); os._exit(0)
threading.Thread(target=write).start()
ctypes.CDLL(None).pthread_exit(0)";
    for tier in tiers().filter(|_| host_has(&["python3"])) {
        let user = User::default();
        user.0.write("job.py", program);
        user.outside("echo old >file");
        let text =
            "python3 ../job.py & until grep -q 'State:.Z' /proc/$!/status; do sleep 0.02; done";
        let done = user.sandboxed_with(&["--sandbox", tier, "--session", "dev"], text);
        user.outside("touch go");
        user.verb(&["wait", done.text("background")]);
        assert_eq!(user.changes(done.text("background")), ["modified file"]);
    }
}

#[test]
fn one_file_of_a_very_deep_tree_can_be_undone() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, file) = (User::default(), "a/".repeat(1500) + "file");
    user.outside(&format!("mkdir -p $(dirname {file}); echo kept >{file}"));
    user.sandboxed("rm -r a").prints("");
    assert_eq!(user.verb(&["undo", "--last", "--path", &file, "--dry-run"]).status, 0);
}

#[test]
fn a_forced_undo_removes_a_deep_tree_with_few_descriptors() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.outside("echo kept >a");
    user.sandboxed("rm a").prints("");
    user.outside(&format!("mkdir -p {}", "a/".repeat(150)));
    assert_eq!(user.outside("ulimit -n 100; $TOLLRUN undo --last --force >&2; cat a"), "kept\n");
}

#[test]
fn a_file_named_like_an_undos_own_is_kept_and_a_name_that_git_refuses_spoils_no_patch() {
    for tier in tiers() {
        let user = User::default();
        user.outside("echo mine | tee .tollrun-undo file");
        user.round_trip(&["--sandbox", tier], "rm file");
        user.round_trip(&["--sandbox", tier], "rm .tollrun-undo");

        user.in_tier(tier, "mkdir .GIT; echo a | tee .GIT/x git~1 new >/dev/null").prints("");
        assert_eq!(
            user.outside(
                "$TOLLRUN changes --last --diff >../patch; rm new; git apply ../patch; cat new"
            ),
            "a\n"
        );
    }
}

#[test]
fn a_look_at_the_status_is_no_later_change_in_an_index_of_version_4_either() {
    for tier in tiers() {
        let user = User::with_repository();
        user.outside("git update-index --index-version 4; echo b >tracked2");
        user.in_tier(tier, "git add tracked2").prints("");
        user.outside("cp .git/index ../index; touch -d 2001-01-01 tracked; git status; ! cmp -s .git/index ../index");
        user.undo(&["--last"]);
        assert_eq!(user.outside("git status --short"), "?? tracked2\n");
    }
}
