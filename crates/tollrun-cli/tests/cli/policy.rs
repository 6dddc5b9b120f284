//! Command rules, approval, and the verbs that explain a policy.

use serde_json::{Value, json};
use tollrun_tests::host_has;

use crate::{User, pick};

fn user() -> User {
    let user = User::default();
    user.0.write("home/.config/tollrun/policy.toml", "[commands]\nask = ['touch']\ndeny = ['rm']");
    user
}

#[test]
fn check_explains_and_runs_nothing() {
    let user = user();
    for (text, status, expected) in [
        ("mkdir x", 0, json!(["allow", "mkdir x", null])),
        ("mkdir x; touch y", 2, json!(["ask", "touch y", "touch"])),
        ("touch y | rm z", 3, json!(["deny", "rm z", "rm"])),
    ] {
        let ran = user.verb(&["check", "--json", "-c", text]);
        let record: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!((ran.status, pick(&record, ["decision", "part", "rule"])), (status, expected));
    }
    let shown = "deny\n  deny   `rm \\u{1b}` matches `rm` in commands.deny\n";
    assert_eq!(user.verb(&["check", "--", "env", "rm", "\x1b"]).parts(), (3, shown, ""));
    assert_eq!(user.script("ls; ls ../state").stdout, "");
}

#[test]
fn approve_answers_an_ask_and_never_a_deny() {
    let user = user();
    let unasked = user.run(&["--", "touch", "x"]);
    assert!(unasked.status == 126 && unasked.stderr.contains("--approve"), "{unasked:?}");
    assert_eq!(user.run(&["--approve", "-c", "touch y; rm y"]).status, 126);
    assert_eq!(user.run(&["--approve", "--", "touch", "z"]).status, 0);
    assert_eq!(user.script("ls").stdout, "z\n");
}

#[test]
fn it_asks_on_a_real_terminal_and_shows_what_is_hidden() {
    if !host_has(&["python3"]) {
        return;
    }
    let user = user();
    let typist = r"import os, pty, select, sys
pid, terminal = pty.fork()
if pid == 0:
    select.select([0], [], [])
    os.execv(sys.argv[2], sys.argv[2:])
os.write(terminal, b'y\n') # Typed ahead, so it must not count.
shown = b''
while b'[y/N]' not in shown: shown += os.read(terminal, 999)
os.write(terminal, sys.argv[1].encode())
print(shown.decode(), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    user.0.write("typist.py", typist);
    for (typed, status, made) in [
        (r"\n", 126, ""),
        (r"no\n", 126, ""),
        (r"\4", 126, ""),
        (r"\3", 130, ""),
        (r"Y\n", 0, "x\n"),
    ] {
        let run = r"$TOLLRUN run --sandbox none -c $'touch x # \e[2K\r\xe2\x80\xae'";
        let shown = user.script(&format!("python3 ../typist.py $'{typed}' {run}")).stdout;
        assert!(
            shown.contains(r"touch x # \u{1b}[2K\r\u{202e}")
                && shown.ends_with(&format!(" {status}\n")),
            "{shown}"
        );
        assert_eq!(user.script("ls").stdout, made);
    }
}

#[test]
fn init_writes_a_starter_once_and_show_prints_what_is_in_force() {
    let user = User::default();
    assert_eq!(user.verb(&["policy", "init"]).status, 0);
    for (file, cause) in [(&[][..], "exists already; edit it"), (&["new.json"], "read as JSON")] {
        let refused = user.verb(&[&["policy", "init"], file].concat());
        assert!(refused.status == 125 && refused.stderr.contains(cause), "{refused:?}");
    }
    assert_eq!(user.run(&["--", "true"]).parts(), (0, "", ""));

    user.0.write("workspace/srt.json", r#"{"filesystem": {"denyRead": ["x"]}, "allowPty": true}"#);
    let shown = user.verb(&["policy", "show", "--policy", "srt.json"]);
    for expected in ["\ndeny_read = [\"x\"]\n", "~/.ssh", ".git/hooks", "CARGO_HOME"] {
        assert!(shown.stdout.contains(expected), "{shown:?}");
    }
    assert_eq!(shown.stderr, "tollrun: the policy key allowPty has no effect here\n");
    tollrun::Policy::from_toml(&shown.stdout).map(drop).unwrap();
}

#[test]
fn check_does_not_repeat_the_keys_that_have_no_effect() {
    let user = User::default();
    user.0.write("srt.json", r#"{"allowPty": true}"#);
    let checked = user.verb(&["check", "--policy", "../srt.json", "--", "true"]);
    assert_eq!((checked.status, &*checked.stderr), (0, ""));
}

#[test]
fn other_sandboxes_settings_hide_the_home_around_a_writable_workspace() {
    let runtime = json!({"filesystem": {"denyRead": ["~", ".env"], "allowWrite": ["."]}});
    let claude_code = json!({
        "sandbox": {"enabled": true, "filesystem": {"denyRead": ["~/"]}},
        "permissions": {"deny": ["Read(./.env)"]},
    });
    for settings in [runtime, claude_code] {
        let user = User::default();
        user.0.write("home/diary", "private");
        user.0.write("home/project/.env", "private");
        user.0.write("home/project/.claude/settings.json", settings.to_string());
        let run = "$TOLLRUN run --policy .claude/settings.json";
        let text = "echo made >new; cat new .env ../diary 2>/dev/null";
        let ran = user.script(&format!("cd ~/project; {run} -c '{text}'"));
        assert_eq!(ran.stdout, "made\n", "{ran:?}");
    }
}

#[test]
fn a_relative_grant_in_the_users_claude_code_settings_starts_beside_them() {
    let user = User::default();
    let settings = json!({"sandbox": {"filesystem": {"allowWrite": ["out"]}}});
    user.0.write("home/.claude/settings.json", settings.to_string());
    let shown = user.verb(&["policy", "show", "--policy", "../home/.claude/settings.json"]);
    assert!(shown.stdout.contains("/home/.claude/out\"]"), "{shown:?}");
}
