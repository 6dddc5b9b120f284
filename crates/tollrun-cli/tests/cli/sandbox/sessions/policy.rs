//! A session gets no command past the policy.

use tollrun_tests::host_has;

use super::Dev;
use crate::sandbox::TIERS;
use crate::{Ran, TOLLRUN};

fn in_each_sandbox() -> impl Iterator<Item = Dev> {
    TIERS.into_iter().filter_map(Dev::if_the_host_has)
}

#[test]
fn a_tightened_policy_holds_from_the_next_run() {
    for dev in in_each_sandbox() {
        dev.sh("mkdir data; echo 1 >data/file").prints("");
        dev.policy("commands.deny = ['touch']");
        dev.sh("touch other").is_denied("touch");
        dev.policy("filesystem.deny_read = ['data']");
        assert_eq!(dev.sh("cat data/file").0["failed"], true);
        dev.policy("");
        dev.sh("cat data/file").prints("1\n");
    }
}

#[test]
fn the_gate_judges_kept_functions_and_variables_with_the_command() {
    let dev = Dev::new("none");
    for (kept, innocent) in [
        ("ls() { touch made; }", "ls"),
        ("inner() { touch made; }; ls() { inner; }", "ls"),
        ("mkdir bin; export PATH=$PWD/bin:$PATH", "ls"),
        ("export LD_PRELOAD=", "ls"),
        ("echo 'touch made' >rc; export BASH_ENV=rc", "ls"),
    ] {
        dev.policy("");
        dev.sh(kept).prints("");
        dev.policy("[commands]\ndefault = 'deny'\nallow = ['ls']");
        let denied = dev.sh(innocent);
        assert_eq!(denied.notes("count as a part").text("outcome"), "denied", "{kept}");
        dev.verb(&["session", "end", "dev"]);
        assert_eq!(dev.sh("ls made").0["exitCode"], 2, "{kept}");
    }
}

#[test]
fn an_allowed_loop_does_not_make_later_commands_ask() {
    let dev = Dev::new("none");
    dev.policy("[commands]\ndefault = 'deny'\nallow = ['echo']");
    dev.sh("for _i in 1; do echo $_i; done").prints("1\n");
    dev.sh("echo 2").prints("2\n");
}

#[test]
fn a_question_goes_to_the_caller() {
    let dev = Dev::new("none");
    dev.policy("commands.ask = ['touch']");
    assert_eq!(dev.sh("touch file").text("outcome"), "denied");
    dev.sh_with(&["--approve"], "touch file").prints("");
    assert_eq!(dev.sh("touch file").text("outcome"), "denied");
}

#[test]
fn what_a_sandboxed_run_kept_reaches_no_run_outside_a_sandbox() {
    for dev in in_each_sandbox() {
        dev.sh("mkdir sub; cd sub; export A=1; true() { echo taken; }").prints("");
        let unconfined = ["--session", "dev", "--sandbox", "none"];
        let plain = dev.sandboxed_with(&unconfined, "true; echo ${PWD##*/} [$A]");
        plain.prints("sub []\n").notes("without a sandbox");
    }
}

#[test]
fn a_repository_that_one_run_makes_is_protected_from_the_next() {
    if !host_has(&["git"]) {
        return;
    }
    for dev in in_each_sandbox() {
        dev.sh("git init -q");
        assert_eq!(dev.sh("echo x >.git/hooks/pre-commit").0["failed"], true, "{}", dev.tier);
        assert!(dev.0.path("workspace/.git/HEAD").exists());
        assert!(!dev.0.path("workspace/.git/hooks/pre-commit").exists());
    }
}

#[test]
fn a_run_with_secrets_takes_the_directory_and_leaves_nothing() {
    for dev in Dev::in_each_tier() {
        dev.sh("mkdir sub; cd sub; export A=1; f() { :; }").prints("");
        let mark = dev.mark();
        let text = format!(
            "echo ${{PWD##*/}} [$A] $TOKEN; type -t f; export B=$TOKEN; cd ..; sleep {mark} &"
        );
        let mut call = dev.call(&["--json", "--secret", "TOKEN", "-c", &text]);
        let secret = dev.done(&Ran::of(call.env("TOKEN", "open-sesame")));
        secret.prints("sub [] [secret:TOKEN]\n").notes("with secrets");
        assert!(secret.0["background"].is_null() && !tollrun_tests::is_running(&mark));
        dev.sh("echo ${PWD##*/} $A [$B$TOKEN]").prints("sub 1 []\n");
    }
}

#[test]
fn no_sandboxed_command_can_call_the_holder() {
    for dev in in_each_sandbox() {
        dev.sh("true").prints("");
        std::fs::copy(&*TOLLRUN, dev.0.path("workspace/tollrun")).unwrap();
        let state = dev.0.path("state");
        let call = format!("./tollrun run --state-dir {state:?} --session dev --sandbox none");
        assert_eq!(dev.sh(&format!("{call} -c 'touch ../escaped'")).0["exitCode"], 125);
        assert!(!dev.0.path("escaped").exists());
    }
}
