//! Sessions, long commands, and what the server's flags give every call.

use std::process::Stdio;

use serde_json::json;
use tollrun_tests::{eventually, is_alive};

use super::Client;
use crate::{TOLLRUN, User};

#[test]
fn only_calls_that_name_a_session_share_it_and_the_command_line_can_join() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.run(json!({"command": "export A=1", "session": "dev"}));
    assert_eq!(client.run(json!({"command": "echo [$A]", "session": "dev"})).1["tail"], "[1]\n");
    assert_eq!(client.run(json!({"command": "echo [$A]"})).1["tail"], "[]\n");
    assert_eq!(user.run(&["--session", "dev", "-c", "echo $A"]).stdout, "1\n");
    assert_eq!(client.call("list_commands", json!({})).1["sessions"], json!(["dev"]));
    assert_eq!(client.call("end_session", json!({"session": "dev"})).1["ended"], "dev");
    assert!(user.sessions().is_empty());
}

#[test]
fn the_servers_own_session_takes_every_call_and_ends_with_the_server() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&["--session"]);
    let (_, parent) = client.run(json!({"command": "export A=1; sleep 600 & echo $!"}));
    assert_eq!(client.run(json!({"command": "echo $A"})).1["tail"], "1\n");
    let running = client.call("list_commands", json!({"running": true})).1;
    assert_eq!(running["runs"][0]["id"], parent["background"]);

    client.server.kill().unwrap();
    eventually(|| user.sessions().is_empty() && !is_alive(parent["tail"].as_str().unwrap()));
}

#[test]
fn the_next_result_tells_once_that_a_background_command_has_ended() {
    for (flags, arguments) in [
        (&[][..], json!({"command": "WAIT", "background": true})),
        (&["--session"], json!({"command": "WAIT", "background": true})),
        (&["--session"], json!({"command": "(WAIT) &"})),
    ] {
        let user = User::default();
        let mut client = user.unconfined_mcp(flags);
        let wait = "until [ -e go ]; do sleep 0.01; done; exit 3";
        let arguments = serde_json::from_str(&arguments.to_string().replace("WAIT", wait));
        let (_, started) = client.run(arguments.unwrap());
        let id = started["background"].as_str().or(started["id"].as_str()).unwrap();
        user.0.write("workspace/go", "");
        eventually(|| client.run(json!({"command": "true"})).0.contains(id));
        assert!(!client.run(json!({"command": "true"})).0.contains(id));
    }
}

#[test]
fn a_timeout_of_zero_is_none_but_the_policys_longest() {
    let user = User::default();
    user.0.write("policy.toml", "limits = { timeout = '100ms', max_timeout = '1500ms' }");
    let mut client = user.unconfined_mcp(&["--policy", "../policy.toml"]);
    let mut outcome = |arguments| client.run(arguments).1["outcome"].clone();
    assert_eq!(outcome(json!({"command": "sleep 0.3"})), "timeout");
    assert_eq!(outcome(json!({"command": "sleep 0.3", "timeout_seconds": 0})), "exited");
    assert_eq!(outcome(json!({"command": "sleep 600", "timeout_seconds": 0})), "timeout");
    outcome(json!({"command": "sleep 0.3", "background": true, "session": "dev", "id": "long"}));
    assert_eq!(client.call("wait_command", json!({"id": "long"})).1["outcome"], "exited");
}

#[test]
fn the_policy_is_read_for_each_call_and_a_broken_one_denies() {
    let user = User::default();
    user.0.write("policy.toml", "");
    let mut client = user.unconfined_mcp(&["--policy", "../policy.toml"]);
    for (policy, outcome) in
        [("", "exited"), ("commands.deny = ['ls']", "denied"), ("[", "denied"), ("", "exited")]
    {
        user.0.write("policy.toml", policy);
        for session in [None, Some("dev")] {
            let (text, result) = client.run(json!({"command": "ls", "session": session}));
            assert_eq!(result["outcome"], outcome, "{policy}: {text}");
        }
    }
}

#[test]
fn an_id_keeps_its_answer_after_a_restart_and_under_a_broken_policy() {
    let user = User::default();
    user.0.write("policy.toml", "");
    let start = || user.unconfined_mcp(&["--session", "--policy", "../policy.toml"]);
    let step = json!({"command": "echo >>effect", "id": "step"});
    start().run(step.clone());
    let mut client = start();
    assert_eq!(client.run(step.clone()).1["replayed"], true);
    user.0.write("policy.toml", "[");
    assert_eq!(client.run(step).1["replayed"], true);
    assert_eq!(user.file("effect"), "\n");
    client.run(json!({"command": "true", "id": "new"}));
    assert_eq!(client.call("wait_command", json!({"id": "new"})).1["outcome"], "denied");
}

#[test]
fn the_servers_variables_reach_every_call_and_its_secrets_never_stay_in_a_session() {
    let user = User::default();
    user.0.write("home/.config/tollrun/policy.toml", "env.inherit = ['TOK*']");
    let mut server = user.command(&TOLLRUN);
    server.args(["mcp", "--sandbox", "none", "--env", "A=1", "--secret", "TOKEN"]);
    let mut client = Client::of(server.env("TOKEN", "open-sesame").stdin(Stdio::piped()));
    let mut tail = |arguments| client.run(arguments).1["tail"].clone();
    assert_eq!(tail(json!({"command": "echo $A $TOKEN"})), "1 [secret:TOKEN]\n");
    let text = "export B=$TOKEN; echo $A $B";
    assert_eq!(tail(json!({"command": text, "session": "dev"})), "1 [secret:TOKEN]\n");
    let text = "echo $A [$B$TOKENS]; env | grep -c sesame; echo open-sesame";
    assert_eq!(tail(json!({"command": text, "session": "dev"})), "1 []\n0\n[secret:TOKEN]\n");
}

#[test]
fn a_source_file_fits_whole_unless_the_budget_is_smaller() {
    let user = User::default();
    let source = format!("{}\n", "x".repeat(99)).repeat(200);
    user.0.write("workspace/source", &source);
    assert!(user.unconfined_mcp(&[]).run(json!({"command": "cat source"})).0.contains(&source));
    assert!(user.run(&["--narrate", "-c", "cat source"]).stdout.contains(&source));

    let mut client = user.unconfined_mcp(&["--budget", "1500"]);
    for text in [
        client.run(json!({"command": "cat source", "id": "cat"})).0,
        client.call("read_output", json!({"id": "cat"})).0,
        user.run(&["--narrate", "--budget", "1500", "-c", "cat source"]).stdout,
    ] {
        assert!((500..=1500).contains(&text.chars().count()), "{text}");
    }
}
