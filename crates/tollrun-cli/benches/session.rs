//! What a session's holder costs, and how soon a waiting process wakes. It fails past a target.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tollrun_tests::Scratch;

const RUNS: usize = 10_000;
const WAKES: usize = 300;
const MOST_RESIDENT_KIB: u64 = 8 << 10;
const MOST_GROWTH_KIB: u64 = 256;
const SLOWEST_WAKE: Duration = Duration::from_millis(10);
/// After this long without a call, a holder has let go of what it keeps for the next.
const SETTLE: Duration = Duration::from_secs(3);

struct Bench(Scratch);

impl Bench {
    fn tollrun(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollrun"));
        command.args(args).env_clear().envs(self.0.env()).env("TOLLRUN_SESSION", "dev");
        command.current_dir(self.0.path("workspace")).stdout(Stdio::piped());
        command
    }

    fn output(&self, args: &[&str]) -> String {
        let output = self.tollrun(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.output(&["session", "end", "dev"]);
    }
}

/// The sum of the numbers in a status file's lines with this word.
fn field(status: &str, word: &str) -> u64 {
    let lines = status.lines().filter(|line| line.contains(word));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

fn wake_ups(pid: &Value) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let status = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("status")).unwrap();
    threads.map(|thread| field(&status(thread), "ctxt_switches")).sum()
}

fn holder(bench: &Bench) {
    println!("| after | resident | of that, its own | descriptors | wake-ups in 5 s |");
    let (mut done, mut all) = (0, Vec::new());
    for runs in [1, RUNS / 2, RUNS] {
        for run in done..runs {
            let job = if run % 100 == 99 { "sleep 0.1 &" } else { "" };
            bench.output(&["run", "-c", &format!("export N={run}; {job}")]);
        }
        done = runs;
        let listed: Value = bench.output(&["session", "list", "--json"]).parse().unwrap();
        let pid = &listed["pid"];
        thread::sleep(SETTLE);
        let before = wake_ups(pid);
        thread::sleep(Duration::from_secs(5));
        let woken = wake_ups(pid) - before;
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let [resident, own] = ["VmRSS", "RssAnon"].map(|word| field(&status, word));
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        println!("| {runs} runs | {resident} KiB | {own} KiB | {descriptors} | {woken} |");
        all.push((resident, own, descriptors, woken));
    }
    assert!(all.iter().all(|&(resident, .., woken)| resident <= MOST_RESIDENT_KIB && woken == 0));
    assert!(all[2].1 <= all[1].1 + MOST_GROWTH_KIB && all[2].2 == all[1].2);
}

/// Times from a line of input for `head`, which prints it and exits, to the first line of the `waiter`.
/// So a wait's time includes the command's end, and the durable writes of its output and its record.
fn wakes(bench: &Bench, waiter: &[&str]) {
    let wake = |round: usize| {
        let id = format!("{}-{round}", waiter[0]);
        let mut run = bench.tollrun(&["run", "--stdin", "--id", &id, "-c", "echo >&2; head -1"]);
        let mut run = run.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(run.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let mut waiting = bench.tollrun(waiter).arg(&id).spawn().unwrap();
        let mut lines = BufReader::new(waiting.stdout.take().unwrap()).lines();
        // The pauses differ, so that no timer could be in step with them.
        thread::sleep(Duration::from_millis(50 + round as u64 % 37));

        let began = Instant::now();
        run.stdin.as_ref().unwrap().write_all(b"now\n").unwrap();
        assert!(lines.any(|line| line.unwrap().contains("now")));
        let took = began.elapsed();
        assert!(run.wait().unwrap().success() && waiting.wait().unwrap().success());
        took
    };
    let mut times: Vec<Duration> = (0..WAKES).map(wake).collect();
    times.sort();
    let [median, slow] = [50, 99].map(|percent| times[(WAKES * percent).div_ceil(100) - 1]);
    println!("`{}`: {median:.2?} at the median, {slow:.2?} at the 99th", waiter.join(" "));
    assert!(slow <= SLOWEST_WAKE);
}

fn main() {
    // Not in `/tmp`, which a sandbox treats apart.
    let bench = Bench(Scratch::new_in("/var/tmp"));
    wakes(&bench, &["wait", "--json"]);
    wakes(&bench, &["output", "--follow"]);
    bench.output(&["session", "end", "dev"]);
    holder(&bench);
}
