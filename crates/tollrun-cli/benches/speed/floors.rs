//! What the kernel's part of a run costs, with nothing of tollrun's around it.

use std::time::Duration;

use crate::output::{make_the_logs, ripgrep};
use crate::processes::{BUBBLEWRAP, UNPACK, make_an_archive};
use crate::timing::{Times, in_turns, row};
use crate::{Bench, TRUE};

pub(crate) fn measure(bench: &Bench) {
    bench.0.write("floor.c", include_str!("floor.c"));
    bench.shell("cc -O2 -static -o ../floor ../floor.c");
    let program = bench.0.path("floor");
    let floor =
        |mode, words: &[&str]| bench.command(&[&[program.to_str().unwrap(), mode], words].concat());

    let bubblewrap = bench.command(&[&BUBBLEWRAP[..], &TRUE].concat());
    let mut all = [floor("isolate", &TRUE), bubblewrap, bench.command(&TRUE)];
    let times = in_turns(500, &mut all, || {});
    row(("floor: namespaces and mounts", &times[0]), ("bubblewrap", &times[1]), None);
    row(("the same", &times[0]), ("unsandboxed", &times[2]), None);

    designs(bench);

    make_an_archive(bench);
    let mut all = [floor("watch", &UNPACK), floor("examine", &UNPACK), bench.command(&UNPACK)];
    let times = in_turns(9, &mut all, || bench.shell("sync"));
    row(("floor: unpack and delete, watched", &times[0]), ("unsandboxed", &times[2]), None);
    row(("the same, examined and noted", &times[1]), ("unsandboxed", &times[2]), None);

    make_the_logs(bench);
    let mut all = [floor("read", &["line"]), ripgrep(bench, "line")];
    let times = in_turns(15, &mut all, || {});
    row(("floor: reading the output", &times[0]), ("`rg`", &times[1]), None);
}

/// `designs.c` times itself, since it stands for a host that is already running.
fn designs(bench: &Bench) {
    bench.0.write("designs.c", include_str!("designs.c"));
    bench.shell(
        "cc -O2 -o ../designs ../designs.c; mkdir -p ../layers/{upper0,upper1,upper2,merged,empty}",
    );
    let program = bench.0.path("designs");
    let output =
        bench.command(&[&[program.to_str().unwrap(), "500"][..], &TRUE].concat()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    // An overlay leaves directories that not even their owner may enter.
    bench.shell("chmod -R u+rwX ../layers");

    let mut times = [(); 6].map(|()| Times::default());
    for round in String::from_utf8(output.stdout).unwrap().lines() {
        for (times, nanoseconds) in times.iter_mut().zip(round.split(' ')) {
            times.0.push(Duration::from_nanos(nanoseconds.parse().unwrap()));
        }
    }
    let [bare, designs @ ..] = &times;
    let names = [
        "each run builds its mounts",
        "each run copies them",
        "each run is built ahead",
        "a confined process forks each run",
        "no sandbox",
    ];
    for (name, times) in names.into_iter().zip(designs) {
        row((&format!("floor: {name}"), times), ("a bare spawn", bare), None);
    }
}
