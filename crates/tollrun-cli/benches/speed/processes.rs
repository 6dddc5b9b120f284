//! The command line, as a whole process.

use std::fmt::Write;

use crate::timing::{in_turns, row, run};
use crate::{Bench, TOLLRUN, TRUE};

pub(crate) const BUBBLEWRAP: [&str; 12] = [
    "bwrap",
    "--unshare-all",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--tmpfs",
    "/tmp",
    "--",
];

pub(crate) const UNPACK: [&str; 3] = ["sh", "-c", "tar xf ../src.tar && rm -r src"];

/// Makes `src` with that many files, a hundred in each directory.
fn make_files(bench: &Bench, count: u32) {
    let directories = count / 100;
    bench.shell(&format!(
        "for d in $(seq {directories}); do mkdir -p src/$d
         for f in $(seq 100); do printf 'line %s of a file\\n' {{1..200}} >src/$d/$f.c; done; done"
    ));
}

pub(crate) fn start(bench: &Bench) {
    let large = Bench::new();
    make_files(&large, 100_000);
    bench.shell("sync");
    let bubblewrap = bench.command(&[&BUBBLEWRAP[..], &TRUE].concat());
    // In one workspace with the others, each of its runs would have to mount the caches anew.
    let apart = Bench::new();
    let mut in_a_session = apart.sandboxed(&TRUE);
    in_a_session.env("TOLLRUN_SESSION", "dev");
    let mut synced = bench.sandboxed(&TRUE);
    synced.env("TOLLRUN_SYNC", "all");
    let mut all = [bench.sandboxed(&TRUE), bubblewrap, large.sandboxed(&TRUE), in_a_session];
    let times = in_turns(500, &mut all, || {});
    run(&mut apart.command(&[TOLLRUN, "session", "end", "dev"]));
    row(("`tollrun run`", &times[0]), ("bubblewrap", &times[1]), Some(1.0));
    row(("the same among 100,000 files", &times[2]), ("among none", &times[0]), Some(1.2));
    row(("the same in a session", &times[3]), ("bubblewrap", &times[1]), Some(0.7));

    // A sync writes out what other runs have left, so this one takes no turns with those above.
    let [_, bubblewrap, ..] = all;
    let times = in_turns(500, &mut [synced, bubblewrap], || {});
    row(("`tollrun run`, synced", &times[0]), ("bubblewrap", &times[1]), None);
}

pub(crate) fn builds(bench: &Bench) {
    let headers = "#include <iostream>\n#include <regex>\n#include <map>\n";
    bench.0.write(
        "workspace/a.cc",
        format!(
            "{headers}int main() {{ std::cout << std::regex_match(\"a\", std::regex(\"a+\")); }}"
        ),
    );
    let mut manifest = "[workspace]\nresolver = \"3\"\nmembers = [".to_owned();
    for number in 0..8 {
        write!(manifest, "\"c{number}\",").unwrap();
        bench.0.write(
            &format!("workspace/c{number}/Cargo.toml"),
            format!("[package]\nname = \"c{number}\"\nedition = \"2024\""),
        );
        let types = (0..60).map(|it| {
            format!("#[derive(Debug, Clone, Hash, PartialEq)] pub struct T{it}(Vec<String>, u8);")
        });
        bench.0.write(
            &format!("workspace/c{number}/src/main.rs"),
            types.collect::<Vec<String>>().concat() + "fn main() {}",
        );
    }
    bench.0.write("workspace/Cargo.toml", manifest + "]");

    for (work, words, rounds) in [
        ("a C++ compile", &["g++", "-O0", "a.cc"][..], 9),
        ("a cargo build", &["cargo", "build", "--offline", "-q"], 31),
    ] {
        against_no_sandbox(bench, work, words, rounds, 1.03);
    }
}

pub(crate) fn make_an_archive(bench: &Bench) {
    make_files(bench, 5000);
    bench.shell("tar cf ../src.tar src; rm -r src");
}

pub(crate) fn files(bench: &Bench) {
    make_an_archive(bench);
    against_no_sandbox(bench, "unpack and delete 5,000 files", &UNPACK, 9, 1.5);

    make_files(bench, 40_000);
    let search = ["sh", "-c", "rg needle src; test $? = 1"];
    against_no_sandbox(bench, "`rg` over 40,000 files", &search, 51, 1.2);
}

fn against_no_sandbox(bench: &Bench, work: &str, words: &[&str], rounds: usize, target: f64) {
    let clean = || bench.shell("rm -rf target; sync");
    let times = in_turns(rounds, &mut [bench.sandboxed(words), bench.command(words)], clean);
    row((work, &times[0]), ("unsandboxed", &times[1]), Some(target));
}
