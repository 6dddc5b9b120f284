//! Clients that send what is no request, or too much. The benchmark measures the memory.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};
use tollrun_tests::eventually;

use super::{Client, cancellation, request, run};
use crate::{TOLLRUN, User};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;

/// With the id last, where the official SDK puts it.
fn call_with(command: impl AsRef<[u8]>) -> Vec<u8> {
    let start =
        br#"{"method":"tools/call","params":{"name":"run_shell_command","arguments":{"command":"#;
    [start, command.as_ref(), br#"}},"jsonrpc":"2.0","id":7}"#].concat()
}

#[test]
fn a_bad_line_gets_an_error_and_the_session_goes_on() {
    let nested = |depth| call_with("[".repeat(depth) + &"]".repeat(depth));
    let ping_with_id = |id: &str| json!({"jsonrpc": "2.0", "id": id, "method": "ping"}).to_string();
    let long_id = "x".repeat(1025);
    let cases: [(Vec<u8>, i64, Value); 15] = [
        (ping_with_id(&long_id).into(), INVALID_REQUEST, json!(long_id)),
        (b"hello".into(), PARSE_ERROR, Value::Null),
        (br#"{"id":"a","method":"#.into(), PARSE_ERROR, json!("a")),
        (call_with(r#""\ud800""#), PARSE_ERROR, json!(7)),
        (call_with(b"\"\xff\""), PARSE_ERROR, json!(7)),
        (b"\xff\xfe\0".into(), PARSE_ERROR, Value::Null),
        (nested(200), PARSE_ERROR, json!(7)),
        (nested(100_000), PARSE_ERROR, json!(7)),
        (call_with(format!("\"{}\"", "x".repeat(2 << 20))), PARSE_ERROR, json!(7)),
        (call_with(format!("[{}0]", "0,".repeat(20_000))), PARSE_ERROR, json!(7)),
        (b"5".into(), INVALID_REQUEST, Value::Null),
        (b"[]".into(), INVALID_REQUEST, Value::Null),
        (br#"{"id":7}"#.into(), INVALID_REQUEST, json!(7)),
        (br#"{"jsonrpc":"1.0","id":7,"method":"ping"}"#.into(), INVALID_REQUEST, json!(7)),
        (br#"{"jsonrpc":"2.0","id":[7],"method":"ping"}"#.into(), INVALID_REQUEST, Value::Null),
    ];
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    // Before the session's first request, and after it.
    for _ in 0..2 {
        for (line, code, id) in &cases {
            client.write([line, &b"\n"[..]].concat());
            let reply = client.message();
            assert!(reply["error"]["code"] == *code && reply["id"] == *id, "{code} {id}: {reply}");
        }
        client.write("{\"jsonrpc\":\"2.0\",\"id\":3,\"result\":{}}\n");
        assert_eq!(client.run(json!({"command": "echo on"})).1["tail"], "on\n");
    }
}

#[test]
fn a_byte_order_mark_blank_lines_and_crlf_do_no_harm() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    let commas = format!("echo \"a\" # {}", ",".repeat(20_000));
    let call = request(1, "tools/call", run(json!({"command": commas})), &json!({}));
    client.write(format!("\u{feff}\r\n\n \t\r\n\u{feff}{}\r\n", call.trim_end()));
    assert_eq!(client.result()["structuredContent"]["tail"], "a\n");
}

#[test]
fn a_line_without_an_end_is_refused_before_it_ends() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.write("x".repeat(20 << 20));
    assert!(client.message()["error"]["message"].to_string().contains("1048576 bytes"));
    client.write("\n");
    assert_eq!(client.run(json!({"command": "echo on"})).1["tail"], "on\n");
}

impl Client {
    /// Starts a command in the background, as `held`.
    fn hold(&mut self) {
        self.run(json!({"command": "sleep 60", "id": "held", "background": true}));
    }
}

#[test]
fn past_the_limit_of_open_requests_one_is_refused_and_a_cancellation_makes_room() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.hold();
    for id in 1..=513 {
        client.send(id, "tools/call", json!({"name": "wait_command", "arguments": {"id": "held"}}));
    }
    let refusal = client.message();
    assert!(refusal["id"] == 513 && refusal["error"].to_string().contains("512"), "{refusal}");
    client.write(cancellation(1));
    eventually(|| {
        client.send(0, "tools/list", json!({}));
        client.message()["result"].is_object()
    });
}

#[test]
fn runs_in_the_background_count_against_the_limit_until_they_end() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    // Each of these takes four of the 256 places.
    let long = |id: usize| {
        let command = format!("exec sleep 60 # {}", "x".repeat(100_000));
        json!({"command": command, "id": id, "background": true})
    };
    (0..64).for_each(|id| client.send(id, "tools/call", run(long(id))));
    (0..64).for_each(|_| assert_eq!(client.result()["structuredContent"]["outcome"], "running"));
    let (refusal, _) = client.run(json!({"command": "true"}));
    assert!(refusal.contains("256") && refusal.contains("kill_command"), "{refusal}");
    client.call("kill_command", json!({"id": 0}));
    eventually(|| client.run(json!({"command": "true"})).1["outcome"] == "exited");
}

/// A server on a socket, as Node starts one, and the number of lines that it took before it stalled.
fn stalled(user: &User, line: impl Fn(usize) -> String) -> (Client, UnixStream, usize) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut command = user.command(&TOLLRUN);
    let mut client =
        Client::of(command.args(["mcp", "--sandbox", "none"]).stdin(OwnedFd::from(theirs)));
    let held = run(json!({"command": "sleep 60", "id": "held", "background": true}));
    ours.write_all(request(0, "tools/call", held, &json!({})).as_bytes()).unwrap();
    client.result();
    ours.set_write_timeout(Some(Duration::from_secs(2))).unwrap();
    let taken = (0..100_000).find(|&id| {
        let written = ours.write_all(line(id).as_bytes());
        written.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::WouldBlock)).is_err()
    });
    (client, ours, taken.expect("the server took every line"))
}

fn list_tools(id: usize) -> String {
    request(id, "tools/list", json!({}), &json!({}))
}

#[test]
fn a_client_that_does_not_read_is_made_to_wait_and_loses_no_reply() {
    let user = User::default();
    let (mut client, _input, taken) = stalled(&user, list_tools);
    assert!(taken < 10_000, "{taken}");
    assert_eq!(user.verb(&["kill", "held", "--json"]).json()["outcome"], "cancelled");
    for _ in 0..taken {
        assert!(client.result()["tools"].is_array());
    }
}

#[test]
fn a_client_that_hangs_up_ends_a_stalled_server() {
    for line in [list_tools, |_| "not JSON\n".to_owned()] {
        let user = User::default();
        let (mut client, input, _) = stalled(&user, line);
        input.shutdown(Shutdown::Write).unwrap();
        assert_eq!(user.verb(&["wait", "held", "--json"]).json()["outcome"], "cancelled");
        assert!(client.server.wait().unwrap().success());
    }
}

#[test]
fn a_client_that_closes_the_output_ends_the_server() {
    let user = User::default();
    let mut client = user.unconfined_mcp(&[]);
    client.hold();
    client.lines = None;
    // Another test's child may hold the pipe for a moment, and then a reply still fits in.
    eventually(|| {
        drop(client.server.stdin.as_ref().unwrap().write_all(list_tools(1).as_bytes()));
        client.server.try_wait().unwrap().is_some()
    });
    assert_eq!(user.records()[0]["outcome"], "cancelled");
}
