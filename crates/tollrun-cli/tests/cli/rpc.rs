//! The protocol of `tollrun rpc`, as a client in another language meets it. The packages' tests cover each method.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::{TOLLRUN, User};

struct Client {
    server: Child,
    output: BufReader<ChildStdout>,
}

impl Client {
    fn unopened(user: &User) -> Self {
        let mut server = user.command(&TOLLRUN).arg("rpc").stdin(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(server.stdout.take().unwrap()), server }
    }

    fn open(user: &User) -> Self {
        let mut client = Self::unopened(user);
        client.send(0, "open", &json!({"protocol": 1, "sandbox": "none"}));
        assert_eq!(client.receive()["result"]["protocol"], 1);
        client
    }

    fn write(&mut self, bytes: impl AsRef<[u8]>) {
        // The server may hang up before it has read all of a message that it refuses.
        let _ = self.server.stdin.as_ref().unwrap().write_all(bytes.as_ref());
    }

    fn send(&mut self, call: u64, method: &str, params: &Value) {
        self.write(json!({"call": call, "method": method, "params": params}).to_string() + "\n");
    }

    /// A payload is passed over.
    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let message: Value = serde_json::from_str(&line).unwrap();
        let length = message["bytes"].as_u64().unwrap_or(0).try_into().unwrap();
        self.output.read_exact(&mut vec![0; length]).unwrap();
        message
    }

    fn result(&mut self) -> Value {
        let mut messages = std::iter::repeat_with(|| self.receive());
        messages.find(|it| it.get("result").is_some() || it.get("error").is_some()).unwrap()
    }

    fn hang_up(mut self) -> Option<i32> {
        drop((self.server.stdin.take(), self.output));
        self.server.wait().unwrap().code()
    }
}

/// Sends each line after `>`, and holds each message to the parts of its line after `<`. It gives their number.
fn play(conversation: &str) -> usize {
    let user = User::default();
    let (mut client, mut answers) = (Client::unopened(&user), 0);
    for line in conversation.lines() {
        if let Some(sent) = line.strip_prefix("> ") {
            client.write(format!("{sent}\n"));
        } else if let Some(shown) = line.strip_prefix("< {") {
            let received = client.receive().to_string();
            let mut parts = shown.split([',', '{', '}', '…']);
            assert!(parts.all(|part| received.contains(part)), "{line}\n{received}");
            answers += 1;
        }
    }
    assert_eq!(client.hang_up(), Some(0));
    answers
}

#[test]
fn the_conversation_in_the_docs_is_what_happens() {
    let page = include_str!("../../../../docs/protocol.md");
    let example = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    // Not every host that runs this test has a sandbox.
    let unconfined = example.replacen(r#""protocol":1"#, r#""protocol":1,"sandbox":"none""#, 1);
    assert_eq!(play(&unconfined), 6);
}

/// The fixture calls every method. Later releases must answer it as it stands.
#[test]
fn a_client_of_version_1_is_served() {
    if tollrun_tests::host_has(&["full"]) {
        assert_eq!(play(include_str!("../fixtures/rpc-1.txt")), 25);
    }
}

#[test]
fn a_byte_order_mark_blank_lines_and_crlf_change_nothing() {
    let user = User::default();
    let mut client = Client::unopened(&user);
    client.write("\u{feff}{\"call\":1,\"method\":\"open\",\"params\":{\"protocol\":1}}\r\n\r\n\n");
    client.write("{\"call\":2,\"method\":\"list\",\"params\":null}\r\n");
    client.receive();
    assert_eq!(client.receive(), json!({"call": 2, "result": []}));
    assert_eq!(client.hang_up(), Some(0));
}

#[test]
fn another_version_is_refused_by_name() {
    let user = User::default();
    let mut client = Client::unopened(&user);
    client.send(1, "open", &json!({"protocol": 2, "novel": true}));
    assert_eq!(client.receive()["error"]["argument"], "protocol");
    client.hang_up();
}

#[test]
fn input_outside_the_protocol_cancels_the_runs_and_ends_the_server() {
    let deep = format!(r#"{{"call":2,"method":"run","params":{{"a":{}"#, "[".repeat(100_000));
    for (bad, complaint) in [
        (r#"{"call":"hunter2"}"#.to_owned(), "no JSON object"),
        (deep, "no JSON object"),
        ("x".repeat(9 << 20), "over 8 MiB"),
        (r#"{"call":2,"method":"run","bytes":18446744073709551615}"#.to_owned(), "over 256 MiB"),
    ] {
        let user = User::default();
        let mut client = Client::open(&user);
        client.send(1, "run", &json!({"command": "exec sleep 600"}));
        client.receive();
        client.write(bad + "\n");
        assert_eq!(client.receive()["result"]["outcome"], "cancelled");
        let last = client.receive().to_string();
        assert!(last.contains(complaint) && !last.contains("hunter2"), "{last}");
        assert_eq!(client.hang_up(), Some(125));
    }
}

#[test]
fn a_message_that_is_cut_short_is_not_carried_out() {
    for cut in [
        r#"{"call":1,"method":"run","params":{"command":"touch ran"}}"#,
        "{\"call\":1,\"method\":\"run\",\"params\":{\"command\":\"touch ran\"},\"bytes\":9}\nhalf",
    ] {
        let user = User::default();
        let mut client = Client::open(&user);
        client.write(cut);
        assert_eq!(client.hang_up(), Some(0));
        assert_eq!(user.verb(&["list", "--json"]).stdout, "");
    }
}

#[test]
fn a_wrong_call_fails_alone() {
    let user = User::default();
    let mut client = Client::open(&user);
    client.send(1, "dance", &json!({}));
    assert_eq!(client.receive()["error"]["code"], "protocol");
    client.send(2, "run", &json!({"command": "touch ran", "sandbox": "full"}));
    assert_eq!(client.receive()["error"]["argument"], "sandbox");
    client.send(3, "cancel", &json!({}));
    client.send(4, "run", &json!({"command": "ls"}));
    assert_eq!(client.result()["result"]["outputBytes"], 0);
    client.hang_up();
}

#[test]
fn a_detach_that_follows_its_run_at_once_holds() {
    let user = User::default();
    let mut client = Client::open(&user);
    client.send(1, "run", &json!({"command": "sleep 0.2", "id": "it"}));
    client.send(1, "detach", &json!({}));
    client.hang_up();
    assert_eq!(user.verb(&["wait", "it"]).status, 0);
}

#[test]
fn only_four_chunks_come_before_more_are_asked_for() {
    let user = User::default();
    let mut client = Client::open(&user);
    client.send(1, "run", &json!({"command": "head -c 16777216 /dev/zero", "id": "it", "tail": 0}));
    client.result();
    client.send(2, "stream", &json!({"id": "it"}));
    assert!((0..4).all(|_| client.receive()["chunk"] == "stdout"));
    client.send(3, "run", &json!({"command": "sleep 0.2"}));
    assert_eq!([client.receive()["call"].clone(), client.receive()["call"].clone()], [3, 3]);
    client.send(2, "more", &json!({}));
    assert_eq!(client.receive()["chunk"], "stdout");
    client.send(2, "cancel", &json!({}));
    assert_eq!(client.receive()["error"]["code"], "cancelled");
    client.hang_up();
}

#[test]
fn past_the_limit_on_open_calls_a_call_is_refused_and_an_order_is_taken() {
    let user = User::default();
    let mut client = Client::open(&user);
    client.send(1, "run", &json!({"command": "exec sleep 600", "id": "it"}));
    client.receive();
    for call in 2..=1025 {
        client.send(call, "wait", &json!({"id": "it"}));
    }
    let refusal = client.receive();
    assert!(refusal["call"] == 1025 && refusal.to_string().contains("1024 calls"), "{refusal}");
    client.send(1, "abort", &json!({}));
    assert!((1..=1024).all(|_| client.receive().to_string().contains(r#""outcome":"cancelled""#)));
    client.hang_up();
}
