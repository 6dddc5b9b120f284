//! What `tollrun run` prints, and the status that it exits with.

use serde_json::{Value, json};

use crate::User;

#[test]
fn live_output_keeps_its_streams_and_adds_nothing() {
    let ran = User::default().run(&["-c", "printf out; printf err >&2; exit 3"]);
    assert_eq!(ran.parts(), (3, "out", "err"));
}

#[test]
fn json_is_one_line_and_nothing_else() {
    let user = User::default();
    let ran =
        user.run(&["--json", "--id", "build 7", "--tail", "4", "-c", "echo out; echo err >&2"]);
    let record = ran.json();
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    let keys = ["id", "tail", "outputBytes", "outputLines", "sandbox", "unenforced", "cwd"];
    assert_eq!(
        json!(keys.map(|key| &record[key])),
        json!(["build 7", "err\n", 8, 2, "none", ["filesystem", "network", "processes"], ""])
    );
    assert_eq!(user.stored(&record), b"out\nerr\n");
}

#[test]
fn each_outcome_has_its_status_and_its_note() {
    let user = User::default();
    user.0.write("limit.toml", "[limits]\noutput = \"1MiB\"\n");
    let cases: [(&[&str], _, _, _); 8] = [
        (&["-c", "exit 139"], "exited", 139, ""),
        (&["--", "no-such-program"], "exited", 127, "command not found"),
        (&["-c", "sleep 30 &"], "exited", 0, "left running: sleep"),
        (&["-c", "ulimit -c 0; kill -SEGV $$"], "killed", 139, "killed by SIGSEGV"),
        (&["--policy", "../limit.toml", "--", "yes"], "killed", 143, "limits.output"),
        (&["--timeout", "50ms", "--", "sleep", "60"], "timeout", 124, "timed out"),
        (&["--cwd", "~", "--", "true"], "denied", 126, "not expanded"),
        (&["--shell", "no-such-shell", "-c", "true"], "error", 125, "choose another"),
    ];
    for (args, outcome, status, note) in cases {
        let json = user.run(&[&["--json"], args].concat());
        assert_eq!((json.status, &json.json()["outcome"]), (status, &json!(outcome)));

        let live = user.run(args);
        assert_eq!(live.status, status);
        assert_eq!(live.stderr.lines().count(), usize::from(!note.is_empty()), "{}", live.stderr);
        assert!(live.stderr.contains(note), "{}", live.stderr);
    }
}

#[test]
fn command_output_is_the_second_view() {
    let user = User::default();
    let ran = user.run(&["--format", "command-output", "-c", "echo hi; exit 2"]);
    assert_eq!(ran.parts(), (2, "{\"outcome\":\"exited\",\"code\":2,\"tail\":\"hi\\n\"}\n", ""));

    let refused = user.run(&["--format", "command-output", "--cwd", "..", "--", "true"]);
    assert_eq!((refused.status, refused.stdout.as_str()), (126, ""));
    assert!(refused.stderr.contains("climbs above"), "{refused:?}");
}

#[test]
fn a_json_file_goes_with_live_output_in_either_view() {
    let user = User::default();
    assert_eq!(user.run(&["--json-file", "../done", "--", "echo", "hi"]).parts(), (0, "hi\n", ""));
    assert_eq!(user.json_file("done")["tail"], "hi\n");

    let ran = user.script(
        "run --json-file /dev/fd/3 --format command-output -- echo hi 3>&1 >/dev/null | cat",
    );
    let view: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(view, json!({"outcome": "exited", "code": 0, "tail": "hi\n"}));
}

#[test]
fn the_command_cannot_spoil_the_json_file() {
    let user = User::default();
    user.0.write("other", "untouched");
    for text in ["rm done", "seq 9999 >done", "ln -sf ../other done"] {
        assert_eq!(user.run(&["--json-file", "done", "-c", text]).status, 0);
        assert_eq!(user.json_file("workspace/done")["command"]["shell"], text);
    }
    assert_eq!(std::fs::read(user.0.path("other")).unwrap(), b"untouched");
}

#[test]
fn a_json_files_directory_is_made_again_but_never_through_a_link() {
    let user = User::default();
    let ran = user.script("mkdir out; run --json-file out/done -- rm -r out");
    assert_eq!((ran.status, &user.json_file("workspace/out/done")["exitCode"]), (0, &json!(0)));

    user.0.write("elsewhere/done", "untouched");
    let ran = user.run(&["--json-file", "out/done", "-c", "rm -r out; ln -s ../elsewhere out"]);
    assert!(ran.status == 125 && ran.stderr.contains("with a link"), "{ran:?}");
    assert_eq!(std::fs::read(user.0.path("elsewhere/done")).unwrap(), b"untouched");
}

#[test]
fn a_json_file_that_is_the_callers_stream_is_added_to() {
    for path in ["/dev/stdout", "/dev/stderr", "/dev/fd/3"] {
        let text = format!("{{ echo before; run --json-file {path} -- echo live; }} &>log 3>&1");
        let log = User::default().script(&format!("{text}; cat log")).stdout;
        crate::completion(log.strip_prefix("before\nlive\n").expect(&log));
    }
}

#[test]
fn a_note_cannot_steer_the_terminal() {
    let user = User::default();
    user.0.write("policy.toml", r#""\u001b[2J" = 1"#);
    for args in [["--policy", "../policy.toml", "-c", ""], ["--cwd", "\x1b[2J", "-c", ""]] {
        let note = user.run(&args).stderr;
        assert!(note.contains("[2J") && !note.contains('\x1b'), "{note}");
    }
}
