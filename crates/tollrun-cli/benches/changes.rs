//! What tracking changes costs, in a large workspace, for a large file and for many files.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use serde_json::Value;
use tollrun_tests::Scratch;

const FILES: u64 = 100_000;
const ROUNDS: usize = 200;
const MOST_RATIO: f64 = 1.2;
const MOST_MIB: f64 = 64.0;
const TOLLRUN: &str = env!("CARGO_BIN_EXE_tollrun");

fn command(scratch: &Scratch, program: &str) -> Command {
    let mut command = Command::new(program);
    command.envs(scratch.env()).env("TOLLRUN_STATE_DIR", scratch.path("state"));
    command.current_dir(scratch.path("workspace"));
    command
}

/// Gives the completion, the time and the peak resident memory in MiB of one call of tollrun.
fn measure(scratch: &Scratch, args: &[&str]) -> (Value, Duration, f64) {
    // The kernel keeps the peak of a process that has ended only for its parent.
    const PARENT: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)";
    let began = Instant::now();
    let output =
        command(scratch, "python3").args(["-c", PARENT, TOLLRUN]).args(args).output().unwrap();
    let (took, kibibytes) = (began.elapsed(), String::from_utf8(output.stderr).unwrap());
    let completion: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(completion["changes"]["undoable"], true, "{completion}");
    (completion, took, kibibytes.trim().parse::<f64>().unwrap() / 1024.0)
}

/// Gives the highest peak.
fn many_files(scratch: &Scratch, tier: &str) -> f64 {
    let write = |text| {
        format!(
            "for d in {{1..100}}; do mkdir -p $d; for f in {{1..1000}}; do echo {text} $f >$d/$f; done; done"
        )
    };
    let mut highest: f64 = 0.0;
    for (change, text) in
        [("created", write("old")), ("modified", write("new")), ("deleted", "rm -r ./*".into())]
    {
        let (completion, took, peak) =
            measure(scratch, &["run", "--json", "--sandbox", tier, "-c", &text]);
        assert_eq!(completion["changes"][change], FILES);
        println!("{tier}: {FILES} files {change} in {took:.1?}, peak {peak:.0} MiB");
        highest = highest.max(peak);
    }
    let (_, took, peak) = measure(scratch, &["undo", "--last", "--json"]);
    println!("{tier}: that deletion undone in {took:.1?}, peak {peak:.0} MiB");
    highest
}

fn one_write(large: &Scratch, tier: &str) -> f64 {
    let (empty, mut times) = (Scratch::new_in("/var/tmp"), [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for (scratch, times) in [&empty, large].into_iter().zip(&mut times) {
            let began = Instant::now();
            let ran = command(scratch, TOLLRUN)
                .args(["run", "--json", "--sandbox", tier, "-c", "echo >>one"])
                .output();
            times.push(began.elapsed());
            assert!(String::from_utf8(ran.unwrap().stdout).unwrap().contains(r#""paths":["one"]"#));
        }
    }
    let [empty, large] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    let ratio = large.div_duration_f64(empty);
    println!(
        "{tier}: one write takes {empty:.1?} in an empty workspace and {large:.1?} among those files: {ratio:.2}"
    );
    ratio
}

/// Says whether the very same inode was kept.
fn one_large_file(tier: &str) -> bool {
    let scratch = Scratch::new_in("/var/tmp");
    let fill =
        command(&scratch, "sh").args(["-c", "head -c 1G /dev/zero >large; sync large"]).status();
    assert!(fill.unwrap().success());
    let inode = scratch.path("workspace/large").metadata().unwrap().ino();
    let (completion, ..) =
        measure(&scratch, &["run", "--json", "--sandbox", tier, "--", "rm", "large"]);
    let kept = scratch.path("state/changes").join(completion["artifactRef"].as_str().unwrap());
    let is_linked =
        fs::read_dir(kept).unwrap().any(|it| it.unwrap().metadata().unwrap().ino() == inode);
    println!(
        "{tier}: 1 GiB deleted in {} ms, kept with no copy: {is_linked}",
        completion["durationMs"]
    );
    is_linked
}

fn main() -> ExitCode {
    let met = ["full", "landlock"].map(|tier| {
        let scratch = Scratch::new_in("/var/tmp");
        [
            many_files(&scratch, tier) < MOST_MIB,
            one_write(&scratch, tier) <= MOST_RATIO,
            one_large_file(tier),
        ]
    });
    if met == [[true; 3]; 2] {
        return ExitCode::SUCCESS;
    }
    eprintln!(
        "a target was missed: under {MOST_MIB} MiB, a ratio of at most {MOST_RATIO}, or no copy"
    );
    ExitCode::FAILURE
}
