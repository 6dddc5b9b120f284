//! What isolation costs, beside doing without and beside other sandboxes. Run by `cargo xtask bench`.
//!
//! Arguments choose parts by name, and `--landlock` chooses that tier. The part `peers` draws `docs/speed.svg`.
#![expect(clippy::unwrap_used, reason = "a panic fails the benchmark")]

mod chart;
mod clients;
mod floors;
mod library;
mod output;
mod peers;
mod processes;
mod terminal;
mod timing;

use std::env;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tollrun::Tier;
use tollrun_tests::Scratch;

const TOLLRUN: &str = env!("CARGO_BIN_EXE_tollrun");
const TRUE: [&str; 3] = ["/bin/sh", "-c", "true"];

type Part = fn(&Bench);

const PARTS: [(&str, Part); 14] = [
    ("start", processes::start),
    ("library", library::under_the_scratch_home),
    ("clients", clients::under_the_scratch_home),
    ("output", output::large),
    ("colour", output::coloured),
    ("grep", output::searched),
    ("builds", processes::builds),
    ("files", processes::files),
    ("floors", floors::measure),
    ("crowd", library::crowd),
    ("idle", library::idle),
    ("timeout", library::timeout),
    ("repl", terminal::repl),
    ("peers", peers::without_a_network),
];

/// A git repository, and a home with credentials and a cache.
struct Bench(Scratch);

impl Bench {
    fn new() -> Self {
        // Not in `/tmp`, which a sandbox treats apart.
        let bench = Self(Scratch::new_in("/var/tmp"));
        bench.0.write("home/.ssh/key", "");
        bench.0.write("home/.cache/file", "");
        bench.shell("git init -q");
        bench
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env_clear()
            .envs(self.0.env())
            .current_dir(self.0.path("workspace"));
        command
    }

    fn sandboxed(&self, words: &[&str]) -> Command {
        let tier = tier().to_string();
        self.command(&[&[TOLLRUN, "run", "--json", "--sandbox", &tier, "--"], words].concat())
    }

    /// A runner also protects the home of its own process, so that too must be the scratch one.
    fn run_this_program_again(&self, part: &str) {
        let mut again = self.command(&[env::current_exe().unwrap().to_str().unwrap(), part]);
        assert!(
            again.args(env::args().filter(|it| it == "--landlock")).status().unwrap().success()
        );
    }

    fn shell(&self, text: &str) {
        timing::run(&mut self.command(&["bash", "-ec", text]));
    }
}

fn tier() -> Tier {
    if env::args().any(|it| it == "--landlock") { Tier::Landlock } else { Tier::Full }
}

fn main() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let chosen: Vec<String> =
        env::args().skip(1).filter(|it| it != "--bench" && it != "--landlock").collect();
    if chosen == [peers::INSIDE] {
        return peers::compare(&Bench::new());
    } else if chosen == [clients::INSIDE] {
        return clients::compare(&Bench::new());
    } else if chosen == [library::INSIDE] {
        return library::one_run(&Bench::new());
    }
    println!(
        "| work | median | 99th | against | median | 99th | ratio | target |\n|---|---|---|---|---|---|---|---|"
    );
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            part(&Bench::new());
        }
    }
}
