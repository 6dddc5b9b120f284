//! Whole-process times with 1,000,000 runs in the ledger, beside 100. The two take turns.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tollrun_tests::Scratch;

const ROUNDS: usize = 300;
const MOST: f64 = 1.2;

/// Copies the first run under scattered ids. Each copy keeps its claim on output, and has no checksum,
/// as the first release's rows have none.
const GROW: &str = "
    WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    INSERT INTO attempts (id, attempt, named, settled_ms, output, fingerprint, workspace, record)
    SELECT new_id, attempt, named, settled_ms, output, fingerprint, workspace,
        json_set(json_remove(record, '$.rowChecksum'), '$.id', new_id)
    FROM (SELECT printf('%x', n * 2654435761 % 4294967296) AS new_id FROM numbers), attempts
    WHERE sequence = 1";

fn main() {
    let states = [100, 1_000_000].map(|runs: u32| {
        let scratch = Scratch::default();
        time(&scratch, "run --json --id first -- true");
        let ledger =
            rusqlite::Connection::open(scratch.path("state/ledger/ledger.sqlite")).unwrap();
        ledger.execute(GROW, [runs]).unwrap();
        scratch
    });
    println!("| verb | 100 runs | 1,000,000 runs | ratio |\n|---|---|---|---|");
    let mut worst: f64 = 0.0;
    for verb in ["show first", "list --limit 20", "run --json --id ROUND -- true"] {
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for (state, times) in states.iter().zip(&mut times) {
                let id = format!("{:x}-new", round * 40_503 % 65_536);
                times.push(time(state, &verb.replace("ROUND", &id)));
            }
        }
        let [small, large] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
        let ratio = large.div_duration_f64(small);
        println!("| `{verb}` | {small:.2?} | {large:.2?} | {ratio:.2} |");
        worst = worst.max(ratio);
    }
    assert!(worst <= MOST, "a ratio is above {MOST}");
}

fn time(scratch: &Scratch, arguments: &str) -> Duration {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tollrun"));
    command.args(arguments.split(' ')).current_dir(scratch.path("workspace")).stdout(Stdio::null());
    command.env_clear().envs(scratch.env()).env("TOLLRUN_STATE_DIR", scratch.path("state"));
    let began = Instant::now();
    assert!(command.status().unwrap().success());
    began.elapsed()
}
