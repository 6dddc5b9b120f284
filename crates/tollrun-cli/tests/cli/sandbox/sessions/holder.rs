//! The process that has a session: how it starts, how it ends, and what goes through it.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use serde_json::json;
use tollrun_tests::{eventually, is_alive, is_running};

use super::Dev;
use crate::{Ran, next_line};

#[test]
fn ten_first_calls_at_once_make_one_session() {
    for dev in Dev::in_each_tier() {
        let start = |_| dev.call(&["--json", "-c", "sleep 600 &"]).spawn().unwrap();
        for call in (0..10).map(start).collect::<Vec<_>>() {
            dev.done(&call.wait_with_output().unwrap().into()).prints("");
        }
        assert_eq!(dev.listed()["running"].as_array().unwrap().len(), 10);
    }
}

#[test]
fn ending_a_session_cancels_its_runs_and_leaves_nothing() {
    for dev in Dev::in_each_tier() {
        let mark = dev.mark();
        let job = dev.job(&format!("export A=1; setsid sleep {mark} &"));
        let mut caller = dev.call(&["--id", "slow", "-c", "echo up; sleep 600"]).spawn().unwrap();
        assert_eq!(next_line(&mut caller), "up\n");
        let holder = dev.listed()["pid"].to_string();

        assert_eq!(dev.verb(&["session", "end", "dev"]).parts(), (0, "", ""));
        assert!(!is_running(&mark) && !is_alive(&holder) && dev.sessions().is_empty());
        assert_eq!(caller.wait().unwrap().code(), Some(130));
        for id in [&job, "slow"] {
            assert_eq!(dev.wait(id).notes("it ended").text("outcome"), "cancelled");
        }
        dev.sh("echo [$A]").prints("[]\n").notes_nothing();
    }
}

#[test]
fn the_runs_of_a_killed_holder_die_and_the_next_starts_afresh() {
    for dev in Dev::in_each_tier() {
        let mark = dev.mark();
        let job = dev.job(&format!("export A=1; setsid sleep {mark} &"));
        let text = format!("touch began; sleep {mark}");
        let caller = dev.call(&["--json", "-c", &text]).spawn().unwrap();
        eventually(|| dev.0.path("workspace/began").exists());

        dev.outside(&format!("kill -KILL {}", dev.listed()["pid"]));
        assert_eq!(dev.done(&caller.wait_with_output().unwrap().into()).text("outcome"), "unknown");
        eventually(|| !is_running(&mark));
        assert_eq!(dev.wait(&job).text("outcome"), "unknown");
        dev.sh("echo [$A]").prints("[]\n").notes("its holder was killed");
    }
}

#[test]
fn a_killed_caller_takes_its_run_with_it_and_leaves_the_session() {
    for dev in Dev::in_each_tier() {
        dev.sh("export A=1").prints("");
        let text = "export A=2; echo up; sleep 600";
        let mut caller = dev.call(&["--id", "left", "-c", text]).spawn().unwrap();
        assert_eq!(next_line(&mut caller), "up\n");
        caller.kill().and_then(|()| caller.wait()).unwrap();
        assert_eq!(dev.wait("left").text("outcome"), "cancelled");
        dev.sh("echo $A").prints("1\n");
    }
}

#[test]
fn a_session_without_calls_ends_with_its_jobs() {
    let dev = Dev::new("none");
    dev.policy("limits.session_idle = '500ms'");
    // A call that lasts longer than the limit does not count as idleness.
    let job = dev.job("sleep 0.8; sleep 600 &");
    assert_eq!(dev.wait(&job).notes("limits.session_idle").text("outcome"), "cancelled");
    assert!(dev.sessions().is_empty());
    dev.sh("true").notes("starts afresh");
}

#[test]
fn input_output_and_detaching_work_as_without_a_session() {
    for dev in Dev::in_each_tier() {
        let text = "seq 300000 | \"$TOLLRUN\" run --session dev --sandbox TIER --stdin \
            -c 'cat; echo bye >&2; exit 7' | cmp - <(seq 300000); echo ${PIPESTATUS[@]}";
        assert_eq!(dev.script(&text.replace("TIER", dev.tier)).parts(), (0, "0 7 0\n", "bye\n"));

        let text = "until [ -e go ]; do sleep 0.01; done; export A=1; echo done";
        let id = Ran::of(&mut dev.call(&["--detach", "-c", text])).stdout;
        dev.0.write("workspace/go", "");
        dev.wait(id.trim()).prints("done\n");
        dev.sh("echo $A").prints("1\n");
    }
}

#[test]
fn a_bad_name_a_deleted_workspace_and_a_missing_session_are_named() {
    let dev = Dev::new("none");
    for name in ["../up", "a b", &"x".repeat(65)] {
        let refused = dev.run(&["--session", name, "-c", "true"]);
        assert!(refused.status == 125 && refused.stderr.contains("session"), "{refused:?}");
    }
    let missing = dev.verb(&["session", "end", "dev"]);
    assert!(missing.status == 125 && missing.stderr.contains("no session `dev`"), "{missing:?}");

    dev.0.write("gone/file", "");
    dev.sh_with(&["--workspace", "../gone"], "true").prints("");
    fs::remove_dir_all(dev.0.path("gone")).unwrap();
    dev.sh_with(&["--workspace", "../gone"], "true").is_denied("gone");
    let workspace = dev.listed()["workspace"].as_str().unwrap().to_owned();
    assert_eq!(dev.verb(&["session", "end", "dev", "--workspace", &workspace]).status, 0);
    assert!(dev.sessions().is_empty());
}

#[test]
fn a_session_too_many_is_refused_until_one_ends() {
    let dev = Dev::new("none");
    for number in 0..64 {
        assert_eq!(dev.run(&["--session", &number.to_string(), "--", "true"]).status, 0);
    }
    let refused = dev.sh("true");
    assert!(refused.text("reason").contains("too many"), "{refused:?}");
    dev.verb(&["session", "end", "0"]);
    dev.sh("true").prints("");
}

#[test]
fn a_holder_from_another_release_gets_no_call() {
    let dev = Dev::new("none");
    dev.sh("true");
    let listed = dev.listed();
    let files = fs::read_dir(dev.0.path("state/sessions")).unwrap().map(|it| it.unwrap().path());
    let socket = files.into_iter().find(|it| it.extension().is_some()).unwrap();
    dev.verb(&["session", "end", "dev"]);

    let listener = UnixListener::bind(socket).unwrap();
    let hello = json!({"protocol": 99, "release": "9.9.9", "stores": "", "session": listed});
    let hello = json!({"hello": hello}).to_string();
    let other = thread::spawn(move || {
        let (mut caller, mut received) = (listener.accept().unwrap().0, Vec::new());
        let length = u32::try_from(hello.len()).unwrap().to_be_bytes();
        caller.write_all(&[&length, &[0; 4], hello.as_bytes()].concat()).unwrap();
        caller.read_to_end(&mut received).unwrap()
    });
    let refused = Ran::of(&mut dev.call(&["-c", "true"]));
    assert!(refused.status == 125 && refused.stderr.contains("tollrun 9.9.9"), "{refused:?}");
    assert_eq!(other.join().unwrap(), 1, "it is sent only the byte that carries the proof");
}

#[test]
fn a_session_is_not_idle_while_someone_waits_for_its_command() {
    let dev = Dev::new("none");
    dev.policy("limits.session_idle = '1500ms'");
    let id = Ran::of(&mut dev.call(&["--detach", "-c", "sleep 2"])).stdout;
    dev.wait(id.trim()).prints("");
}

#[test]
fn a_stopped_holder_is_named_and_hides_no_other() {
    let dev = Dev::new("none");
    dev.sh("true");
    let stopped = dev.listed()["pid"].to_string();
    dev.run(&["--session", "other", "-c", "true"]);
    dev.outside(&format!("kill -STOP {stopped}"));
    let listed = dev.verb(&["session", "list"]);
    dev.outside(&format!("kill -CONT {stopped}"));
    assert!(listed.stdout.contains("other") && listed.stderr.contains(&stopped), "{listed:?}");
}
