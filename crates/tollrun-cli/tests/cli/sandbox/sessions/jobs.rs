//! What a run leaves running.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use tollrun_tests::{eventually, host_has, is_running};

use super::Dev;
use crate::Ran;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.01; done";

#[test]
fn a_job_is_a_run_of_its_own_and_the_next_completion_tells_of_its_end() {
    for dev in Dev::in_each_tier() {
        let parent = dev.sh(&format!("({UNTIL_GO}; echo late; exit 4) & echo early"));
        let job = parent.prints("early\n").text("background");
        assert_eq!(dev.listed()["running"], serde_json::json!([job]));
        assert_eq!(dev.verb(&["list", "--running", "--json"]).stdout.lines().count(), 1);

        dev.0.write("workspace/go", "");
        let ended = dev.wait(job);
        assert_eq!((&ended.0["exitCode"], ended.text("tail")), (&4.into(), "late\n"));
        assert_eq!([ended.text("backgroundOf"), ended.text("session")], [parent.text("id"), "dev"]);
        dev.sh("true").notes(&format!("the job {job} from")).notes("exited with code 4");
        dev.sh("true").notes_nothing();
        assert_eq!(dev.records().iter().filter(|it| it["id"] == job).count(), 1);
    }
}

#[test]
fn no_output_is_lost_or_repeated_at_the_hand_over() {
    for dev in Dev::in_each_tier() {
        let count = "(n=0; until [ -e go ]; do echo $((n += 1)); done; echo last $n) &";
        let parent = dev.sh(count);
        dev.0.write("workspace/go", "");
        let job = dev.wait(parent.text("background"));
        let whole =
            String::from_utf8([dev.stored(&parent.0), dev.stored(&job.0)].concat()).unwrap();
        let (numbers, last) = whole.split_once("last ").unwrap();
        let expected = (1..=last.trim().parse().unwrap()).map(|it: u32| it.to_string());
        assert!(numbers.lines().eq(expected), "{} lines, to {last}", numbers.lines().count());
    }
}

#[test]
fn every_way_of_leaving_something_running_gives_a_job_that_can_be_killed() {
    for dev in Dev::in_each_tier() {
        let mark = dev.mark();
        for way in
            ["SLEEP &", "nohup SLEEP >/dev/null 2>&1 &", "(setsid env -i SLEEP <&- >&- 2>&- &)"]
        {
            let job = dev.job(&way.replace("SLEEP", &format!("sleep {mark}")));
            dev.sh("true").prints("").notes_nothing();
            eventually(|| is_running(&mark));
            dev.verb(&["kill", &job]);
            assert_eq!(dev.wait(&job).text("outcome"), "cancelled");
            assert!(!is_running(&mark), "{way} under {}", dev.tier);
        }
    }
}

#[test]
fn a_job_has_no_timeout_but_the_policys_longest() {
    for dev in Dev::in_each_tier() {
        let outlasts = dev.sh_with(&["--timeout", "1"], "sleep 1.5 &");
        dev.wait(outlasts.text("background")).prints("");
        dev.policy("limits = { timeout = 1, max_timeout = 1 }");
        assert_eq!(dev.wait(&dev.job("sleep 600 &")).text("outcome"), "timeout");
    }
}

#[test]
fn a_signal_reaches_a_job_and_does_not_stop_it() {
    for dev in Dev::in_each_tier() {
        let text = "(trap 'echo reloaded' HUP; touch ready; until [ -e go ]; do :; done) &";
        let job = dev.job(text);
        eventually(|| dev.0.path("workspace/ready").exists());
        assert_eq!(dev.verb(&["kill", "--last", "--signal", "hup"]).status, 0);
        eventually(|| dev.verb(&["output", &job]).stdout == "reloaded\n");
        dev.0.write("workspace/go", "");
        dev.wait(&job).prints("reloaded\n");
    }
}

#[test]
fn ps_and_kill_reach_the_sessions_processes_and_no_others() {
    if !host_has(&["full", "ps", "pkill"]) {
        return;
    }
    let dev = Dev::new("full");
    let mark = dev.mark();
    let job = dev.job(&format!("sleep {mark} & export PID=$!"));
    dev.sh("ps -eo comm= >list; sort list").prints("bash\nps\nsleep\n");
    dev.sandboxed_with(&["--session", "other"], "ps -eo comm= >list; sort list")
        .prints("bash\nps\n");
    dev.sh("kill $PID").prints("");
    assert_eq!(dev.wait(&job).text("killedBy"), "SIGTERM");

    let job = dev.job(&format!("sleep {mark} &"));
    dev.sh(&format!("pkill -KILL -f {mark}")).prints("");
    assert_eq!(dev.wait(&job).text("killedBy"), "SIGKILL");
}

#[test]
fn a_server_answers_later_runs_and_its_published_port() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let dev = Dev::new("full");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    dev.policy(&format!("network.publish_ports = [{port}]"));
    let server = format!(
        "import socket\nserver = socket.create_server(('127.0.0.1', {port}))\n\
         print('up', flush=True)\nwhile True:\n  with server.accept()[0] as c: c.send(b'hello')"
    );
    dev.0.write("workspace/server.py", server);
    for _restart in 0..2 {
        let job = dev.job("(sleep 0.2; exec python3 server.py) &");
        eventually(|| dev.verb(&["output", &job]).stdout == "up\n");
        dev.sh(&format!("cat </dev/tcp/127.0.0.1/{port}")).prints("hello");
        let mut answer = String::new();
        TcpStream::connect(("127.0.0.1", port)).unwrap().read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "hello");
        dev.verb(&["kill", &job]);
    }
}

#[test]
fn a_signal_that_a_command_handles_does_not_end_the_shell_that_waits_for_it() {
    for dev in Dev::in_each_tier() {
        let server = "trap 'echo reloaded' HUP; touch ready; until [ -e go ]; do :; done";
        dev.0.write("workspace/server", server);
        Ran::of(&mut dev.call(&["--detach", "--id", "server", "-c", "sh server"]));
        eventually(|| dev.0.path("workspace/ready").exists());
        dev.verb(&["kill", "server", "--signal", "HUP"]);
        dev.0.write("workspace/go", "");
        dev.wait("server").prints("reloaded\n");

        let text = "sh -c 'touch asleep; exec sleep 600'; echo never";
        Ran::of(&mut dev.call(&["--detach", "--id", "sleep", "-c", text]));
        eventually(|| dev.0.path("workspace/asleep").exists());
        dev.verb(&["kill", "sleep", "--signal", "HUP"]);
        assert_eq!(dev.wait("sleep").text("killedBy"), "SIGHUP");
    }
}

#[test]
fn a_notice_waits_for_a_caller_that_will_read_it() {
    let dev = Dev::new("none");
    let job = dev.job("sleep 0.2 &");
    dev.wait(&job);
    let detached = Ran::of(&mut dev.call(&["--detach", "-c", UNTIL_GO])).stdout;
    dev.0.write("workspace/go", "");
    dev.wait(detached.trim());
    dev.sh("true").notes(&job);
}

#[test]
fn downloads_stay_in_the_cache_however_jobs_come_and_go() {
    let Some(dev) = Dev::if_the_host_has("full") else { return };
    dev.0.write("home/.npm/hosts", "");
    let first = dev.job("sleep 600 &");
    dev.sh("echo 1 >~/.npm/download").prints("");
    dev.job("sleep 600 &");
    dev.sh("cat ~/.npm/download").prints("1\n");
    dev.verb(&["kill", &first]);
    dev.sh("cat ~/.npm/download").prints("1\n");
}
