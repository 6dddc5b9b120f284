//! git changes its harmless settings, and nothing that runs code.

use tollrun_tests::{eventually, host_has};

use super::tiers_with;
use crate::User;

const CONFIG_IS_DENIED: [&str; 1] = ["write workspace/.git/config unprotect"];

#[test]
fn tracking_remotes_branches_and_identity_work() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside("git init -q --bare ../up; git remote add up ../up; git branch config");
        user.policy("filesystem.allow_write = ['.', '../up']");
        let text = "set -e; git config user.name Me; git switch -qc one; git config branch.one.description x
            git push -qu up one 2>&1; git branch -m two; git remote add web https://example.invalid/a
            git remote rename web other; git branch -f config; git branch -qt three up/one; git branch -qD three";
        user.in_tier(tier, text).prints("").has_no_notes();
        let kept = "git config user.name; git status -sb; git remote; ls .git | grep lock; true";
        assert_eq!(user.outside(kept), "Me\n## two...up/one\nother\nup\n");
    }
}

#[test]
fn a_key_that_runs_code_is_refused_by_every_way() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        let before = user.file(".git/config");
        for (text, key) in [
            ("git config core.fsmonitor x", "core.fsmonitor"),
            ("git config alias.st '!x'", "alias.st"),
            ("git remote add a 'ext::sh -c x'", "remote.a.url"),
            (
                "cd .git; printf '[include]path=x' | cat config - >config.lock; mv config.lock config",
                "include.path",
            ),
        ] {
            user.in_tier(tier, text)
                .fails_with(&CONFIG_IS_DENIED)
                .notes(&format!("{key:?} was not"));
        }
        let text = "cd .git; rm config.lock; ln -s ~/.gitconfig config.lock; mv config.lock config";
        user.in_tier(tier, text).fails_with(&CONFIG_IS_DENIED).notes("was left as it was");
        assert_eq!(user.outside("rm .git/config.lock; cat .git/config"), before);

        // The file is as protected after a harmless change as before it.
        user.in_tier(tier, "git config user.name Me && echo >>.git/config")
            .fails_with(&CONFIG_IS_DENIED);
        user.policy("filesystem.unprotect = ['.git/config']");
        user.in_tier(tier, "git config core.pager x").prints("");
    }
}

#[test]
fn a_change_leaves_the_mount_of_every_other_run_in_place() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.0.write("unwatched.toml", "sandbox.report_denials = false");
        let text = ": >ready; until [ -e go ]; do sleep 0.01; done; git config user.name; echo >>.git/config";
        let other = user
            .confined(&["--policy", "../unwatched.toml", "--json", "-c", text])
            .spawn()
            .unwrap();
        eventually(|| user.0.path("workspace/ready").exists());
        user.sandboxed("git config user.name Me; : >go").prints("");
        let done = user.done(&other.wait_with_output().unwrap().into());
        assert!(done.fails_with(&[]).text("tail").starts_with("Me\n"), "{done:?}");
    }
}

#[test]
fn the_user_is_told_where_a_changed_remote_leads() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("git remote add origin https://example.invalid/a");
        user.sandboxed("git remote set-url origin https://me:pw@other.invalid/a")
            .notes("\"origin\" now leads to \"https://other.invalid/a\"");
        user.sandboxed("git remote add near ./near").notes("commands can write hooks");
    }
}

#[test]
fn submodules_worktrees_and_sparse_checkouts_work() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside("git clone -q . ../library; git config --global protocol.file.allow always");
        let add =
            "git submodule -q add $PWD/../library lib && git commit -qm lib && cat lib/tracked";
        user.in_tier(tier, add).prints("a\n").has_no_notes();

        user.outside("git clone -q . ../fresh");
        let in_fresh =
            |text| user.sandboxed_with(&["--sandbox", tier, "--workspace", "../fresh"], text);
        in_fresh("git submodule -q update --init && cat lib/tracked && git -C lib config core.fsmonitor x")
            .fails_with(&["write fresh/.git/modules/lib/config unprotect"]);
        in_fresh("git submodule -q sync && git -C lib config user.name Me && cat lib/tracked")
            .prints("a\n");
        in_fresh("git -C lib config core.worktree /")
            .fails_with(&["write fresh/.git/modules/lib/config unprotect"]);

        let text = "set -e; git worktree add -qb other inner
            git -C inner branch -q -u $(git branch --show-current); git sparse-checkout set part; git sparse-checkout list";
        user.in_tier(tier, text).prints("part\n");
        user.in_tier(tier, "git config --worktree core.fsmonitor x")
            .fails_with(&["write workspace/.git/config.worktree unprotect"]);
    }
}

#[test]
fn a_new_configuration_that_gains_a_dangerous_key_by_another_way_is_moved_out() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("git clone -q . ../library; git config --global protocol.file.allow always");
        let text = "git submodule -q add $PWD/../library lib; echo '[core]fsmonitor=x' >>.git/modules/lib/config";
        user.sandboxed(text)
            .notes(".git/modules/lib/config\" appeared during the run, and was moved");
        assert_eq!(user.file(".git/modules/lib/config"), "");
    }
}

#[test]
fn a_workspace_below_the_top_commits_and_writes_nothing_above() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside("mkdir part");
        let run = |text| user.sandboxed_with(&["--sandbox", tier, "--workspace", "part"], text);
        run("echo b >new && git add . && git commit -qm second && git config user.name Me")
            .prints("");
        assert_eq!(user.outside("git show --format=%s --name-only"), "second\n\npart/new\n");
        run("echo >../tracked; echo >../.git/hooks/pre-commit").fails_with(&[
            "write workspace/tracked allow_write",
            "write workspace/.git/hooks/pre-commit unprotect",
        ]);
    }
}

#[test]
fn a_repository_of_the_whole_home_stays_read_only() {
    if host_has(&["full"]) {
        let user = User::with_repository();
        user.outside("git init -q ~; mkdir ~/project");
        user.sandboxed_with(&["--workspace", "../home/project"], "touch a; git add a")
            .fails_with(&["write home/.git/index.lock allow_write"]);
    }
}

#[test]
fn a_file_that_git_left_is_named_and_the_remedy_finishes_the_job() {
    if !host_has(&["full"]) {
        return;
    }
    for (command, goes_on) in
        [("switch -q other", true), ("merge -q other", false), ("reset -q --hard other", false)]
    {
        let user = User::with_repository();
        user.outside(
            "mkdir .vscode; echo 1 >.vscode/settings.json; git add -A; git commit -qm one; git switch -qc other
             echo 2 | tee .vscode/settings.json tracked new; git add -A; git commit -qm two; git switch -q -",
        );
        let done = user.sandboxed(&format!("git {command}"));
        done.notes("git could not change \"workspace/.vscode/settings.json\"");
        let remedy = if goes_on { "git restore" } else { "git stash -u" };
        done.notes(remedy);
        let rest = if goes_on {
            ".vscode/settings.json".to_owned()
        } else {
            format!("-q && git {command}")
        };
        user.outside(&format!("{remedy} {rest}"));
        assert_eq!(
            user.outside("git status -s; git log -1 --format=%s; cat .vscode/*"),
            "two\n2\n"
        );
    }
}

#[test]
fn an_installer_of_hooks_is_told_that_none_was_installed() {
    for tier in tiers_with(&["git-lfs"]) {
        let user = User::with_repository();
        user.in_tier(tier, "git lfs install --local").notes("no hook was installed for Git LFS");
        // This is what husky does.
        user.in_tier(tier, "git config core.hooksPath .husky/_; true")
            .notes("no hook was installed, since core.hooksPath");
        user.in_tier(tier, "echo >.git/hooks/pre-commit").notes("run the installer outside");
    }
}

#[test]
fn the_remedy_for_git_lfs_sends_what_a_push_left_out() {
    if host_has(&["full", "git-lfs"]) {
        let user = User::with_repository();
        user.outside("git init -q --bare up.git; echo up.git >.gitignore; git remote add up file://$PWD/up.git");
        let text = "git lfs install --local; git lfs track '*.bin'; echo big >a.bin; git add -A; git commit -qm big; git push -q up HEAD";
        user.sandboxed(text).notes("`git lfs push --all REMOTE`");
        let objects = "find up.git -path '*/lfs/objects/*' -type f | wc -l";
        assert_eq!(user.outside(objects), "0\n");
        user.outside("git lfs install --local && git lfs push --all up");
        assert_eq!(user.outside(objects), "1\n");
    }
}

#[test]
fn a_push_is_never_sent_to_a_commands_hooks_without_a_word() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside("git remote add origin https://example.invalid/a; git config extensions.worktreeConfig true");
        for text in
            ["git remote set-url origin ./e", "git config --worktree remote.origin.pushurl ./e"]
        {
            user.in_tier(tier, text).notes("would lead to a path where commands can write");
        }
        let text = "for i in $(seq 20); do git config alias.a$i x; done; git remote add e https://example.invalid/e
            git config remote.pushDefault e; git config --remove-section remote.e";
        user.in_tier(tier, text).notes("\"remote.pushdefault\" now leads to \"e\", where commands");
    }
}

#[test]
fn a_submodule_and_another_worktree_stay_protected() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside(
            "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add $PWD/../library lib
             git commit -qm lib; git worktree add -q ../other",
        );
        user.in_tier(tier, "git -C lib config --unset core.worktree")
            .fails_with(&["write workspace/.git/modules/lib/config unprotect"]);
        user.in_tier(tier, "echo >.git/worktrees/other/config.worktree")
            .fails_with(&["write workspace/.git/worktrees/other/config.worktree unprotect"]);
        user.in_tier(tier, "git submodule deinit -f lib")
            .notes("\"workspace/lib\" is protected, so that submodule");
        user.in_tier(tier, "echo >lib/.git").fails_with(&["write workspace/lib/.git unprotect"]);
    }
}

#[test]
fn a_husky_that_is_installed_already_is_told_how_to_pass() {
    for tier in tiers_with(&[]) {
        let user = User::with_repository();
        user.outside("mkdir -p .husky/_; touch .husky/_/h; git config core.hooksPath .husky/_");
        user.in_tier(tier, "echo >.husky/_/h").notes("HUSKY=0 npm install");
    }
}
