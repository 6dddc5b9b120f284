//! Where the sandbox or a run must differ from a terminal, the completion has the true cause.

use tollrun_tests::host_has;

use super::tiers_with;
use crate::{Ran, User};

#[test]
fn a_browser_that_wants_its_own_sandbox_is_given_the_flag() {
    for tier in tiers_with(&["unshare"]) {
        let user = User::default();
        // Chromium makes the same call, and is known by its name.
        user.outside("cp $(command -v unshare) chromium");
        // Docker's own filter refuses the call before tollrun's can see it. tollrun is then not the cause.
        if user.script("unshare -U true").stderr.contains("not permitted") {
            let done = user.in_tier(tier, "./chromium -U true");
            assert_eq!(done.fails_with(&[]).list("diagnostics"), [""; 0]);
            continue;
        }
        user.in_tier(tier, "./chromium -U true")
            .fails_with(&[])
            .notes("start it with --no-sandbox");
        user.in_tier(tier, "unshare -U true")
            .fails_with(&[])
            .notes("\"unshare\" tried to make a user namespace");
    }
}

#[test]
fn what_python_printed_before_it_hung_is_there() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        let text = "python3 -c 'print(\"so far\"); open(\"printed\", \"w\"); import signal; signal.pause()'";
        let id = user.confined(&["--detach", "-c", text]).output().unwrap().stdout;
        tollrun_tests::eventually(|| user.0.path("workspace/printed").exists());
        let killed = user.verb(&["kill", "--json", str::from_utf8(&id).unwrap().trim()]);
        assert_eq!(killed.json()["tail"], "so far\n");
    }
}

#[test]
fn a_file_in_the_hosts_tmp_is_explained_and_the_remedy_shows_it() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, hosts) = (User::default(), tempfile::tempdir_in("/tmp").unwrap());
    let file = hosts.path().join("file");
    std::fs::write(&file, "content\n").unwrap();
    user.0.write("workspace/script", format!("cat {}", file.display()));
    let note = format!("private /tmp, so it cannot see the host's {file:?}");
    let relative = file.strip_prefix("/tmp").unwrap();
    for text in [
        format!("cat {file:?}"),
        format!("ls {file:?}; true"),
        format!("cd /tmp; cat {relative:?}"),
        "sh script".to_owned(),
        "sh script; seq 10000; false".to_owned(),
    ] {
        user.sandboxed(&text).notes(&note);
    }
    user.sandboxed(&format!("mkdir {:?}; echo >{file:?}; false", hosts.path())).has_no_notes();
    user.sandboxed(&format!("cat {:?}", file.with_extension("missing"))).has_no_notes();
    user.0.write("home/.aws/key", "");
    let link = hosts.path().join("link");
    std::os::unix::fs::symlink(user.0.path("home/.aws"), &link).unwrap();
    user.0.write("workspace/guess", format!("echo {}/key; false", link.display()));
    user.sandboxed("sh guess").has_no_notes();
    user.policy(&format!("filesystem.allow_read = [{file:?}]"));
    user.sandboxed("sh script").prints("content\n");
    user.sandboxed_with(&["--cwd", "/tmp"], "true").is_denied("\"/tmp\" is outside the workspace");
}

#[test]
fn an_id_that_timed_out_is_advised_a_new_id() {
    let user = User::default();
    let send = |args: &[&str]| user.run(&[&["--id", "a"], args, &["--", "sleep", "600"]].concat());
    assert!(send(&["--timeout", "10ms"]).stderr.contains("--timeout"));
    let (notes, narration) = (send(&["--timeout", "60"]).stderr, send(&["--narrate"]).stdout);
    assert!(notes.contains("use a new id") && !notes.contains("--timeout"), "{notes}");
    assert!(narration.contains("under a new id") && !narration.contains("longer"), "{narration}");
}

#[test]
fn an_id_that_met_a_denial_is_advised_a_new_id() {
    for tier in tiers_with(&[]) {
        let user = User::default();
        let words = ["run", "--sandbox", tier, "--id", "a", "-c", "touch ~/outside"];
        let send = || user.verb(&words).stderr;
        assert!(!send().contains("new id"));
        assert!(send().contains("with this id; after a remedy, use a new id\n"));
    }
}

#[test]
fn a_stage_that_failed_in_the_last_pipeline_is_named() {
    let tiers = tiers_with(&[]).chain(["none"]);
    for (tier, session) in tiers.flat_map(|tier| [(tier, &[][..]), (tier, &["--session", "dev"])]) {
        let user = User::default();
        let run = |text| user.sandboxed_with(&[&["--sandbox", tier], session].concat(), text);
        run("false | tail -1").prints("").notes("`false` failed with status 1");
        run("set -eu; cd . && echo a | (cat; exit 3) | cat # b")
            .prints("a\n")
            .notes("`(cat; exit 3)` failed with status 3");
        for harmless in
            ["yes | head -0", "grep a /dev/null | cat", "true || false | cat", "true | cat"]
        {
            run(harmless).prints("").has_no_notes();
        }
        assert_eq!(run("set -o pipefail; (exit 3) | cat").has_no_notes().0["exitCode"], 3);
        assert_eq!(run("echo | (exit 4)").has_no_notes().0["exitCode"], 4);
        run("export A=1; true | cat").prints("");
        run("echo $A").prints(if session.is_empty() { "\n" } else { "1\n" });
    }
}

#[test]
fn a_command_without_its_dashes_is_shown_the_right_line() {
    let user = User::default();
    for (args, line) in [
        (&["run", "ls"][..], "tollrun run -- ls\n"),
        (&["run", "--id", "ls", "ls", "-l", "it's"], "tollrun run --id ls -- ls -l 'it'\\''s'\n"),
        (&["check", "ls | wc"], "tollrun check -c 'ls | wc'\n"),
    ] {
        let ran = user.verb(args);
        assert!(ran.status == 125 && ran.stderr.contains(line), "{ran:?}");
    }
}

/// A repository whose package is installed, as an editable one, in an ignored `.venv`, and has changed since
/// its commit.
fn with_an_editable_install() -> User {
    let user = User::with_repository();
    user.outside(
        "mkdir src; echo 'print(\"committed\")' >src/app.py; echo .venv >.gitignore; git add -A; git commit -qm app
         python3 -m venv --without-pip .venv; echo $PWD/src >$(echo .venv/lib/*/site-packages)/app.pth
         printf '#!%s\nimport app\n' $PWD/.venv/bin/python >.venv/bin/app; chmod +x .venv/bin/app
         echo 'print(\"dirty\")' >src/app.py",
    );
    user
}

#[test]
fn a_checkout_says_what_it_lacks_and_brings_it() {
    for tier in tiers_with(&["python3"]) {
        let user = with_an_editable_install();
        let run = |args: &[&str], text: &str| {
            user.sandboxed_with(&[&["--sandbox", tier, "--at", "HEAD"], args].concat(), text)
        };
        run(&[], ".venv/bin/app").fails_with(&[]).notes("add --bring \".venv\"");
        run(&[], "true").has_no_notes();
        run(
            &["--bring", ".venv"],
            ".venv/bin/app; . .venv/bin/activate; app; git status -s .venv; touch .venv/new",
        )
        .prints("committed\ncommitted\n")
        .has_no_notes();
        assert!(!user.0.path("workspace/.venv/new").exists());
        let from_the_work_tree = user.0.path("workspace/.venv/bin/app").display().to_string();
        run(&[], &from_the_work_tree)
            .prints("dirty\n")
            .notes("read \"workspace/src/app.py\" from the work tree");
    }
}

#[test]
fn only_a_directory_of_the_workspace_that_the_commit_lacks_is_brought() {
    let user = User::with_repository();
    user.outside("mkdir src ../outside ../outside/a; touch src/a; ln -s $PWD/../outside link; git add -A; git commit -qm more");
    for (directory, complaint) in [
        ("missing", "no such directory"),
        ("../outside", "no such directory"),
        ("/", "no such directory"),
        ("src", "has something in its place"),
        (".", "has something in its place"),
        ("link/a", "has something in its place"),
    ] {
        let ran = Ran::of(
            &mut user.tollrun(&["--json", "--at", "@", "--bring", directory, "--", "true"]),
        );
        user.done(&ran).is_denied(complaint);
    }
}
