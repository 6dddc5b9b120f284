//! A call in a session from Python and from Node, beside the same from Rust. It needs `cargo xtask packages`.

use std::env;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use tollrun::{CommandRules, Request};

use crate::timing::Times;
use crate::{Bench, TOLLRUN, TRUE};

pub(crate) const INSIDE: &str = "--clients-here";
const PYTHON: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/../python/bin/python");
const HERE: &str = env!("CARGO_MANIFEST_DIR");
const TURNS: usize = 100;
const CALLS_IN_A_TURN: usize = 10;

struct Client {
    name: &'static str,
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    times: Times,
}

impl Client {
    fn start(bench: &Bench, name: &'static str, words: &[&str]) -> Self {
        let mut command = bench.command(words);
        command.envs(env::vars_os()).env("TOLLRUN_STATE_DIR", bench.0.path(name));
        command.env("TOLLRUN_BINARY", TOLLRUN).env("PYTHONPATH", format!("{HERE}/python/src"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { name, process, lines, times: Times::default() }
    }

    fn take_a_turn(&mut self) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{CALLS_IN_A_TURN}").unwrap();
        let seconds =
            self.lines.by_ref().take(CALLS_IN_A_TURN).map(|it| it.unwrap().parse().unwrap());
        self.times.0.extend(seconds.map(Duration::from_secs_f64));
    }

    /// Gives its peak memory in MiB, before and after.
    fn stream_a_gibibyte(&mut self) -> [u64; 2] {
        drop(self.process.stdin.take());
        let line = self.lines.next().unwrap().unwrap();
        let numbers: Vec<u64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
        assert!(numbers[0] == 1 << 30 && self.process.wait().unwrap().success());
        [numbers[1] >> 10, numbers[2] >> 10]
    }
}

pub(crate) fn under_the_scratch_home(bench: &Bench) {
    bench.run_this_program_again(INSIDE);
}

/// Each has its state on the disk, and the same variables as this process.
pub(crate) fn compare(bench: &Bench) {
    let [python, node] = ["py", "mjs"].map(|it| format!("{HERE}/benches/speed/client.{it}"));
    let mut clients = [
        Client::start(bench, "Python", &[PYTHON, &python]),
        Client::start(bench, "asyncio", &[PYTHON, &python, "asyncio"]),
        Client::start(bench, "Node", &["node", &node]),
    ];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rust = runtime.block_on(async {
        let builder = tollrun::builder_in(bench.0.path("Rust"), CommandRules);
        let runner = builder.workspace(bench.0.path("workspace")).build();
        let (session, mut times) = (runner.session("dev".parse().unwrap()), Times::default());
        for _ in 0..TURNS {
            for _ in 0..CALLS_IN_A_TURN {
                let began = Instant::now();
                assert!(!session.run(Request::argv(TRUE)).await.failed());
                times.0.push(began.elapsed());
            }
            clients.iter_mut().for_each(Client::take_a_turn);
        }
        runner.shutdown().await;
        times
    });
    eprintln!(
        "| from | median | 99th | over Rust | peak memory | after 1 GiB |\n| Rust | {} |",
        rust.cells()
    );
    for client in &mut clients {
        let more = client.times.percentile(50) - rust.percentile(50);
        let [before, after] = client.stream_a_gibibyte();
        let (name, cells) = (client.name, client.times.cells());
        eprintln!("| {name} | {cells} | {more:.2} ms | {before} MiB | {after} MiB |");
    }
}
