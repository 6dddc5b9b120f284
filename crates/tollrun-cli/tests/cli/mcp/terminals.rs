//! Talking to a command over MCP.

use serde_json::json;
use tollrun_tests::host_has;

use crate::User;

#[test]
fn each_call_returns_when_the_command_waits_and_gives_what_is_new() {
    for flags in [&[][..], &["--session"]] {
        let user = User::default();
        let mut client = user.unconfined_mcp(flags);
        let command =
            "read -p 'First: ' a; sleep 0.2; read -p 'Second: ' b; seq 20000; cat; echo $a$b";
        let (text, record) = client.run(json!({"command": command, "tty": true, "id": "it"}));
        assert!(record["waitingForInput"] == true && text.ends_with("First: \n"), "{text}");
        let mut send = |mut arguments: serde_json::Value| {
            arguments["id"] = "it".into();
            client.call("send_input", arguments)
        };
        assert!(send(json!({"text": "x", "keys": ["nope"]})).0.contains("there is no key"));
        assert!(send(json!({"text": "x", "wait_for": "("})).0.contains("`wait_for`"));
        assert!(send(json!({})).0.contains("nothing to send"));

        let (text, _) = send(json!({"text": "a", "keys": "enter"}));
        assert!(text.trim_end().ends_with("New output:\na\nSecond:"), "{text}");
        let (text, _) = send(json!({"text": "b\n"}));
        assert!(
            text.len() < 5000 && text.contains("read_output") && text.ends_with("\n20000\n"),
            "{text}"
        );
        let (text, record) = send(json!({"eof": true}));
        assert!(record["exitCode"] == 0 && text.ends_with("New output:\nab\n"), "{text}");
    }
}

#[test]
fn a_pager_is_shown_as_its_screen() {
    if !host_has(&["less"]) {
        return;
    }
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    let command = "seq 900 >file; echo before; less file";
    let (text, _) = client.run(json!({"command": command, "tty": true, "id": "it"}));
    assert!(text.contains("\nbefore\nIts screen:\n1\n"), "{text}");
    let (text, _) = client.call("send_input", json!({"id": "it", "text": "G"}));
    let screen = client.call("read_output", json!({"id": "it", "screen": true})).0;
    assert!(
        screen.starts_with("862\n") && text.ends_with(&format!("Its screen:\n{screen}")),
        "{text}"
    );
}

#[test]
fn the_reply_to_leaving_an_editor_has_its_end() {
    if !host_has(&["vim"]) {
        return;
    }
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.run(json!({"command": "vim -n file", "tty": true, "id": "it"}));
    let (text, _) =
        client.call("send_input", json!({"id": "it", "text": "ihello", "keys": ["escape"]}));
    assert!(text.contains("Its screen:\nhello\n") && !text.contains("INSERT"), "{text}");
    let (text, record) = client.call("send_input", json!({"id": "it", "text": ":q!\n"}));
    assert_eq!(record["exitCode"], 0, "{text}");
}

#[test]
fn a_wait_says_whether_its_condition_was_met() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.run(json!({"command": "echo ready; sleep 60", "background": true, "id": "it"}));
    for (mut arguments, is_met) in [
        (json!({"wait_for": "^ready$"}), true),
        (json!({"wait_for": "other", "wait_seconds": 0.05}), false),
        (json!({"port": 1, "wait_seconds": 0.05}), false),
    ] {
        arguments["id"] = "it".into();
        let (text, record) = client.call("wait_command", arguments);
        assert!(record["matched"] == is_met && record["outcome"] == "running", "{text}");
    }
    assert!(
        client.call("send_input", json!({"id": "it", "text": "a"})).0.contains("takes no input")
    );
}
