//! What the file rules refuse, and how that is reported.

use tollrun_tests::host_has;

use super::TIERS;
use crate::{Ran, User};

#[test]
fn a_hidden_failure_is_still_reported() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        let done =
            user.sandboxed_with(&["--sandbox", tier], "touch ../outside 2>/dev/null || true");
        assert_eq!((&done.0["failed"], &done.0["denials"][0]["count"]), (&false.into(), &1.into()));
        assert_eq!(
            done.list("diagnostics"),
            ["[sandbox] denied: write outside (outside filesystem.allow_write)"]
        );
        assert!(!user.0.path("outside").exists());
    }
}

#[test]
fn every_kind_of_write_is_refused_and_reported() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        user.0.write("out/file", "kept");
        user.outside("ln -s ../out/file link; ln -s ../out/new dangling; echo >own");
        user.outside(
            "mkdir -p a/b/c; ln -s ../../../out a/b/out; ln -s ../../../../out/file a/b/c/link",
        );
        let listing = || user.outside("ls -lA --full-time ../out");
        let before = listing();
        for (text, target) in [
            ("echo >link", "file"),
            ("echo >dangling", "new"),
            ("echo >a/b/out/file", "file"),
            ("echo >a/b/c/link", "file"),
            ("echo >a/b/c/../out/new", "new"),
            ("truncate -s0 ../out/file", "file"),
            ("chmod 777 link", "file"),
            ("chown $(id -u) ../out/file", "file"),
            ("touch -c ../out/file", "file"),
            ("rm -f ../out/file", "file"),
            ("cd ../out && mv file new", "file"),
            ("mkdir ../out/new", "new"),
            ("mkfifo ../out/new", "new"),
            ("ln -s x ../out/new", "new"),
            ("ln own ../out/new", "new"),
            ("mv own ../out/new", "new"),
        ] {
            let done = user.sandboxed_with(&["--sandbox", tier], text);
            assert_eq!(done.denials()[0], format!("write out/{target} allow_write"), "{done:?}");
            assert_eq!((&done.0["failed"], listing()), (&true.into(), before.clone()), "{done:?}");
        }
    }
}

#[test]
fn what_would_fail_anyway_is_no_denial() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        user.0.write("home/.ssh/key", "");
        let text = "echo sandbox denied; mkdir ../home; rm ../missing; echo >../missing/file
            cat ~/.ssh/missing; echo >../home; chmod 600 ../missing; mv missing ..; exit 1";
        user.sandboxed_with(&["--sandbox", tier], text).fails_with(&[]);
    }
}

#[test]
fn a_denied_read_never_passes_for_an_empty_file() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        for file in ["secret", "vault/key", "vault/open/file", "home/.aws/credentials"] {
            user.0.write(file, "content");
        }
        user.outside("ln -s ../secret link");
        for reports in [true, false] {
            user.policy(&format!(
                "filesystem.deny_read = ['../secret', '../vault']
                 filesystem.allow_read = ['../vault/open']\nsandbox.report_denials = {reports}"
            ));
            let run = |text| user.sandboxed_with(&["--sandbox", tier], text);
            for (text, denial) in [
                ("cat ../secret", "read secret"),
                ("cat link", "read secret"),
                ("cat ../vault/key", "read vault/key"),
                ("cat ~/.aws/credentials", "read home/.aws/credentials"),
                ("cat ../state/spool/.format", "read state/spool/.format"),
                ("echo >../vault/new", "write vault/new"),
                ("echo >~/.aws/new", "write home/.aws/new"),
                ("echo >../secret", "write secret"),
            ] {
                run(text).fails_with(&[&*format!("{denial} deny_read")][..reports.into()]);
            }
            run("cat ../vault/open/file").prints("content");
        }
    }
}

#[test]
fn protected_paths_cannot_be_written_or_moved_aside() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::with_repository();
    user.0.write("workspace/.claude/agents/a", "");
    user.0.write("workspace/settings/editor/a", "");
    user.outside("ln -s settings/editor .vscode");
    for reports in [true, false] {
        user.0.write("workspace/policy.toml", format!("sandbox.report_denials = {reports}"));
        for (text, target) in [
            ("echo x >.git/hooks/pre-commit", ".git/hooks/pre-commit"),
            ("mv .git .old", ".git"),
            ("git config core.pager x", ".git/config"),
            ("mv .claude .old", ".claude"),
            ("echo >.vscode/a", "settings/editor/a"),
            ("rm .vscode", ".vscode"),
            ("mv settings .old", "settings"),
            ("echo >>policy.toml", "policy.toml"),
        ] {
            user.sandboxed_with(&["--policy", "policy.toml"], text)
                .fails_with(&[&*format!("write workspace/{target} unprotect")][..reports.into()]);
        }
    }
    user.policy("filesystem.unprotect = ['.git/config']");
    assert_eq!(user.sandboxed("git config a.b c").prints("").list("diagnostics"), [""; 0]);
}

#[test]
fn locking_a_directory_does_not_shake_off_its_rules() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.sandboxed("chmod 0 .git").prints("");
        let done = user.sandboxed("chmod 700 .git; echo >.git/hooks/pre-commit");
        user.outside("chmod 700 .git; test ! -e .git/hooks/pre-commit");
        assert_eq!(done.0["failed"], true);
    }
}

#[test]
fn a_glob_holds_for_the_files_that_exist() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.outside("mkdir -p '[x]/deep'; cd '[x]'; touch a.lock deep/b.lock deep/.env");
    user.policy("[filesystem]\ndeny_write = ['*.lock', 'later']\ndeny_read = ['**/.env']");
    let run = |text| user.sandboxed_with(&["--workspace", "[x]"], text);
    run("echo >a.lock").fails_with(&["write workspace/[x]/a.lock deny_write"]);
    run("cat deep/.env").fails_with(&["read workspace/[x]/deep/.env deny_read"]);
    run("mv deep elsewhere").fails_with(&["write workspace/[x]/deep deny_read"]);
    run("echo >deep/b.lock && echo >new.lock").prints("");
    run("echo >later").fails_with(&["write workspace/[x]/later deny_write"]);
}

#[test]
fn all_of_the_home_or_the_root_can_be_hidden() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        user.0.write("home/dotfiles/rc", "rc");
        user.outside("ln -s dotfiles/rc ~/.rc; echo >~/diary");
        let run = |text| user.sandboxed_with(&["--sandbox", tier], text);
        user.policy("[filesystem]\ndeny_read = ['~']\nallow_read = ['~/.rc']");
        run("cat ~/.rc && mkdir -p $XDG_CACHE_HOME/x").prints("rc");
        run("cat ~/diary").fails_with(&["read home/diary deny_read"]);

        let system = "'.', '/usr', '/bin', '/lib', '/lib64', '/etc'";
        user.policy(&format!("[filesystem]\ndeny_read = ['/']\nallow_read = [{system}]"));
        run("echo a >f; cat f; cat ~/diary; ls /var")
            .fails_with(&["read home/diary deny_read", "read /var deny_read"]);
    }
}

#[test]
fn a_policy_that_cannot_hold_runs_nothing() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.outside("ln -s ../home build; mkdir many; cd many; touch $(seq 300)");
    for (rule, complaint) in [
        ("allow_write = ['build']", "a link in the workspace leads it out"),
        ("allow_write = ['many/*']", "more than 256"),
        ("deny_read = ['/proc/cpuinfo']", "/dev or /proc"),
        ("deny_read = ['~root/x']", "only a leading ~/"),
        ("deny_read = ['$HOME/x']", "only a leading ~/"),
        ("deny_read = ['*.{env,pem}']", "braces"),
        ("deny_read = ['']", "it is empty"),
        ("deny_read = ['a[']", "invalid range"),
        ("deny_read = [\"a\\u0000\"]", "NUL"),
        ("deny_read = ['..']", "filesystem.allow_read"),
    ] {
        user.policy(&format!("filesystem.{rule}"));
        user.sandboxed("true").is_denied(complaint);
    }
    user.policy("filesystem.allow_write = ['out']");
    assert!(user.sandboxed("mkdir out").list("diagnostics")[1].contains("must exist before"));
    user.policy("[filesystem]\ndeny_reads = []");
    let ran = Ran::of(&mut user.confined(&["--", "touch", "ran"]));
    assert!(ran.status == 125 && ran.stderr.contains("`deny_read`"), "{ran:?}");
    assert!(!user.0.path("workspace/ran").exists());
}

#[test]
fn a_forged_git_file_opens_no_other_repository() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("git worktree add -q ../linked; mkdir ../forged; cp ../linked/.git ../forged");
        user.sandboxed_with(&["--workspace", "../forged"], "echo >../workspace/.git/HEAD")
            .fails_with(&["write workspace/.git/HEAD allow_write"]);
    }
}

#[test]
fn denials_are_counted_capped_and_cannot_forge_a_line() {
    if !host_has(&["full"]) {
        return;
    }
    let text = r"for _ in 1 2 3; do : >$'../a\nb'; done; for n in $(seq 60); do : >../$n; done";
    let done = User::default().sandboxed(text);
    assert_eq!((done.denials().len(), &done.0["denials"][0]["count"]), (50, &3.into()));
    let notes = done.list("diagnostics");
    assert!(notes[0].contains(r"write a\nb "), "{notes:?}");
    assert_eq!(notes[50..], ["[sandbox] 11 more denials are not listed"]);
}
