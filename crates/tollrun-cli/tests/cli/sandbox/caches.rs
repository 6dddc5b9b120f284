//! Package caches.

use std::process::Stdio;

use tollrun_tests::{eventually, host_has};

use crate::{TOLLRUN, User};

const HOST_FILES: &str = "cd ~; find . -printf '%p %s %T@\\n' | sort";

#[test]
fn writes_last_for_the_workspace_and_never_reach_the_host() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    for file in
        [".cache/old", ".cache/gone", ".cargo/credentials.toml", ".m2/old", "go/pkg/mod/old"]
    {
        user.0.write(&format!("home/{file}"), "host\n");
    }
    let before = user.outside(HOST_FILES);
    let write = "set -e; cd; echo more >>.cache/old; rm .cache/gone
        for cache in .npm .cargo .m2 go/pkg/mod; do echo $cache >$cache/new; done";
    user.sandboxed(write).prints("");
    user.sandboxed("cd; cat .cache/* {.npm,.cargo,.m2,go/pkg/mod}/new")
        .prints("host\nmore\n.npm\n.cargo\n.m2\ngo/pkg/mod\n");
    user.sandboxed("cat ~/.cargo/credentials.toml")
        .fails_with(&["read home/.cargo/credentials.toml deny_read"]);
    user.sandboxed("echo >~/file").fails_with(&["write home/file allow_write"]);
    assert_eq!(user.outside(HOST_FILES), before);

    user.outside("mkdir ../other");
    user.sandboxed_with(&["--workspace", "../other"], "cat ~/.cache/*").prints("host\nhost\n");
}

#[test]
fn what_a_run_wrote_beside_another_is_kept() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.0.write("home/.cache/hosts/a", "");
    user.sandboxed("cd ~/.cache; mkdir kept redone; touch kept/a redone/a gone; rm -r hosts")
        .prints("");
    let text = ": >ready; until [ -e go ]; do sleep 0.01; done; mkdir -p ~/.cache/both/first";
    let first = user.confined(&["--json", "-c", text]).spawn().unwrap();
    eventually(|| user.0.path("workspace/ready").exists());
    let text =
        "cd ~/.cache; rm -r gone redone; mkdir -p hosts redone both/second; touch kept/b redone/b
        chmod 555 both both/second kept";
    user.sandboxed(text).prints("");
    user.outside(": >go");
    user.done(&first.wait_with_output().unwrap().into()).prints("");
    user.sandboxed("cd ~/.cache; echo * */*")
        .prints("both hosts kept redone both/first both/second kept/a kept/b redone/b\n");
}

/// A session's runs take each other's overlays over, unless another process has come between them.
#[test]
fn the_runs_of_a_session_see_the_writes_of_the_host_and_of_other_runs() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    user.0.write("home/.cache/first", "");
    let in_the_session =
        |text: &str| user.sandboxed_with(&["--session", "dev"], &format!("(cd ~/.cache; {text})"));
    let before = in_the_session("touch own; cat hosts 2>/dev/null; echo *");
    user.0.write("home/.cache/hosts", "host\n");
    let after_the_host = in_the_session("cat hosts; echo own >>hosts");
    let other = user.sandboxed("cd ~/.cache; rm own; echo other >>hosts");
    let after_the_other = in_the_session("echo own >>first; echo *; cat hosts");
    assert_eq!(user.script("$TOLLRUN session end dev").parts().0, 0);
    before.prints("first own\n");
    after_the_host.prints("host\n");
    other.prints("");
    after_the_other.prints("first hosts\nhost\nown\nother\n");
}

#[test]
fn many_runs_at_once_each_have_the_hosts_files_and_a_cache() {
    for cache in ["home/.cache/hosts", "home/hosts"].into_iter().filter(|_| host_has(&["full"])) {
        for state in ["state", "home/.local/state"] {
            let user = User::default();
            user.0.write(cache, "");
            let start = |number: u32| {
                let write =
                    "mkdir -p ${XDG_CACHE_HOME:-~/.cache} && : >${XDG_CACHE_HOME:-~/.cache}/$0";
                let text =
                    format!("ls ../{cache} && {write}; echo $? >$0.new; mv $0.new $0; read -r _");
                let mut run = user.command(&TOLLRUN);
                run.env("TOLLRUN_STATE_DIR", user.0.path(state)).stdin(Stdio::piped());
                let run =
                    run.args(["run", "--stdin", "--", "sh", "-c", &text, &number.to_string()]);
                let mut run = run.spawn().unwrap();
                let status = user.0.path(&format!("workspace/{number}"));
                eventually(|| status.exists() || run.try_wait().unwrap().is_some());
                assert_eq!(user.file(&number.to_string()), "0\n", "{cache} {state} {number}");
                run
            };
            for run in (0..5).map(start).collect::<Vec<_>>() {
                run.wait_with_output().unwrap();
            }
        }
    }
}

#[test]
fn a_home_with_odd_characters_or_a_mount_in_it_still_has_caches() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    let user = User::default();
    let run = "$TOLLRUN run -c 'cat ~/.cache/old && echo >$HOME/.cache/new && mkdir -p ${npm_config_cache:-~/.npm}/x'";
    let text = format!(
        "export HOME=\"$HOME/a,b:c\\\\\"; mkdir -p ~/.cache ~/disk; echo host >~/.cache/old; {run} &&
         unshare -Urm sh -c 'mount -t tmpfs none ~/disk && \"$@\"' - {run} && ls ~/.cache"
    );
    assert_eq!(user.script(&text).parts(), (0, "host\nhost\nold\n", ""));
}

#[test]
fn without_overlays_tools_are_sent_to_a_directory_of_their_own() {
    if host_has(&["landlock"]) {
        let user = User::default();
        let run = |text| user.sandboxed_with(&["--sandbox", "landlock"], text);
        run("mkdir -p $XDG_CACHE_HOME $npm_config_cache; echo kept >$XDG_CACHE_HOME/a").prints("");
        run("cat $XDG_CACHE_HOME/a").prints("kept\n");
        assert_eq!(user.outside("ls -A ~"), "");
    }
}

#[test]
fn each_known_cache_can_be_written() {
    if !host_has(&["full"]) {
        return;
    }
    let caches = ".cache .npm .cargo .gradle go/pkg .m2 .bun/install/cache .local/share/pnpm/store \
                  .yarn/berry .nuget/packages";
    let user = User::default();
    user.outside(&format!("cd; mkdir -p {caches}"));
    user.sandboxed(&format!("cd; for cache in {caches}; do touch $cache/new; done")).prints("");
    assert_eq!(user.outside("find ~ -name new"), "");
}
