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

const MANY_FILES: &str = "for d in $(seq 1000); do mkdir -p src/$d
    for f in $(seq 100); do printf 'line %s of a file\n' {1..200} >src/$d/$f.c; done; done";

pub(crate) fn start(bench: &Bench) {
    let large = Bench::new();
    large.shell(MANY_FILES);
    bench.shell("sync");
    let bubblewrap = bench.command(&[&BUBBLEWRAP[..], &TRUE].concat());
    let mut in_a_session = bench.sandboxed(&TRUE);
    in_a_session.env("TOLLRUN_SESSION", "dev");
    let mut all = [bench.sandboxed(&TRUE), bubblewrap, large.sandboxed(&TRUE), in_a_session];
    let times = in_turns(500, &mut all, || {});
    run(&mut bench.command(&[TOLLRUN, "session", "end", "dev"]));
    row("`tollrun run`", &times[0], "bubblewrap", &times[1]);
    row("the same among 100,000 files", &times[2], "among none", &times[0]);
    row("the same in a session", &times[3], "bubblewrap", &times[1]);
}

pub(crate) fn output(bench: &Bench) {
    bench.shell("yes $(printf %079d 0) | head -c 1073741824 >../log; sync");
    let piped = bench.command(&["sh", "-c", "cat ../log | cat >../copy && sync ../copy"]);
    let clear = || bench.shell("rm -rf ../copy ../home/.local; sync");
    let times = in_turns(5, &mut [bench.sandboxed(&["cat", "../log"]), piped], clear);
    row("1 GiB of output", &times[0], "`cat` to a file, synced", &times[1]);
}

pub(crate) fn work(bench: &Bench) {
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
    bench.shell(MANY_FILES);

    for (work, words) in [
        ("a C++ compile", &["g++", "-O0", "a.cc"][..]),
        ("a cargo build", &["cargo", "build", "--offline", "-q"]),
        ("`rg` over 100,000 files", &["sh", "-c", "rg needle src; test $? = 1"]),
    ] {
        let clean = || bench.shell("rm -rf target; sync");
        let times = in_turns(9, &mut [bench.sandboxed(words), bench.command(words)], clean);
        row(work, &times[0], "unsandboxed", &times[1]);
    }
}
