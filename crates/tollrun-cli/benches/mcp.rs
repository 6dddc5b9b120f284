//! Calls of `true` on one MCP server, in turns with a bare spawn, and what the server holds meanwhile.
//! Then its peak memory under clients that misbehave. `TOLLRUN` names another binary to measure.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tollrun_tests::Scratch;

const OPENING: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
"#;
const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_shell_command","arguments":{"command":"true"}}}
"#;
const ROUND: usize = 2000;

fn main() {
    let program = std::env::var("TOLLRUN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_tollrun").into());
    if !std::env::args().any(|argument| argument == "floods") {
        calls(&program);
    }
    floods(&program);
}

fn memory(server: u32, key: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{server}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}

fn request(id: usize, method: &str, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
}

fn call(id: usize, tool: &str, arguments: &str, meta: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments},"_meta":{meta}}}"#);
    request(id, "tools/call", &params)
}

fn cancellation(id: usize) -> String {
    let start = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"#;
    format!("{start}{id}}}}}\n")
}

fn floods(program: &str) {
    let wait = |id, meta: &str| call(id, "wait_command", r#"{"id":"held"}"#, meta);
    let run =
        |id, text: &str| call(id, "run_shell_command", &format!(r#"{{"command":"{text}"}}"#), "{}");
    let token = |id| format!(r#"{{"progressToken":"{id}{}"}}"#, "x".repeat(1000));
    let reason = format!(r#""reason":"{}","requestId""#, "x".repeat(500_000));
    let values = format!(r#"{{"a":[{}0]}}"#, r#"{"a":0},"#.repeat(4900));
    println!(
        "\n| the client sends | and reads | peak memory | a 1 s timeout took |\n|---|---|---|---|"
    );
    let row = |name: &str, count, reads, line: &(dyn Fn(usize) -> String + Sync)| {
        let (peak, timeout) = flood(program, count, reads, line);
        let reads = if reads { "all" } else { "nothing" };
        println!("| {count} {name} | {reads} | {peak} | {timeout} ms |");
    };
    row("`tools/list`", 10_000, false, &|id| request(id, "tools/list", "{}"));
    row("pings", 200_000, false, &|id| request(id, "ping", "{}"));
    row("notifications", 200_000, false, &cancellation);
    row("MB without a line end", 500, false, &|_| "x".repeat(1_000_000));
    row("commands of 10 MB", 30, true, &|id| run(id, &"x".repeat(10_000_000)));
    row("waits with 10,000 values", 200, true, &|id| wait(id, &values));
    row("waits with progress", 500, false, &|id| wait(id, &token(id)));
    row("waits, each cancelled with 500 kB of reason", 1000, true, &|id| {
        wait(id, &token(id)) + &cancellation(id).replace(r#""requestId""#, &reason)
    });
    row("waits, each cancelled", 50_000, true, &|id| wait(id, "{}") + &cancellation(id));
    row("runs, each cancelled", 10_000, true, &|id| run(id, "sleep 9") + &cancellation(id));
    row("runs at once", 1000, true, &|id| run(id, "sleep 9"));
}

/// Gives the peak memory after four seconds, and how long a run with a timeout lasted meanwhile.
fn flood(
    program: &str,
    count: usize,
    reads: bool,
    line: &(dyn Fn(usize) -> String + Sync),
) -> (String, serde_json::Value) {
    let scratch = Scratch::default();
    let tollrun = |args: &[&str]| {
        let mut command = Command::new(program);
        command.env_clear().envs(scratch.env()).current_dir(scratch.path("workspace"));
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    };
    let mut server = tollrun(&["mcp"]);
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap());
    let background = |id: &str, seconds: u8| {
        let arguments = format!(
            r#"{{"command":"sleep 60","id":"{id}","timeout_seconds":{seconds},"background":true}}"#
        );
        call(1, "run_shell_command", &arguments, "{}")
    };
    for message in [OPENING, &background("held", 60), &background("timed", 1)] {
        input.write_all(message.as_bytes()).unwrap();
        output.read_line(&mut String::new()).unwrap();
    }
    let measured = thread::scope(|scope| {
        scope.spawn(|| (2..count + 2).try_for_each(|id| input.write_all(line(id).as_bytes())));
        if reads {
            scope.spawn(|| io::copy(&mut output, &mut io::sink()));
        }
        thread::sleep(Duration::from_secs(4));
        let record = tollrun(&["wait", "timed", "--json"]).wait_with_output().unwrap().stdout;
        let record: serde_json::Value = serde_json::from_slice(&record).unwrap();
        let peak = memory(server.id(), "VmHWM:");
        server.kill().unwrap();
        (peak, record["durationMs"].clone())
    });
    server.wait().unwrap();
    measured
}

fn calls(program: &str) {
    let scratch = Scratch::default();
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.env_clear().envs(scratch.env()).current_dir(scratch.path("workspace"));
        command
    };
    let mut server = command(program);
    let mut server =
        server.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut exchange = |message: &str| {
        server.stdin.as_ref().unwrap().write_all(message.as_bytes()).unwrap();
        answers.next().unwrap().unwrap()
    };
    exchange(OPENING);

    println!(
        "| calls | a call | `bash -c true` | ratio | resident | descriptors |\n|---|---|---|---|---|---|"
    );
    for round in 1..=5 {
        let (mut calls, mut spawns) = (Vec::new(), Vec::new());
        for _ in 0..ROUND {
            let began = Instant::now();
            assert!(exchange(CALL).contains(r#""isError":false"#));
            calls.push(began.elapsed());
            let began = Instant::now();
            assert!(command("/bin/bash").args(["-c", "true"]).output().unwrap().status.success());
            spawns.push(began.elapsed());
        }
        let median =
            |mut times: Vec<Duration>| times.select_nth_unstable(ROUND / 2).1.as_secs_f64() * 1e3;
        let (call, spawn) = (median(calls), median(spawns));
        let resident = memory(server.id(), "VmRSS:");
        let descriptors = fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count();
        let (calls, ratio) = (round * ROUND, call / spawn);
        println!(
            "| {calls} | {call:.2} ms | {spawn:.2} ms | {ratio:.1} | {resident} | {descriptors} |"
        );
    }
    assert!(server.wait().unwrap().success());
}
