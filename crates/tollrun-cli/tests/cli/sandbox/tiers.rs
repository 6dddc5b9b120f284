//! Hosts that lack a tier.

use serde_json::Value;
use tollrun_tests::host_has;

use super::Done;
use crate::{Ran, User};

/// Runs tollrun on a host that has no user namespaces to give.
fn without_namespaces(user: &User, args: &str) -> Ran {
    let limit = "echo 0 >/proc/sys/user/max_user_namespaces";
    user.script(&format!("unshare -Ur sh -c '{limit} && exec \"$@\"' - $TOLLRUN {args}"))
}

#[test]
fn auto_falls_back_and_says_what_it_does_not_enforce() {
    if !host_has(&["full", "landlock", "unshare"]) {
        return;
    }
    let user = User::with_repository();
    let text = "git commit -q --allow-empty -m second && echo >$(mktemp) && touch ../outside";
    let done = user.done(&without_namespaces(&user, &format!("run --json -c '{text}'")));
    assert_eq!(done.fails_with(&["write outside allow_write"]).text("sandbox"), "landlock");
    assert!(done.list("unenforced").contains(&"process-list"), "{done:?}");

    let full = without_namespaces(&user, "run --json --sandbox full -- true");
    user.done(&full).is_denied("--sandbox none");
}

#[test]
fn a_shortage_of_namespaces_never_weakens_a_run() {
    if host_has(&["full", "unshare"]) {
        // The inner `unshare` takes the only one.
        let limit = "echo 1 >/proc/sys/user/max_user_namespaces";
        let user = User::default();
        let text =
            format!("unshare -Ur sh -c '{limit} && unshare -Ur $TOLLRUN run --json -- true'");
        let done = user.done(&user.script(&text));
        assert!(
            done.text("outcome") == "error" && done.text("reason").contains("fewer"),
            "{done:?}"
        );
    }
}

#[test]
fn inside_another_sandbox_it_runs_without_reports_and_says_so() {
    if host_has(&["full", "landlock"]) {
        let user = User::default();
        user.outside("mkdir inner; cp $TOLLRUN .");
        let inner = "./tollrun run --state-dir /tmp/state --workspace inner -c 'touch a ../b 2>&-'";
        let done = user.sandboxed(inner);
        assert!(done.fails_with(&[]).text("tail").contains("denials are not reported"), "{done:?}");
        assert_eq!(user.outside("echo * */*"), "inner tollrun inner/a\n");
    }
}

/// There can be no broker inside another sandbox that watches calls.
#[test]
fn without_a_broker_the_landlock_tier_refuses_rules_that_it_cannot_hold_and_names_changes() {
    if !host_has(&["full", "landlock"]) {
        return;
    }
    let user = User::with_repository();
    user.outside("cp $TOLLRUN .");
    let run = |policy: &str, text: &str| {
        user.0.write("workspace/inner.toml", policy);
        let outer = user.sandboxed(&format!(
            "git clone -q . /tmp/inner; cp inner.toml tollrun /tmp; cd /tmp/inner
             ../tollrun run --state-dir ../state --policy ../inner.toml --json -c '{text}'"
        ));
        Done(serde_json::from_str(outer.text("tail")).unwrap())
    };
    for rule in ["deny_write", "deny_read"] {
        run(&format!("filesystem.{rule} = ['tracked']"), "true").is_denied(rule);
    }
    let done = run("", "echo >>.git/config");
    assert!(done.list("unenforced").contains(&"protected-paths"), "{done:?}");
    done.prints("").notes("config\" changed");
}

#[test]
fn doctor_finds_each_gap_by_trying() {
    if !host_has(&["full", "landlock", "unshare"]) {
        return;
    }
    let user = User::default();
    let well = user.outside("$TOLLRUN doctor");
    assert!(well.contains("ok  denials") && well.ends_with("in the full tier.\n"), "{well}");
    assert_eq!(user.outside("find ../state -mindepth 3"), "");

    let ran = without_namespaces(&user, "doctor --json");
    let found: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.status, &found["sandbox"]), (0, &"landlock".into()));
    assert!(
        found["checks"][0]["remedy"].as_str().unwrap().contains("max_user_namespaces"),
        "{found}"
    );
}

#[test]
fn doctor_names_a_state_directory_that_cannot_be_written() {
    if !host_has(&["full", "unshare"]) {
        return;
    }
    let user = User::default();
    for state in [".", "missing/too", "../dangling", "../file"] {
        let ran = user.script(&format!(
            "mkdir -p ../locked; touch ../file; ln -sfn nowhere ../dangling
             unshare -Urm sh -c 'mount -t tmpfs -o ro none ../locked; cd ../locked
             TOLLRUN_STATE_DIR={state} $TOLLRUN doctor'"
        ));
        assert!(
            ran.status == 126 && ran.stdout.contains("no  state     cannot be written"),
            "{ran:?}"
        );
        assert!(ran.stdout.ends_with("until the state directory can be written.\n"), "{ran:?}");
    }
}

#[test]
fn with_neither_tier_nothing_runs() {
    if !host_has(&["full", "unshare", "strace"]) {
        return;
    }
    let user = User::default();
    let limit = "echo 0 >/proc/sys/user/max_user_namespaces";
    let no_landlock = "strace -o /dev/null -e inject=landlock_create_ruleset:error=ENOSYS";
    let bare = |args| {
        user.script(&format!("unshare -Ur sh -c '{limit} && {no_landlock} $TOLLRUN {args}'"))
    };
    user.done(&bare("run --json -- touch ran")).is_denied("--sandbox none");
    assert!(!user.0.path("workspace/ran").exists());

    let doctor = bare("doctor");
    assert!(doctor.status == 126 && doctor.stdout.contains("has no Landlock"), "{doctor:?}");
}

#[test]
fn under_a_tracer_a_command_runs_and_the_gap_is_named() {
    if host_has(&["full", "strace"]) {
        let user = User::default();
        let has_the_gap = |tracer: &str| {
            let done = user.done(&user.script(&format!("{tracer} $TOLLRUN run --json -- echo hi")));
            done.prints("hi\n").list("unenforced").contains(&"own-program")
        };
        assert!(has_the_gap("strace -f -o /dev/null") && !has_the_gap(""));
    }
}

/// It runs a program under a filter that kills whoever calls `ptrace`.
const WITHOUT_PTRACE: &str = "import ctypes, os, platform, struct, sys
ptrace = {'x86_64': 101, 'aarch64': 117}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (6, 0, 0, 0x80000000), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *it) for it in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])";

#[test]
fn under_a_filter_that_kills_a_tracer_a_command_runs_and_the_gap_is_named() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        user.0.write("filter.py", WITHOUT_PTRACE);
        let done = user.done(&user.script("python3 ../filter.py $TOLLRUN run --json -- echo hi"));
        assert!(done.prints("hi\n").list("unenforced").contains(&"own-program"), "{done:?}");
    }
}

#[test]
fn an_interpreter_is_blamed_only_for_a_program_that_the_command_can_see() {
    if !host_has(&["full", "landlock"]) {
        return;
    }
    let user = User::default();
    user.outside("printf '#!/no/such/shell\\n' >script; chmod +x script");
    for tier in ["full", "landlock", "none"] {
        let ran = user.script(&format!("$TOLLRUN run --sandbox {tier} -- ./script 2>&1"));
        assert_eq!(ran.status, 127, "{ran:?}");
        assert!(ran.stdout.contains("its interpreter was not found"), "{ran:?}");
    }
    // The command has a private `/tmp`. A link leads there, since a path that is named would be shown to it.
    let hosts = tempfile::tempdir_in("/tmp").unwrap();
    user.outside(&format!("cp script {0:?}; ln -s {0:?} link", hosts.path()));
    user.outside("mkdir bin; ln -s ../link/script bin/tool");
    let ran = user.script("$TOLLRUN run --sandbox full --env PATH=bin -- tool 2>&1");
    assert!(ran.status == 127 && ran.stdout.contains("tool: command not found"), "{ran:?}");
}

#[test]
fn doctor_names_a_credential_that_cannot_be_used_and_prints_no_value() {
    let user = User::default();
    let doctor = |variables| user.script(&format!("{variables} $TOLLRUN doctor")).stdout;
    assert!(!doctor("").contains("tokens"));
    user.policy("[credentials.API_TOKEN]\nhosts = ['a.test']");
    let said = doctor("");
    assert!(said.contains("no  tokens    the credential API_TOKEN is not set"), "{said}");
    let said = doctor("API_TOKEN=tiny");
    assert!(said.contains("no  tokens") && !said.contains("tiny"), "{said}");
    let said = doctor("API_TOKEN=the-value-of-it");
    assert!(said.contains("ok  tokens") && !said.contains("the-value"), "{said}");
}

#[test]
fn a_key_with_no_effect_is_named_by_doctor_and_not_by_a_run() {
    if host_has(&["full"]) {
        let user = User::default();
        user.0.write("policy.json", r#"{"allowPty": true}"#);
        let done = user.sandboxed_with(&["--policy", "../policy.json"], "true");
        assert_eq!(done.prints("").list("diagnostics"), [""; 0]);
        let said = user.outside("$TOLLRUN doctor --policy ../policy.json");
        assert_eq!(said.matches("allowPty").count(), 1, "{said}");
    }
}
