//! From a line of input to the answer of a Python REPL.

use std::fs::File;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use rustix::pty::{self, OpenptFlags};

use crate::timing::{Times, row, run};
use crate::{Bench, TOLLRUN};

const ROUNDS: usize = 500;
const MOST_ADDED_MS: f64 = 10.0;

pub(crate) fn repl(bench: &Bench) {
    let tollrun = |words: &[&str]| run(&mut bench.command(&[&[TOLLRUN], words].concat()));
    tollrun(&["run", "--tty", "--detach", "--id", "repl", "--", "python3", "-q"]);
    tollrun(&["wait", "repl", "--input"]);

    let master =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let path = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let mut bare = bench.command(&["sh", "-c", &format!("exec python3 -q <{path} >{path} 2>&1")]);
    let (mut python, mut master) = (bare.spawn().unwrap(), File::from(master));

    let [mut ours, mut theirs] = [(); 2].map(|()| Times::default());
    for round in 0..ROUNDS {
        let (question, answer) = (format!("{round} + 1000000\n"), (round + 1_000_000).to_string());
        theirs.0.push(ask(&mut master, &question, &format!("\n{answer}\r\n")));
        let pattern = format!("^{answer}$");
        ours.0.push(
            tollrun(&["send", "repl", &question]) + tollrun(&["wait", "repl", "--for", &pattern]),
        );
    }
    tollrun(&["kill", "repl"]);
    python.kill().and_then(|()| python.wait()).unwrap();
    row(
        ("`send` and `wait --for` to a REPL, two processes", &ours),
        ("a bare terminal", &theirs),
        None,
    );
    assert!(ours.percentile(50) - theirs.percentile(50) <= MOST_ADDED_MS);
}

fn ask(master: &mut File, question: &str, answer: &str) -> Duration {
    let (began, mut seen, mut buffer) = (Instant::now(), String::new(), [0; 4096]);
    master.write_all(question.as_bytes()).unwrap();
    while !seen.contains(answer) {
        let count = master.read(&mut buffer).unwrap();
        seen += &String::from_utf8_lossy(&buffer[..count]);
    }
    began.elapsed()
}
