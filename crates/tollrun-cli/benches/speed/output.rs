//! Storing and searching 512 MiB of output, as a whole process.

use std::process::Command;

use crate::timing::{in_turns, row, run};
use crate::{Bench, TOLLRUN};

/// Nothing matches. A match would slow `rg` down, since it would then have to find that line's number and its ends.
const PATTERN: &str = r"(?i)(error|panick?ed)\[\w+\]";
const CUT: &str = "head -c 512M";

pub(crate) fn large(bench: &Bench) {
    bench.shell(&format!("yes $(printf %079d 0) | {CUT} >../log"));
    let piped = bench.command(&["sh", "-c", "cat ../log | cat >../copy && sync ../copy"]);
    let mut synced = bench.sandboxed(&["cat", "../log"]);
    synced.env("TOLLRUN_SYNC", "all");
    let times =
        in_turns(9, &mut [bench.sandboxed(&["cat", "../log"]), synced, piped], || clear(bench));
    let against = ("`cat` to a file, synced", &times[2]);
    row(("512 MiB of output", &times[0]), against, Some(1.25));
    row(("the same, synced", &times[1]), against, Some(1.25));
}

pub(crate) fn coloured(bench: &Bench) {
    bench.shell(&format!(
        r"yes $(printf %079d 0) | {CUT} >../plain
          yes $(printf '\e[1;31mab\e[0m%.0s' {{1..6}}) | {CUT} >../lines
          yes $'\e[1mx' | tr -d '\n' | {CUT} >../line"
    ));
    let mut all = ["../plain", "../lines", "../line"].map(|file| bench.sandboxed(&["cat", file]));
    let times = in_turns(9, &mut all, || clear(bench));
    let against = ("as much plain text", &times[0]);
    row(("lines dense with colour codes", &times[1]), against, Some(2.0));
    row(("the same in one line", &times[2]), against, Some(2.0));
}

/// Makes a log in the file `lines`, and the same without line feeds in `line`.
pub(crate) fn make_the_logs(bench: &Bench) {
    bench.shell(&format!(
        "seq -f 'test module::case_%.0f of the suite, with some words after it ... ok' 1e7 | {CUT} >lines
         tr '\\n' ' ' <lines >line"
    ));
}

/// A search that finds nothing is no failure.
fn search(bench: &Bench, words: &[&str]) -> Command {
    bench.command(&[&["sh", "-c", r#""$@"; test $? -le 1"#, "sh"], words].concat())
}

pub(crate) fn ripgrep(bench: &Bench, file: &str) -> Command {
    search(bench, &["rg", "-nM2000", PATTERN, file])
}

pub(crate) fn searched(bench: &Bench) {
    make_the_logs(bench);
    for (file, work) in
        [("lines", "`output --grep`, alternatives in any case"), ("line", "the same in one line")]
    {
        run(&mut bench.command(&[TOLLRUN, "run", "--json", "--id", file, "--", "cat", file]));
        let ours = search(bench, &[TOLLRUN, "output", file, "--grep", PATTERN]);
        let times = in_turns(15, &mut [ours, ripgrep(bench, file)], || {});
        row((work, &times[0]), ("`rg`", &times[1]), Some(1.3));
    }
}

fn clear(bench: &Bench) {
    bench.shell("rm -rf ../copy ../home/.local; sync");
}
